// cuBLASLt falls back to kernels that are several times slower when a contiguous size is no multiple of 8, as a
// vocabulary of 50,257 is. Such a product is cut into an aligned one and a sliver.
#include "weft/ops/matmul/op.h"

namespace weft {
namespace {

constexpr int64_t least_size = 4096;  // Below this the second launch costs more than it saves.

enum class Axis { rows, columns, depth };

/// The product over a range of one axis.
class Part {
 public:
  Part(const Matmul& op, const Operands& whole, Axis axis, int64_t begin, int64_t end)
      : adds_to_output_(axis == Axis::depth && begin > 0) {
    std::vector<TensorView> views = whole.inputs;
    views.push_back(whole.outputs[0]);
    const auto cut = [&](int operand, int along) {
      if (!views[operand].data) return;
      offsets_[operand] = begin * views[operand].strides[along] * size_of(views[operand].dtype);
      views[operand] = views[operand].slice(along, begin, end);
    };
    switch (axis) {
      case Axis::rows: cut(Matmul::x, 0), cut(Matmul::residual, 0), cut(out, 0); break;
      case Axis::columns: cut(Matmul::weight, 0), cut(Matmul::bias, 0), cut(Matmul::residual, 1), cut(out, 1); break;
      case Axis::depth: cut(Matmul::x, 1), cut(Matmul::weight, 1); break;
    }
    if (adds_to_output_) views[Matmul::bias] = {}, views[Matmul::residual] = views[out];
    product_.emplace(std::make_shared<Matmul>(op), whole.context, std::vector(views.begin(), views.begin() + out),
                     std::vector{views[out]});
  }

  size_t scratch_bytes() const { return product_->scratch_bytes(); }

  void run(const Operands& whole) {
    const auto at = [&](int operand) -> void* {
      auto* data = static_cast<std::byte*>((operand == out ? whole.outputs[0] : whole.inputs[operand]).data);
      return data ? data + offsets_[operand] : nullptr;
    };
    product_->run({at(Matmul::x), at(Matmul::weight), adds_to_output_ ? nullptr : at(Matmul::bias),
                   at(adds_to_output_ ? out : Matmul::residual)},
                  {at(out)}, whole.scratch);
  }

 private:
  static constexpr int out = Matmul::residual + 1;

  bool adds_to_output_;
  int64_t offsets_[out + 1] = {};
  std::optional<Nested> product_;
};

}  // namespace

std::optional<Kernel> bind_ragged(const Matmul& op, const Operands& operands) {
  const TensorView &x = operands.inputs[Matmul::x], &out = operands.outputs[0];
  if (x.dtype == f32 || x.shape.rank() != 2) return std::nullopt;
  const auto is_ragged = [&](int64_t size) { return size >= least_size && size % op.row_alignment() != 0; };
  Axis axis = Axis::columns;
  int64_t size = out.width();
  if (!is_ragged(size) && is_column_major(x)) axis = Axis::rows, size = x.rows();
  const bool runs_along_depth = !is_column_major(x) || !is_column_major(operands.inputs[Matmul::weight]);
  if (!is_ragged(size) && runs_along_depth && op.activation == Activation::none) axis = Axis::depth, size = x.width();
  if (!is_ragged(size)) return std::nullopt;

  const int64_t aligned = size - size % op.row_alignment();
  Part most(op, operands, axis, 0, aligned), sliver(op, operands, axis, aligned, size);
  return Kernel{[=](const Operands& whole) mutable { most.run(whole), sliver.run(whole); },
                std::max(most.scratch_bytes(), sliver.scratch_bytes())};
}

}  // namespace weft
