#include "ptx/lexer.h"

#include <algorithm>
#include <cctype>

#include "ptx/syntax.h"

namespace sim::ptx {
namespace {

bool is_word_character(unsigned char c) {
  return std::isalnum(c) || c == '_' || c == '$' || c == '%' || c == '.';
}

size_t length_through(std::string_view text, std::string_view terminator, size_t from) {
  size_t position = text.find(terminator, from);
  return position == text.npos ? text.size() : position + terminator.size();
}

}  // namespace

std::string_view Lexer::next() {
  if (at_end()) reject(line_, "the text ends too early");
  std::string_view token = token_;
  advance();
  return token;
}

bool Lexer::accept(std::string_view token) {
  if (token_ != token) return false;
  advance();
  return true;
}

void Lexer::expect(std::string_view token) {
  if (!accept(token)) reject(line_, "expected '", token, "', found '", token_, "'");
}

void Lexer::skip_line() {
  for (unsigned start = line_; !at_end() && line_ == start;) advance();
}

void Lexer::skip_past(std::string_view token) {
  while (next() != token) continue;
}

void Lexer::advance() {
  skip_blanks_and_comments();
  token_ = rest_.substr(0, token_length());
  rest_.remove_prefix(token_.size());
}

void Lexer::skip_blanks_and_comments() {
  while (!rest_.empty()) {
    size_t length = 1;
    if (rest_.substr(0, 2) == "//") {
      length = length_through(rest_, "\n", 2);
    } else if (rest_.substr(0, 2) == "/*") {
      length = length_through(rest_, "*/", 2);
    } else if (!std::isspace(static_cast<unsigned char>(rest_[0]))) {
      return;
    }
    line_ += std::count(rest_.begin(), rest_.begin() + length, '\n');
    rest_.remove_prefix(length);
  }
}

size_t Lexer::token_length() const {
  if (rest_.empty()) return 0;
  if (rest_[0] == '"') return length_through(rest_, "\"", 1);
  size_t length = 0;
  while (length < rest_.size()) {
    if (is_word_character(rest_[length])) {
      ++length;
    } else if (length > 0 && rest_.substr(length, 2) == "::") {
      length += 2;
    } else {
      break;
    }
  }
  return std::max<size_t>(length, 1);
}

}  // namespace sim::ptx
