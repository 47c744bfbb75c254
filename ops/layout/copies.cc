// Joining, padding and casting. All are the context's own copy, on either device.
#include <algorithm>
#include <numeric>

#include "weft/graph/stored_op.h"
#include "weft/ops/elementwise/elementwise.h"
#include "weft/ops/layout/axis.h"
#include "weft/ops/layout/cast.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/layout/pad.h"
#include "weft/ops/layout/views.h"

namespace weft {
namespace {

class Concat : public Op {
 public:
  Concat(int axis, std::vector<int64_t> sizes) : axis_(axis), sizes_(std::move(sizes)) {}

  std::string name() const override { return fmt::format("concat({})", axis_); }
  int axis() const { return axis_; }
  std::string recipe() const override { return name(); }
  Layout accepts(int) const override { return Layout::any; }
  bool maps_rows_of(int) const override { return axis_ > 0; }

  std::vector<Type> infer(std::span<const Variable> parts) const override {
    Type joined = parts[0].type();
    joined.shape[axis_] = begin_of(std::ssize(parts));
    return {joined};
  }

  std::vector<Variable> gradient(const Backward& backward) const override {
    return split(backward.gradients[0], axis_, sizes_);
  }

  std::optional<TensorView> part_for(int input, const TensorView& output) const override {
    return output.slice(axis_, begin_of(input), begin_of(input + 1));
  }

  Kernel bind(const Operands& bound) const override {
    return {[axis = axis_, part = bound.outputs[0]](const Operands& operands) mutable {
      auto* next = static_cast<std::byte*>(operands.outputs[0].data);
      for (const TensorView& input : operands.inputs) {
        part.data = next;
        part.shape[axis] = input.shape[axis];
        if (input.data != part.data) operands.context.copy(input, part);
        next += part.shape[axis] * part.strides[axis] * size_of(part.dtype);
      }
    }};
  }

 private:
  int64_t begin_of(int input) const { return std::accumulate(sizes_.begin(), sizes_.begin() + input, int64_t{0}); }

  int axis_;
  std::vector<int64_t> sizes_;
};

const StoredOp& stored_concat = StoredOp::define<Concat>(
    "concat",
    [](const Concat& op) {
      return Attributes{{"axis", op.axis()}};
    },
    [](const StoredNode& node) { return concat(node.inputs, node.get<int>("axis")); });

struct Pad : Op {
  Pad(int axis, int64_t begin, int64_t size) : axis(axis), begin(begin), size(size) {}

  std::string name() const override { return fmt::format("pad({}, {})", axis, begin); }
  Layout accepts(int) const override { return Layout::any; }

  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    Type type = inputs[0].type();
    type.shape[axis] = size;
    return {type};
  }

  Kernel bind(const Operands& bound) const override {
    return {
        [this, part = bound.outputs[0].slice(axis, 0, bound.inputs[0].shape[axis])](const Operands& operands) mutable {
          const TensorView& out = operands.outputs[0];
          part.data = static_cast<std::byte*>(out.data) + begin * out.strides[axis] * size_of(out.dtype);
          operands.context.fill(out.data, std::byte{0}, out.bytes());
          operands.context.copy(operands.inputs[0], part);
        }};
  }

  int axis;
  int64_t begin, size;
};

/// The inputs of `padded` side by side, if they are paddings that fill one axis between them.
Variable join_paddings(std::vector<Variable> padded) {
  const auto pad_of = [](Variable x) { return x.producer() ? x.producer()->as<Pad>() : nullptr; };
  if (!std::ranges::all_of(padded, pad_of)) return {};
  std::ranges::sort(padded, {}, [&](Variable x) { return pad_of(x)->begin; });
  const Pad& first = *pad_of(padded[0]);
  int64_t filled = 0;
  for (Variable& x : padded) {
    if (pad_of(x)->axis != first.axis || pad_of(x)->begin != filled) return {};
    x = x.producer()->inputs[0];
    filled += x.shape()[first.axis].size;
  }
  return filled == first.size ? concat(padded, first.axis) : Variable();
}

}  // namespace

std::vector<Variable> Cast::gradient(const Backward& backward) const {
  return {cast(backward.gradients[0], backward.inputs[0].dtype())};
}

Kernel Cast::bind(const Operands&) const {
  return {[](const Operands& operands) { operands.context.copy(operands.inputs[0], operands.outputs[0]); }};
}

Variable concat(const std::vector<Variable>& parts, int axis) {
  require(!parts.empty(), "concat: there is nothing to join");
  axis = checked_axis("concat", parts[0], axis);
  std::vector<int64_t> sizes;
  for (const Variable part : parts) {
    Type expected = parts[0].type();
    const bool has_axis = part.shape().rank() > axis && part.shape()[axis].fixed();
    if (has_axis) expected.shape[axis] = part.shape()[axis];
    require(has_axis && part.type() == expected, "concat: {} and {} cannot be joined along axis {}", parts[0].type(),
            part.type(), axis);
    sizes.push_back(part.shape()[axis].size);
  }
  return parts.size() == 1 ? parts[0] : parts[0].graph().add<Concat>(parts, axis, sizes);
}

bool stacks_rows(const Node& node) {
  const auto* op = node.as<Concat>();
  return op && op->axis() == 0;
}

bool joins_columns(const Node& node) {
  const auto* op = node.as<Concat>();
  return op && op->axis() + 1 == node.outputs[0].shape().rank();
}

Variable pad(Variable x, int axis, int64_t begin, int64_t size) { return x.graph().add<Pad>({x}, axis, begin, size); }

Variable add_all(const std::vector<Variable>& terms) {
  const Variable joined = join_paddings(terms);
  return joined ? joined : std::accumulate(terms.begin() + 1, terms.end(), terms[0]);
}

Variable cast(Variable x, DType dtype) { return x.dtype() == dtype ? x : x.graph().add<Cast>({x}, dtype); }

}  // namespace weft
