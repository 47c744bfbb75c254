// A mark is a decimal one if a file uses no other, and somewhere uses it as it could not group thousands.
#include "weft/formats/decimal.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "weft/formats/json.h"

namespace weft {

std::optional<double> number_in(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

std::optional<double> local_number_in(std::string_view text) {
  if (text.find(',') == text.npos) return number_in(text);
  std::string with_point(text);
  std::ranges::replace(with_point, ',', '.');
  return number_in(with_point);
}

std::optional<int32_t> whole_number_in(std::string_view text) {
  const std::optional<double> value = number_in(text);
  if (!value || *value != std::floor(*value) || std::abs(*value) > INT32_MAX) return std::nullopt;
  return static_cast<int32_t>(*value);
}

bool may_group_thousands(std::string_view number) {
  constexpr std::string_view digits = "0123456789";
  if (number.starts_with('-') || number.starts_with('+')) number.remove_prefix(1);
  if (number.size() < 5 || number.size() > 7 || number[0] == '0') return false;
  const size_t mark = number.size() - 4;
  return (number[mark] == '.' || number[mark] == ',') && number.find_first_not_of(digits) == mark &&
         number.find_last_not_of(digits) == mark;
}

void DecimalMarks::notice(std::string_view number, int64_t line) {
  const auto* const mark = std::ranges::find_if(number, [](char c) { return c == '.' || c == ','; });
  if (mark == number.end()) return;
  Use& use = *mark == '.' ? point_ : comma_;
  if (use.first.empty()) use = {std::string(number), line};
  use.is_decimal = use.is_decimal || !may_group_thousands(number);
}

void DecimalMarks::require_evident(std::string_view file, bool doubts_points) const {
  constexpr std::string_view advice = "write numbers with a decimal point, and without separators of thousands";
  const bool has_comma = !comma_.first.empty();
  require(!has_comma || point_.first.empty(), "{}:{}: {} has a comma, but {} on line {} has a point; {}", file,
          comma_.line, excerpt(comma_.first), excerpt(point_.first), point_.line, advice);
  const Use& use = has_comma ? comma_ : point_;
  require(use.first.empty() || use.is_decimal || !(has_comma || doubts_points),
          "{}:{}: {} may be thousands or a fraction, and no other number shows which; {}", file, use.line, use.first,
          has_comma ? advice : "remove separators of thousands, or put commas between the cells");
}

}  // namespace weft
