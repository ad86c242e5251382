// Cuts PTX into words, strings and single punctuation marks.
#pragma once

#include <string_view>

namespace sim::ptx {

// A word keeps its dots, so `ld.global.f32`, `%tid.x` and `1.5` are one token each.
class Lexer {
 public:
  explicit Lexer(std::string_view text) : rest_(text) { advance(); }

  std::string_view peek() const { return token_; }
  unsigned line() const { return line_; }
  bool at_end() const { return token_.empty(); }

  std::string_view next();
  bool accept(std::string_view token);
  void expect(std::string_view token);
  void skip_line();
  void skip_past(std::string_view token);

 private:
  void advance();
  void skip_blanks_and_comments();
  size_t token_length() const;

  std::string_view rest_;
  std::string_view token_;
  unsigned line_ = 1;
};

}  // namespace sim::ptx
