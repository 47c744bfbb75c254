// Rotary embeddings on the GPU. A thread owns one pair of one head.
#include "weft/ops/rotary/op.h"
#include "weft/runtime/launch.cuh"

namespace weft {
namespace {

template <class T>
struct TurnPair {
  Rotation<T> rotation;

  __device__ void operator()(int64_t index) const {
    const int64_t pairs_per_head = rotation.options.head_size / 2, head = index / pairs_per_head;
    rotation.turn(head / rotation.heads, index % pairs_per_head, head % rotation.heads, head % rotation.heads + 1);
  }
};

}  // namespace

Kernel Rotary::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) {
    const TensorView& out = operands.outputs[0];
    cuda::visit_float(out.dtype, [&]<class T>(T) {
      cuda::launch_each(operands.context, out.elements() / 2, TurnPair<T>{{operands, options}});
    });
  }};
}

}  // namespace weft
