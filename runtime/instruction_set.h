// Chooses among the builds of the CPU's vector kernels.
#pragma once

#include <string>

namespace weft {

/// `portable` is what the rest of Weft is compiled for. VNNI adds dot products of bytes.
enum class InstructionSet { portable, avx2, avx2_vnni, avx512, avx512_vnni };

std::string to_string(InstructionSet set);

/// The best that this machine has, up to the one that the environment's WEFT_MAX_CPU names.
InstructionSet instruction_set();

/// The build of a table of kernels that this machine runs. A file named simd.cc is compiled once for each width of
/// vector, and defines the table's static member of that name: see runtime/simd.h.
template <class Table>
const Table& dispatched() {
#ifdef __x86_64__
  const InstructionSet set = instruction_set();
  if (set >= InstructionSet::avx512) return Table::avx512;
  if (set >= InstructionSet::avx2) return Table::avx2;
#endif
  return Table::portable;
}

}  // namespace weft
