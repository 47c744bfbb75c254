// The names and sizes of element types.
#include "weft/runtime/dtype.h"

#include <array>

#include "weft/runtime/require.h"

namespace weft {
namespace {

struct Traits {
  std::string_view name;
  size_t size;
};

// In the order of the enumeration.
constexpr std::array<Traits, 10> traits{{{"f32", 4},
                                         {"f16", 2},
                                         {"bf16", 2},
                                         {"i32", 4},
                                         {"f64", 8},
                                         {"i64", 8},
                                         {"i16", 2},
                                         {"i8", 1},
                                         {"u8", 1},
                                         {"bool", 1}}};

}  // namespace

size_t size_of(DType type) { return traits[static_cast<size_t>(type)].size; }

std::string to_string(DType type) { return std::string(traits[static_cast<size_t>(type)].name); }

DType parse_dtype(std::string_view name) {
  for (size_t i = 0; i < traits.size(); ++i)
    if (traits[i].name == name) return static_cast<DType>(i);
  fail("unknown type '{}'; use f32, f16 or bf16", name);
}

}  // namespace weft
