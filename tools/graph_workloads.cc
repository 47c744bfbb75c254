// The workloads that are built op by op.
#include "weft/tools/timing.h"
#include "weft/tools/workloads.h"

namespace weft::tools {

Measurement measure_block(const ModelOptions& options, double seconds) {
  constexpr int64_t count = 128, length = 256, width = 1280, heads = 16;
  TimedGraph timed(options);
  const auto dense = [&](Variable x, int64_t size) {
    return linear(x, timed.weight({size, x.width()}, 0.02f), timed.weight({size}, 0.02f));
  };
  const auto norm = [&](Variable x) {
    return layer_norm(x, timed.weight({width}, 1), timed.weight({width}, 0.02f), 1e-5f);
  };
  Variable x = timed.input("x", {count * length, width});
  const std::vector<Variable> parts = split(dense(norm(x), 3 * width), -1, {width, width, width});
  const Sequences sequences = pack_evenly(x.graph(), count, length);
  x = x + dense(attention(parts[0], parts[1], parts[2], sequences, {.heads = heads}), width);
  return timed.time(x + dense(gelu(dense(norm(x), 4 * width)), width), seconds);
}

Measurement measure_clustered(const ModelOptions& options, double seconds) {
  constexpr int64_t count = 4, length = 16384, heads = 8, head_size = 64;
  TimedGraph timed(options);
  const auto operand = [&](const char* name) { return timed.input(name, {count * length, heads * head_size}); };
  const Variable queries = operand("queries"), keys = operand("keys"), values = operand("values");
  const AttentionMethod method{
      .kind = AttentionMethod::improved_clustered, .clustering = {.clusters = 100}, .top_k = 32};
  return timed.time(
      attention(queries, keys, values, pack_evenly(keys.graph(), count, length), {.heads = heads}, method), seconds);
}

Measurement measure_group_norm(const ModelOptions& options, double seconds) {
  constexpr int64_t channels = 320, calls = 20;
  TimedGraph timed(options);
  const Variable scale = timed.weight({channels}, 1), shift = timed.weight({channels}, 0.1f);
  Variable x = timed.input("x", {2, channels, 64, 64});
  for (int call = 0; call < calls; ++call) x = silu(group_norm(x, 32, scale, shift));
  Measurement measured = timed.time(x, seconds);
  measured.milliseconds /= calls, measured.mean_milliseconds /= calls;
  return measured;
}

}  // namespace weft::tools
