// Moves rows on the GPU. A thread owns one word of one row: the widest that the addresses allow.
#include "weft/ops/cuda/packs.cuh"
#include "weft/ops/indexing/op.h"

namespace weft {
namespace {

template <class Word>
struct MoveWord {
  RowMove move;
  int64_t words_per_row = move.row_bytes / sizeof(Word);

  __device__ void operator()(int64_t word) const {
    const int64_t row = word / words_per_row, offset = word % words_per_row * sizeof(Word), index = move.indices[row];
    auto* indexed = reinterpret_cast<Word*>(move.table + index * move.table_stride + offset);
    auto* listed = reinterpret_cast<Word*>(move.list + row * move.list_stride + offset);
    if (0 <= index && index < move.table_rows) {
      *(move.gathers ? listed : indexed) = *(move.gathers ? indexed : listed);
    } else if (move.gathers) {
      memset(listed, 0xff, sizeof(Word));  // NaN in every float type.
    }
  }
};

template <class Word>
bool try_words(const RowMove& move, const Context& context) {
  const uintptr_t addresses = reinterpret_cast<uintptr_t>(move.table) | reinterpret_cast<uintptr_t>(move.list);
  if ((addresses | move.row_bytes | move.table_stride | move.list_stride) % sizeof(Word)) return false;
  cuda::launch_each(context, move.count * move.row_bytes / sizeof(Word), MoveWord<Word>{move});
  return true;
}

void move_rows(const RowMove& move, const Context& context) {
  try_words<uint4>(move, context) || try_words<uint32_t>(move, context) || try_words<uint16_t>(move, context);
}

}  // namespace

Kernel Gather::bind_cuda(const Operands&) const {
  return {[](const Operands& o) { move_rows({true, o.inputs[table], o.inputs[indices], o.outputs[0]}, o.context); }};
}

Kernel Scatter::bind_cuda(const Operands&) const {
  return {[](const Operands& o) { move_rows({false, o.outputs[0], o.inputs[indices], o.inputs[values]}, o.context); }};
}

}  // namespace weft
