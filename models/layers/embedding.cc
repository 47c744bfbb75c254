// Layers that look up a row for each token: by its id, its type or its position.
#include <cmath>

#include "weft/models/layers/layers.h"
#include "weft/ops/indexing/padded.h"
#include "weft/ops/ops.h"
#include "weft/ops/ordinals/ordinals.h"

namespace weft {
namespace {

Variable embedding(const LayerCall& call) {
  Assembly& assembly = call.assembly;
  const bool of_types = call.choice<bool>("of", {{"ids", false}, {"type_ids", true}});
  const Shape shape = {call.size("count"), call.size("size", call.x ? std::optional(call.x.width()) : std::nullopt)};
  const Variable table = call.weight(shape, call.initializer(shape, 1 / std::sqrt(shape[1])));

  Facts& facts = assembly.found.facts;
  int64_t& limit = of_types              ? facts.type_count
                   : assembly.in_decoder ? facts.target_vocabulary_size
                                         : facts.vocabulary_size;
  limit = limit ? std::min(limit, shape[0]) : shape[0];

  const Variable indices = of_types ? assembly.stream.type_ids : assembly.stream.ids;
  if (of_types && (!indices || shape[0] == 1) && call.x) return call.x + reshape(slice(table, 0, 0, 1), {shape[1]});
  require(indices, "embedding: the model reads {}, but was given none", of_types ? "type ids" : "token ids");
  // As in PyTorch, a negative id counts from the end.
  const int64_t padding = call.size("padding", shape[0], -shape[0]);
  const Variable rows = gather_padded(table, indices, padding < 0 ? padding + shape[0] : padding);
  return call.x ? call.x + rows : rows;
}

/// Adds row `offset + position` of `table`. Tokens with the id `skip` are not counted, and take the row before
/// `offset`, which does not learn.
Variable add_positions(const LayerCall& call, Variable table) {
  const Stream& stream = call.assembly.stream;
  const int64_t count = table.shape()[0].size, offset = call.size("offset", 0, 0);
  require(offset < count, "{}: the offset {} leaves none of {} rows", call.step.layer, offset, count);
  require(stream.positions, "{}: the stream has no positions", call.step.layer);
  require(trained_length(call.assembly).value_or(0) <= count - offset, "{}: there are more patches than positions",
          call.step.layer);
  call.assembly.limit_positions(count - offset);

  const auto rows_from = [&](int64_t first) { return first ? slice(table, 0, first, count) : table; };
  if (call.find<int64_t>("skip")) {
    require(stream.sequences.positions, "{}: 'skip' needs whole sequences, and so cannot generate", call.step.layer);
    require(offset > 0 && stream.ids, "{}: 'skip' needs token ids, and an offset of 1 or more", call.step.layer);
    const auto skipped = static_cast<int32_t>(call.size("skip", std::nullopt, 0));
    return call.x + gather_padded(rows_from(offset - 1), ordinals(stream.ids, stream.sequences, skipped), 0);
  }
  return call.x + gather(fit_positions_to_image(call.assembly, rows_from(offset)), stream.positions);
}

Variable positions(const LayerCall& call) {
  const Shape shape = {call.size("count", trained_length(call.assembly)), call.input().width()};
  const Initializer initializer = call.initializer(shape, 1 / std::sqrt(shape[1]));
  if (call.choice<bool>("stored", {{"table", true}, {"batch", false}}))
    return add_positions(call, call.weight(shape, initializer));
  return add_positions(call, reshape(call.assembly.parameter({"", {1, shape[0], shape[1]}, initializer}), shape));
}

struct Sinusoids {
  int64_t count, width;
  int64_t first;  // Earlier rows are zeros.
  double base;
  bool interleaved;
  bool endpoint;  // Whether the lowest frequency is 1 / base itself. If the width is odd, its last column is then zero.

  Tensor table() const {
    Tensor table(f32, {count, width});
    const std::span<float> values = table.span<float>();
    std::ranges::fill(values, 0.0f);
    const int64_t cosines = width / 2, sines = endpoint ? cosines : width - cosines;
    std::vector<double> frequencies(sines);
    for (int64_t i = 0; i < sines; ++i)
      frequencies[i] = std::pow(base, -i / (endpoint ? std::max(sines - 1.0, 1.0) : width / 2.0));
    for (int64_t position = first; position < count; ++position) {
      float* row = &values[position * width];
      for (int64_t i = 0; i < sines; ++i) {
        const double angle = position * frequencies[i], sine = std::sin(angle), cosine = std::cos(angle);
        row[interleaved ? 2 * i : i] = sine;
        if (i < cosines) row[interleaved ? 2 * i + 1 : sines + i] = cosine;
      }
    }
    return table;
  }
};

Variable sinusoids(const LayerCall& call) {
  const Sinusoids waves{call.size("count", trained_length(call.assembly)),
                        call.input().width(),
                        call.size("offset", 0, 0),
                        call.positive("base", 10'000),
                        call.get("interleaved", false),
                        call.get("endpoint", false)};
  require(waves.count * waves.width <= max_table_elements, "sinusoids: {} rows of {} are more than {} values",
          waves.count, waves.width, max_table_elements);
  const std::string recipe = fmt::format("sinusoids {} {} {} {} {} {}", waves.count, waves.width, waves.first,
                                         waves.base, waves.interleaved, waves.endpoint);
  const Variable computed = call.assembly.constant(recipe, call.assembly.dtype, [&] { return waves.table(); });
  if (!call.get("stored", false)) return add_positions(call, computed);
  const Variable stored =
      call.assembly.parameter({.name = "weight", .shape = {waves.count, waves.width}, .optional = true});
  return add_positions(call, stored ? stored : computed);
}

}  // namespace

std::vector<LayerType> embedding_layers() {
  return {{"embedding", embedding, {"name", "count", "size", "of", "padding", "tied", "init"}},
          {"positions", positions, {"name", "count", "offset", "skip", "stored", "init"}},
          {"sinusoids", sinusoids, {"count", "offset", "skip", "base", "interleaved", "endpoint", "stored"}}};
}

}  // namespace weft
