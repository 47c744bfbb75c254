// Asks the CPU what it can run.
#include "weft/runtime/instruction_set.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "weft/runtime/require.h"

namespace weft {
namespace {

constexpr std::array<std::string_view, 5> names{"portable", "avx2", "avx2-vnni", "avx512", "avx512-vnni"};

#ifdef __x86_64__
bool can_run(InstructionSet set) {
  // The builtin also asks whether the system saves the registers, but older compilers lack its names for these two.
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  const bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
  const bool avx_vnni = __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && (eax & bit_AVXVNNI);
  const bool avx2 = f16c && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                    __builtin_cpu_supports("bmi") && __builtin_cpu_supports("bmi2");
  const bool avx512 = avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw");
  switch (set) {
    case InstructionSet::avx2: return avx2;
    case InstructionSet::avx2_vnni: return avx2 && avx_vnni;
    case InstructionSet::avx512: return avx512;
    case InstructionSet::avx512_vnni: return avx512 && __builtin_cpu_supports("avx512vnni");
    default: return true;
  }
}
#else
bool can_run(InstructionSet set) { return set == InstructionSet::portable; }
#endif

InstructionSet choose() {
  const char* given = std::getenv("WEFT_MAX_CPU");
  const std::string_view limit = given && *given ? given : names.back();
  auto index = std::ranges::find(names, limit) - names.begin();
  require(index < std::ssize(names), "WEFT_MAX_CPU is '{}', but should be one of {}", limit, fmt::join(names, ", "));
  while (!can_run(static_cast<InstructionSet>(index))) --index;
  return static_cast<InstructionSet>(index);
}

}  // namespace

std::string to_string(InstructionSet set) { return std::string(names[static_cast<int>(set)]); }

InstructionSet instruction_set() {
  static const InstructionSet chosen = choose();
  return chosen;
}

}  // namespace weft
