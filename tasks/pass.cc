// Builds a network's forward graph, checks batches, and feeds them.
#include "weft/tasks/pass.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "weft/ops/compile.h"
#include "weft/ops/ops.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

void require_below(std::span<const int32_t> values, int64_t count, std::string_view what) {
  const auto stray = std::ranges::find_if(values, [&](int32_t value) { return value < 0 || value >= count; });
  if (stray != values.end()) fail("{} {} is not among the model's, 0 to {}", what, *stray, count - 1);
}

/// Returns their sum.
int64_t validate_lengths(std::span<const int32_t> lengths, std::optional<int64_t> max_positions,
                         std::string_view what) {
  int64_t total = 0;
  for (const int32_t length : lengths) {
    require(length > 0, "the {} has no tokens", what);
    if (max_positions && length > *max_positions)
      fail("the {} has {} tokens, but the model reads at most {}", what, length, *max_positions);
    total += length;
  }
  return total;
}

void validate_stream(std::span<const int32_t> ids, std::span<const int32_t> lengths, int64_t vocabulary_size,
                     std::optional<int64_t> max_positions, std::string_view what) {
  const int64_t total = validate_lengths(lengths, max_positions, what);
  require(total == std::ssize(ids), "the {} lengths add up to {}, but there are {} ids", what, total, ids.size());
  require_below(ids, vocabulary_size, "token id");
}

void validate_features(const PackedBatch& batch, const Facts& facts) {
  require(batch.ids.empty(), "the model reads features, not token ids");
  const int64_t rows = validate_lengths(batch.lengths, facts.max_positions, "input");
  require(std::ssize(batch.features) == rows * facts.feature_count, "there are {} values for {} rows of {} features",
          batch.features.size(), rows, facts.feature_count);
  require(std::ranges::all_of(batch.features, [](float value) { return std::isfinite(value); }),
          "a feature is not finite");
}

void validate_pixels(const TensorView& pixels, const ImageSize& size) {
  require(!pixels.shape.empty(), "the model reads images, not text");
  const Shape& shape = pixels.shape;
  require(shape.rank() == 4 && shape[1] == size.channels && shape[2] > 0 && shape[3] > 0,
          "the pixel values have shape {}, but the model reads [images, {}, height, width]", shape, size.channels);
  require(is_float(pixels.dtype), "pixel values must be floats, not {}", pixels.dtype);
}

Stream add_stream(Graph& graph, const std::string& prefix, const Dim& sequences) {
  const Dim tokens = symbol(prefix + "tokens");
  return {.ids = graph.input(prefix + "ids", i32, {tokens}),
          .sequences = pack(graph.input(prefix + "lengths", i32, {sequences}), tokens)};
}

}  // namespace

void validate(const PackedBatch& batch, const Facts& facts) {
  if (facts.image) return validate_pixels(batch.pixels, *facts.image);
  require(batch.pixels.shape.empty(), "the model reads text, not images");
  if (facts.feature_count) {
    validate_features(batch, facts);
  } else {
    require(batch.features.empty(), "the model reads text, not features");
    validate_stream(batch.ids, batch.lengths, facts.vocabulary_size, facts.max_positions, "input");
  }
  if (!batch.type_ids.empty()) {
    const int64_t tokens = extent_of(batch).tokens;
    require(std::ssize(batch.type_ids) == tokens, "there are {} type ids for {} tokens", batch.type_ids.size(), tokens);
    if (facts.type_count) require_below(batch.type_ids, facts.type_count, "type id");
  }
  if (facts.closing_id && !facts.feature_count) {
    int64_t end = 0;
    for (const int32_t length : batch.lengths) {
      end += length;
      require(batch.ids[end - 1] == *facts.closing_id, "the input must end with token {}, which the head reads",
              *facts.closing_id);
    }
  }
  if (batch.target_lengths.empty()) return;
  require(facts.structure == Structure::encoder_decoder, "the model has no decoder of its own to read a target");
  require(batch.target_lengths.size() == batch.lengths.size(), "there are {} targets for {} inputs",
          batch.target_lengths.size(), batch.lengths.size());
  validate_stream(batch.target_ids, batch.target_lengths, facts.target_vocabulary_size, facts.max_target_positions,
                  "target");
}

std::optional<ImageSize> image_size_of(const Shape& pixels) {
  return pixels.rank() == 4 ? std::optional(ImageSize{pixels[1], pixels[2], pixels[3]}) : std::nullopt;
}

Extent extent_of(const PackedBatch& batch) {
  return {.sequences = batch.pixels.shape.empty() ? std::ssize(batch.lengths) : batch.pixels.shape[0],
          .tokens = batch.features.empty() ? std::ssize(batch.ids)
                                           : std::reduce(batch.lengths.begin(), batch.lengths.end(), int64_t{0}),
          .target_tokens = std::ssize(batch.target_ids)};
}

Facts with_image_size(Facts facts, const std::optional<ImageSize>& size) {
  if (size) facts.image = size;
  return facts;
}

NetworkInputs add_inputs(Graph& graph, const Facts& facts, const Dim& sequences, DType pixel_type) {
  NetworkInputs inputs;
  if (const auto& size = facts.image)
    inputs.pixels = graph.input("pixels", pixel_type, {sequences, size->channels, size->height, size->width});
  else
    inputs.source = add_stream(graph, "", sequences);
  if (facts.feature_count) {
    inputs.source.ids = {};
    inputs.source.features = graph.input("features", f32, {symbol("tokens"), facts.feature_count});
  }
  if (facts.type_count) inputs.source.type_ids = graph.input("type_ids", i32, {symbol("tokens")});
  if (facts.structure == Structure::encoder_decoder) inputs.target = add_stream(graph, "target_", sequences);
  return inputs;
}

void add_feeds(const PackedBatch& batch, bool with_type_ids, std::vector<int32_t>& zeros, std::vector<Feed>& feeds) {
  const auto feed = [&](std::string_view name, std::span<const int32_t> values) {
    if (!values.empty()) feeds.push_back({name, view_of(values)});
  };
  if (!batch.pixels.shape.empty()) feeds.push_back({"pixels", batch.pixels});
  const int64_t tokens = extent_of(batch).tokens;
  if (!batch.features.empty())
    feeds.push_back({"features", view_of(batch.features, {tokens, std::ssize(batch.features) / tokens})});
  feed("ids", batch.ids);
  feed("lengths", batch.lengths);
  feed("target_ids", batch.target_ids);
  feed("target_lengths", batch.target_lengths);
  if (with_type_ids) {
    if (batch.type_ids.empty()) zeros.resize(tokens);
    feed("type_ids", batch.type_ids.empty() ? zeros : batch.type_ids);
  }
}

ForwardPass::ForwardPass(const Network& network, const Facts& facts, DType dtype, std::shared_ptr<Executor> executor,
                         const Readout& readout, Padding padding)
    : padding_(padding), program_(compile(build(Graph(), network, facts, dtype, readout), std::move(executor))) {}

Graph& ForwardPass::build(Graph&& graph, const Network& network, const Facts& facts, DType dtype,
                          const Readout& readout) {
  NetworkInputs inputs = add_inputs(graph, facts, symbol("sequences"));
  if (padding_ == Padding::left) inputs.source.positions = graph.input("positions", i32, {symbol("tokens")});
  reads_type_ids_ = facts.type_count > 0;
  const NetworkOutputs outputs = network.build(graph, dtype, inputs);
  if (facts.image) tokens_per_image_ = outputs.hidden.shape().front().size;
  const Variable output = readout(outputs, inputs.source.sequences);
  graph.output("output", output);
  output_ = output.type();
  reads_spans_ = graph.variables(Role::input).back().name() == "spans";
  return graph;
}

Sequences ForwardPass::skipping(const Sequences& sequences) {
  const Dim count = symbol("sequences");
  Sequences rest = sequences;
  rest.spans = sequences.spans.graph().input("spans", i32, {count, 2});
  rest.first = reshape(slice(rest.spans, 1, 0, 1), {count});
  return rest;
}

TensorView ForwardPass::launch(const PackedBatch& batch, const Margins& margins) {
  feeds_.clear();
  add_feeds(batch, reads_type_ids_, zeros_, feeds_);
  if (padding_ == Padding::left) {
    positions_.clear();
    for (size_t i = 0; i < batch.lengths.size(); ++i)
      for (int32_t place = 0; place < batch.lengths[i]; ++place) positions_.push_back(margins.padding[i] + place);
    feeds_.push_back({"positions", view_of(positions_)});
  }
  if (reads_spans_) {
    spans_.clear();
    for (int32_t i = 0, begin = 0; i < std::ssize(batch.lengths); begin += batch.lengths[i++])
      spans_.insert(spans_.end(), {begin + margins.skipped[i], begin + batch.lengths[i]});
    feeds_.push_back({"spans", view_of(spans_, {std::ssize(batch.lengths), 2})});
  }
  return program_.launch(feeds_).front();
}

PlanSummary ForwardPass::summarize(const Extent& extent) {
  const std::lock_guard lock(context());
  return program_.summarize(
      {{"sequences", extent.sequences}, {"tokens", extent.tokens}, {"target_tokens", extent.target_tokens}});
}

int64_t ForwardPass::rows(const Extent& extent) const {
  const Dim& rows = output_.shape.front();
  if (rows.symbol == "sequences") return rows.size * extent.sequences;
  return rows.symbol == "tokens" ? extent.tokens : extent.target_tokens;
}

int64_t ForwardPass::tokens(const Extent& extent) const {
  return extent.tokens + extent.target_tokens + extent.sequences * tokens_per_image_;
}

}  // namespace weft
