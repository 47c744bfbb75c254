// Tensors in and tensors out: padded as transformers has them, or packed and on the device.
#include <algorithm>

#include "weft/formats/json.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/spelling.h"
#include "weft/tasks/loaded_engine.h"
#include "weft/tasks/loaded_model.h"
#include "weft/tasks/model.h"
#include "weft/tasks/nodes/classify_nodes.h"
#include "weft/tasks/replicas.h"

namespace weft {
namespace {

ModelOutput default_output(const Facts& facts) {
  return facts.head == Head::none ? ModelOutput::hidden_states : ModelOutput::logits;
}

void require_known_names(const Tensors& inputs, const Facts& facts) {
  std::vector<std::string> known{"input_ids", "attention_mask", "token_type_ids"};
  // transformers' GPT-2 would add them as words, where its encoders with no types pass over them.
  if (facts.structure == Structure::decoder && !facts.type_count) known.pop_back();
  if (facts.feature_count) known.front() = "features";
  if (facts.image) known = {"pixel_values"};
  if (facts.structure == Structure::encoder_decoder)
    known.insert(known.end(), {"decoder_input_ids", "decoder_attention_mask"});
  for (const auto& [name, tensor] : inputs)
    if (std::ranges::find(known, name) == known.end())
      fail("'{}' is none of the model's inputs ({}){}", name, fmt::join(known, ", "), suggestion(name, known));
  require(inputs.contains(known.front()), "the input '{}' is missing", known.front());
}

// Rows of ids or of features, and how much of each the mask keeps.
class PaddedRows {
 public:
  PaddedRows(const Tensors& inputs, const std::string& ids_name, const std::string& mask_name,
             int64_t feature_count = 0)
      : inputs_(inputs), shape_(inputs.at(ids_name).shape) {
    if (feature_count) {
      require(shape_.rank() == 3 && shape_[1] > 0 && shape_[2] == feature_count,
              "{} has shape {}, but should be [batch, length, {}]", ids_name, shape_, feature_count);
      features_ = inputs.at(ids_name).values<float>();
      shape_.pop_back();
      ids_.resize(shape_.elements());
    } else {
      require(shape_.rank() == 2 && shape_[1] > 0, "{} has shape {}, but should be [batch, length]", ids_name, shape_);
      ids_ = beside(ids_name);
    }
    starts_.assign(count(), 0);
    lengths_.assign(count(), columns());
    if (!inputs.contains(mask_name)) return;
    const std::vector<float> mask = read<float>(mask_name);
    for (int64_t row = 0; row < count(); ++row) {
      const std::span flags = std::span(mask).subspan(row * columns(), columns());
      const auto begin = std::ranges::find(flags, 1);
      starts_[row] = begin - flags.begin();
      lengths_[row] = std::find(begin, flags.end(), 0) - begin;
      require(lengths_[row] > 0 && std::ranges::count(flags, 1) == lengths_[row] &&
                  std::ranges::count(flags, 0) == columns() - lengths_[row],
              "{}: row {} must be one run of ones, with only zeros around it", mask_name, row);
    }
  }

  int64_t count() const { return shape_[0]; }
  int64_t columns() const { return shape_[1]; }
  int32_t start(int64_t row) const { return starts_[row]; }
  bool has_left_padding() const { return std::ranges::count(starts_, 0) != count(); }
  std::vector<int32_t> ids(int64_t row) const { return kept(ids_, row); }
  std::vector<float> features(int64_t row) const { return kept(features_, row); }

  bool is_left_padded_with(int32_t id, int64_t row) const {
    return std::ranges::count(std::span(ids_).subspan(row * columns(), starts_[row]), id) == starts_[row];
  }

  /// The integers of another input of the same shape; none if it is absent.
  std::vector<int32_t> beside(const std::string& name) const {
    if (!inputs_.contains(name)) return {};
    require(!is_float(inputs_.at(name).dtype), "{} must hold integers, not {}", name, inputs_.at(name).dtype);
    return read<int32_t>(name);
  }

  template <class T>
  std::vector<T> kept(const std::vector<T>& values, int64_t row) const {
    const int64_t width = std::ssize(values) / shape_.elements();
    const auto begin = values.begin() + (row * columns() + starts_[row]) * width;
    return {begin, begin + lengths_[row] * width};
  }

 private:
  template <class T>
  std::vector<T> read(const std::string& name) const {
    const Tensor& tensor = inputs_.at(name);
    require(tensor.shape == shape_, "{} has shape {}, but the ids have {}", name, tensor.shape, shape_);
    return within(name, [&] { return tensor.values<T>(); });
  }

  const Tensors& inputs_;
  Shape shape_;
  std::vector<int32_t> ids_;
  std::vector<float> features_;
  std::vector<int32_t> starts_, lengths_;
};

// An example for each row of the batch, and how many positions the rows have with their padding.
struct Forwarded {
  std::vector<Example> examples;
  int64_t positions, width;
};

Forwarded forward_images(LoadedModel& model, const Tensor& given) {
  const Tensor pixels = given.to(Device::cpu());
  validate({.pixels = pixels}, model.facts());
  const auto batcher = model.batcher(default_output(model.facts()), image_size_of(pixels.shape));
  return {
      batcher->run(pixels.shape[0], [&](int64_t i, Example& example) { example.pixels = pixels.slice(0, i, i + 1); }),
      batcher->pass().tokens({.sequences = 1}), batcher->pass().width()};
}

// As in transformers, padding on the left takes up positions, except in a model that counts them past its pad id.
void check_left_padding(const Network& network, const PaddedRows& source) {
  const Facts& facts = network.facts();
  require(facts.structure != Structure::encoder_decoder && facts.head != Head::sequence_classifier,
          "attention_mask: a {} needs its padding on the right", facts.architecture);
  require(source.columns() <= facts.max_positions.value_or(source.columns()),
          "with their padding, the rows have {} positions, but the model has {}", source.columns(),
          facts.max_positions.value_or(0));
  if (const auto pad = optional_field<int32_t>(network.config(), "pad_token_id"); pad && !facts.feature_count)
    for (int64_t row = 0; row < source.count(); ++row)
      require(source.is_left_padded_with(*pad, row), "input_ids: row {} must be padded with the model's pad id, {}",
              row, *pad);
}

Forwarded forward_tokens(LoadedModel& model, const Tensors& inputs) {
  const Facts& facts = model.facts();
  const PaddedRows source(inputs, facts.feature_count ? "features" : "input_ids", "attention_mask",
                          facts.feature_count);
  const Padding padding = source.has_left_padding() ? Padding::left : Padding::none;
  if (padding == Padding::left) check_left_padding(model.network(), source);
  const std::vector<int32_t> type_ids = source.beside("token_type_ids");
  std::optional<PaddedRows> target;
  if (inputs.contains("decoder_input_ids")) {
    target.emplace(inputs, "decoder_input_ids", "decoder_attention_mask");
    require(target->count() == source.count(), "decoder_input_ids has {} rows, but input_ids has {}", target->count(),
            source.count());
    require(!target->has_left_padding(), "decoder_attention_mask: a target needs its padding on the right");
  } else if (facts.structure == Structure::encoder_decoder) {
    require(facts.shifted_source_start && !inputs.contains("decoder_attention_mask"),
            "the input 'decoder_input_ids' is missing");
  }
  const auto prepare = [&](size_t row, Example& example) {
    example.encoding = {.ids = source.ids(row), .type_ids = source.kept(type_ids, row)};
    example.features = source.features(row);
    example.padding = source.start(row);
    if (target) example.target_ids = target->ids(row);
  };
  Batcher& batcher = model.batcher(default_output(facts), padding);
  return {batcher.run(source.count(), prepare), target ? target->columns() : source.columns(), batcher.pass().width()};
}

}  // namespace

Tensors Model::forward(const Tensors& inputs) const try {
  if (engine_) return engine_->forward(inputs);
  if (replicas_) return replicas_->on_one([&](const Model& one) { return one.forward(inputs); });
  const std::shared_lock version(loaded()->weights_mutex);
  require_known_names(inputs, facts());
  auto [examples, positions, width] =
      facts().image ? forward_images(*loaded(), inputs.at("pixel_values")) : forward_tokens(*loaded(), inputs);

  if (facts().head == Head::none && facts().architecture.find("For") != std::string::npos)
    context().log(LogLevel::warning, fmt::format("{} runs without the head of a {}, and so gives hidden states",
                                                 loaded()->name(), facts().architecture));

  Shape shape{std::ssize(examples), positions, width};
  if (facts().head == Head::sequence_classifier || facts().head == Head::image_classifier)
    shape.erase(shape.begin() + 1);
  const Tensor padded(f32, shape);
  for (int64_t row = 0; row < std::ssize(examples); ++row) {
    const Example example = std::move(examples[row]);
    example.require_success("row", row);
    const std::span values = padded.slice(0, row, row + 1).span<float>();
    std::ranges::fill(values, 0.0f);
    std::ranges::copy(example.values, values.begin() + example.padding * width);
  }
  return {{facts().head == Head::none ? "last_hidden_state" : "logits", padded}};
} catch (...) {
  rethrow_translated();
}

void Model::launch(const PackedBatch& batch, ModelOutput output, const TensorView& into) const try {
  validate(batch, facts());
  require(facts().structure != Structure::encoder_decoder || batch.target_lengths.size() == batch.lengths.size(),
          "an encoder-decoder needs a target for each input");
  const Shape shape = output_shape(batch, output);
  require(into.shape == shape && into.device == context().device() && is_float(into.dtype),
          "the output needs floats of shape {} on {}, but was given {} of shape {} on {}", shape, context().device(),
          into.dtype, into.shape, into.device);
  if (shape[0] == 0) return;
  const std::shared_lock version(loaded()->weights_mutex);
  const auto batcher = loaded()->batcher(output, image_size_of(batch.pixels.shape));
  const std::lock_guard lock(context());
  context().copy(batcher->pass().launch(batch), into);
} catch (...) {
  rethrow_translated();
}

Shape Model::output_shape(const PackedBatch& batch, ModelOutput output) const try {
  const std::shared_lock version(loaded()->weights_mutex);
  const auto batcher = loaded()->batcher(output, image_size_of(batch.pixels.shape));
  return {batcher->pass().rows(extent_of(batch)), batcher->pass().width()};
} catch (...) {
  rethrow_translated();
}

PlanSummary Model::summarize(int64_t sequences, int64_t length) const try {
  require(sequences > 0 && length > 0 && length <= INT32_MAX / sequences, "cannot plan {} sequences of {} tokens",
          sequences, length);
  if (engine_) return engine_->summarize(sequences, length);
  const std::shared_lock version(loaded()->weights_mutex);
  if (facts().graph) return summarize_nodes(*loaded(), sequences, length);
  require(facts().image || length <= facts().max_positions.value_or(length),
          "cannot plan {} tokens, since the model reads at most {}", length, facts().max_positions.value_or(0));
  return loaded()
      ->batcher(default_output(facts()), facts().image)
      ->pass()
      .summarize({sequences, sequences * length, sequences * length});
} catch (...) {
  rethrow_translated();
}

}  // namespace weft
