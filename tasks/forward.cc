// Tensors in and tensors out: padded as transformers has them, or packed and on the device.
#include <algorithm>

#include "weft/runtime/require.h"
#include "weft/runtime/spelling.h"
#include "weft/tasks/loaded_model.h"
#include "weft/tasks/model.h"

namespace weft {
namespace {

ModelOutput default_output(const Facts& facts) {
  return facts.head == Head::none ? ModelOutput::hidden_states : ModelOutput::logits;
}

void require_known_names(const Tensors& inputs, const Facts& facts) {
  std::vector<std::string> known{"input_ids", "attention_mask", "token_type_ids"};
  if (facts.image) known = {"pixel_values"};
  if (facts.structure == Structure::encoder_decoder)
    known.insert(known.end(), {"decoder_input_ids", "decoder_attention_mask"});
  for (const auto& [name, tensor] : inputs)
    if (std::ranges::find(known, name) == known.end())
      fail("'{}' is none of the model's inputs ({}){}", name, fmt::join(known, ", "), suggestion(name, known));
  require(inputs.contains(known.front()), "the input '{}' is missing", known.front());
}

// Rows of ids, and how much of each the mask keeps.
class PaddedRows {
 public:
  PaddedRows(const Tensors& inputs, const std::string& ids_name, const std::string& mask_name)
      : inputs_(inputs), shape_(inputs.at(ids_name).shape) {
    require(shape_.rank() == 2 && shape_[1] > 0, "{} has shape {}, but should be [batch, length]", ids_name, shape_);
    ids_ = beside(ids_name);
    lengths_.assign(count(), columns());
    if (!inputs.contains(mask_name)) return;
    const std::vector<float> mask = read<float>(mask_name);
    for (int64_t row = 0; row < count(); ++row) {
      const std::span flags = std::span(mask).subspan(row * columns(), columns());
      lengths_[row] = std::ranges::find_if(flags, [](float flag) { return flag != 1; }) - flags.begin();
      require(std::ranges::count(flags, 0) == columns() - lengths_[row],
              "{}: row {} is not ones followed by zeros; pad on the right", mask_name, row);
    }
  }

  int64_t count() const { return shape_[0]; }
  int64_t columns() const { return shape_[1]; }
  int64_t length(int64_t row) const { return lengths_[row]; }
  std::vector<int32_t> ids(int64_t row) const { return kept(ids_, row); }

  /// The integers of another input of the same shape; none if it is absent.
  std::vector<int32_t> beside(const std::string& name) const {
    if (!inputs_.contains(name)) return {};
    require(!is_float(inputs_.at(name).dtype), "{} must hold integers, not {}", name, inputs_.at(name).dtype);
    return read<int32_t>(name);
  }

  std::vector<int32_t> kept(const std::vector<int32_t>& values, int64_t row) const {
    if (values.empty()) return {};
    const auto begin = values.begin() + row * columns();
    return {begin, begin + lengths_[row]};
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
  std::vector<int64_t> lengths_;
};

// An example for each row of the batch, and how many positions the rows have with their padding.
struct Forwarded {
  std::vector<Example> examples;
  int64_t positions;
};

Forwarded forward_images(Batcher& batcher, const Facts& facts, const Tensor& given) {
  const Tensor pixels = given.to(Device::cpu());
  validate({.pixels = pixels}, facts);
  return {
      batcher.run(pixels.shape[0], [&](int64_t i, Example& example) { example.pixels = pixels.slice(0, i, i + 1); }),
      batcher.pass().tokens({.sequences = 1})};
}

Forwarded forward_tokens(Batcher& batcher, const Facts& facts, const Tensors& inputs) {
  const PaddedRows source(inputs, "input_ids", "attention_mask");
  const std::vector<int32_t> type_ids = source.beside("token_type_ids");
  std::optional<PaddedRows> target;
  if (inputs.contains("decoder_input_ids")) {
    target.emplace(inputs, "decoder_input_ids", "decoder_attention_mask");
    require(target->count() == source.count(), "decoder_input_ids has {} rows, but input_ids has {}", target->count(),
            source.count());
  } else if (facts.structure == Structure::encoder_decoder) {
    require(facts.shifted_source_start && !inputs.contains("decoder_attention_mask"),
            "the input 'decoder_input_ids' is missing");
  }
  const auto prepare = [&](size_t row, Example& example) {
    example.encoding = {.ids = source.ids(row), .type_ids = source.kept(type_ids, row)};
    if (!target) return;
    example.target_ids = target->ids(row);
    require(!example.target_ids.empty(), "the target has no tokens");
  };
  return {batcher.run(source.count(), prepare), target ? target->columns() : source.columns()};
}

}  // namespace

Tensors Model::forward(const Tensors& inputs) const {
  require_known_names(inputs, facts());
  const ModelOutput output = default_output(facts());
  Batcher& batcher = loaded_->batcher(output);
  auto [examples, positions] = facts().image ? forward_images(batcher, facts(), inputs.at("pixel_values"))
                                             : forward_tokens(batcher, facts(), inputs);

  Shape shape{std::ssize(examples), positions, batcher.pass().width()};
  if (facts().head == Head::sequence_classifier || facts().head == Head::image_classifier)
    shape.erase(shape.begin() + 1);
  const Tensor padded(f32, shape);
  for (int64_t row = 0; row < std::ssize(examples); ++row) {
    const Example example = std::move(examples[row]);
    require(example.error.empty(), "row {}: {}", row, example.error);
    const std::span values = padded.slice(0, row, row + 1).span<float>();
    std::fill(std::ranges::copy(example.values, values.begin()).out, values.end(), 0.0f);
  }
  return {{output == ModelOutput::logits ? "logits" : "last_hidden_state", padded}};
}

void Model::launch(const PackedBatch& batch, ModelOutput output, const TensorView& into) const {
  validate(batch, facts());
  require(facts().structure != Structure::encoder_decoder || batch.target_lengths.size() == batch.lengths.size(),
          "an encoder-decoder needs a target for each input");
  const Shape shape = output_shape(batch, output);
  require(into.shape == shape && into.device == context().device() && is_float(into.dtype),
          "the output needs floats of shape {} on {}, but was given {} of shape {} on {}", shape, context().device(),
          into.dtype, into.shape, into.device);
  if (shape[0] == 0) return;
  Pass& pass = loaded_->batcher(output).pass();
  const std::lock_guard lock(context());
  context().copy(pass.launch(batch), into);
}

Shape Model::output_shape(const PackedBatch& batch, ModelOutput output) const {
  const Pass& pass = loaded_->batcher(output).pass();
  return {pass.rows(extent_of(batch)), pass.width()};
}

PlanSummary Model::summarize(int64_t sequences, int64_t length) const {
  require(sequences > 0 && length > 0 && length <= INT32_MAX / sequences, "cannot plan {} sequences of {} tokens",
          sequences, length);
  return loaded_->batcher(default_output(facts()))
      .pass()
      .summarize({sequences, sequences * length, sequences * length});
}

}  // namespace weft
