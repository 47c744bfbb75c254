// An operation: immutable attributes, a shape rule, and a way to get its kernel.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weft/graph/kernel.h"
#include "weft/graph/type.h"

namespace weft {

class Variable;

/// The layouts that a kernel can read. The plan copies an input that has another.
enum class Layout {
  contiguous,
  rows,           ///< Each row is contiguous, and they lie one `row_stride` apart without overlap.
  repeated_rows,  ///< The same, but the stride may also be 0.
  matrix,         ///< Rows, or the transpose of rows.
  any,
};

/// What a gradient rule is given.
struct Backward {
  std::span<const Variable> inputs, outputs;
  std::span<const Variable> gradients;  ///< Of each output; absent for one that the result does not depend on.
  std::vector<bool> wanted;             ///< For each input. What a rule adds for the others is dropped.
};

/// The least that any kernel must do for an op.
struct Cost {
  double flops = 0;  ///< Of matrix products, with a multiply-add as two. Other arithmetic hides behind the bytes.
  double bytes = 0;  ///< Read and written.
  std::optional<DType> factors;  ///< What it multiplies in, if that is not the type of its first input.
};

/// The bytes of a view's distinct elements.
double distinct_bytes(const TensorView& view);

class Op {
 public:
  virtual ~Op() = default;

  /// For people, with the attributes: `matmul(gelu)`.
  virtual std::string name() const = 0;
  /// Ops with one recipe compute the same function, so that graphs can share what they fold. By default no two do.
  virtual std::string recipe() const;

  /// The shape rule. An absent input is an empty Variable.
  virtual std::vector<Type> infer(std::span<const Variable> inputs) const = 0;
  /// The gradient rule: ops that give the gradient of each input, in the input's type. By default there is none.
  virtual std::vector<Variable> gradient(const Backward& backward) const;
  virtual Kernel bind(const Operands& operands) const = 0;
  /// For profiles, which ask just before the kernel runs, so the inputs may be read. By default, each input is read
  /// once and each output is written once, but for state that it updates.
  virtual Cost cost(const Operands& operands) const;

  virtual Layout accepts(int /*input*/) const { return Layout::contiguous; }
  /// The rows of its outputs start at multiples of this many elements.
  virtual int64_t row_alignment() const { return 1; }
  /// Whether its kernel follows the row stride of its outputs, which may then be parts of a wider matrix.
  virtual bool writes_rows() const { return false; }
  /// For an op that only puts its inputs side by side: where in `output` this one goes. It may be made right there.
  virtual std::optional<TensorView> part_for(int /*input*/, const TensorView& /*output*/) const { return std::nullopt; }
  /// Whether spare rows would change its result, so that its symbols must not be rounded up to a bucket.
  virtual bool needs_exact_sizes() const { return false; }
  /// The state input of which `output` is the next version, in the same bytes.
  virtual std::optional<int> updates(int /*output*/) const { return std::nullopt; }
  /// Whether its GPU kernel lets no later one start before its writes can be seen, so that its outputs are settled.
  virtual bool settles() const { return false; }
  /// Whether row i of the outputs reads only row i of this input. An op with such an input reads its others whole.
  virtual bool maps_rows_of(int /*input*/) const { return false; }
};

/// An op whose one output is a part of its one input's bytes, and so costs nothing.
class ViewOp : public Op {
 public:
  /// The view of `input` that has `shape`. Where strides cannot express it, the plan asks again with a contiguous copy.
  virtual std::optional<TensorView> view(const TensorView& input, const Shape& shape) const = 0;

  std::string recipe() const override { return name(); }
  Kernel bind(const Operands&) const final { return {}; }
};

}  // namespace weft
