// Where memory lives and work runs.
#pragma once

#include <string>
#include <string_view>

namespace weft {

struct Device {
  enum class Kind { cpu, cuda };

  Kind kind = Kind::cpu;
  int index = 0;  ///< CUDA's number for the GPU.

  static constexpr Device cpu() { return {}; }
  static constexpr Device cuda(int index = 0) { return {Kind::cuda, index}; }
  /// Reads `cpu`, `cuda` or `cuda:N`.
  static Device parse(std::string_view name);

  constexpr bool is_cuda() const { return kind == Kind::cuda; }
  bool operator==(const Device&) const = default;
};

std::string to_string(Device device);

}  // namespace weft
