// The arguments and the gradient rule of linear attention.
#include "weft/ops/linear_attention/linear_attention.h"

#include "weft/graph/stored_op.h"
#include "weft/ops/attention/method_checks.h"
#include "weft/ops/linear_attention/op.h"

namespace weft {
namespace {

constexpr std::string_view op = "linear_attention";

void require_sums(Variable sums, const Heads& heads) {
  require_matrix(op, "the state of sums", sums);
  require_type(op, "the state of sums", sums,
               {f32, {sums.shape()[0], int64_t{heads.count} * heads.size * (heads.size + 1)}});
}

const StoredOp& stored = StoredOp::define<LinearAttention>(
    "linear_attention",
    [](const LinearAttention& op) {
      return Attributes{{"heads", int64_t{op.heads.count}}, {"causal", op.causal}, {"shortest", int64_t{op.shortest}}};
    },
    [](const StoredNode& node) {
      return linear_attention(node[0], node[1], node[2], packed_with(node[LinearAttention::spans]),
                              {.heads = node.get<int64_t>("heads"), .causal = node.get<bool>("causal")},
                              node.get<int64_t>("shortest"));
    });

}  // namespace

std::string LinearAttention::name() const {
  return fmt::format("linear_attention({}{}{})", describe(heads), causal ? ", causal" : "",
                     describe_shortest(shortest));
}

std::vector<Variable> LinearAttention::gradient(const Backward& backward) const {
  const auto& in = backward.inputs;
  return in[0].graph().add(std::make_shared<LinearAttentionGradient>(*this),
                           {in[queries], in[keys], in[values], in[spans], backward.gradients[0]});
}

Variable linear_attention(Variable queries, Variable keys, Variable values, const Sequences& sequences,
                          const AttentionOptions& options, int64_t shortest) {
  require(!options.distance_bias, "linear_attention: it has no scores to add a bias to");
  const Heads heads = ungroup(queries, keys, values, {.heads = options.heads});
  require_rows_of(op, "the tensor of queries", queries, sequences);
  return queries.graph().add<LinearAttention>({queries, keys, values, sequences.spans},
                                              LinearSettings{heads, options.causal, checked_shortest(shortest)});
}

Variable start_sums(Variable queries, Variable keys, Variable values, Variable sums, const Sequences& sequences,
                    Variable rows, int64_t heads) {
  const Heads checked = ungroup(queries, keys, values, {.heads = heads});
  require_rows_of(op, "the tensor of keys", keys, sequences);
  require_sums(sums, checked);
  require(rows, "linear_attention: it needs the rows to write");
  require_type(op, "the tensor of rows", rows, sequences.first.type());
  return keys.graph().add<StartSums>({keys, values, sequences.spans, rows, sums}, checked);
}

Variable running_attention(Variable queries, Variable keys, Variable values, const RunningSums& state, Variable table,
                           Variable places, Variable rows, int64_t heads) {
  const Heads checked = ungroup(queries, keys, values, {.heads = heads});
  require_sums(state.sums, checked);
  require(state.owners.dtype() == i32 && table.dtype() == i32,
          "linear_attention: the owners and the table must be i32");
  require(places && rows, "linear_attention: a step needs places and rows");
  require_type(op, "the tensor of places", places, {i32, {queries.shape()[0], 3}});
  require_type(op, "the tensor of rows", rows, {i32, {queries.shape()[0], 2}});
  return queries.graph().add<RunningAttention>({queries, keys, values, state.sums, state.owners, table, places, rows},
                                               checked);
}

}  // namespace weft
