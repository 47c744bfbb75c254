// The arguments and the gradient of graph attention.
#include "weft/ops/graph_attention/graph_attention.h"

#include <cmath>

#include "weft/graph/stored_op.h"
#include "weft/ops/checks.h"
#include "weft/ops/elementwise/elementwise.h"
#include "weft/ops/graph_attention/op.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/matmul/matmul.h"

namespace weft {
namespace {

constexpr int64_t max_mask_elements = 1 << 26;

/// Cuts rows off or adds rows of zeros, and so is its own gradient.
struct LeadingRows : Op {
  explicit LeadingRows(Dim count) : count(std::move(count)) {}

  std::string name() const override { return "leading_rows"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {{inputs[0].dtype(), {count, inputs[0].width()}}};
  }
  std::vector<Variable> gradient(const Backward& backward) const override {
    return {leading_rows(backward.gradients[0], backward.inputs[0].shape()[0])};
  }
  Layout accepts(int) const override { return Layout::any; }

  Kernel bind(const Operands&) const override {
    return {[](const Operands& operands) {
      const TensorView &x = operands.inputs[0], &out = operands.outputs[0];
      const int64_t shared = std::min(x.shape[0], out.shape[0]);
      const TensorView rest = out.slice(0, shared, out.shape[0]);
      operands.context.copy(x.slice(0, 0, shared), out.slice(0, 0, shared));
      operands.context.fill(rest.data, std::byte{0}, rest.bytes());
    }};
  }

  Dim count;
};

const StoredOp& stored_attention = StoredOp::define<GraphAttention>(
    "graph_attention",
    [](const GraphAttention& op) {
      return Attributes{
          {"negative_slope", op.negative_slope}, {"self_loops", op.self_loops}, {"dropout", op.site.rate}};
    },
    [](const StoredNode& node) {
      return graph_attention(
          node[0], node[1], {node[2], node[3], node[4]},
          {node.get<float>("negative_slope"), node.get<bool>("self_loops"), node.get<float>("dropout")});
    });

const StoredOp& stored_rows = StoredOp::define<LeadingRows>(
    "leading_rows",
    [](const LeadingRows& op) {
      return Attributes{{"count", Dims{op.count}}};
    },
    [](const StoredNode& node) {
      const auto count = node.get<Dims>("count");
      require(count.rank() == 1, "leading_rows: the count is {}, not one size", count);
      return leading_rows(node[0], count[0]);
    });

void require_indices(std::string_view role, Variable indices) {
  require(indices && indices.dtype() == i32 && indices.shape().rank() == 1, "graph_attention: the {} must be i32 [n]",
          role);
}

}  // namespace

std::string EdgeSettings::describe(std::string_view op) const {
  return fmt::format("{}(slope {}{}{})", op, negative_slope, self_loops ? ", self-loops" : "",
                     site.rate > 0 ? fmt::format(", dropout {}", site.rate) : "");
}

std::vector<Type> GraphAttention::infer(std::span<const Variable> inputs) const {
  return {{inputs[values].dtype(), {inputs[begins].shape()[0], inputs[values].width()}}};
}

std::vector<Variable> GraphAttention::gradient(const Backward& backward) const {
  std::vector<Variable> inputs(backward.inputs.begin(), backward.inputs.end());
  inputs.push_back(backward.gradients[0]);
  std::vector<Variable> found = inputs[values].graph().add(std::make_shared<GraphAttentionGradient>(*this), inputs);
  found.resize(backward.inputs.size());
  return found;
}

Cost GraphAttention::cost(const Operands& operands) const {
  const TensorView& out = operands.outputs[0];
  Cost cost = Op::cost(operands);
  cost.flops = 2.0 * operands.inputs[sources].elements() * out.width();
  return cost;
}

// A product with a matrix that has each head's vector in that head's columns, and zeros elsewhere.
Variable head_scores(Variable values, const std::vector<Variable>& vectors) {
  require_matrix("head_scores", "the tensor of values", values);
  require(!vectors.empty() && vectors[0].shape().rank() == 2 && vectors[0].shape().fixed() &&
              vectors[0].shape().resolve().elements() == values.width(),
          "head_scores: the vectors must be [heads, size], with {} elements", values.width());
  const int64_t width = values.width(), size = vectors[0].width(), heads = width / size;
  require(heads * width <= max_mask_elements, "head_scores: {} heads of {} are too many", heads, size);
  Tensor owned(f32, {heads, width});
  for (int64_t i = 0; float& entry : owned.span<float>()) entry = i / width == i % width / size, ++i;
  const Variable mask = values.graph().constant(owned, values.dtype());

  std::vector<Variable> rows;
  for (const Variable vector : vectors) {
    require_type("head_scores", "a vector", vector, {values.dtype(), {heads, size}});
    rows.push_back(mask * reshape(vector, {width}));
  }
  return cast(linear(values, concat(rows, 0)), f32);
}

Variable graph_attention(Variable values, Variable scores, const Neighbors& neighbors,
                         const GraphAttentionOptions& options) {
  require_floats("graph_attention", values);
  require_matrix("graph_attention", "the tensor of values", values);
  require_matrix("graph_attention", "the tensor of scores", scores);
  const int64_t heads = std::max<int64_t>(scores.width() / 2, 1);
  require_type("graph_attention", "the tensor of scores", scores, {f32, {values.shape()[0], 2 * heads}});
  require(values.width() > 0 && values.width() % heads == 0,
          "graph_attention: a width of {} cannot be cut into {} heads", values.width(), heads);
  require_indices("begins", neighbors.begins);
  require_indices("ends", neighbors.ends);
  require_indices("sources", neighbors.sources);
  require_type("graph_attention", "the tensor of ends", neighbors.ends, neighbors.begins.type());
  require(std::isfinite(options.negative_slope), "graph_attention: the slope is {}", options.negative_slope);
  const auto [site, key] = DropoutSite::add_to(values.graph(), options.dropout);
  return values.graph().add<GraphAttention>({values, scores, neighbors.begins, neighbors.ends, neighbors.sources, key},
                                            EdgeSettings{options.negative_slope, options.self_loops, site});
}

Variable leading_rows(Variable x, const Dim& count) {
  require_matrix("leading_rows", "the input", x);
  require(count.size > 0, "leading_rows: the count is {}", count);
  return x.shape()[0] == count ? x : x.graph().add<LeadingRows>({x}, count);
}

}  // namespace weft
