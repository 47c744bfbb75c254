// Models with another kind of attention, with features for input, or with a CRF.
#include <cmath>
#include <random>

#include "tests/tasks/tiny_models.h"
#include "tests/tools/shell.h"

namespace weft::testing {
namespace {

using Config = std::map<std::string, std::string>;
using ::testing::Not;

class Kinds : public TinyModels {
 protected:
  Model from_scratch(std::string_view definition, const Config& config = {}) const {
    return load(scratch.write("model.yaml", definition), {.config = config, .random_weights = true});
  }

  Scratch scratch;
  const std::string long_text = "Ada lives in London, the cat sat on the mat, the dog sat on the cat: hi Ada, hi dog.";
};

TEST_P(Kinds, TheConfigSwitchesAnEncoderAndItsFolderSaysSo) {
  const auto embedded = [&](const Model& model, const std::string& text) {
    return model.embed({text}).values<float>();
  };
  const Model plain = load("bert");
  const Model switched = load("bert", {.config = {{"attention_kind", "conditional-full:clustered"},
                                                  {"attention_clusters", "2"},
                                                  {"attention_length_limit", "10"}}});
  EXPECT_THAT(embedded(switched, "the cat sat"), is_near(embedded(plain, "the cat sat")));
  EXPECT_THAT(embedded(switched, long_text), Not(is_near(embedded(plain, long_text))));

  switched.save(scratch.path() / "switched");
  EXPECT_EQ(read_json(scratch.path() / "switched/config.json")["model_type"], "weft-bert");
  EXPECT_EQ(embedded(load(scratch.path() / "switched"), long_text), embedded(switched, long_text));
  const Model restored = load(scratch.path() / "switched", {.config = {{"attention_kind", "full"}}});
  EXPECT_EQ(embedded(restored, long_text), embedded(plain, long_text));
}

TEST_P(Kinds, AKindThatCannotWorkIsRefusedByName) {
  const auto loading = [&](const std::string& type, const std::string& kind) {
    return [=] { Model::load(type, {.config = {{"attention_kind", kind}}, .random_weights = true}); };
  };
  EXPECT_THAT(loading("bert", "clusterd"), fails_with("no kind 'clusterd'", "did you mean 'clustered'"));
  EXPECT_THAT(loading("gpt2", "improved-clustered"), fails_with("cannot be causal"));
  EXPECT_THAT(loading("t5", "linear"), fails_with("bias"));
}

TEST_P(Kinds, ASettingThatWouldChangeNothingIsRefused) {
  const auto loading = [&](const Config& config) { return [this, config] { load("bert", {.config = config}); }; };
  EXPECT_THAT(loading({{"attention_clusters", "25"}}), fails_with("attention_clusters would change nothing"));
  EXPECT_THAT(loading({{"attention_kind", "clustered"}, {"attention_top_k", "8"}}), fails_with("attention_top_k"));
  EXPECT_THAT(loading({{"attention_kind", "linear"}, {"attention_length_limit", "8"}}), fails_with("length_limit"));
  const auto with_own_kind = [&] {
    from_scratch("version: 1\nmodel: [features: {count: 2, size: 6}, attention: {heads: 1, kind: linear}]",
                 {{"attention_kind", "clustered"}});
  };
  EXPECT_THAT(with_own_kind, fails_with("attention_kind would change nothing"));
}

constexpr std::string_view linear_decoder = R"(
version: 1
layers:
  block(kind):
    - residual: [rms_norm: norm, linear: {name: qkv, size: 32}, attention: {heads: 4, key_heads: 2, kind: $kind, causal: true}]
model:
  - embedding: {name: words, count: 23, size: 16, init: 1}
  - sinusoids: {count: 200}
  - block: {name: first, kind: causal-linear}
  - block: {name: second, kind: $second}
config: {second: linear}
heads:
  ForCausalLM:
    language_model: [linear: {name: head, size: 23}]
)";

TEST_P(Kinds, RunningSumsDecodeAsTheWholeSequenceScores) {
  std::vector<int32_t> long_prompt(70);
  for (int i = 0; i < 70; ++i) long_prompt[i] = i * i % 23;
  const Prompts prompts{Prompt{.ids = long_prompt}, Prompt{.ids = {{4}}}, Prompt{.ids = {{7, 1, 2}}}};
  for (const char* second : {"linear", "full"})
    for (const int beams : {1, 3}) {
      const Model model = from_scratch(linear_decoder, {{"second", second}});
      const auto results = model.generate(prompts, {.max_new_tokens = 20, .num_beams = beams});
      for (size_t i = 0; i < prompts.size(); ++i) {
        ASSERT_EQ(results[i].ids.size(), 20) << results[i].error;
        const Score whole = model.score({Prompt{.ids = prompts[i].ids, .target_ids = results[i].ids}}).at(0);
        EXPECT_THAT(results[i].logprobs, is_near(whole.logprobs)) << second << ", " << beams << " beams, prompt " << i;
      }
    }
}

constexpr std::string_view feature_tagger = R"(
version: 1
config: {num_labels: 3, use_crf: false}
model:
  - features: {name: input, count: 2, size: 8}
  - residual: [linear: {name: qkv, size: 24}, attention: {heads: 2}]
heads:
  ForTokenClassification:
    token_classifier: [linear: {name: classifier, size: $num_labels}, crf: {name: crf, if: $use_crf}]
  ForSequenceClassification:
    sequence_classifier: [pool: mean, linear: {name: classifier, size: $num_labels}]
)";

TEST_P(Kinds, ForwardProjectsFeatures) {
  const Model model = from_scratch("version: 1\nmodel: [features: {name: input, count: 2, size: 3}]");
  const std::vector<float> features{1, 2, 3, 4, 5, 6, 7, 8},
      weight = model.parameters().at("input.weight").values<float>();
  const std::vector<int32_t> mask{1, 1, 1, 0};
  std::vector<float> expected;
  for (size_t row = 0; row < 4; ++row)
    for (size_t i = 0; i < 3; ++i)
      expected.push_back(mask[row] * (weight[2 * i] * features[2 * row] + weight[2 * i + 1] * features[2 * row + 1]));
  const Tensors found =
      model.forward({{"features", Tensor::from(features, {2, 2, 2})}, {"attention_mask", Tensor::from(mask, {2, 2})}});
  EXPECT_EQ(found.at("last_hidden_state").shape, (Shape{2, 2, 3}));
  EXPECT_THAT(found.at("last_hidden_state").values<float>(), is_near(expected));

  EXPECT_THAT(
      [&] {
        model.forward({{"features", Tensor::from(features, {1, 2, 4})}});
      },
      fails_with("[batch, length, 2]"));
  EXPECT_THAT([&] { model.forward({{"input_ids", Tensor::from(mask, {2, 2})}}); }, fails_with("'input_ids' is none"));
  EXPECT_THAT([&] { model.embed({"text"}); }, fails_with("reads `features`"));
}

TEST_P(Kinds, ACrfLearnsLabelsThatOnlyTheirOrderTells) {
  // The labels go round, and only the first row says where they start.
  const auto example = [](int start, int length) {
    TrainingExample made;
    for (int i = 0; i < length; ++i) {
      made.input.features.push_back({i == 0 ? std::cos(2.1f * start) : 0, i == 0 ? std::sin(2.1f * start) : 0});
      made.labels.push_back(i == 2 ? ignored_label : (start + i) % 3);
    }
    return made;
  };
  const Model model = from_scratch(feature_tagger, {{"use_crf", "true"}});
  const Batch batch = Collator(model, Task::token_classification)({example(0, 6), example(1, 9), example(2, 7)});
  Trainer trainer(model, {.learning_rate = 0.1});
  EXPECT_NEAR(trainer.step(batch), std::log(3), 0.3);
  for (int step = 0; step < 80; ++step) trainer.step(batch);
  EXPECT_EQ(trainer.evaluate(batch).accuracy, 1);

  const Classification result = model.classify({example(1, 8).input}).at(0);
  ASSERT_EQ(result.labels.size(), 8) << result.error;
  EXPECT_EQ(result.logits.size(), 8 * 3);
  for (int i = 0; i < 8; ++i) {
    EXPECT_EQ(result.labels[i].label, fmt::format("LABEL_{}", (1 + i) % 3));
    EXPECT_GT(result.labels[i].score, 0.5);
  }
  const std::vector<Label> all = model.classify({example(1, 8).input}, {.top_k = 0}).at(0).labels;
  ASSERT_EQ(all.size(), 8 * 3);
  EXPECT_EQ(all[21].score, result.labels[7].score);
  EXPECT_NEAR(all[21].score + all[22].score + all[23].score, 1, 1e-5);

  model.save(scratch.path() / "tagger");
  const std::vector<Label> again =
      load(scratch.path() / "tagger").classify({example(1, 8).input}, {.top_k = 0}).at(0).labels;
  EXPECT_TRUE(std::ranges::equal(again, all, {}, &Label::score, &Label::score));
}

TEST_P(Kinds, NoLayerMayFollowACrf) {
  const auto loading = [&] {
    from_scratch(R"(
version: 1
model: [features: {name: input, count: 2, size: 8}]
heads: {ForTokenClassification: {token_classifier: [linear: {name: classifier, size: 3}, crf: crf, activation: tanh]}}
)");
  };
  EXPECT_THAT(loading, fails_with("crf: it belongs at the end"));
}

TEST_P(Kinds, AnEngineHoldsEachKindAndACrf) {
  Graph graph;
  const Dim tokens = symbol("tokens");
  const Variable x = graph.input("x", f32, {tokens, 4}),
                 row = graph.constant(Tensor::from(std::vector{1.f, 0.f, -1.f, 2.f}));
  const Sequences sequences = pack(graph.input("lengths", i32, {symbol("sequences")}), tokens);
  const AttentionMethod clustered{
      AttentionMethod::improved_clustered, {.clusters = 3, .iterations = 2, .seed = 5}, 4, 6};
  graph.output("clustered", attention(x, x, x, sequences, {.heads = 2, .scale = 0.3f}, clustered));
  graph.output("linear", attention(x, x, x, sequences, {.heads = 2, .causal = true}, {AttentionMethod::linear}));
  const Crf crf{row, scale(row, 2), row * reshape(row, {4, 1})};
  graph.output("marginals", crf_marginals(x, crf, sequences));
  graph.output("loss", crf_loss(x, crf, sequences, crf_decode(x, crf, sequences)));
  save_engine(scratch.path() / "kinds.weft", graph, {});

  std::vector<float> values(30 * 4);
  for (size_t i = 0; i < values.size(); ++i) values[i] = std::sin(1.f * i * i);
  const Tensors inputs{{"x", Tensor::from(values, {30, 4})}, {"lengths", Tensor::from(std::vector{6, 24})}};
  const Tensors found = Model::load(scratch.path() / "kinds.weft", {.device = device()}).forward(inputs);
  for (const auto& [name, expected] : compile(graph, Context(device())).run(inputs))
    EXPECT_THAT(found.at(name).values<float>(), is_near(expected.values<float>())) << name;
}

WEFT_ON_EACH_DEVICE(Kinds);

using KindsCommand = Shell;

TEST_F(KindsCommand, TrainsAndClassifiesFeatures) {
  std::string records;
  for (int i = 0; i < 16; ++i)
    records += fmt::format(R"({{"features": [[{0}, 0.5], [{0}, {1}]], "label": "{2}"}})", i % 2 - 0.5, i / 16.0,
                           i % 2 ? "up" : "down") +
               '\n';
  scratch.write("data.jsonl", records);
  scratch.write("data.csv", "features\n\"[[0.5, 0.5]]\"\n\"[[-0.5, 0.5]]\"\n\"[[1, 2, 3]]\"\n");
  scratch.write("model.yaml", feature_tagger);
  scratch.write("job.yaml",
                "{model: model.yaml, task: classification, train_data: data.jsonl, output_dir: out, max_steps: 30, "
                "learning_rate: 0.05}");
  const Finished job = run("weft train job.yaml >/dev/null && weft classify out --input data.csv --json");
  ASSERT_EQ(job.lines().size(), 3) << job.log;
  EXPECT_EQ(job.json(0)["labels"][0]["label"], "up");
  EXPECT_EQ(job.json(1)["labels"][0]["label"], "down");
  EXPECT_THAT(job.json(2)["error"].get<std::string>(),
              ::testing::HasSubstr("a row has 3 features, but the model reads 2"));
  EXPECT_FALSE(std::filesystem::exists(scratch.path() / "out/tokenizer.json"));
}

TEST_F(KindsCommand, AColumnNamedFeaturesBesideATextIsPassedOver) {
  scratch.write("data.csv", "text,features\nthe cat,soft and warm\n");
  EXPECT_EQ(run("weft embed $M/bert --input data.csv").out, run("weft embed $M/bert 'the cat'").out);
}

TEST_F(KindsCommand, GivesACheckpointACrfAndThenOtherLabels) {
  scratch.write("two.jsonl", R"({"tokens": ["ada", "lives"], "tags": ["B-PER", "O"]})");
  scratch.write("three.jsonl", R"({"tokens": ["ada", "in", "london"], "tags": ["B-PER", "O", "B-LOC"]})");
  scratch.write("job.yaml",
                "{model: out, task: token-classification, train_data: three.jsonl, output_dir: again, max_steps: 40, "
                "learning_rate: 0.02}");
  const Finished job = run(
      "set -e; echo \"{model: $M/bert, config: {use_crf: true}, task: token-classification, train_data: two.jsonl, "
      "output_dir: out, max_steps: 2}\" > first.yaml\n"
      "weft train first.yaml >/dev/null; weft train job.yaml >/dev/null; weft classify again 'ada in london' --json");
  ASSERT_EQ(job.status, 0) << job.log;
  EXPECT_EQ(read_json(scratch.path() / "out/config.json")["model_type"], "weft-bert");
  EXPECT_EQ(job.json()["labels"][2]["label"], "B-LOC");
}

}  // namespace
}  // namespace weft::testing
