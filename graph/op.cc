// The defaults of an op.
#include "weft/graph/op.h"

#include "weft/graph/graph.h"
#include "weft/runtime/require.h"

namespace weft {

std::string Op::recipe() const { return fmt::format("{}@{}", name(), fmt::ptr(this)); }

std::vector<Variable> Op::gradient(const Backward&) const { return {}; }

double distinct_bytes(const TensorView& view) {
  double bytes = view.data ? size_of(view.dtype) : 0;
  for (int axis = 0; axis < view.shape.rank(); ++axis) bytes *= view.strides[axis] ? view.shape[axis] : 1;
  return bytes;
}

Cost Op::cost(const Operands& operands) const {
  Cost cost;
  for (const TensorView& input : operands.inputs) cost.bytes += distinct_bytes(input);
  for (int output = 0; output < std::ssize(operands.outputs); ++output) {
    const std::optional<int> state = updates(output);
    cost.bytes += state ? -distinct_bytes(operands.inputs[*state]) : distinct_bytes(operands.outputs[output]);
  }
  return cost;
}

}  // namespace weft
