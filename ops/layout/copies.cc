// Joining and casting. Both are the context's own copy, on either device.
#include "weft/ops/layout/axis.h"
#include "weft/ops/layout/cast.h"
#include "weft/ops/layout/layout.h"

namespace weft {
namespace {

class Concat : public Op {
 public:
  explicit Concat(int axis) : axis_(axis) {}

  std::string name() const override { return fmt::format("concat({})", axis_); }
  std::string recipe() const override { return name(); }
  Layout accepts(int) const override { return Layout::any; }
  bool maps_rows_of(int) const override { return axis_ > 0; }

  std::vector<Type> infer(std::span<const Variable> parts) const override {
    Type joined = parts[0].type();
    int64_t size = 0;
    for (const Variable part : parts) {
      const bool has_axis = part.shape().rank() > axis_ && part.shape()[axis_].fixed();
      if (has_axis) joined.shape[axis_] = part.shape()[axis_];
      require(has_axis && part.type() == joined, "concat: {} and {} cannot be joined along axis {}", parts[0].type(),
              part.type(), axis_);
      size += part.shape()[axis_].size;
    }
    joined.shape[axis_] = size;
    return {joined};
  }

  Kernel bind(const Operands& bound) const override {
    return {[axis = axis_, part = bound.outputs[0]](const Operands& operands) mutable {
      auto* next = static_cast<std::byte*>(operands.outputs[0].data);
      for (const TensorView& input : operands.inputs) {
        part.data = next;
        part.shape[axis] = input.shape[axis];
        operands.context.copy(input, part);
        next += part.shape[axis] * part.strides[axis] * size_of(part.dtype);
      }
    }};
  }

 private:
  int axis_;
};

}  // namespace

Kernel Cast::bind(const Operands&) const {
  return {[](const Operands& operands) { operands.context.copy(operands.inputs[0], operands.outputs[0]); }};
}

Variable concat(const std::vector<Variable>& parts, int axis) {
  require(!parts.empty(), "concat: there is nothing to join");
  axis = checked_axis("concat", parts[0], axis);
  return parts.size() == 1 ? parts[0] : parts[0].graph().add<Concat>(parts, axis);
}

Variable cast(Variable x, DType dtype) { return x.dtype() == dtype ? x : x.graph().add<Cast>({x}, dtype); }

}  // namespace weft
