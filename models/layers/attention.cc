// The attention layer, and a learned bias by distance for it.
#include <algorithm>
#include <cmath>

#include "weft/models/layers/attention_kind.h"
#include "weft/models/layers/layers.h"
#include "weft/ops/ops.h"

namespace weft {
namespace {

constexpr int64_t max_reach = 1 << 16;

/// Cuts rows that hold queries, keys and values side by side.
std::vector<Variable> split_operands(const LayerCall& call, int64_t heads) {
  const int64_t width = call.input().width(), key_heads = call.size("key_heads", heads),
                all_heads = heads + 2 * key_heads;
  const int64_t query_width = width * heads / all_heads, key_width = (width - query_width) / 2;
  require(query_width + 2 * key_width == width && key_width * heads == query_width * key_heads,
          "attention: rows of {} are not queries for {} heads, then keys and values for {}", width, heads, key_heads);
  return split(call.x, -1, {query_width, key_width, key_width});
}

Variable attention_layer(const LayerCall& call) {
  Assembly& assembly = call.assembly;
  const bool cross = call.get("cross", false), causal = call.get("causal", false);
  require(!cross || (assembly.in_decoder && !causal), "attention: `cross` belongs in a decoder, and is never causal");

  AttentionOptions options{.heads = call.size("heads"), .causal = causal, .scale = call.find<double>("scale")};
  options.dropout = assembly.inputs.dropout_rate(call.rate("dropout"));
  if (call.has_branch("distance_bias")) options.distance_bias = call.run("distance_bias", {});
  const bool projects = cross || call.has_branch("query") || call.has_branch("key") || call.has_branch("value");
  require(!projects || !call.find<int64_t>("key_heads"), "attention: the size of `key` already sets `key_heads`");
  const Variable memory = cross ? assembly.encoded : call.input();
  const std::vector<Variable> operands =
      projects ? std::vector{call.run("query", call.input()), call.run("key", memory), call.run("value", memory)}
               : split_operands(call, options.heads);
  require(operands[0].width() % options.heads == 0, "attention: a width of {} cannot be cut into {} heads",
          operands[0].width(), options.heads);

  const AttentionKind kind = cross ? AttentionKind::cross : causal ? AttentionKind::decoder : AttentionKind::encoder;
  const Sequences &own = assembly.stream.sequences, &source = assembly.inputs.source.sequences;
  AttentionCall attention{kind, operands[0], operands[1], operands[2], options, own, cross ? source : own};
  read_kind(call, attention);
  require(attention.kind != AttentionKind::encoder || !assembly.in_decoder,
          "attention in a decoder must be `causal` or `cross`");
  return assembly.attend(attention);
}

/// The bucket of a key `distance` places after its query (arXiv 1910.10683). Half of the buckets of each direction are
/// exact, and the others grow geometrically up to `reach`. Float32 puts the borders where the reference has them.
int32_t bucket(int32_t distance, int32_t buckets, int32_t reach, bool causal) {
  if (!causal) return bucket(-std::abs(distance), buckets / 2, reach, true) + (distance > 0 ? buckets / 2 : 0);
  const int32_t back = std::max(-distance, 0), exact = buckets / 2;
  if (back < exact) return back;
  const float share =
      std::log(static_cast<float>(back) / exact) / static_cast<float>(std::log(static_cast<double>(reach) / exact));
  return std::min(exact + static_cast<int32_t>(share * (buckets - exact)), buckets - 1);
}

Variable distance_buckets(const LayerCall& call) {
  const bool causal = call.get("causal", false);
  const int64_t count = call.size("count", std::nullopt, 4),
                reach = call.size("reach", std::nullopt, count / (causal ? 2 : 4) + 1);
  require(reach <= max_reach, "distance_buckets: the reach may be at most {}, not {}", max_reach, reach);
  const Shape shape = {count, call.size("heads")};
  const Variable buckets = call.assembly.constant(fmt::format("buckets {} {} {}", count, reach, causal), i32, [&] {
    std::vector<int32_t> values;
    for (int64_t distance = -reach; distance <= reach; ++distance)
      values.push_back(bucket(distance, count, reach, causal));
    return Tensor::from(values);
  });
  return cast(gather(call.weight(shape, call.initializer(shape)), buckets), f32);
}

}  // namespace

std::vector<LayerType> attention_layers() {
  std::vector<std::string> arguments = {"heads", "key_heads", "causal", "cross", "scale", "dropout"};
  arguments.insert(arguments.end(), kind_arguments.begin(), kind_arguments.end());
  return {{"attention", attention_layer, arguments, {"query", "key", "value", "distance_bias"}},
          {"distance_buckets", distance_buckets, {"name", "count", "reach", "heads", "causal", "init"}}};
}

}  // namespace weft
