// The bytes of a .npy that a test makes.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft::testing {

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

/// What goes before the elements. `type` and `shape` are in NumPy's spelling, such as "<i8" and "(3,)".
inline std::string npy_header(const std::string& type, const std::string& shape) {
  const std::string text = "{'descr': '" + type + "', 'fortran_order': False, 'shape': " + shape + ", }\n";
  return std::string("\x93NUMPY\1\0", 8) + bytes_of<uint16_t>({static_cast<uint16_t>(text.size())}) + text;
}

}  // namespace weft::testing
