// Makes random inputs for a workload, and times it.
#include "weft/tools/measure.h"

#include <algorithm>
#include <numeric>

#include "weft/runtime/require.h"

namespace weft::tools {
namespace {

/// The lengths of one call.
std::vector<int32_t> draw_lengths(const Work& work, RandomInputs& random) {
  std::vector<int32_t> drawn = work.lengths;
  if (work.changing)
    for (int32_t& length : drawn) length = random.near(length);
  return drawn;
}

int64_t total(std::span<const int32_t> lengths) { return std::reduce(lengths.begin(), lengths.end(), int64_t{0}); }

Measurement measure_forward(const Model& model, const Work& work, double seconds) {
  const Facts& facts = model.facts();
  const Device device = model.context().device();
  const bool has_target = facts.structure == Structure::encoder_decoder;
  RandomInputs random;
  std::vector<int32_t> ids, lengths;
  Tensor pixels, features;
  PackedBatch batch;
  const auto set_lengths = [&](std::vector<int32_t> chosen) {
    lengths = std::move(chosen);
    for (int64_t end = 0; const int32_t length : lengths)
      if (end += length; facts.closing_id) ids[end - 1] = *facts.closing_id;
    batch = {.ids = std::span(ids).first(total(lengths)), .lengths = lengths};
    if (has_target) batch.target_ids = batch.ids, batch.target_lengths = lengths;
    if (facts.feature_count)
      batch.ids = {}, batch.features = features.span<float>().first(total(lengths) * facts.feature_count);
  };
  if (const auto& size = facts.image) {
    require(!work.changing, "images have no lengths to change");
    pixels = random.values({std::ssize(work.lengths), size->channels, size->height, size->width}).to(device);
    batch.pixels = pixels;
  } else {
    std::vector<int32_t> longest = work.lengths;
    for (int32_t& length : longest) length += work.changing ? length / 2 : 0;
    const int64_t words =
        has_target ? std::min(facts.vocabulary_size, facts.target_vocabulary_size) : facts.vocabulary_size;
    ids = random.ids(total(longest), std::max<int64_t>(words, 1));
    if (facts.feature_count) features = random.values({total(longest), facts.feature_count});
    set_lengths(longest);
  }
  const bool classifies = !facts.labels.empty() && facts.head != Head::none;
  const ModelOutput output = classifies ? ModelOutput::logits : ModelOutput::hidden_states;
  const Tensor room(classifies ? f32 : model.dtype(), model.output_shape(batch, output), device);
  TensorView into = room;
  return time_calls(model.context(), model.dtype(), seconds, [&] {
    if (work.changing) set_lengths(draw_lengths(work, random)), into.shape = model.output_shape(batch, output);
    model.launch(batch, output, into);
    model.wait();
  });
}

Measurement measure_generation(const Model& model, const Work& work, double seconds) {
  require(!model.facts().image, "a model of images generates no tokens");
  RandomInputs random;
  Prompts prompts;
  GenerateOptions options{.max_new_tokens = work.new_tokens, .num_beams = work.beams};
  options.do_sample = work.temperature || work.top_k || work.top_p;
  options.temperature = work.temperature, options.top_k = work.top_k, options.top_p = work.top_p;
  options.eos_token_id.emplace();
  options.forced_eos_token_id = -1;
  if (model.facts().structure == Structure::encoder_decoder) options.decoder_start_token_id = 0;
  return time_calls(model.context(), model.dtype(), seconds, [&] {
    if (work.changing || prompts.empty()) {
      prompts.clear();
      for (const int32_t length : draw_lengths(work, random))
        prompts.push_back({.ids = random.ids(length, model.facts().vocabulary_size)});
    }
    for (const Generation& result : model.generate(prompts, options)) {
      require(result.error.empty(), "{}", result.error);
      require(std::ssize(result.ids) == work.new_tokens, "the model had room for only {} of {} new tokens",
              result.ids.size(), work.new_tokens);
    }
  });
}

Measurement measure_training(const Model& model, const Work& work, double seconds) {
  const Facts& facts = model.facts();
  const int64_t count = std::ssize(work.lengths);
  RandomInputs random;
  Batch batch;
  if (const auto& size = facts.image) {
    batch.pixels = random.values({count, size->channels, size->height, size->width}).to(model.context().device());
  } else {
    batch.lengths = work.lengths;
    batch.ids = random.ids(total(work.lengths), facts.vocabulary_size);
  }
  if (work.task == Task::seq2seq) batch.target_ids = batch.ids, batch.target_lengths = batch.lengths;
  batch.labels = facts.labels.empty() ? random.ids(std::ssize(batch.ids), facts.vocabulary_size)
                                      : random.ids(count, std::ssize(facts.labels));
  Trainer trainer(model, {.task = work.task, .learning_rate = 1e-5, .weight_decay = 0.01f});
  Measurement measured = time_calls(model.context(), trainer.dtype(), seconds, [&] { trainer.step(batch); });
  measured.peak_bytes = trainer.memory().total() + (facts.image ? batch.pixels.bytes() : 0);
  return measured;
}

}  // namespace

Measurement measure(const Model& model, const Work& work, double seconds) {
  require(!model.facts().graph, "a graph network reads no sequences; the workloads `gat` and `train-gat` time one");
  if (work.task) return measure_training(model, work, seconds);
  Measurement measured = (work.new_tokens ? measure_generation : measure_forward)(model, work, seconds);
  measured.peak_bytes = model.memory().total();
  return measured;
}

}  // namespace weft::tools
