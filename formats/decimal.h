// Numbers as the cells of a table spell them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace weft {

/// Nothing unless all of `text` is a number with a decimal point, or with no mark. It need not be finite.
std::optional<double> number_in(std::string_view text);
/// The same, where the decimal mark may be a comma too.
std::optional<double> local_number_in(std::string_view text);
/// One that an i32 holds. Data frames write 17 as 17.0 too.
std::optional<int32_t> whole_number_in(std::string_view text);

/// Whether the mark in a number may as well group its thousands, as in 1,234 and 12.000.
bool may_group_thousands(std::string_view number);

/// Decides from all numbers of a file whether their marks are decimal ones.
class DecimalMarks {
 public:
  void notice(std::string_view number, int64_t line);
  /// Throws if a mark may group thousands. Where there is no comma, a point may do so only with `doubts_points`.
  void require_evident(std::string_view file, bool doubts_points) const;

 private:
  struct Use {
    std::string first;  ///< Empty if no number has the mark.
    int64_t line = 0;
    bool is_decimal = false;  ///< Whether some number shows that it is.
  };

  Use point_, comma_;
};

}  // namespace weft
