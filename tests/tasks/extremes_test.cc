// Whole models at widths, sizes and magnitudes that runtimes tend to get wrong.
#include <fstream>

#include "tests/models/forward.h"
#include "tests/tasks/training_runs.h"
#include "weft/formats/checkpoint.h"

namespace weft::testing {
namespace {

class Extremes : public TrainingTest {
 protected:
  /// Takes a tiny checkpoint, and what transformers has made of a batch, for the test to change.
  void start_from(const std::string& name) {
    config = read_json(tiny_models / name / "config.json");
    weights = read_checkpoint(tiny_models / name);
    batch = expectations(name);
  }

  Model load_changed(std::optional<DType> dtype, const char* file = "model.safetensors") const {
    write_json(path("config.json"), config);
    write_safetensors(path(file), weights, {}, true);
    return Model::load(scratch.path(), {.device = device(), .dtype = dtype});
  }

  std::vector<float> logits_of(const Model& model) const {
    std::map<std::string, std::vector<int32_t>> lists;
    for (const auto& [name, values] : batch)
      if (values.dtype == i32) lists[name] = values.values<int32_t>();
    const PackedBatch packed{lists["ids"], lists["lengths"], lists["type_ids"], lists["target_ids"],
                             lists["target_lengths"]};
    const Tensor logits(f32, model.output_shape(packed, ModelOutput::logits), model.context().device());
    model.launch(packed, ModelOutput::logits, logits);
    model.wait();
    return logits.values<float>();
  }

  double error_of(const Model& model) const {
    return relative_error(logits_of(model), batch.at("output").values<float>());
  }

  Json config;
  Tensors weights, batch;
};
WEFT_ON_EACH_DEVICE(Extremes);

// Six copies of a model with one head of 64 lie side by side, and its classifier takes their mean. Each copy has its
// channels in another order, so that one head cannot stand in for another.
TEST_P(Extremes, AWidthOf384WithSixHeadsMatches) {
  constexpr int copies = 6;
  start_from("bert-sequence");
  config.update({{"hidden_size", 384}, {"intermediate_size", copies * 48}, {"num_attention_heads", copies}});
  for (auto& [name, tensor] : weights) {
    if (name == "classifier.bias") continue;
    const bool is_layer = tensor.shape.rank() == 2 && name.starts_with("bert.") && !name.starts_with("bert.embeddings");
    const int64_t rows = tensor.rows(), width = tensor.width();
    const std::vector<float> narrow = tensor.values<float>();
    std::vector<float> wide(narrow.size() * copies * (is_layer ? copies : 1));
    for (int copy = 0; copy < copies; ++copy)
      for (int64_t i = 0; i < std::ssize(narrow); ++i) {
        const auto place = [&](int64_t channel, int64_t count) { return copy * count + (channel + copy) % count; };
        const int64_t row = is_layer ? place(i / width, rows) : i / width;
        wide[row * copies * width + place(i % width, width)] = narrow[i] / (name == "classifier.weight" ? copies : 1);
      }
    Shape shape = tensor.shape;
    shape.back() *= copies;
    if (is_layer) shape.front() *= copies;
    tensor = Tensor::from(wide, shape);
  }
  EXPECT_LE(error_of(load_changed(f32)), 1e-4);
  EXPECT_LE(error_of(load_changed(f16)), 1e-2);
}

// The vocabulary is mostly a hole in a sparse file, with the words that count at its end.
TEST_P(Extremes, CheckpointsOverTwoAndFourGiBLoadAndMatch) {
  const std::string name = "bert.embeddings.word_embeddings.weight";
  for (const int64_t hole : {int64_t{1} << 31, int64_t{1} << 32}) {
    start_from("bert-sequence");
    const Tensor words = weights.extract(name).mapped().to(f32);
    const int64_t skipped = hole / (words.width() * sizeof(float)), vocabulary = skipped + words.rows();
    config["vocab_size"] = vocabulary;
    batch["ids"] = batch["ids"].to(i32);
    for (int32_t& id : batch["ids"].span<int32_t>()) id += skipped;

    const Json entry{
        {"dtype", "F32"}, {"shape", {vocabulary, words.width()}}, {"data_offsets", {0, hole + words.bytes()}}};
    constexpr uint64_t header_bytes = 248;
    std::ofstream shard(path("words.safetensors"));
    shard.write(reinterpret_cast<const char*>(&header_bytes), sizeof header_bytes);
    shard << fmt::format("{:{}}", Json{{name, entry}}.dump(), header_bytes);
    shard.seekp(hole, std::ios::cur).write(static_cast<const char*>(words.data), words.bytes()).flush();
    Json shards{{name, "words.safetensors"}};
    for (const auto& [other, values] : weights) shards[other] = "rest.safetensors";
    write_json(path("model.safetensors.index.json"), {{"weight_map", shards}});
    EXPECT_LE(error_of(load_changed(f32, "rest.safetensors")), 1e-4);
  }
}

TEST_P(Extremes, T5PastTheRangeOfF16IsRightByDefault) {
  start_from("t5");
  Tensor& weight = weights.at("encoder.block.0.layer.1.DenseReluDense.wo.weight");
  weight = weight.to(f32);
  for (float& value : weight.span<float>()) value *= 1 << 16;
  const std::vector<float> exact = logits_of(load_changed(f32));
  EXPECT_FALSE(std::isfinite(relative_error(logits_of(load_changed(f16)), exact)));
  EXPECT_LE(relative_error(logits_of(load_changed(std::nullopt)), exact),
            1.5 * batch.at("error_bf16").values<float>()[0]);
}

TEST_P(Extremes, TransformerBigTakesItsWeightsAndLittleMoreForOneSentence) {
  const Model model = Model::load("transformer-big", {.device = device(), .dtype = f16, .random_weights = true});
  const Generation result = model.generate({{.ids = {{5, 6, 7, 8, 2}}}}, {.max_new_tokens = 4, .num_beams = 4})[0];
  ASSERT_EQ(result.error, "");
  size_t parameter_bytes = 0;
  for (const auto& [name, values] : model.parameters()) parameter_bytes += values.bytes();
  const MemoryUse use = model.memory();
  EXPECT_GT(parameter_bytes, 400 << 20);
  const size_t packed_head = on_gpu() ? 0 : 37000 * 1024 * size_of(f16);  // The CPU's second form of the tied table.
  EXPECT_LE(use.weights, parameter_bytes * 1.02 + packed_head);
  EXPECT_LE(use.state + use.arena, 8 << 20);
}

TEST_P(Extremes, SixtyFourTokensAskedOfThirtyTwoPositionsStopWithLength) {
  const Model model = Model::load(
      "gpt2",
      {.device = device(),
       .config = {{"n_positions", "32"}, {"n_embd", "8"}, {"n_head", "1"}, {"n_layer", "1"}, {"vocab_size", "9"}},
       .random_weights = true});
  const Generation result =
      model.generate({{.ids = {{1, 2}}}}, {.max_new_tokens = 64, .eos_token_id = std::vector<int32_t>()})[0];
  EXPECT_EQ(result.ids.size(), 30) << result.error;
  EXPECT_EQ(result.finish_reason, FinishReason::length);
}

TEST_P(Extremes, AnEmptyTextKeepsItsPlaceBesideAnother) {
  const Model model = load("bert");
  const std::vector<Embedding> results = model.embed_each(std::vector<std::string>{"", "cat"});
  ASSERT_EQ(results.size(), 2);
  EXPECT_THAT(results[0].values, is_near(expected("mean")[1]));
  EXPECT_THAT(results[1].values, is_near(model.embed({"cat"}).values<float>()));
}

}  // namespace
}  // namespace weft::testing
