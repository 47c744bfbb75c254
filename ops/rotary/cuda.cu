// Rotary embeddings on the GPU. A thread owns one pair of a few heads of one row, and works out its turn before
// the row exists.
#include "weft/ops/rotary/op.h"
#include "weft/runtime/launch.cuh"

namespace weft {
namespace {

constexpr int threads = 128;

template <class T>
__global__ void turn_pairs(const Rotation<T> rotation, int heads_per_thread, bool settled) {
  const int pairs_per_head = rotation.options.head_size / 2, index = blockIdx.y * blockDim.x + threadIdx.x;
  const int pair = index % pairs_per_head, head = index / pairs_per_head * heads_per_thread;
  cuda::release_next_kernel();
  if (!settled) cuda::await_inputs();
  const auto turn = rotation.turn_of(blockIdx.x, pair);
  asm volatile("" ::"f"(turn.cosine), "f"(turn.sine));  // Keeps that work ahead of the wait.
  cuda::await_inputs();
  rotation.apply(turn, blockIdx.x, pair, head, min(head + heads_per_thread, static_cast<int>(rotation.heads)));
}

}  // namespace

Kernel Rotary::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) {
    const TensorView& out = operands.outputs[0];
    const int heads_per_thread = out.rows() < operands.context.gpu().processors ? 1 : 4;
    const int64_t per_row = ceil_div(out.width() / options.head_size, heads_per_thread) * options.head_size / 2;
    cuda::visit_float(out.dtype, [&]<class T>(T) {
      cuda::launch(operands.context, turn_pairs<T>, {{out.rows(), ceil_div(per_row, threads)}, threads},
                   Rotation<T>(operands, options), heads_per_thread,
                   operands.settled[positions] && operands.settled[frequencies]);
    });
  }};
}

}  // namespace weft
