// Arithmetic on symbolic dimensions.
#include "weft/graph/type.h"

#include <algorithm>

#include "weft/runtime/require.h"

namespace weft {

Dim operator*(const Dim& left, const Dim& right) {
  require(left.fixed() || right.fixed(), "a dimension cannot be the product of two symbols, {} and {}", left, right);
  return {Shape{left.size, right.size}.elements(), left.symbol + right.symbol};
}

bool Dims::fixed() const { return std::ranges::all_of(*this, &Dim::fixed); }

int64_t Dims::width() const {
  require(!empty() && back().fixed(), "shape {} does not end in a fixed width", *this);
  return back().size;
}

Dims Dims::with_width(int64_t width) const {
  Dims changed = *this;
  changed.at(size() - 1) = width;
  return changed;
}

Shape Dims::resolve(const SymbolValues& values) const {
  Shape shape;
  for (const Dim& dim : *this) {
    const auto found = values.find(dim.symbol);
    require(dim.fixed() || found != values.end(), "nothing gives the size of '{}'", dim.symbol);
    shape.push_back(dim.fixed() ? dim.size : Shape{dim.size, found->second}.elements());
  }
  return shape;
}

std::string to_string(const Dim& dim) {
  if (dim.fixed()) return std::to_string(dim.size);
  return dim.size == 1 ? dim.symbol : fmt::format("{} * {}", dim.size, dim.symbol);
}

std::string to_string(const Dims& shape) { return fmt::format("[{}]", fmt::join(shape, ", ")); }

std::string to_string(const Type& type) { return fmt::format("{} {}", type.dtype, type.shape); }

}  // namespace weft
