// The arguments, the gradient and the merging of rotary embeddings.
#include "weft/ops/checks.h"
#include "weft/ops/elementwise/elementwise.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/layout/views.h"
#include "weft/ops/rotary/op.h"

namespace weft {

std::string Rotary::name() const {
  return fmt::format("rotary({}{}{})", options.head_size, options.interleaved ? ", interleaved" : "",
                     options.amplitude == 1 ? "" : fmt::format(", {}", options.amplitude));
}

std::vector<Variable> Rotary::gradient(const Backward& backward) const {
  return {rotary(backward.gradients[0], backward.inputs[positions], scale(backward.inputs[frequencies], -1), options)};
}

bool merge_rotaries(Graph& graph, const Node& node) {
  const std::optional<Columns> first = node.as<Rotary>() ? columns_of(node.inputs[Rotary::x]) : std::nullopt;
  if (!first) return false;
  for (const Node* other : node.inputs[Rotary::frequencies].users()) {
    const std::optional<Columns> second =
        other->op->recipe() == node.op->recipe() ? columns_of(other->inputs[Rotary::x]) : std::nullopt;
    if (!second || second->whole != first->whole || second->begin != first->end ||
        other->inputs[Rotary::positions] != node.inputs[Rotary::positions])
      continue;
    std::vector<Variable> inputs = node.inputs;
    inputs[Rotary::x] = slice(first->whole, -1, first->begin, second->end);
    const auto parts = split(graph.add(node.op, inputs)[0], -1, {node.outputs[0].width(), other->outputs[0].width()});
    graph.replace(node.outputs[0], parts[0]);
    graph.replace(other->outputs[0], parts[1]);
    return true;
  }
  return false;
}

Variable rotary(Variable x, Variable positions, Variable frequencies, const RotaryOptions& options) {
  require(positions && frequencies, "rotary: it needs positions and frequencies");
  require_floats("rotary", x);
  require_matrix("rotary", "x", x);
  require(options.head_size > 0 && options.head_size % 2 == 0 && x.width() % options.head_size == 0,
          "rotary: the head size is {}, but must be even and divide the width {}", options.head_size, x.width());
  require_type("rotary", "the tensor of positions", positions, {i32, {x.shape()[0]}});
  require_type("rotary", "the tensor of frequencies", frequencies, {f32, {frequencies.width()}});
  require(2 * frequencies.width() <= options.head_size, "rotary: {} pairs do not fit a head of {}", frequencies.width(),
          options.head_size);
  return x.graph().add<Rotary>({x, positions, frequencies}, options);
}

}  // namespace weft
