// Starting models, collators, and what `Model::save` writes.
#include "tests/tasks/training_runs.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::Not;

constexpr int32_t none = ignored_label, bos = 256, eos = 257, mask = 259;

class Saving : public TrainingTest {
 protected:
  /// A small model of a built-in type, from scratch.
  Model fresh(const std::string& type, const StartOptions& start) const {
    const std::map<std::string, std::string> sizes = {
        {"gpt2", "n_embd: 32, n_head: 2, n_layer: 1, n_positions: 32"},
        {"bert", "hidden_size: 32, num_attention_heads: 2, num_hidden_layers: 1, intermediate_size: 32"},
        {"vit", "hidden_size: 32, num_attention_heads: 2, num_hidden_layers: 1, image_size: 16, patch_size: 8"},
        {"transformer", "d_model: 32, encoder_layers: 1, decoder_layers: 1, encoder_ffn_dim: 32, decoder_ffn_dim: 32"}};
    const fs::path file =
        scratch.write(type + ".yaml", fmt::format("extends: {}\nconfig: {{{}}}", type, sizes.at(type)));
    return starting_model(file, start, here());
  }

  static void teach(const Model& model, const std::vector<TrainingExample>& examples, int steps,
                    TrainOptions options = {}) {
    options.learning_rate = 1e-2;
    Trainer trainer(model, options);
    const Batch batch = Collator(model, trainer.task())(examples);
    for (int step = 0; step < steps; ++step) trainer.step(batch);
  }

  Model reloaded(const Model& model, const SaveOptions& options = {}) {
    const std::string folder = path(fmt::format("saved{}", ++saves));
    model.save(folder, options);
    return open(folder);
  }

  Json last_config() const { return read_json(path(fmt::format("saved{}/config.json", saves))); }

  static std::vector<float> logits(const Model& model) {
    return model.forward({{"input_ids", Tensor::from(std::vector{5, 9, 7, 2}, {1, 4})}})
        .begin()
        ->second.values<float>();
  }

  int saves = 0;
};

WEFT_ON_EACH_DEVICE(Saving);

TEST_P(Saving, ATrainedModelGeneratesTheSameInItsProcessAndFromItsFolder) {
  const Model model = fresh("gpt2", {});
  const auto answer = [](const Model& asked) { return asked.generate({"Dv"}, {.max_new_tokens = 20}).front().text; };
  EXPECT_NE(answer(model), "ořák!");
  teach(model, {{.input = {"Dvořák!"}}}, 60);
  EXPECT_EQ(answer(model), "ořák!");
  EXPECT_EQ(answer(reloaded(model)), "ořák!");
  EXPECT_EQ(last_config()["model_type"], "gpt2");
  EXPECT_EQ(last_config()["architectures"][0], "GPT2LMHeadModel");
  EXPECT_EQ(last_config()["vocab_size"], 260);
}

TEST_P(Saving, ATranslatorLearnsFromScratchAndClaimsNoTypeThatTransformersLacks) {
  const Model model = fresh("transformer", {.task = Task::seq2seq});
  teach(model, {{.input = {"one"}, .target = Input{"eins"}}, {.input = {"two"}, .target = Input{"zwei"}}}, 80);
  const std::vector<Generation> results = reloaded(model).generate({"two", "one"}, {.max_new_tokens = 9});
  EXPECT_EQ(results[0].text, "zwei");
  EXPECT_EQ(results[1].text, "eins");
  EXPECT_EQ(last_config()["model_type"], "weft-transformer");
}

TEST_P(Saving, FairseqAndOpenNmtCheckpointsAreFineTunedSavedAndRun) {
  for (const char* name : {"fairseq-bpe/post.pt", "fairseq-bpe/lightseq-learned.pt", "fairseq-spm/shared.pt",
                           "opennmt-spm/biased.pt", "opennmt-bpe/fields.pt"}) {
    SCOPED_TRACE(name);
    const Model model = starting_model(fmt::format("tests/data/toolkits/{}", name), {Task::seq2seq}, here());
    ASSERT_NE(model.generate({"today"}).front().text, "der Hund");
    teach(model, {{.input = {"today"}, .target = Input{"der Hund"}}}, 40, {.dropout = 0});
    const Generation live = model.generate({"today"}).front(), saved = reloaded(model).generate({"today"}).front();
    EXPECT_EQ(live.text, "der Hund");
    EXPECT_EQ(saved.text, live.text);
    EXPECT_EQ(saved.ids, live.ids);
    EXPECT_NEAR(saved.score, live.score, 1e-6);
    EXPECT_TRUE(read_json(path(fmt::format("saved{}/generation_config.json", saves))).contains("rules"));
  }
}

TEST_P(Saving, AnImageClassifierLearnsFromScratch) {
  const Model model = fresh("vit", {Task::image_classification, {"black", "white"}});
  Image white = blank_image(5, 7);
  std::ranges::fill(white.pixels, 255);
  const Inputs images = {Input{.image = blank_image(20, 9)}, Input{.image = white}};
  teach(model, {{.input = images[0], .label = 0}, {.input = images[1], .label = 1}}, 20);
  const std::vector<Classification> results = reloaded(model).classify(images);
  EXPECT_EQ(results[0].labels.at(0).label, "black");
  EXPECT_EQ(results[1].labels.at(0).label, "white");
}

TEST_P(Saving, EveryTinyCheckpointKeepsItsWeightsAndItsType) {
  for (const auto& entry : fs::directory_iterator(checkpoint(""))) {
    SCOPED_TRACE(entry.path());
    const Model model = open(entry.path());
    EXPECT_TRUE(same_bits(reloaded(reloaded(model)).parameters(), model.parameters()));
    if (fs::exists(entry.path() / "definition.yaml")) continue;
    EXPECT_EQ(last_config()["model_type"], read_json(entry.path() / "config.json")["model_type"]);
  }
}

TEST_P(Saving, OtherMathsClaimsNoTypeOfTransformers) {
  ModelOptions options = here();
  options.config = {{"sinusoid_interleaved", "true"}};
  reloaded(Model::load(checkpoint("marian"), options));
  EXPECT_EQ(last_config()["model_type"], "weft-marian");

  options = here();
  scratch.write("parent.yaml", "extends: gpt2\ndefaults: {layer_norm: {eps: 0.5}}");
  options.definition = scratch.write("child.yaml", "extends: parent.yaml");
  const Model model = Model::load(tiny("gpt2"), options), saved = reloaded(model);
  EXPECT_EQ(last_config()["model_type"], "weft-gpt2");
  EXPECT_EQ(logits(saved), logits(model));
  EXPECT_EQ(saved.tokenize(texts[0]), model.tokenize(texts[0]));
}

TEST_P(Saving, AnEmbedderLearnsThroughItsOwnModulesAndKeepsThem) {
  const Model model = load("embedder");
  const std::vector<float> before = model.embed(texts).values<float>();
  teach(model, {{.input = {texts[0]}, .target = Input{texts[1]}}, {.input = {texts[2]}, .target = Input{texts[3]}}}, 3);
  const std::vector<float> after = model.embed(texts).values<float>();
  EXPECT_THAT(after, Not(is_near(before)));
  EXPECT_THAT(reloaded(model).embed(texts).values<float>(), is_near(after));

  Trainer trainer(model, {.dropout = 0});
  const Batch pair = Collator(model, Task::embedding)({.input = {texts[0]}, .target = Input{texts.back()}});
  EXPECT_THAT(trainer.forward(pair).at("embeddings").values<float>(),
              is_near(model.embed({texts[0], texts.back()}).values<float>()));
}

TEST_P(Saving, ANewHeadIsSeededAndTheBodyIsKept) {
  const auto start = [&](const std::string& name, const std::vector<std::string>& labels, uint64_t seed) {
    ModelOptions options = here();
    options.seed = seed;
    return starting_model(checkpoint(name), {Task::classification, labels}, options);
  };
  const Tensors stored = open(checkpoint("bert-sequence")).parameters();
  EXPECT_TRUE(same_bits(start("bert-sequence", {}, 1).parameters(), stored));
  EXPECT_TRUE(same_bits(start("bert-sequence", {"negative", "neutral", "positive"}, 1).parameters(), stored));
  for (const auto& [name, values] : start("bert-sequence", {"a", "b", "c"}, 1).parameters())
    EXPECT_EQ(values.values<float>() == stored.at(name).values<float>(), !name.starts_with("classifier.")) << name;

  for (const char* name : {"bert", "bert-token", "bert-odd-masked", "roberta-token", "distilbert-masked", "bart"}) {
    const Model model = start(name, {"no", "yes"}, 1);
    EXPECT_TRUE(same_bits(model.parameters(), start(name, {"no", "yes"}, 1).parameters())) << name;
    EXPECT_FALSE(same_bits(model.parameters(), start(name, {"no", "yes"}, 2).parameters())) << name;
    EXPECT_THAT(reloaded(model).facts().labels, ElementsAre("no", "yes"));
  }
  EXPECT_EQ(starting_model(checkpoint("bert"), {Task::masked_lm}, here()).facts().head, Head::masked_lm);
  EXPECT_NO_THROW(starting_model(checkpoint("xlm-roberta-sequence"), {Task::token_classification, {"a", "b"}}, here()));
  EXPECT_THAT([&] { start("gpt2", {"a", "b"}, 0); }, fails_with("no head that is a sequence_classifier"));
  EXPECT_THAT([&] { start("bert", {"a", "a"}, 0); }, fails_with("'a' is repeated"));
}

TEST_P(Saving, AnyModelsTokenizerSetsTheVocabularyAndIsSaved) {
  for (const char* name : {"bert", "roberta", "marian", "t5"}) {
    const std::string folder = fmt::format("tests/data/tokenizers/{}", name);
    const Tokenizer tokenizer = Tokenizer::load(folder);
    const Model saved = reloaded(fresh("gpt2", {.tokenizer = folder}));
    EXPECT_EQ(saved.facts().vocabulary_size, tokenizer.size()) << name;
    EXPECT_EQ(saved.tokenize(texts[0]), tokenizer.encode(texts[0]).ids) << name;
  }
  EXPECT_THAT([&] { starting_model(tiny("gpt2"), {.tokenizer = "bytes"}); }, fails_with("only from scratch"));
}

TEST_P(Saving, LoraChangesOnlyItsAdaptersAndLoadsAsAdaptersOrMerged) {
  for (const Model& model :
       {load("gpt2"), starting_model(tiny("bert"), {Task::classification, {"a", "b", "c"}}, here())}) {
    const Tensors base = model.parameters();
    const std::vector<float> before = logits(model);
    const TrainOptions options{.lora = LoraOptions{.r = 2}};
    EXPECT_EQ(Trainer(model, options).steps(), 0);
    EXPECT_THAT(logits(model), is_near(before));

    TrainingExample example{.input = {texts[0]}};
    if (!model.facts().labels.empty()) example.label = 2;
    teach(model, {example}, 3, options);
    const std::vector<float> after = logits(model);
    EXPECT_THAT(after, Not(is_near(before)));
    for (const auto& [name, values] : base) {
      if (name.starts_with("classifier.") || name.starts_with("pooler.")) continue;
      EXPECT_EQ(model.parameters().at(name).values<float>(), values.values<float>()) << name;
    }

    const Model adapted = reloaded(model), merged = reloaded(adapted, {.merge_adapters = true});
    EXPECT_TRUE(same_bits(reloaded(adapted).parameters(), model.parameters()));
    EXPECT_THAT(logits(adapted), is_near(after));
    EXPECT_THAT(logits(merged), is_near(after));
    EXPECT_EQ(merged.parameters().size(), base.size());
    EXPECT_EQ(adapted.facts().labels, model.facts().labels);
  }
}

TEST_P(Saving, RefusesAdaptersThatItWouldMisread) {
  const fs::path original = "tests/data/training/gpt2-lora/adapter";
  EXPECT_THAT([&] { open(original); }, fails_with("models/gpt2", "--base-model"));
  fs::copy(original, path("adapter"));
  const auto refuses = [&](const Json& change, const std::string& base, const char* words) {
    Json config = read_json(original / "adapter_config.json");
    config.update(change);
    scratch.write("adapter/adapter_config.json", config.dump());
    ModelOptions options = here();
    options.base_model = checkpoint(base);
    EXPECT_THAT([&] { Model::load(path("adapter"), options); }, fails_with(words));
  };
  refuses({{"use_dora", true}}, "gpt2", "use_dora");
  refuses({{"init_lora_weights", "pissa"}}, "gpt2", "pissa");
  refuses({{"alpha_pattern", {{"c_fc", 2}}}}, "gpt2", "alpha_pattern");
  refuses({{"r", 5}}, "gpt2", "shape");
  refuses(Json::object(), "llama", "h.0.attn.c_attn.lora_A.weight");
}

TEST_P(Saving, ReplacesOnlyASavedModelThatItIsNotReading) {
  const Model model = load("gpt2");
  fs::create_directory(path("model"));
  model.save(path("model/"));
  const Model mapped = open(path("model"));
  EXPECT_THAT([&] { model.save(path("model")); }, fails_with("exists already"));
  EXPECT_THAT([&] { mapped.save(path("model"), {.overwrite = true}); }, fails_with("is reading"));
  load("bert").save(path("model"), {.overwrite = true});
  EXPECT_EQ(open(path("model")).facts().head, load("bert").facts().head);
  EXPECT_FALSE(fs::exists(path("model/generation_config.json")));
  EXPECT_EQ(logits(mapped), logits(model));

  scratch.write("notes/precious.txt", "");
  EXPECT_THAT([&] { model.save(path("notes"), {.overwrite = true}); }, fails_with("no saved model"));
  EXPECT_THAT([&] { model.save(path("notes/precious.txt"), {.overwrite = true}); }, fails_with("not a folder"));
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path()), {}), 2);
}

TEST_P(Saving, CollatorShiftsLabelsAndLearnsOnlyACompletion) {
  const Collator causal(fresh("gpt2", {}), Task::causal_lm, {.max_length = 5});
  const Batch batch = causal({{.input = {"ab"}}, {.input = {"ab"}, .target = Input{"c"}}, {.input = {"abcdef"}}});
  EXPECT_THAT(batch.lengths, ElementsAre(3, 4, 5));
  EXPECT_THAT(batch.labels, ElementsAre('b', eos, none, none, 'c', eos, none, 'b', 'c', 'd', 'e', none));
  EXPECT_EQ(batch.truncated, 1);
  EXPECT_THAT([&] { causal(TrainingExample{.input = {"a"}, .label = 1}); }, fails_with("no use", "label"));

  const Collator translating(fresh("transformer", {Task::seq2seq}), Task::seq2seq, {.max_target_length = 3});
  const Batch pair = translating(TrainingExample{.input = {"a"}, .target = Input{"xyz"}});
  EXPECT_THAT(pair.ids, ElementsAre('a', eos));
  EXPECT_THAT(pair.target_ids, ElementsAre(bos, 'x', 'y'));
  EXPECT_THAT(pair.labels, ElementsAre('x', 'y', eos));
  EXPECT_EQ(pair.truncated, 1);
}

TEST_P(Saving, CollatorLabelsTheFirstTokenOfEachWord) {
  const Collator tagging(fresh("bert", {Task::token_classification, {"a", "b", "c"}}), Task::token_classification);
  const Batch batch = tagging(TrainingExample{.words = {"hi", "", "é"}, .labels = {1, 0, 2}});
  EXPECT_THAT(batch.labels, ElementsAre(none, 1, none, none, none, 2, none, none));
}

TEST_P(Saving, CollatorMasksBySeedInBertsProportions) {
  const Collator masking(fresh("bert", {Task::masked_lm}), Task::masked_lm);
  const std::vector<TrainingExample> examples(100, {.input = {std::string(500, 'a')}});
  const Batch batch = masking(examples, 1);
  EXPECT_EQ(batch.ids, masking(examples, 1).ids);
  EXPECT_NE(batch.ids, masking(examples, 2).ids);
  const double chosen = batch.label_count(), hidden = std::ranges::count(batch.ids, mask);
  EXPECT_EQ(std::ranges::count(batch.labels, 'a'), chosen);
  EXPECT_NEAR(chosen / 50'000, 0.15, 0.01);
  EXPECT_NEAR(hidden / chosen, 0.8, 0.02);
  EXPECT_NEAR((50'000 - hidden - std::ranges::count(batch.ids, 'a')) / chosen, 0.1, 0.02);
  EXPECT_THAT(masking(TrainingExample{.input = {"a"}}).labels, ElementsAre(none, 'a', none));
}

}  // namespace
}  // namespace weft::testing
