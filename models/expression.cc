// Parses expressions by precedence climbing, and evaluates their trees.
#include "weft/models/expression.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>

#include "weft/formats/json.h"

namespace weft {

struct Expression::Term {
  std::string operation;  // An operator, or "" for a literal, "$" for a variable and "[" for a member.
  std::vector<Term> operands;
  Json value;  // A literal, or a variable's name.
};

namespace {

using Term = Expression::Term;

constexpr size_t max_length = 500;  // Also bounds the depth of a tree.

// Precedences, as in Python.
enum Level { conditional, disjunction, conjunction, negation, comparison, sum, product, sign, power };

constexpr std::array<std::pair<std::string_view, Level>, 14> infixes = {{{"if", conditional},
                                                                         {"or", disjunction},
                                                                         {"and", conjunction},
                                                                         {"==", comparison},
                                                                         {"!=", comparison},
                                                                         {"<=", comparison},
                                                                         {">=", comparison},
                                                                         {"<", comparison},
                                                                         {">", comparison},
                                                                         {"+", sum},
                                                                         {"-", sum},
                                                                         {"**", power},
                                                                         {"*", product},
                                                                         {"/", product}}};

bool is_name_letter(unsigned char letter) { return std::isalnum(letter) || letter == '_'; }

/// Moves its operands, where a braced list would copy them.
template <class... Operands>
Term combine(std::string operation, Operands... operands) {
  Term term{std::move(operation)};
  (term.operands.push_back(std::move(operands)), ...);
  return term;
}

class Parser {
 public:
  Parser(std::string_view text, std::vector<std::string>& variables) : rest_(text), variables_(variables) {}

  Term whole() {
    Term term = above(conditional);
    if (!rest_.empty()) reject("an operator");
    return term;
  }

 private:
  /// The longest term whose operators bind at least as tightly as `lowest`.
  Term above(int lowest) {
    Term left = take("not") ? combine("not", above(negation))
                : take("-") ? combine("-", Term{"", {}, 0}, above(sign))
                            : atom();
    while (true) {
      const auto* infix = std::ranges::find_if(infixes, [&](const auto& known) { return sees(known.first); });
      if (infix == infixes.end() || infix->second < lowest) return left;
      take(infix->first);
      Term term{infix->first == "/" && take("/") ? "//" : std::string(infix->first)};
      term.operands.push_back(std::move(left));
      term.operands.push_back(above(infix->second == power ? sign : infix->second + 1));
      if (infix->second == conditional) term.operands.push_back(take("else") ? above(conditional) : Term{});
      left = std::move(term);
    }
  }

  Term atom() {
    if (take("(")) return closed_by(")");
    if (take("$")) return variable();
    if (take("'")) {
      const std::string_view text = take_while([](char letter) { return letter != '\''; });
      if (!take("'")) reject("a closing quote");
      return {"", {}, text};
    }
    double number = 0;
    const bool numeric = !rest_.empty() && std::isdigit(static_cast<unsigned char>(rest_.front()));
    const std::string_view text =
        numeric ? take_first(std::from_chars(rest_.data(), rest_.data() + rest_.size(), number).ptr - rest_.data())
                : take_while([](char letter) { return is_name_letter(letter) || letter == '.'; });
    if (text.empty()) reject("a value");
    return {"", {}, literal(text)};
  }

  Term variable() {
    Term term{"$", {}, variables_.emplace_back(name())};
    while (true) {
      if (take("."))
        term = combine("[", std::move(term), Term{"", {}, name()});
      else if (take("["))
        term = combine("[", std::move(term), closed_by("]"));
      else
        return term;
    }
  }

  std::string name() {
    const std::string_view text = take_while(is_name_letter);
    if (text.empty()) reject("a name");
    return std::string(text);
  }

  Term closed_by(std::string_view bracket) {
    Term term = above(conditional);
    if (!take(bracket)) reject(fmt::format("'{}'", bracket));
    return term;
  }

  bool sees(std::string_view token) {
    take_while([](unsigned char letter) { return std::isspace(letter); });
    const bool in_word =
        is_name_letter(token.back()) && rest_.size() > token.size() && is_name_letter(rest_[token.size()]);
    return rest_.starts_with(token) && !in_word;
  }
  bool take(std::string_view token) { return sees(token) && !take_first(token.size()).empty(); }
  template <class Predicate>
  std::string_view take_while(Predicate wanted) {
    return take_first(std::ranges::find_if_not(rest_, wanted) - rest_.begin());
  }
  std::string_view take_first(size_t count) { return std::exchange(rest_, rest_.substr(count)).substr(0, count); }

  [[noreturn]] void reject(std::string_view expected) const {
    fail("expected {} at {}", expected, rest_.empty() ? "the end" : excerpt(rest_));
  }

  std::string_view rest_;
  std::vector<std::string>& variables_;
};

/// Null where there is no such member, so that `or` can give a default.
Json member(const Json& whole, const Json& key) {
  if (whole.is_null()) return nullptr;
  if (whole.is_array()) return as<size_t>(key) < whole.size() ? whole[as<size_t>(key)] : Json();
  const Json* found = find_field(whole, as<std::string>(key));
  return found ? *found : Json();
}

/// Works in float64. A result that is whole is an integer.
Json calculate(const std::string& operation, double a, double b) {
  if (operation == "<") return a < b;
  if (operation == ">") return a > b;
  if (operation == "<=") return a <= b;
  if (operation == ">=") return a >= b;
  const double result = operation == "+"    ? a + b
                        : operation == "-"  ? a - b
                        : operation == "*"  ? a * b
                        : operation == "**" ? std::pow(a, b)
                                            : a / b;
  require(std::isfinite(result), "{} {} {} is not finite", a, operation, b);
  if (result == std::trunc(result) && std::abs(result) <= 0x1p53) return static_cast<int64_t>(result);
  require(operation != "//", "{} is not a multiple of {}", a, b);
  return result;
}

Json value_of(const Term& term, const Lookup& lookup) {
  const std::string& operation = term.operation;
  const auto operand = [&](int i) { return value_of(term.operands[i], lookup); };
  if (operation.empty()) return term.value;
  if (operation == "$") return lookup(term.value.get<std::string>());
  if (operation == "if") return operand(holds(operand(1)) ? 0 : 2);
  const Json left = operand(0);
  if (operation == "not") return !holds(left);
  if (operation == "and") return holds(left) && holds(operand(1));
  if (operation == "or") return left.is_null() || left == false ? operand(1) : left;
  const Json right = operand(1);
  if (operation == "[") return member(left, right);
  if (operation == "==") return left == right;
  if (operation == "!=") return left != right;
  if (operation == "+" && left.is_string()) {
    const std::string joined = as<std::string>(left) + as<std::string>(right);
    require(joined.size() <= max_length, "joined text may have at most {} characters", max_length);
    return joined;
  }
  return calculate(operation, as<double>(left), as<double>(right));
}

template <class Number>
bool parse_number(std::string_view text, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() && std::isfinite(number);
}

}  // namespace

Expression::Expression(std::string_view text) {
  require(text.size() <= max_length, "an expression may have at most {} characters", max_length);
  root_ = std::make_shared<Term>(Parser(text, variables_).whole());
}

Json Expression::evaluate(const Lookup& lookup) const { return value_of(*root_, lookup); }

Json literal(std::string_view text) {
  if (text == "null" || text == "Null" || text == "NULL") return nullptr;
  if (text == "true" || text == "True" || text == "TRUE") return true;
  if (text == "false" || text == "False" || text == "FALSE") return false;
  const std::string_view number = text.substr(text.starts_with('+') && !text.starts_with("+-") ? 1 : 0);
  if (int64_t integer = 0; parse_number(number, integer)) return integer;
  if (double real = 0; parse_number(number, real)) return real;
  return text;
}

bool holds(const Json& condition) { return !condition.is_null() && as<bool>(condition); }

}  // namespace weft
