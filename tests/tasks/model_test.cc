// Each task of a Model against its reference library.
#include <cmath>
#include <numeric>

#include "tests/support/scratch.h"
#include "tests/tasks/tiny_models.h"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class Tasks : public TinyModels {
 protected:
  static Inputs images() {
    Inputs inputs;
    for (const std::string name : expected("images")) inputs.push_back({.image = "tests/data/images/" + name});
    return inputs;
  }

  /// A copy of a checkpoint in which one JSON file has other values.
  std::string edited(const std::string& name, const std::string& file, const Json& changes) const {
    std::filesystem::copy(tiny(name), scratch.path(),
                          std::filesystem::copy_options::recursive | std::filesystem::copy_options::overwrite_existing);
    Json config = read_json(scratch.path() / file);
    config.update(changes);
    scratch.write(file, config.dump());
    return scratch.path();
  }

  Scratch scratch;
};
WEFT_ON_EACH_DEVICE(Tasks);

void expect_labels(const std::vector<Label>& labels, const Json& reference, const std::string& key = "label") {
  ASSERT_EQ(labels.size(), reference.size());
  for (size_t i = 0; i < labels.size(); ++i) {
    EXPECT_EQ(labels[i].label, reference[i].at(key));
    EXPECT_NEAR(labels[i].score, reference[i].at("score").get<float>(), 1e-5);
  }
}

TEST_P(Tasks, PoolingThenDenseThenNormalizationGivesFourValuesOfUnitNorm) {
  const Tensor vectors = load("embedder").embed(texts);
  ASSERT_EQ(vectors.shape, (Shape{5, 4}));
  EXPECT_THAT(vectors.values<float>(), is_near(flattened(expected("embedder"))));
  const auto v = vectors.span<float>();
  EXPECT_NEAR(v[0] * v[0] + v[1] * v[1] + v[2] * v[2] + v[3] * v[3], 1, 1e-6);
}

TEST_P(Tasks, AnEndTokenThatIsSetInTheConfigBeatsThatOfTheGenerationConfig) {
  const Prompts prompt{{.ids = std::vector{5, 6, 7}}};
  const GenerateOptions greedy{.max_new_tokens = 4, .do_sample = false};
  const Generation usual = load("gpt2").generate(prompt, greedy)[0];
  ASSERT_EQ(usual.ids.size(), 4);
  const Model stopping = load("gpt2", {.config = {{"eos_token_id", std::to_string(usual.ids[0])}}});
  const Scratch folder;
  stopping.save(folder.path() / "saved");
  EXPECT_EQ(read_json(folder.path() / "saved/generation_config.json")["eos_token_id"], usual.ids[0]);
  EXPECT_THAT(stopping.generate(prompt, greedy)[0].ids, ElementsAre(usual.ids[0]));
}

TEST_P(Tasks, ASlidingWindowLimitsThePositionsOfLlamaButNotOfQwen2WhichHasItOff) {
  const auto positions = [&](const std::string& name, const ModelOptions& options = {}) {
    const std::filesystem::path folder = scratch.path() / name;
    std::filesystem::copy("tests/data/models/" + name, folder,
                          std::filesystem::copy_options::recursive | std::filesystem::copy_options::overwrite_existing);
    Json config = read_json(folder / "config.json");
    config["sliding_window"] = 9;
    scratch.write(name + "/config.json", config.dump());
    return Model::load(folder, options).facts().max_positions;
  };
  EXPECT_EQ(positions("llama"), 9);
  EXPECT_GT(positions("llama", {.config = {{"sliding_window", "null"}}}), 9);
  EXPECT_GT(positions("qwen2"), 9);
}

TEST_P(Tasks, LongTextIsCutAtTheModulesLimitAndSaysSo) {
  std::string logged;
  const Model model = load("embedder", {.log = [&](LogLevel, std::string_view line) { logged = line; }});
  const auto results = model.embed_each({texts.back(), "hi"});
  EXPECT_TRUE(results[0].truncated);
  EXPECT_EQ(results[0].tokens, 256);
  EXPECT_FALSE(results[1].truncated);
  model.embed({texts.back(), "hi"});
  EXPECT_THAT(logged, HasSubstr("1 of 2"));
  EXPECT_EQ(model.embed_each({texts.back()}, {.max_length = 9})[0].tokens, 9);
  EXPECT_EQ(model.embed_each({texts.back() + texts.back()}, {.max_length = 9999})[0].tokens, 512);
}

TEST_P(Tasks, PromptIsReadButNotPooled) {
  const Model model = load("embedder");
  EXPECT_THAT(model.embed(texts, {.prompt_name = "query"}).values<float>(),
              is_near(flattened(expected("embedder_query"))));
  EXPECT_THAT([&] { model.embed(texts, {.prompt_name = "querry"}); }, fails_with("did you mean 'query'"));
}

TEST_P(Tasks, ModulesCanLowerTheCaseForACasedTokenizer) {
  const std::string folder = edited("embedder", "tokenizer_config.json", {{"do_lower_case", false}});
  Json tokenizer = read_json(folder + "/tokenizer.json");
  tokenizer["normalizer"]["lowercase"] = false;
  scratch.write("tokenizer.json", tokenizer.dump());
  EXPECT_EQ(load(folder).embed_each({"CATS"})[0].tokens, 3);
  scratch.write("sentence_bert_config.json", R"({"do_lower_case": true})");
  EXPECT_THAT(load(folder).embed({"CATS"}).values<float>(), is_near(load("embedder").embed({"cats"}).values<float>()));
}

TEST_P(Tasks, PlainEncoderPoolsByTheMeanUnlessTold) {
  const Model model = load("bert");
  const std::vector<std::string> some(texts.begin(), texts.end() - 1);
  EXPECT_THAT(model.embed(some).values<float>(), is_near(flattened(expected("mean"))));
  for (const auto& [key, pooling] :
       {std::pair{"cls", Pooling::first}, {"max", Pooling::max}, {"lasttoken", Pooling::last}})
    EXPECT_THAT(model.embed(some, {.pooling = pooling}).values<float>(), is_near(flattened(expected(key)))) << key;

  std::vector<float> unit = expected("mean")[0];
  const float length = std::sqrt(std::inner_product(unit.begin(), unit.end(), unit.begin(), 0.0f));
  for (float& value : unit) value /= length;
  EXPECT_THAT(model.embed({texts[0]}, {.normalize = true}).values<float>(), is_near(unit));
}

TEST_P(Tasks, IdsNeedNoTokenizer) {
  for (const char* file : {"config.json", "model.safetensors"})
    std::filesystem::copy(tiny("bert/") + file, scratch.path());
  const auto results = load(scratch.path()).embed_each({{.ids = load("bert").tokenize("hi")}, {.text = "hi"}});
  EXPECT_THAT(results[0].values, is_near(expected("mean")[0]));
  EXPECT_THAT(results[1].error, HasSubstr("has no tokenizer"));
}

TEST_P(Tasks, SixteenBitTypesStayCloseToFloat32) {
  for (const auto& [dtype, tolerance] : {std::pair{f16, 0.01f}, {bf16, 0.08f}})
    EXPECT_THAT(load("embedder", {.dtype = dtype}).embed(texts).values<float>(),
                is_near(flattened(expected("embedder")), tolerance));
}

TEST_P(Tasks, TextsAndPairsGetTheirLabelsBestFirst) {
  const Model model = load("classifier");
  const auto results = model.classify(texts);
  for (size_t i = 0; i < texts.size(); ++i) expect_labels(results[i].labels, expected("classifier")[i]);
  expect_labels(model.classify({{.text = texts[2], .text_pair = texts[3]}})[0].labels, expected("classifier_pair")[0]);

  const Classification raw = model.classify({"hi"}, {.function_to_apply = ScoreFunction::none, .top_k = 1})[0];
  ASSERT_EQ(raw.labels.size(), 1);
  EXPECT_EQ(raw.labels[0].score, std::ranges::max(raw.logits));
}

TEST_P(Tasks, CheckpointChoosesTheScoreFunction) {
  const auto best = [&](const Json& changes) {
    const Classification result = load(edited("classifier", "config.json", changes)).classify({"hi"})[0];
    return std::pair(result.labels[0].score, std::ranges::max(result.logits));
  };
  const auto [score, logit] = best({{"problem_type", "multi_label_classification"}});
  EXPECT_NEAR(score, 1 / (1 + std::exp(-logit)), 1e-6);
  EXPECT_EQ(best({{"problem_type", "regression"}}).first, logit);
  EXPECT_EQ(best({{"sbert_ce_default_activation_function", "torch.nn.modules.linear.Identity"}}).first, logit);
  EXPECT_THAT([&] { best({{"sentence_transformers", {{"activation_fn", "torch.nn.Tanh"}}}}); }, fails_with("Tanh"));
}

TEST_P(Tasks, TokensGetLabelsAndJoinIntoEntities) {
  const Model model = load("tagger");
  const std::vector<Label> tokens = model.classify({texts[3]})[0].labels;
  expect_labels(tokens, expected("tagger"), "entity");
  EXPECT_EQ(tokens[3].token, 4);
  EXPECT_EQ(tokens[3].span, (Span{3, 5}));  // The two bytes of ř.
  expect_labels(model.classify({texts[3]}, {.group_entities = true})[0].labels, expected("entities"), "entity_group");
}

TEST_P(Tasks, TokenClassifierRefusesLongTextUnlessTold) {
  const Model model = load("tagger");
  const Inputs too_long{texts.back() + texts.back()};
  EXPECT_THAT(model.classify(too_long)[0].error, HasSubstr("512 tokens"));
  const Classification cut = model.classify(too_long, {.truncate = true})[0];
  EXPECT_TRUE(cut.truncated);
  EXPECT_EQ(cut.labels.size(), 510);
}

TEST_P(Tasks, CrossEncoderScoresEachTextInOrder) {
  std::vector<float> scores;
  for (const Relevance& result : load("ranker").rerank("the cat", texts)) scores.push_back(result.score);
  EXPECT_THAT(scores, is_near(expected("ranker")));
}

TEST_P(Tasks, CrossEncoderHasItsOwnPromptAndLimit) {
  std::filesystem::copy(tiny("ranker"), scratch.path());
  scratch.write("modules.json", R"([{"type": "sentence_transformers.models.Transformer", "path": ""}])");
  scratch.write("config_sentence_transformers.json",
                R"({"model_type": "CrossEncoder", "prompts": {"q": "the "}, "default_prompt_name": "q"})");
  EXPECT_NEAR(load(scratch.path()).rerank("cat", texts)[2].score, expected("ranker")[2].get<float>(), 2e-5);
  scratch.write("sentence_bert_config.json", R"({"max_seq_length": 10})");
  EXPECT_EQ(load(scratch.path()).rerank("cat", texts).back().tokens, 10);
}

TEST_P(Tasks, BartEmbedsWithItsDecoderAsSentenceTransformersDoes) {
  for (const std::string architecture : {"BartForConditionalGeneration", "BartModel"})
    EXPECT_THAT(load("bart", {.architecture = architecture}).embed({texts[2]}).values<float>(),
                is_near(expected("bart_mean")));
}

TEST_P(Tasks, HeadThatNoDefinitionHasIsNamed) {
  std::string log;
  const Model model = load(edited("gpt2", "config.json", {{"architectures", {"GPT2ForSequenceClassification"}}}),
                           {.log = [&](LogLevel, std::string_view message) { log = message; }});
  EXPECT_THAT([&] { model.classify({"hi"}); }, fails_with("GPT2ForSequenceClassification is not implemented"));
  EXPECT_THAT([&] { model.rerank("a", {"b"}); }, fails_with("GPT2ForSequenceClassification is not implemented"));
  const Tensor ids = Tensor::from(std::vector{5, 6}, {1, 2});
  EXPECT_TRUE(model.forward({{"input_ids", ids}}).contains("last_hidden_state"));
  EXPECT_THAT(log, HasSubstr("without the head of a GPT2ForSequenceClassification"));
  EXPECT_THAT([&] { model.forward({{"input_ids", ids}, {"token_type_ids", ids}}); }, fails_with("token_type_ids"));
}

TEST_P(Tasks, LackingGenerationSettingFailsOnlyWhatItWouldChange) {
  const Model typical = load(edited("gpt2", "generation_config.json", {{"do_sample", true}, {"typical_p", 0.5}}));
  EXPECT_THAT([&] { typical.generate({"hi"}); }, fails_with("typical_p is 0.5"));
  EXPECT_EQ(typical.generate({"hi"}, {.max_new_tokens = 2, .do_sample = false})[0].ids.size(), 2);
  const Model guided = load(edited("gpt2", "generation_config.json", {{"guidance_scale", 2}}));
  EXPECT_THAT([&] { guided.generate({"hi"}); }, fails_with("guidance_scale is 2"));
  EXPECT_EQ(guided.score({"hi"})[0].logprob, load("gpt2").score({"hi"})[0].logprob);
}

TEST_P(Tasks, DefinitionAndWeightsAloneGenerateUpToTheirEos) {
  std::filesystem::copy(tiny("gpt2/model.safetensors"), scratch.path());
  const Prompts prompts{{.ids = {{2, 20, 3}}}};
  const int32_t first = load("gpt2").generate(prompts, {.max_new_tokens = 1})[0].ids.at(0);
  scratch.write("definition.yaml",
                fmt::format("extends: gpt2\nconfig: {{n_embd: 8, n_layer: 2, n_head: 2, n_positions: 64, "
                            "vocab_size: {}, eos_token_id: {}}}",
                            load("gpt2").facts().vocabulary_size, first));
  EXPECT_EQ(load(scratch.path()).generate(prompts)[0].ids, std::vector{first});
}

TEST_P(Tasks, ImagesAreClassifiedAndEmbedded) {
  const Model model = load("vit");
  std::vector<float> logits;
  for (const Classification& result : model.classify(images()))
    logits.insert(logits.end(), result.logits.begin(), result.logits.end());
  EXPECT_THAT(logits, is_near(read_safetensors(tiny("vit/forward.safetensors")).at("logits").values<float>()));
  EXPECT_THAT(model.embed(images()).values<float>(), is_near(flattened(expected("vit_class_token"))));

  const auto results = model.embed_each({{.image = "missing.png"},
                                         {.text = "hi"},
                                         {.image = read_image("tests/data/images/rgb.png")},
                                         {.image = Image{9, 9}}});
  EXPECT_THAT(results[0].error, HasSubstr("missing.png"));
  EXPECT_THAT(results[1].error, HasSubstr("reads images"));
  EXPECT_THAT(results[2].values, is_near(expected("vit_class_token")[0]));
  EXPECT_NE(results[3].error, "");
}

TEST_P(Tasks, TaskThatTheModelLacksIsRefused) {
  EXPECT_THAT([&] { load("bert").classify({"hi"}); }, fails_with("BertModel", "no classifier"));
  EXPECT_THAT([&] { load("classifier").rerank("a", {"b"}); }, fails_with("one label"));
  EXPECT_THAT([&] { load("gpt2:" + tiny("gpt2")).embed({"hi"}); }, fails_with("ensemble"));
  EXPECT_THAT([&] { Model::load("model.yaml"); }, fails_with("model.yaml", "--random-weights"));
}

TEST_P(Tasks, ForwardTakesAndGivesPaddedTensors) {
  for (const std::string file :
       {"bert/forward", "bert/left", "gpt2/forward", "gpt2/left", "bart/forward", "vit/forward"}) {
    const std::string name = file.substr(0, file.find('/'));
    Tensors inputs = read_safetensors(tiny(file + ".safetensors"));
    const auto reference = inputs.extract(name == "bert" ? "last_hidden_state" : "logits");
    const Tensor output = load(name, {.batch_tokens = 40}).forward(inputs).at(reference.key());
    EXPECT_EQ(output.shape, reference.mapped().shape) << file;
    EXPECT_THAT(output.values<float>(), is_near(reference.mapped().values<float>())) << file;
  }
}

TEST_P(Tasks, ForwardRefusesWhatItCannotRunExactly) {
  const Model model = load("bert");
  const auto row = [](std::vector<int64_t> values) { return Tensor::from(values, {1, std::ssize(values)}); };
  const auto with = [&](const std::string& name, const Tensor& tensor) {
    return [=] { model.forward({{name, tensor}, {"input_ids", row({2, 5, 3})}}); };
  };
  for (const Tensor& mask : {row({1, 0, 1}), row({0, 0, 0}), row({1, 2, 1})})
    EXPECT_THAT(with("attention_mask", mask), fails_with("row 0", "one run of ones"));
  EXPECT_THAT(with("attention_mask", row({0, 1, 1})), fails_with("row 0", "pad id, 0"));
  const Tensors left_padded{{"input_ids", row({0, 2, 3})}, {"attention_mask", row({0, 1, 1})}};
  EXPECT_THAT([&] { load("classifier").forward(left_padded); }, fails_with("padding on the right"));
  EXPECT_THAT(with("attention_mask", row({1, 1})), fails_with("attention_mask has shape"));
  EXPECT_THAT(with("attention_masks", row({1, 1, 1})), fails_with("did you mean 'attention_mask'"));
  EXPECT_THAT(with("token_type_ids", row({0, 2, 0})), fails_with("type id 2"));
  EXPECT_THAT(with("input_ids", row({2, 9999, 3})), fails_with("row 0", "token id 9999"));
  EXPECT_THAT(with("input_ids", row({2, 5}).to(f32)), fails_with("integers"));
  EXPECT_THAT([&] { model.forward({}); }, fails_with("'input_ids' is missing"));
}

TEST_P(Tasks, PackedBatchLandsInTheCallersMemory) {
  const Model model = load("bert");
  const std::vector<int32_t> ids{2, 5, 3, 2, 3}, lengths{3, 2};  // "hi" and "".
  const PackedBatch batch{.ids = ids, .lengths = lengths};
  const Tensor hidden(f32, model.output_shape(batch, ModelOutput::hidden_states), model.context().device());
  for (int run = 0; run < 3; ++run) model.launch(batch, ModelOutput::hidden_states, hidden);
  model.wait();
  ASSERT_THAT(hidden.shape, ElementsAre(5, 8));
  EXPECT_THAT(hidden.slice(0, 0, 1).values<float>(), is_near(expected("cls")[0]));
  EXPECT_THAT(hidden.slice(0, 4, 5).values<float>(), is_near(expected("lasttoken")[1]));

  EXPECT_THAT([&] { model.launch(batch, ModelOutput::hidden_states, hidden.slice(0, 0, 4)); }, fails_with("shape"));
  EXPECT_THAT([&] { model.launch(batch, ModelOutput::logits, hidden); }, fails_with("no head"));
  const PackedBatch uneven{.ids = std::span(ids).first(4), .lengths = lengths};
  EXPECT_THAT([&] { model.launch(uneven, ModelOutput::hidden_states, hidden); }, fails_with("add up to 5"));
}

TEST_P(Tasks, PixelsMayStartOnTheDevice) {
  const Model model = load("vit");
  const Tensors reference = read_safetensors(tiny("vit/forward.safetensors"));
  const Tensor pixels = reference.at("pixel_values").to(model.context().device());
  const Tensor logits(f32, {2, 3}, model.context().device());
  model.launch({.pixels = pixels}, ModelOutput::logits, logits);
  model.wait();
  EXPECT_THAT(logits.values<float>(), is_near(reference.at("logits").values<float>()));
}

TEST_P(Tasks, RandomWeightsFollowTheSeed) {
  const auto embed = [&](uint64_t seed) {
    const ModelOptions options{.device = device(),
                               .config = {{"n_layer", "1"}, {"n_embd", "24"}, {"vocab_size", "9"}},
                               .random_weights = true,
                               .seed = seed};
    return Model::load("gpt2", options).embed({{.ids = {{1, 2, 3}}}}).values<float>();
  };
  EXPECT_EQ(embed(1).size(), 24);
  EXPECT_EQ(embed(1), embed(1));
  EXPECT_NE(embed(1), embed(2));
}

}  // namespace
}  // namespace weft::testing
