// Makes each method of attention from its ops.
#include "weft/ops/attention/method.h"

#include "weft/ops/clustered/clustered.h"
#include "weft/ops/elementwise/elementwise.h"
#include "weft/ops/linear_attention/linear_attention.h"
#include "weft/runtime/require.h"

namespace weft {

Variable attention(Variable queries, Variable keys, Variable values, const Sequences& sequences,
                   const AttentionOptions& options, const AttentionMethod& method) {
  if (method.kind == AttentionMethod::full) return attention(queries, keys, values, sequences, options);
  require(0 <= method.length_limit && method.length_limit < INT32_MAX, "attention: the length limit cannot be {}",
          method.length_limit);
  require(method.length_limit == 0 || !options.causal,
          "attention: a length limit cannot be causal, since later tokens would change the results of earlier ones");
  const int64_t shortest = method.length_limit + 1;

  Variable out;
  if (method.kind == AttentionMethod::linear) {
    out = linear_attention(queries, keys, values, sequences, options, shortest);
  } else {
    const bool is_improved = method.kind == AttentionMethod::improved_clustered;
    require(!is_improved || method.top_k > 0, "attention: top_k is {}, but must be positive", method.top_k);
    const Clusters clusters = cluster_queries(queries, sequences, options.heads, method.clustering, shortest);
    out = clustered_attention(queries, keys, values, sequences, options, clusters, is_improved ? method.top_k : 0);
  }
  if (method.length_limit == 0) return out;

  // Each of the two gives zeros for the other's sequences.
  AttentionOptions for_short = options;
  for_short.longest = static_cast<int32_t>(method.length_limit);
  return out + attention(queries, keys, values, sequences, for_short);
}

}  // namespace weft
