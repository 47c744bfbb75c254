// Text in columns, and the names and sizes that go in them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::tools {

using Row = std::vector<std::string>;

/// The first `numbers` columns are aligned on the right. A cell may come from a file, and cannot steer the terminal.
std::string table(std::vector<Row> rows, size_t numbers = 0);

/// "1.5 MiB", in the largest unit that it reaches.
std::string in_units(size_t bytes);

/// "h.3.mlp" becomes "h.*.mlp", so that repeated layers have one name.
std::string without_numbers(std::string_view path);
/// The repeated layer that a path lies in: "h.3" for "h.3.mlp". Empty if there is none.
std::string_view numbered_layer(std::string_view path);

}  // namespace weft::tools
