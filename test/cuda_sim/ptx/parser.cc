#include <cctype>
#include <charconv>

#include "common/bits.h"
#include "ptx/lexer.h"
#include "ptx/syntax.h"

namespace sim::ptx {
namespace {

bool starts_with_digit(std::string_view token) {
  return !token.empty() && std::isdigit(static_cast<unsigned char>(token[0]));
}

std::vector<std::string> split_at_dots(std::string_view word) {
  std::vector<std::string> parts(1);
  for (char c : word) {
    if (c == '.') {
      parts.emplace_back();
    } else {
      parts.back() += c;
    }
  }
  return parts;
}

class Parser {
 public:
  explicit Parser(std::string_view text) : lexer_(text) {}

  Header header() {
    Header header;
    lexer_.expect(".version");
    std::vector<std::string> version = split_at_dots(lexer_.next());
    header.version = digits(version.front(), 10) * 10 + digits(version.back(), 10);
    lexer_.expect(".target");
    std::string_view target = lexer_.next();
    if (target.substr(0, 3) != "sm_") fail("unknown target ", target);
    header.exact_chip = target.back() == 'a';
    if (target.back() == 'a' || target.back() == 'f') target.remove_suffix(1);
    header.sm = digits(target.substr(3), 10);
    while (lexer_.accept(",")) lexer_.next();
    lexer_.expect(".address_size");
    lexer_.expect("64");
    return header;
  }

  Module module() {
    Module module{header(), {}, {}};
    while (!lexer_.at_end()) {
      if (skip_annotation() || skip_linkage()) continue;
      if (lexer_.peek() == ".entry" || lexer_.peek() == ".func") {
        module.functions.push_back(function());
      } else {
        for (Variable &variable : declaration()) module.variables.push_back(std::move(variable));
      }
    }
    return module;
  }

 private:
  template <class... Parts>
  [[noreturn]] void fail(const Parts &...parts) {
    reject(lexer_.line(), parts...);
  }

  bool skip_linkage() {
    return lexer_.accept(".visible") || lexer_.accept(".extern") || lexer_.accept(".weak") ||
           lexer_.accept(".common");
  }

  // Debug information and hints do not change what a kernel computes.
  bool skip_annotation() {
    if (lexer_.peek() == ".loc" || lexer_.peek() == ".file") {
      lexer_.skip_line();
    } else if (lexer_.peek() == ".pragma") {
      lexer_.skip_past(";");
    } else if (lexer_.peek() == ".section") {
      lexer_.skip_past("}");
    } else {
      return false;
    }
    return true;
  }

  uint64_t digits(std::string_view text, int base) {
    uint64_t value = 0;
    auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
    if (error != std::errc() || end != text.end()) fail("malformed number '", text, "'");
    return value;
  }

  Operand unsigned_literal() {
    std::string_view text = lexer_.next();
    int radix = text.size() > 1 && text[0] == '0' ? std::tolower(text[1]) : 0;
    if (radix == 'f') return {Operand::kSingle, "", digits(text.substr(2), 16)};
    if (radix == 'd') return {Operand::kDouble, "", digits(text.substr(2), 16)};
    if (text.find('.') != text.npos) {
      double value = 0;
      if (std::from_chars(text.begin(), text.end(), value).ptr != text.end()) {
        fail("malformed number '", text, "'");
      }
      return {Operand::kDouble, "", bit_cast<uint64_t>(value)};
    }
    if (text.back() == 'U') text.remove_suffix(1);
    if (radix == 'x') return {Operand::kInteger, "", digits(text.substr(2), 16)};
    if (radix == 'b') return {Operand::kInteger, "", digits(text.substr(2), 2)};
    return {Operand::kInteger, "", digits(text, radix ? 8 : 10)};
  }

  Operand literal() {
    if (!lexer_.accept("-")) return unsigned_literal();
    Operand negative = unsigned_literal();
    if (negative.kind == Operand::kInteger) negative.value = -negative.value;
    if (negative.kind == Operand::kSingle) negative.value ^= 1ull << 31;
    if (negative.kind == Operand::kDouble) negative.value ^= 1ull << 63;
    return negative;
  }

  std::vector<Operand> operands_until(std::string_view closer) {
    std::vector<Operand> operands;
    if (lexer_.accept(closer)) return operands;
    do {
      operands.push_back(operand());
      if (lexer_.accept("|")) {
        operands.back() = {Operand::kPair, "", 0, false, {operands.back(), operand()}};
      }
    } while (lexer_.accept(","));
    lexer_.expect(closer);
    return operands;
  }

  Operand operand() {
    if (lexer_.accept("[")) return {Operand::kAddress, "", 0, false, operands_until("]")};
    if (lexer_.accept("{")) return {Operand::kList, "", 0, false, operands_until("}")};
    if (lexer_.accept("(")) return {Operand::kList, "", 0, false, operands_until(")")};
    if (lexer_.peek() == "-" || starts_with_digit(lexer_.peek())) return literal();
    Operand name{Operand::kName};
    name.negated = lexer_.accept("!");
    name.name = lexer_.next();
    if (lexer_.accept("+") || lexer_.peek() == "-") name.value = literal().value;
    return name;
  }

  // Everything before the name, as in `.shared .align 16 .b8`.
  Variable variable_kind() {
    Variable variable;
    variable.line = lexer_.line();
    std::optional<Space> space;
    std::optional<Type> type;
    bool describes_pointee = false;
    while (lexer_.peek().substr(0, 1) == ".") {
      for (const std::string &word : split_at_dots(lexer_.next().substr(1))) {
        if (word == "ptr") {
          describes_pointee = true;
        } else if (word == "align") {
          uint64_t alignment = literal().value;
          if (!describes_pointee) variable.alignment = alignment;
        } else if (space_named(word)) {
          if (!describes_pointee) space = space_named(word);
        } else if (!(type = type_named(word))) {
          reject(variable.line, "unknown directive .", word);
        }
      }
    }
    if (!space || !type) fail("expected a declaration, found '", lexer_.peek(), "'");
    variable.space = *space;
    variable.type = *type;
    if (!variable.alignment) variable.alignment = std::max(type->bytes(), 1u);
    return variable;
  }

  Variable named(Variable variable) {
    variable.name = lexer_.next();
    if (lexer_.accept("<")) {
      variable.register_count = literal().value;
      lexer_.expect(">");
    }
    while (lexer_.accept("[")) {
      variable.elements *= lexer_.peek() == "]" ? 0 : literal().value;
      lexer_.expect("]");
    }
    if (lexer_.accept("=")) {
      variable.initializer = lexer_.accept("{") ? operands_until("}") : std::vector{operand()};
      if (!variable.elements) variable.elements = variable.initializer.size();
    }
    return variable;
  }

  std::vector<Variable> declaration() {
    Variable kind = variable_kind();
    std::vector<Variable> variables;
    do variables.push_back(named(kind));
    while (lexer_.accept(","));
    lexer_.expect(";");
    return variables;
  }

  std::vector<Variable> parameter_list() {
    std::vector<Variable> parameters;
    if (!lexer_.accept("(") || lexer_.accept(")")) return parameters;
    do parameters.push_back(named(variable_kind()));
    while (lexer_.accept(","));
    lexer_.expect(")");
    return parameters;
  }

  Dim3 dimensions() {
    Dim3 size = {1, 1, 1};
    size_t axis = 0;
    do size[axis++] = literal().value;
    while (axis < size.size() && lexer_.accept(","));
    return size;
  }

  Function function() {
    Function function;
    function.is_kernel = lexer_.next() == ".entry";
    function.results = parameter_list();
    function.name = lexer_.next();
    function.parameters = parameter_list();
    while (!lexer_.accept(";")) {
      if (lexer_.accept(".maxntid")) {
        function.max_threads = dimensions();
      } else if (lexer_.accept(".reqntid")) {
        function.required_threads = dimensions();
      } else if (lexer_.accept(".minnctapersm") || lexer_.accept(".maxnreg")) {
        literal();
      } else if (!lexer_.accept(".noreturn") && !skip_annotation()) {
        function.body = scope();
        break;
      }
    }
    return function;
  }

  Scope scope() {
    Scope body;
    lexer_.expect("{");
    while (!lexer_.accept("}")) {
      if (skip_annotation()) continue;
      if (lexer_.peek() == "{") {
        body.statements.push_back({scope()});
      } else if (lexer_.peek().substr(0, 1) == ".") {
        for (Variable &variable : declaration()) body.statements.push_back({std::move(variable)});
      } else {
        body.statements.push_back(label_or_instruction());
      }
    }
    return body;
  }

  Statement label_or_instruction() {
    Instruction instruction;
    instruction.line = lexer_.line();
    if (lexer_.accept("@")) instruction.guard = operand();
    std::string_view word = lexer_.next();
    if (lexer_.accept(":")) {
      if (lexer_.accept(".branchtargets")) return {Label{std::string(word), operands_until(";")}};
      return {Label{std::string(word), {}}};
    }
    instruction.modifiers = split_at_dots(word);
    instruction.opcode = instruction.modifiers.front();
    instruction.modifiers.erase(instruction.modifiers.begin());
    instruction.operands = operands_until(";");
    return {std::move(instruction)};
  }

  Lexer lexer_;
};

}  // namespace

Header parse_header(std::string_view text) { return Parser(text).header(); }
Module parse(std::string_view text) { return Parser(text).module(); }

}  // namespace sim::ptx
