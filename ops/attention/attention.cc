// The arguments and the gradient rule of attention.
#include "weft/ops/attention/attention.h"

#include <cmath>

#include "weft/ops/attention/op.h"
#include "weft/ops/attention/slot_lists.h"
#include "weft/ops/checks.h"
#include "weft/ops/sequence/op.h"

namespace weft {
namespace {

constexpr std::string_view op = "attention";

}  // namespace

Heads checked_heads(Variable queries, Variable keys, Variable values, const AttentionOptions& options) {
  require(queries && keys && values, "attention: it needs queries, keys and values");
  require_floats(op, queries);
  require_matrix(op, "the tensor of queries", queries);
  require_matrix(op, "the tensor of keys", keys);
  require(options.heads > 0 && queries.width() % options.heads == 0,
          "attention: a width of {} does not divide into {} heads", queries.width(), options.heads);
  const int64_t size = queries.width() / options.heads;
  require(keys.width() % size == 0 && queries.width() % keys.width() == 0,
          "attention: keys of width {} cannot serve {} heads of {} in equal groups", keys.width(), options.heads, size);
  require_type(op, "the tensor of keys", keys, {queries.dtype(), keys.shape()});
  require_type(op, "the tensor of values", values, keys.type());
  require(options.scale.value_or(1) > 0, "attention: the scale is {}, but must be positive", options.scale.value_or(1));
  if (const Variable bias = options.distance_bias) {
    require_matrix(op, "the bias", bias);
    require_type(op, "the bias", bias, {f32, {bias.shape()[0].size | 1, options.heads}});
  }
  return {static_cast<int>(options.heads), static_cast<int>(size), static_cast<int>(queries.width() / keys.width()),
          options.scale.value_or(1 / std::sqrt(static_cast<float>(size)))};
}

void refuse_index(const char* what, int32_t index, int32_t last) {
  fail("attention: {} is {}, but must be from 0 to {}", what, index, last);
}

std::string describe(const Heads& heads) {
  const bool usual_scale = heads.scale == 1 / std::sqrt(static_cast<float>(heads.size));
  return fmt::format("{} x {}{}", heads.count, heads.size, usual_scale ? "" : fmt::format(", scale {}", heads.scale));
}

std::string PackedAttention::name() const {
  return fmt::format("attention({}{}{}{})", describe(heads), causal ? ", causal" : "",
                     dropout.rate == 0 ? "" : fmt::format(", dropout {}", dropout.rate),
                     longest == INT32_MAX ? "" : fmt::format(", up to {} tokens", longest));
}

std::vector<Variable> PackedAttention::gradient(const Backward& backward) const {
  const Node* packing = backward.inputs[key_spans].producer();
  require(packing && packing->as<PackSequences>(),
          "attention: it has a gradient only where the keys' spans come from `pack`");
  std::vector<Variable> inputs(backward.inputs.begin(), backward.inputs.end());
  inputs.insert(inputs.end(), {backward.outputs[0], backward.outputs[1], backward.gradients[0]});
  return inputs[0].graph().add(
      std::make_shared<AttentionGradient>(*this, backward.wanted[AttentionInput::distance_bias]), inputs);
}

std::string CachedAttention::name() const { return fmt::format("cached_attention({})", describe(heads)); }

Variable cross_attention(Variable queries, Variable keys, Variable values, const Sequences& sequences,
                         Variable key_spans, const AttentionOptions& options) {
  const Heads heads = checked_heads(queries, keys, values, options);
  require(queries.shape()[0] == sequences.positions.shape()[0],
          "attention: there are {} queries, but the sequences lie in {} rows", queries.shape()[0],
          sequences.positions.shape()[0]);
  require(key_spans, "attention: it needs the spans of the keys");
  require_type(op, "the tensor of key spans", key_spans, sequences.spans.type());
  const auto [site, random_key] = DropoutSite::add_to(queries.graph(), options.dropout);
  return queries.graph().add<PackedAttention>(
      {queries, keys, values, options.distance_bias, sequences.spans, key_spans, random_key},
      PackedSettings{heads, options.causal, site, options.longest});
}

Variable attention(Variable queries, Variable keys, Variable values, const Sequences& sequences,
                   const AttentionOptions& options) {
  const Variable out = cross_attention(queries, keys, values, sequences, sequences.spans, options);
  require(keys.shape()[0] == queries.shape()[0], "attention: there are {} queries but {} keys", queries.shape()[0],
          keys.shape()[0]);
  return out;
}

Variable cached_attention(Variable queries, Variable keys, Variable values, const PagedCache& cache,
                          const AttentionOptions& options) {
  const Heads heads = checked_heads(queries, keys, values, options);
  require(options.dropout == 0, "attention: a step of decoding has no dropout");
  const Dim rows = queries.shape()[0];
  require_type(op, "the tensor of keys", keys, {keys.dtype(), {rows, keys.width()}});
  require(cache.values && cache.places, "attention: the cache needs values and places");
  require_matrix(op, "the cache", cache.keys);
  require_type(op, "the cache of keys", cache.keys, {keys.dtype(), {cache.keys.shape()[0], keys.width()}});
  require_type(op, "the cache of values", cache.values, cache.keys.type());
  require(cache.table.dtype() == i32, "attention: the table of slots holds {}, not i32", cache.table.dtype());
  require_type(op, "the tensor of places", cache.places, {i32, {rows, 3}});
  return queries.graph().add<CachedAttention>(
      {queries, keys, values, options.distance_bias, cache.keys, cache.values, cache.table, cache.places}, heads);
}

}  // namespace weft
