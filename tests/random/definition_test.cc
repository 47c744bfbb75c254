// Models of random definitions: a batch gives what each input does alone, and cached decoding what a whole pass does.
#include <numeric>

#include "tests/models/forward.h"
#include "tests/random/comparison.h"
#include "tests/random/definitions.h"
#include "tests/random/reference.h"
#include "tests/support/devices.h"
#include "tests/support/scratch.h"
#include "weft/tasks/model.h"

namespace weft::testing {
namespace {

using Ids = std::vector<int32_t>;

/// Inputs that lie end to end.
struct Examples {
  Ids ids, lengths, target_ids, target_lengths;
  Tensor pixels;

  Tensors tensors() const {
    if (pixels.data) return {{"pixels", pixels}};
    Tensors all{{"ids", Tensor::from(ids)}, {"lengths", Tensor::from(lengths)}};
    if (!target_ids.empty())
      all["target_ids"] = Tensor::from(target_ids), all["target_lengths"] = Tensor::from(target_lengths);
    return all;
  }
};

Examples joined(const std::vector<Examples>& list) {
  Examples all;
  std::vector<float> pixels;
  for (const Examples& one : list) {
    for (const auto part : {&Examples::ids, &Examples::lengths, &Examples::target_ids, &Examples::target_lengths})
      std::ranges::copy(one.*part, std::back_inserter(all.*part));
    if (one.pixels.data) std::ranges::copy(one.pixels.span<float>(), std::back_inserter(pixels));
  }
  if (pixels.empty()) return all;
  Shape shape = list[0].pixels.shape;
  shape[0] = std::ssize(list);
  return {.pixels = Tensor::from(pixels, shape)};
}

class Case {
 public:
  Case(uint64_t seed, Scale scale)
      : dice_(seed), is_large_(scale == Scale::large), definition(random_definition(dice_, scale)) {}

  /// Saves the model with weights of which none is still at its initial 0 or 1.
  void load(const std::string& device) {
    network_ = Network::random(folder_.write("definition.yaml", definition), {}, {.seed = 1, .threads = 1});
    const Weights initial = network_->weights();
    for (const auto& [name, values] : initial.values())
      weights_[name] = values.shape.rank() > 1 ? values : dice_.floats(values.shape, 0.2f, values.values<float>()[0]);
    write_safetensors(folder_.path() / "model.safetensors", weights_);
    folder_.write("config.json", "{}");
    model_ = Model::load(folder_.path(), {.device = device, .dtype = dtype_, .threads = 2});
  }

  void compare_graphs(const Context& tuned, const Context& general) {
    RandomGraph drawn{.dtype = dtype_, .weights = weights_, .is_differentiated = dice_.percent(50)};
    NetworkInputs inputs = declare_inputs(drawn.graph, facts());
    // Rows that are pooled early get other masks, which the reference would not have.
    inputs.training = drawn.is_differentiated && !pools();
    const Variable logits = network_->build(drawn.graph, dtype_, inputs).logits;
    drawn.graph.output("result", logits);
    drawn.graph.input("result.gradient", dtype_, logits.shape());
    for (Tensors* batch : {&drawn.inputs, &drawn.other_inputs}) {
      const std::vector<Examples> examples = draw_examples();
      const Examples all = joined(examples);
      const int64_t rows = pools() ? examples.size() : (has_encoder() ? all.target_ids : all.ids).size();
      Tensors offered = all.tensors();
      offered["result.gradient"] = dice_.floats({rows, logits.width()});
      offered["random_key"] = Tensor::from(Ids{1, 2});
      *batch = feeds(drawn.graph, facts(), offered);
    }
    EXPECT_TRUE(compare_all_ways(drawn, tuned, general));
  }

  void compare_batch_with_singles() {
    const std::vector<Examples> examples = draw_examples();
    const Examples all = joined(examples);
    const PackedBatch batch{all.ids, all.lengths, {}, all.target_ids, all.target_lengths, all.pixels};
    const Tensor logits(f32, model_->output_shape(batch, ModelOutput::logits), model_->context().device());
    model_->launch(batch, ModelOutput::logits, logits);
    model_->wait();

    Graph graph;
    graph.output("logits", network_->build(graph, dtype_, declare_inputs(graph, facts())).logits);
    const Tensor found = logits.to(Device::cpu());
    for (int64_t row = 0; const Examples& one : examples) {
      Reference reference(graph, weights_, one.tensors());
      const int64_t begin = std::exchange(row, row + reference["logits"].rows());
      ASSERT_TRUE(reference.admits("logits", found.slice(0, begin, row))) << "from row " << begin << " of a batch";
    }
  }

  void compare_decoding_with_whole_passes() {
    if (facts().head != Head::language_model) return;
    Prompts prompts;
    for (const Examples& one : draw_examples()) prompts.push_back({.ids = one.ids});
    GenerateOptions options{
        .max_new_tokens = dice_.between(1, 20), .seed = 1, .eos_token_id = dice_.integers(2, vocabulary())};
    if (dice_.percent(50))
      options.num_beams = dice_.between(2, 5);
    else
      options.do_sample = dice_.percent(50);
    const std::vector<Generation> results = model_->generate(prompts, options);

    Graph graph;
    const Variable logits = network_->build(graph, dtype_, declare_inputs(graph, facts())).logits;
    const Dims steps{symbol("steps")};
    const Variable chosen = gather(cast(logits, f32), graph.input("rows", i32, steps));
    graph.output("logprobs", log_probability(chosen, graph.input("next", i32, steps)));
    for (int count = 0; count < 3; ++count) {
      const int64_t index = dice_.below(std::ssize(prompts));
      const Generation& result = results[index];
      ASSERT_EQ(result.error, "");
      Reference reference(graph, weights_, whole_pass(prompts[index].ids.value(), result.ids));
      ASSERT_TRUE(reference.admits("logprobs", Tensor::from(result.logprobs))) << "in generation " << index;
      prompts[index].target_ids = result.ids;
      ASSERT_TRUE(reference.admits("logprobs", Tensor::from(model_->score(Prompts{prompts[index]})[0].logprobs)))
          << "in a score";
    }
  }

 private:
  const Facts& facts() const { return network_->facts(); }
  bool has_encoder() const { return facts().structure == Structure::encoder_decoder; }
  bool pools() const { return facts().head == Head::sequence_classifier || facts().head == Head::image_classifier; }
  int64_t vocabulary() const { return facts().vocabulary_size; }

  std::vector<Examples> draw_examples() {
    std::vector<Examples> examples(dice_.between(1, dice_.percent(75) ? 4 : 14));
    const int64_t longest =
        (is_large_ ? dice_.one_of({14, 60, 700}) : dice_.one_of({28, 28, 160})) / std::ssize(examples);
    const auto draw = [&](Ids& ids, Ids& lengths) {
      ids = dice_.integers(dice_.percent(20) ? 1 : dice_.between(1, std::min<int64_t>(longest, 370)), vocabulary());
      lengths = {static_cast<int32_t>(ids.size())};
    };
    for (Examples& one : examples) {
      if (const auto& image = facts().image) {
        one.pixels = dice_.floats({1, image->channels, image->height, image->width});
        continue;
      }
      draw(one.ids, one.lengths);
      if (has_encoder()) draw(one.target_ids, one.target_lengths);
    }
    return examples;
  }

  /// The inputs of one pass that gives the log-probability of each of `made`.
  Tensors whole_pass(const Ids& prompt, const Ids& made) const {
    Ids read = has_encoder() ? Ids{0} : prompt, rows(made.size());
    std::iota(rows.begin(), rows.end(), read.size() - 1);
    read.insert(read.end(), made.begin(), made.end() - 1);
    const Ids length{static_cast<int32_t>(read.size())};
    Tensors inputs =
        (has_encoder() ? Examples{prompt, {static_cast<int32_t>(prompt.size())}, read, length} : Examples{read, length})
            .tensors();
    inputs["rows"] = Tensor::from(rows), inputs["next"] = Tensor::from(made);
    return inputs;
  }

  Dice dice_;
  const bool is_large_;
  const DType dtype_ = is_large_ ? dice_.one_of({f16, bf16}) : dice_.one_of({f32, f16, bf16});
  Scratch folder_;
  std::optional<Network> network_;
  std::optional<Model> model_;
  Tensors weights_;

 public:
  const std::string definition;
};

class RandomDefinitions : public OnEachDevice {
 protected:
  void compare(Scale scale, int count) const {
    const Context tuned(device(), {.threads = 2}), general(device(), {.threads = 1, .general_kernels = true});
    for_each_seed(count, [&](uint64_t seed) {
      Case drawn(seed, scale);
      SCOPED_TRACE(drawn.definition);
      ASSERT_NO_THROW(drawn.load(device()));
      EXPECT_NO_THROW(drawn.compare_graphs(tuned, general));
      EXPECT_NO_THROW(drawn.compare_batch_with_singles());
      EXPECT_NO_THROW(drawn.compare_decoding_with_whole_passes());
    });
  }
};

TEST_P(RandomDefinitions, SmallOnesAgreeWithTheReference) { compare(Scale::small, 20); }

TEST_P(RandomDefinitions, LargeOnesAgreeWithTheReference) {
  if (!on_gpu() && !std::getenv("WEFT_SEEDS")) GTEST_SKIP() << "they are for a GPU's kernels";
  compare(Scale::large, 3);
}

WEFT_ON_EACH_DEVICE(RandomDefinitions);

}  // namespace
}  // namespace weft::testing
