// The arguments and the gradient of `sum_to`.
#include "weft/graph/stored_op.h"
#include "weft/ops/checks.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/sum_to/op.h"

namespace weft {
namespace {

const StoredOp& stored = StoredOp::define<SumTo>(
    "sum_to",
    [](const SumTo& op) {
      return Attributes{{"shape", op.shape}};
    },
    [](const StoredNode& node) { return sum_to(node[0], node.get<Dims>("shape")); });

}  // namespace

std::vector<Variable> SumTo::gradient(const Backward& backward) const {
  return {broadcast(backward.gradients[0], backward.inputs[0].shape())};
}

Variable sum_to(Variable x, const Dims& shape) {
  require_floats("sum_to", x);
  const auto shrinks = [](const Dim& to, const Dim& from) { return to == from || to == 1; };
  require(shape.rank() <= x.shape().rank() && std::equal(shape.rbegin(), shape.rend(), x.shape().rbegin(), shrinks),
          "sum_to: shape {} does not stretch to {}", shape, x.shape());
  return x.graph().add<SumTo>({x}, shape);
}

Places::Places(const Shape& whole, const Shape& shape, bool summed) {
  const int added = whole.rank() - shape.rank();
  int64_t stride = 1;
  for (int axis = whole.rank() - 1; axis >= 0; stride *= whole[axis--]) {
    if (whole[axis] == 1 || (axis < added || shape[axis - added] == 1) != summed) continue;
    count *= whole[axis];
    if (rank && stride == strides[rank - 1] * sizes[rank - 1]) {
      sizes[rank - 1] *= whole[axis];
      continue;
    }
    require(rank < most_axes, "sum_to: shape {} has too many axes", whole);
    sizes[rank] = whole[axis], strides[rank++] = stride;
  }
}

}  // namespace weft
