// The arguments of packing and pooling.
#include "weft/ops/checks.h"
#include "weft/ops/indexing/indexing.h"
#include "weft/ops/sequence/op.h"

namespace weft {
namespace {

Sequences add_packing(Graph& graph, Variable lengths, const Dim& count, const Dim& tokens, int64_t length) {
  const auto outputs = graph.add(std::make_shared<PackSequences>(count, tokens, length), {lengths});
  return {outputs[PackSequences::spans], outputs[PackSequences::first], outputs[PackSequences::last],
          outputs[PackSequences::positions]};
}

}  // namespace

Packing::Packing(const Operands& operands, int32_t even_length)
    : lengths(static_cast<const int32_t*>(operands.inputs[0].data)),
      spans(static_cast<RowSpan*>(operands.outputs[PackSequences::spans].data)),
      first(static_cast<int32_t*>(operands.outputs[PackSequences::first].data)),
      last(static_cast<int32_t*>(operands.outputs[PackSequences::last].data)),
      positions(static_cast<int32_t*>(operands.outputs[PackSequences::positions].data)),
      even_length(even_length),
      count(operands.outputs[PackSequences::first].elements()),
      tokens(operands.outputs[PackSequences::positions].elements()) {}

Sequences pack(Variable lengths, const Dim& tokens) {
  require(lengths.dtype() == i32 && lengths.shape().rank() == 1, "pack: the lengths are {}, not i32 [sequences]",
          lengths.type());
  return add_packing(lengths.graph(), lengths, lengths.shape()[0], tokens, 0);
}

Sequences pack_evenly(Graph& graph, const Dim& count, int64_t length) {
  require(0 < length && length <= INT32_MAX, "pack_evenly: a sequence cannot have {} rows", length);
  return add_packing(graph, {}, count, count * length, length);
}

std::string Pool::name() const {
  return pooling == Pooling::mean ? "pool(mean)" : pooling == Pooling::max ? "pool(max)" : "pool(mean_sqrt_length)";
}

std::vector<Variable> Pool::gradient(const Backward& backward) const {
  const auto& in = backward.inputs;
  // The gradient looks for each maximum in `x`, whose last bits may differ if it was computed again.
  Variable pooled = backward.outputs[0];
  if (pooling == Pooling::max && pooled.producer()->inputs[x] != in[x])
    pooled = pooled.graph().add<Pool>({in[x], in[spans]}, pooling);
  return {in[x].graph().add<PoolGradient>({in[x], in[spans], pooled, backward.gradients[0]}, pooling)};
}

Variable pool(Variable x, const Sequences& sequences, Pooling pooling) {
  require_floats("pool", x);
  require_matrix("pool", "x", x);
  require(x.shape()[0] == sequences.positions.shape()[0], "pool: x has {} rows, but the sequences lie in {}",
          x.shape()[0], sequences.positions.shape()[0]);
  if (pooling == Pooling::first) return select_rows(x, sequences.first);
  if (pooling == Pooling::last) return select_rows(x, sequences.last);
  return x.graph().add<Pool>({x, sequences.spans}, pooling);
}

}  // namespace weft
