// Finds the ops that can sum their results' rows, and sums those apart where no kernel does both.
#include "weft/ops/training/bias_gradients.h"

#include <algorithm>

#include "weft/ops/attention/gradient.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/layout/views.h"
#include "weft/ops/matmul/activation_matmul.h"
#include "weft/ops/norm/gradient.h"
#include "weft/ops/reduce/op.h"

namespace weft {
namespace {

/// An op with further outputs: the sum of the rows of each of its own that `summed` names.
struct WithRowSums : Op {
  using Binder = std::function<std::optional<Kernel>(const Operands&)>;

  WithRowSums(std::shared_ptr<const Op> op, std::vector<int> summed, Binder bind_joined)
      : op(std::move(op)), summed(std::move(summed)), bind_joined(std::move(bind_joined)) {}

  std::string name() const override { return op->name() + " + sum_rows"; }
  Layout accepts(int input) const override { return op->accepts(input); }
  int64_t row_alignment() const override { return op->row_alignment(); }
  bool writes_rows() const override { return op->writes_rows(); }
  Cost cost(const Operands& operands) const override { return op->cost(operands); }

  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    std::vector<Type> types = op->infer(inputs);
    for (const int output : summed) types.push_back({types[output].dtype, {types[output].shape.width()}});
    return types;
  }

  Kernel bind(const Operands& bound) const override {
    if (auto kernel = bound.context.device().is_cuda() ? bind_joined(bound) : std::nullopt) return *kernel;
    const size_t count = bound.outputs.size() - summed.size();
    Operands own = bound;
    own.outputs.resize(count);
    const Kernel kernel = op->bind(own);
    size_t scratch_bytes = kernel.scratch_bytes;
    std::vector<Nested> sums;
    for (const int output : summed) {
      const TensorView &matrix = bound.outputs[output], &vector = bound.outputs[count + sums.size()];
      sums.push_back(Nested(std::make_shared<SumRows>(vector.dtype), bound.context, {matrix}, {vector}));
      scratch_bytes = std::max(scratch_bytes, sums.back().scratch_bytes());
    }
    const auto run = [=, this](const Operands& operands) mutable {
      own.inputs = operands.inputs, own.scratch = operands.scratch;
      std::copy_n(operands.outputs.begin(), count, own.outputs.begin());
      kernel.run(own);
      for (size_t i = 0; i < sums.size(); ++i)
        sums[i].run({own.outputs[summed[i]].data}, {operands.outputs[count + i].data}, own.scratch);
    };
    return {run, scratch_bytes};
  }

  std::shared_ptr<const Op> op;
  std::vector<int> summed;
  Binder bind_joined;  ///< The GPU's kernel for all of it, if there is one for the operands.
};

template <class T>
std::shared_ptr<const WithRowSums> with_row_sums(const Node& node, const T& op, std::vector<int> summed) {
  return std::make_shared<WithRowSums>(node.op, std::move(summed),
                                       [&op](const Operands& operands) -> std::optional<Kernel> {
                                         if constexpr (WEFT_HAS_CUDA) return cuda::bind_with_row_sums(op, operands);
                                         return std::nullopt;
                                       });
}

/// The op of `node` with the sums that it can have, or null.
std::shared_ptr<const WithRowSums> with_row_sums(const Node& node) {
  if (const auto* op = node.as<NormGradient>(); op && op->of_parameters) return with_row_sums(node, *op, {0});
  if (const auto* op = node.as<DroppedNormGradient>()) return with_row_sums(node, *op, {DroppedNormGradient::dropped});
  if (const auto* op = node.as<ActivationMatmul>(); op && op->backward) return with_row_sums(node, *op, {0});
  if (const auto* op = node.as<AttentionGradient>()) return with_row_sums(node, *op, {0, 1, 2});
  return std::dynamic_pointer_cast<const WithRowSums>(node.op);
}

/// Where the sum of `matrix` would be among the outputs of its maker, counted back from their end; 0 for nowhere.
int64_t place_of_sum(Variable matrix) {
  const Node* maker = matrix.producer();
  const auto op = maker ? with_row_sums(*maker) : nullptr;
  if (!op) return 0;
  return op->summed.end() - std::ranges::find(op->summed, matrix, [&](int output) { return maker->outputs[output]; });
}

}  // namespace

bool fuse_bias_gradient(Graph& graph, const Node& node) {
  const auto* sum = node.as<SumRows>();
  if (!sum || sum->exact || sum->dtype != node.inputs[0].dtype() || !node.inputs[0].producer()) return false;
  // The gradients of merged matmuls lie side by side. This list follows the rewrites below.
  const Node& joiner = *node.inputs[0].producer();
  const std::vector<Variable>& parts = joins_columns(joiner) ? joiner.inputs : node.inputs;
  if (!std::ranges::all_of(parts, place_of_sum)) return false;

  std::vector<Variable> sums;
  for (const Variable& part : parts) {
    if (const Node& maker = *part.producer(); !maker.as<WithRowSums>()) {
      graph.edit_at(&maker);
      const std::vector<Variable> outputs = graph.add(with_row_sums(maker), maker.inputs);
      for (size_t i = 0; i < maker.outputs.size(); ++i) graph.replace(maker.outputs[i], outputs[i]);
    }
    sums.push_back(part.producer()->outputs.end()[-place_of_sum(part)]);
  }
  graph.edit_at(&node);
  graph.replace(node.outputs[0], concat(sums, 0));
  return true;
}

}  // namespace weft
