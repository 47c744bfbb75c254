// The names of devices.
#include "weft/runtime/device.h"

#include <charconv>

#include "weft/runtime/require.h"

namespace weft {

Device Device::parse(std::string_view name) {
  constexpr std::string_view numbered = "cuda:";
  if (name == "cpu") return cpu();
  if (name == "cuda") return cuda();
  if (name.starts_with(numbered)) {
    int index = 0;
    const auto [end, error] = std::from_chars(name.data() + numbered.size(), name.data() + name.size(), index);
    if (error == std::errc() && end == name.data() + name.size() && index >= 0) return cuda(index);
  }
  fail("unknown device '{}'; use auto, cpu, cuda or cuda:N", name);
}

std::string to_string(Device device) { return device.is_cuda() ? fmt::format("cuda:{}", device.index) : "cpu"; }

}  // namespace weft
