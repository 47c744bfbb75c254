// The type of a variable: an element type, and dimensions that may be symbols.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "weft/runtime/dtype.h"
#include "weft/runtime/shape.h"

namespace weft {

/// A fixed size, or a multiple of a symbol whose value comes with each run's inputs.
struct Dim {
  int64_t size = 1;
  std::string symbol;

  Dim(int64_t size = 1, std::string symbol = {}) : size(size), symbol(std::move(symbol)) {}

  bool fixed() const { return symbol.empty(); }
  bool operator==(const Dim&) const = default;
};

/// A dimension such as `tokens`. Symbols of one name are one symbol.
inline Dim symbol(std::string name) { return {1, std::move(name)}; }

/// At most one factor may be a symbol.
Dim operator*(const Dim& left, const Dim& right);

using SymbolValues = std::map<std::string, int64_t, std::less<>>;

class Dims : public std::vector<Dim> {
 public:
  using vector::vector;
  Dims(const Shape& shape) : vector(shape.begin(), shape.end()) {}

  int rank() const { return static_cast<int>(size()); }
  bool fixed() const;
  /// The size of the last dimension, which must be fixed.
  int64_t width() const;
  Dims with_width(int64_t width) const;
  Shape resolve(const SymbolValues& values = {}) const;
};

struct Type {
  DType dtype = f32;
  Dims shape;

  bool operator==(const Type&) const = default;
};

std::string to_string(const Dim& dim);
std::string to_string(const Dims& shape);
std::string to_string(const Type& type);

}  // namespace weft
