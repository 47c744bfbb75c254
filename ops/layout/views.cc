// Reshaping, permuting, slicing and broadcasting, as offsets and strides.
#include <algorithm>
#include <numeric>

#include "weft/graph/stored_op.h"
#include "weft/ops/layout/axis.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/layout/pad.h"
#include "weft/ops/layout/views.h"
#include "weft/ops/reduce/op.h"
#include "weft/ops/sum_to/op.h"

namespace weft {
namespace {

Dim product(const Dims& shape) { return std::accumulate(shape.begin(), shape.end(), Dim(1), std::multiplies()); }

/// A view whose shape is settled when it is made.
class ShapedView : public ViewOp {
 public:
  explicit ShapedView(Dims shape) : shape_(std::move(shape)) {}

  std::vector<Type> infer(std::span<const Variable> inputs) const final { return {{inputs[0].dtype(), shape_}}; }
  Attributes attributes() const { return {{"shape", shape_}}; }

 private:
  Dims shape_;
};

class Reshape : public ShapedView {
 public:
  using ShapedView::ShapedView;

  std::string name() const override { return "reshape"; }
  std::vector<Variable> gradient(const Backward& backward) const override {
    return {reshape(backward.gradients[0], backward.inputs[0].shape())};
  }

  // From the innermost axis out, each new axis takes its elements from a run of old axes that have no gap between them.
  std::optional<TensorView> view(const TensorView& input, const Shape& shape) const override {
    TensorView result{input.data, input.dtype, shape, input.device};
    int old_axis = input.shape.rank();
    int64_t left = 1, stride = 1;  // The elements of the run that are not yet taken, and their distance.
    for (int axis = shape.rank() - 1; axis >= 0; --axis) {
      while (left % shape[axis] != 0) {
        if (input.shape[--old_axis] == 1) continue;
        if (left == 1) stride = input.strides[old_axis];
        if (input.strides[old_axis] != stride * left) return std::nullopt;
        left *= input.shape[old_axis];
      }
      result.strides[axis] = stride;
      stride *= shape[axis];
      left /= shape[axis];
    }
    return result;
  }
};

class Permute : public ShapedView {
 public:
  Permute(Dims shape, std::vector<int> order) : ShapedView(std::move(shape)), order_(std::move(order)) {}

  std::string name() const override { return fmt::format("permute({})", fmt::join(order_, ", ")); }
  std::vector<Variable> gradient(const Backward& backward) const override {
    return {permute(backward.gradients[0], inverse())};
  }

  Attributes attributes() const { return {{"order", Dims(order_.begin(), order_.end())}}; }

  std::vector<int> inverse() const {
    std::vector<int> inverse(order_.size());
    for (int axis = 0; axis < std::ssize(order_); ++axis) inverse[order_[axis]] = axis;
    return inverse;
  }

  std::optional<TensorView> view(const TensorView& input, const Shape& shape) const override {
    TensorView result{input.data, input.dtype, shape, input.device};
    std::ranges::transform(order_, result.strides.begin(), [&](int axis) { return input.strides[axis]; });
    return result;
  }

 private:
  std::vector<int> order_;
};

class Slice : public ViewOp {
 public:
  Slice(int axis, int64_t begin, int64_t end) : axis_(axis), begin_(begin), end_(end) {}

  std::string name() const override { return fmt::format("slice({}, {}, {})", axis_, begin_, end_); }
  bool maps_rows_of(int) const override { return axis_ > 0; }
  std::vector<Variable> gradient(const Backward& backward) const override {
    return {pad(backward.gradients[0], axis_, begin_, backward.inputs[0].shape()[axis_].size)};
  }

  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    Type type = inputs[0].type();
    type.shape[axis_] = end_ - begin_;
    return {type};
  }

  std::optional<TensorView> view(const TensorView& input, const Shape&) const override {
    return input.slice(axis_, begin_, end_);
  }

  Attributes attributes() const { return {{"axis", axis_}, {"begin", begin_}, {"end", end_}}; }

  std::optional<Columns> columns(Variable whole) const {
    return axis_ + 1 == whole.shape().rank() ? std::optional(Columns{whole, begin_, end_}) : std::nullopt;
  }

 private:
  int axis_;
  int64_t begin_, end_;
};

class Broadcast : public ShapedView {
 public:
  using ShapedView::ShapedView;

  std::string name() const override { return "broadcast"; }

  std::vector<Variable> gradient(const Backward& backward) const override {
    const Variable out = backward.gradients[0];
    const Dims &from = backward.inputs[0].shape(), &to = out.shape();
    if (to.rank() - std::ranges::count_if(to, &Dim::fixed) > 1) return {sum_to(out, from)};
    const int added = to.rank() - from.rank();
    // The stretched axes become the rows of a matrix to sum. If the others hold a symbol, they become its columns.
    std::vector<int> order(to.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_partition(order.begin(), order.end(),
                          [&](int axis) { return (axis < added || from[axis - added] != to[axis]) == from.fixed(); });
    if (from.fixed()) return {reshape(sum_rows(reshape(permute(out, order), {-1, product(from)}), out.dtype()), from)};
    return {reshape(sum_columns(reshape(permute(out, order), {product(from), -1})), from)};
  }

  std::optional<TensorView> view(const TensorView& input, const Shape& shape) const override {
    TensorView result{input.data, input.dtype, shape, input.device, Strides(shape.size(), 0)};
    const int added = shape.rank() - input.shape.rank();
    for (int axis = 0; axis < input.shape.rank(); ++axis)
      if (input.shape[axis] > 1) result.strides[added + axis] = input.strides[axis];
    return result;
  }
};

const StoredOp& stored_reshape =
    StoredOp::define<Reshape>("reshape", std::mem_fn(&Reshape::attributes),
                              [](const StoredNode& node) { return reshape(node[0], node.get<Dims>("shape")); });

const StoredOp& stored_permute =
    StoredOp::define<Permute>("permute", std::mem_fn(&Permute::attributes), [](const StoredNode& node) {
      const Shape order = node.get<Dims>("order").resolve();
      return permute(node[0], std::vector<int>(order.begin(), order.end()));
    });

const StoredOp& stored_slice =
    StoredOp::define<Slice>("slice", std::mem_fn(&Slice::attributes), [](const StoredNode& node) {
      return slice(node[0], node.get<int>("axis"), node.get<int64_t>("begin"), node.get<int64_t>("end"));
    });

const StoredOp& stored_broadcast =
    StoredOp::define<Broadcast>("broadcast", std::mem_fn(&Broadcast::attributes),
                                [](const StoredNode& node) { return broadcast(node[0], node.get<Dims>("shape")); });

}  // namespace

std::optional<Columns> columns_of(Variable part) {
  const auto* slice = part.producer() ? part.producer()->as<Slice>() : nullptr;
  return slice ? slice->columns(part.producer()->inputs[0]) : std::nullopt;
}

Variable source_of_broadcast(Variable stretched) {
  return stretched.producer() && stretched.producer()->as<Broadcast>() ? stretched.producer()->inputs[0] : Variable();
}

Variable reshape(Variable x, Dims shape) {
  const Dims asked = shape;
  const Dim total = product(x.shape());
  const auto open = std::ranges::find(shape, Dim(-1));
  if (open != shape.end()) *open = 1;
  require(std::ranges::all_of(shape, [](const Dim& dim) { return dim.size > 0; }),
          "reshape: the sizes in {} must be positive, but for one -1", asked);
  if (const Dim known = product(shape); open != shape.end())
    *open = {total.size / known.size, known.fixed() ? total.symbol : ""};
  require(product(shape) == total, "reshape: shape {} does not have the elements of {}", asked, x.shape());
  return shape == x.shape() ? x : x.graph().add<Reshape>({x}, shape);
}

Variable permute(Variable x, std::vector<int> order) {
  Dims shape;
  for (int& axis : order) shape.push_back(x.shape()[axis = checked_axis("permute", x, axis)]);
  const auto once = [&](int axis) { return std::ranges::count(order, axis) == 1; };
  require(shape.rank() == x.shape().rank() && std::ranges::all_of(order, once),
          "permute: ({}) does not name each axis of {} once", fmt::join(order, ", "), x.shape());
  if (std::ranges::is_sorted(order)) return x;
  const auto* earlier = x.producer() && !x.producer()->removed ? x.producer()->as<Permute>() : nullptr;
  if (earlier && earlier->inverse() == order) return x.producer()->inputs[0];
  return x.graph().add<Permute>({x}, shape, order);
}

Variable transpose(Variable x, int first, int second) {
  std::vector<int> order(x.shape().size());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[checked_axis("transpose", x, first)], order[checked_axis("transpose", x, second)]);
  return permute(x, order);
}

Variable slice(Variable x, int axis, int64_t begin, int64_t end) {
  axis = checked_axis("slice", x, axis);
  const Dim& dim = x.shape()[axis];
  require(dim.fixed() && 0 <= begin && begin < end && end <= dim.size, "slice: {} to {} is no part of axis {} of {}",
          begin, end, axis, x.shape());
  return end - begin == dim.size ? x : x.graph().add<Slice>({x}, axis, begin, end);
}

std::vector<Variable> split(Variable x, int axis, const std::vector<int64_t>& sizes) {
  require(x.shape()[checked_axis("split", x, axis)] == std::accumulate(sizes.begin(), sizes.end(), int64_t{0}),
          "split: parts of {} do not add up to axis {} of {}", fmt::join(sizes, ", "), axis, x.shape());
  std::vector<Variable> parts;
  for (int64_t begin = 0; const int64_t size : sizes) {
    parts.push_back(slice(x, axis, begin, begin + size));
    begin += size;
  }
  return parts;
}

Variable broadcast(Variable x, Dims shape) {
  const auto stretches = [](const Dim& from, const Dim& to) { return from == to || from == 1; };
  require(
      x.shape().rank() <= shape.rank() && std::equal(x.shape().rbegin(), x.shape().rend(), shape.rbegin(), stretches),
      "broadcast: shape {} does not stretch to {}", x.shape(), shape);
  return shape == x.shape() ? x : x.graph().add<Broadcast>({x}, shape);
}

}  // namespace weft
