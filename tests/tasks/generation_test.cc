// Generation and scoring with the tiny checkpoints. tests/reference/generation.py writes the expected results.
#include <future>
#include <random>

#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"
#include "weft/formats/json.h"
#include "weft/graph/program.h"
#include "weft/models/network.h"
#include "weft/tasks/generation/generator.h"

namespace weft {
namespace {

using testing::fails_with;
using ::testing::HasSubstr;
using Ids = std::vector<int32_t>;
using Names = std::vector<std::string>;

const Ids no_ends;

Ids random_ids(int count, int seed) {
  std::mt19937 random(seed);
  Ids ids(count);
  for (int32_t& id : ids) id = 3 + random() % 200;
  return ids;
}

std::vector<Prompt> random_prompts(int count, int longest) {
  std::vector<Prompt> prompts;
  for (int i = 0; i < count; ++i) prompts.push_back({.ids = random_ids(1 + i * 7 % longest, i)});
  return prompts;
}

/// Ids 3 to 6 are the bytes of an emoji, and each id from 7 on is a word such as " w7".
Tokenizer word_tokenizer() {
  Json vocabulary = {{"<s>", 0}, {"<pad>", 1}, {"</s>", 2}, {"<0xF0>", 3}, {"<0x9F>", 4}, {"<0x98>", 5}, {"<0x80>", 6}};
  for (int id = 7; id < 211; ++id) vocabulary[fmt::format(" w{}", id)] = id;
  Json file = parse_json(R"({"model": {"type": "BPE", "merges": [], "ignore_merges": true, "byte_fallback": true},
    "pre_tokenizer": {"type": "Split", "pattern": {"String": " "}, "behavior": "MergedWithNext", "invert": false},
    "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"}, {"type": "Fuse"}]}})");
  file["model"]["vocab"] = vocabulary;
  const testing::Scratch folder;
  folder.write("tokenizer.json", file.dump());
  return Tokenizer::load(folder.path());
}

void expect_same(const Generation& found, const Generation& expected) {
  EXPECT_EQ(found.error, "");
  EXPECT_EQ(found.ids, expected.ids);
  EXPECT_NEAR(found.score, expected.score, 1e-3);
  EXPECT_EQ(found.finish_reason, expected.finish_reason);
}

class Generate : public testing::OnEachDevice {
 protected:
  /// Steps run ahead on the CPU too, so that it tests what the GPU does.
  GeneratorParts parts(const Names& names, ExecutorOptions options = {.arena = ArenaMode::poisoned}) {
    GeneratorParts parts{.limits = BatchLimits()};
    Weights weights;
    for (const std::string& name : names) {
      const Repository repository("tests/data/models/" + name);
      const std::string scope = names.size() > 1 ? name : "";
      parts.members.push_back({std::make_shared<Network>(Network::load(repository)), scope});
      const Weights own = parts.members.back().network->weights(scope);
      for (const auto& [path, values] : own.values()) weights.add(path, values);
      parts.defaults = read_generation_defaults(repository);
    }
    parts.executor = executor = std::make_shared<Executor>(Context(device()), weights, options);
    return parts;
  }

  Generator load(const std::string& name) { return Generator(parts({name})); }

  Generator load_with_words(const std::string& name) {
    GeneratorParts with_words = parts({name});
    with_words.tokenizer = word_tokenizer();
    return Generator(with_words);
  }

  Generator& cached(const Names& names) {
    if (!generator_ || names != names_) generator_.emplace(parts(names_ = names));
    return *generator_;
  }

  static Generation one(Generator& generator, const Prompt& prompt, const GenerateOptions& options) {
    return generator.generate({&prompt, 1}, options).at(0);
  }

  /// The prompts of a case run as one batch, though the reference took them one by one.
  void check_against(const std::string& reference) {
    int ended = 0, hypotheses = 0;
    for (const Json& each : read_json("tests/data/generation/" + reference + ".json")) {
      SCOPED_TRACE(each["models"].dump() + each["options"].dump());
      GenerateOptions options = parse_generation_config(each["options"]);
      if (options.rules == SearchRules::fairseq) options.decoder_start_token_id = 2;
      std::vector<Prompt> prompts;
      for (const Json& ids : each["prompts"])
        prompts.push_back({.ids = as<Ids>(ids), .target_ids = optional_field<Ids>(each["options"], "prefix")});

      const std::vector<Generation> results = cached(as<Names>(each["models"])).generate(prompts, options);
      for (size_t i = 0; i < prompts.size(); ++i) {
        const Json& expected = each["hypotheses"][i];
        ASSERT_EQ(results[i].error, "");
        ASSERT_EQ(1 + results[i].alternatives.size(), expected.size());
        for (size_t rank = 0; rank < expected.size(); ++rank, ++hypotheses) {
          const Hypothesis& found = rank == 0 ? results[i] : results[i].alternatives[rank - 1];
          EXPECT_EQ(found.ids, as<Ids>(expected[rank][1])) << "prompt " << i << ", rank " << rank;
          EXPECT_NEAR(found.score, as<float>(expected[rank][0]), 1e-3);
          ended += found.finish_reason == FinishReason::eos;
        }
      }
    }
    EXPECT_GT(ended, hypotheses / 5);
    EXPECT_LT(ended, hypotheses);
  }

  /// What cuBLAS may ask for at one size and not at another.
  size_t workspace() const { return on_gpu() ? 8 << 20 : 0; }

  std::shared_ptr<Executor> executor;

 private:
  Names names_;
  std::optional<Generator> generator_;
};
WEFT_ON_EACH_DEVICE(Generate);

TEST_P(Generate, MatchesTransformersOnEveryDefinition) { check_against("transformers"); }
TEST_P(Generate, MatchesTheBeamGroupsOfTransformers) { check_against("groups"); }
TEST_P(Generate, MatchesFairseqAloneAndInAnEnsemble) { check_against("fairseq"); }
TEST_P(Generate, FollowsTheRulesOfGnmt) { check_against("gnmt"); }

TEST_P(Generate, ScoresMatchTransformers) {
  for (const Json& each : read_json("tests/data/generation/scores.json")) {
    SCOPED_TRACE(each["models"].dump());
    const Prompt prompt{.ids = as<Ids>(each["ids"]), .target_ids = optional_field<Ids>(each, "target")};
    const auto expected = field<std::vector<float>>(each, "logprobs");
    const std::vector<Score> scores = cached(as<Names>(each["models"]))
                                          .score({{{.ids = Ids{5, 300}, .target_ids = Ids{5}}, prompt}},
                                                 {field_or(each, "window", 0), field_or(each, "stride", 0)});
    EXPECT_THAT(scores[0].error, HasSubstr("the id 300"));
    EXPECT_THAT(scores[1].logprobs, ::testing::Pointwise(::testing::FloatNear(1e-4), expected));
    EXPECT_EQ(scores[1].ids, prompt.target_ids.value_or(Ids(prompt.ids->begin() + 1, prompt.ids->end())));
    const double sum = std::accumulate(expected.begin(), expected.end(), 0.0);
    EXPECT_NEAR(scores[1].logprob, sum, 1e-3);
    EXPECT_NEAR(std::log(scores[1].perplexity), -sum / expected.size(), 1e-4);
  }
}

TEST_P(Generate, ScoringALongTextNeedsLittleMemory) {
  Generator roomy = load("gpt2");
  const std::vector<Prompt> texts = {{.ids = random_ids(3000, 0)}, {.ids = Ids{}}, {.ids = Ids{7}}};
  const std::vector<Score> expected = roomy.score(texts, {});
  const MemoryUse use = executor->memory();
  Generator tight(parts({"gpt2"}, {.memory_limit = use.weights + (use.state + use.arena) / 4 + workspace()}));
  const std::vector<Score> scores = tight.score(texts, {});
  EXPECT_EQ(scores[0].tokens, 2999) << scores[0].error;
  EXPECT_NEAR(scores[0].perplexity / expected[0].perplexity, 1, 1e-5);
  for (const Score& nothing : {scores[1], scores[2]}) EXPECT_TRUE(nothing.tokens == 0 && nothing.error.empty());
}

TEST_P(Generate, ScoreOfABeamIsItsLogProbabilityOverItsNewTokens) {
  Generator generator = load("gpt2");
  Prompt prompt{.ids = random_ids(50, 1)};
  const Generation result = one(generator, prompt, {.max_new_tokens = 4, .num_beams = 3, .eos_token_id = no_ends});
  prompt.target_ids = result.ids;
  const Score score = generator.score({&prompt, 1}, {})[0];
  EXPECT_NEAR(result.score, score.logprob / 4, 1e-4);
  EXPECT_THAT(result.logprobs, ::testing::Pointwise(::testing::FloatNear(1e-4), score.logprobs));
}

TEST_P(Generate, NarrowTypesStayCloseToFloat32) {
  for (const char* name : {"llama", "bart", "t5"}) {
    Generator exact = load(name);
    GeneratorParts narrow_parts = parts({name});
    narrow_parts.dtype = name == std::string("t5") ? bf16 : f16;
    Generator narrow(narrow_parts);
    std::vector<Prompt> prompts = random_prompts(5, 30);
    const auto results = narrow.generate(prompts, {.max_new_tokens = 20, .num_beams = 4});
    for (size_t i = 0; i < prompts.size(); ++i) prompts[i].target_ids = results[i].ids;
    const auto scores = exact.score(prompts, {});
    for (size_t i = 0; i < prompts.size(); ++i) {
      ASSERT_EQ(results[i].error, "");
      EXPECT_THAT(
          results[i].logprobs,
          ::testing::Pointwise(::testing::FloatNear(narrow_parts.dtype == f16 ? 0.01 : 0.08), scores[i].logprobs));
    }
  }
}

TEST_P(Generate, EightThreadsGetTheSerialResults) {
  const std::vector<GenerateOptions> options = {
      {.max_new_tokens = 25, .on_piece = [](const StreamPiece&) {}},
      {.max_new_tokens = 9, .num_beams = 4, .no_repeat_ngram_size = 2},
      {.max_new_tokens = 17, .top_p = 0.9F, .seed = 5},
      {.max_new_tokens = 6, .num_beams = 4, .num_beam_groups = 2, .diversity_penalty = 1}};
  const std::vector<Prompt> prompts = random_prompts(6, 30);
  for (const char* name : {"gpt2", "marian"}) {
    GeneratorParts small_batches = parts({name});
    small_batches.limits = {.rows = 19, .tokens = 40};
    Generator generator(small_batches);
    std::vector<std::future<std::vector<Generation>>> calls;
    for (size_t thread = 0; thread < 8; ++thread)
      calls.push_back(
          std::async(std::launch::async, [&, thread] { return generator.generate(prompts, options[thread % 4]); }));
    std::vector<std::vector<Generation>> results;
    for (auto& call : calls) results.push_back(call.get());
    for (size_t kind = 0; kind < 4; ++kind)
      for (size_t i = 0; i < prompts.size(); ++i) {
        const Generation alone = one(generator, prompts[i], options[kind]);
        expect_same(results[kind][i], alone);
        expect_same(results[kind + 4][i], alone);
      }
  }
}

TEST_P(Generate, SamplesDependOnTheSeedAlone) {
  Generator generator = load("gpt2");
  const Prompt prompt{.ids = Ids{9, 8}};
  GenerateOptions options{
      .max_new_tokens = 12, .num_return_sequences = 2, .temperature = 1.2F, .eos_token_id = no_ends};
  const Generation first = one(generator, prompt, options);
  EXPECT_NE(first.ids, first.alternatives.at(0).ids);
  EXPECT_NE(one(generator, prompt, options).ids, first.ids);
  ASSERT_TRUE(first.seed);
  options.seed = first.seed;
  EXPECT_EQ(one(generator, prompt, options).logprobs, first.logprobs);
  options = {.max_new_tokens = 12};
  const Generation greedy = one(generator, prompt, options);
  EXPECT_FALSE(greedy.seed);
  options.top_k = 1;
  EXPECT_EQ(one(generator, prompt, options).ids, greedy.ids);
}

TEST_P(Generate, LengthIsBoundByThePositions) {
  Generator generator = load("gpt2");
  const std::vector<Prompt> prompts = {{.ids = random_ids(40, 0)}, {.ids = random_ids(90, 0)}, {.ids = Ids{}}};
  GenerateOptions options{.max_new_tokens = 128, .eos_token_id = no_ends};
  const std::vector<Generation> results = generator.generate(prompts, options);
  EXPECT_EQ(results[0].ids.size(), 64 - 40);
  EXPECT_EQ(results[0].finish_reason, FinishReason::length);
  EXPECT_THAT(results[1].error, HasSubstr("90 tokens, which leaves none of the model's 64 positions"));
  expect_same(results[2], one(generator, {.ids = Ids{0}}, options));
  EXPECT_TRUE(generator.generate({}, options).empty());
  EXPECT_THAT(one(generator, prompts[0], {.max_length = 40}).error, HasSubstr("max_length is 40"));

  options.max_new_tokens = 10, options.truncate = true;
  const Generation cut = one(generator, prompts[1], options);
  EXPECT_TRUE(cut.truncated);
  expect_same(cut, one(generator, {.ids = Ids(prompts[1].ids->end() - 54, prompts[1].ids->end())}, options));
}

TEST_P(Generate, LongSourceIsRefusedOrKeepsItsEnd) {
  Generator generator = load("bart");
  Ids source = random_ids(70, 0);
  source.back() = 2;
  EXPECT_THAT(one(generator, {.ids = source}, {}).error, HasSubstr("70 tokens, but the model has 64 positions"));
  const Generation cut = one(generator, {.ids = source}, {.max_new_tokens = 5, .truncate = true});
  EXPECT_TRUE(cut.truncated);
  source.resize(64), source.back() = 2;
  expect_same(cut, one(generator, {.ids = source}, {.max_new_tokens = 5}));
  EXPECT_EQ(one(generator, {.ids = Ids{}}, {}).error, "");
  EXPECT_THAT(generator.score({{{.ids = source}}}, {})[0].error, HasSubstr("no target"));
}

TEST_P(Generate, StreamsWholeCharactersUpToAStopString) {
  Generator generator = load_with_words("gpt2");
  const Prompt prompt{.text = " w9 w8", .target_ids = Ids{10, 3, 4, 5, 6, 11, 12, 13, 14}};
  Names pieces;
  Ids ids;
  GenerateOptions options{
      .max_new_tokens = 30, .stop_strings = Names{"w11 w2", "2 w1"}, .on_piece = [&](const StreamPiece& piece) {
        if (!piece.text.empty()) pieces.push_back(piece.text);
        ids.insert(ids.end(), piece.ids.begin(), piece.ids.end());
      }};
  const Generation result = one(generator, prompt, options);
  EXPECT_EQ(result.text, " w10😀 w11 w1");
  EXPECT_THAT(pieces, ::testing::ElementsAre(" w10", "😀", " ", "w11 w1"));
  EXPECT_EQ(result.ids, Ids(prompt.target_ids->begin(), prompt.target_ids->end() - 1));
  EXPECT_EQ(ids, result.ids);
  EXPECT_EQ(result.finish_reason, FinishReason::stop);

  options.max_new_tokens = 8;
  expect_same(one(generator, {.text = prompt.text, .target_ids = result.ids}, options), result);
  pieces.clear(), options.stop_strings.reset(), options.num_beams = 3;
  const Generation beams = one(generator, {.text = prompt.text, .target = " w20"}, options);
  EXPECT_THAT(beams.text, ::testing::StartsWith(" w20"));
  EXPECT_EQ(pieces, Names{beams.text});
}

TEST_P(Generate, CancellingReturnsWhatThereIs) {
  GeneratorParts two_rows = parts({"llama"});
  two_rows.limits = {.rows = 2};
  Generator generator(two_rows);
  const std::vector<Prompt> prompts = random_prompts(3, 9);
  GenerateOptions options{.max_new_tokens = 100, .eos_token_id = no_ends};
  const Generation whole = one(generator, prompts[0], options);

  std::stop_source stop;
  int heard = 0;
  options.cancel = stop.get_token();
  options.on_piece = [&](const StreamPiece& piece) {
    if (piece.input == 0 && ++heard == 5) stop.request_stop();
  };
  const std::vector<Generation> results = generator.generate(prompts, options);
  for (const Generation& result : results) EXPECT_EQ(result.finish_reason, FinishReason::cancelled);
  EXPECT_EQ(results[0].ids, Ids(whole.ids.begin(), whole.ids.begin() + 5));
  EXPECT_TRUE(results[2].ids.empty());

  options.cancel = {};
  options.on_piece = [](const StreamPiece&) { throw std::length_error("the reader has gone"); };
  EXPECT_THROW(generator.generate(prompts, options), std::length_error);
  options.on_piece = {};
  expect_same(one(generator, prompts[0], options), whole);
}

TEST_P(Generate, RequestsWaitForAFullCacheAndOneThatCannotFitFails) {
  const std::vector<Prompt> prompts = random_prompts(24, 20);
  const GenerateOptions options{.max_new_tokens = 30, .num_beams = 2, .eos_token_id = no_ends};
  for (const char* name : {"gpt2", "t5"}) {
    const std::vector<Generation> expected = load(name).generate(prompts, options);
    const MemoryUse roomy = executor->memory();
    const size_t limit = roomy.weights + roomy.arena + roomy.state / 4 + workspace();
    Generator generator(parts({name}, {.memory_limit = limit}));
    const std::vector<Generation> results = generator.generate(prompts, options);
    for (size_t i = 0; i < prompts.size(); ++i) expect_same(results[i], expected[i]);
    EXPECT_LE(executor->memory().total(), limit);
    if (workspace()) continue;  // That dwarfs this model's cache.
    EXPECT_LT(executor->memory().state, roomy.state);
    EXPECT_THAT(one(generator, prompts[0], {.max_new_tokens = 60, .num_beams = 200}).error,
                HasSubstr("need a cache of"));
    expect_same(one(generator, prompts[0], options), expected[0]);
  }
  Generator endless = load("t5");
  EXPECT_THAT(one(endless, prompts[0], {.max_new_tokens = INT32_MAX}).error, HasSubstr("need a cache of"));
}

TEST_P(Generate, CacheTakesBackTheMemoryOfAnEarlierLargeRun) {
  const Prompt prompt{.ids = Ids{7, 8}};
  const GenerateOptions options{.max_new_tokens = 60, .num_beams = 8, .eos_token_id = no_ends};
  Generator roomy = load("gpt2");
  const Generation expected = one(roomy, prompt, options);
  const size_t limit = 2 * executor->memory().total();
  Generator generator(parts({"gpt2"}, {.memory_limit = limit}));
  ASSERT_EQ(one(generator, prompt, {.max_new_tokens = 1}).error, "");

  Graph graph;
  graph.output(
      "y",
      graph.input("x", f32,
                  {static_cast<int64_t>(limit - executor->memory().total() + executor->memory().arena - 4096) / 4}));
  Program(graph, executor).run({{"x", Tensor(f32, graph.outputs()[0].variable.shape().resolve({}))}});
  ASSERT_GT(executor->memory().total(), limit - 8192);
  expect_same(one(generator, prompt, options), expected);
  EXPECT_LE(executor->memory().total(), limit);
}

TEST_P(Generate, ScoresUnderAnyLimitThatHoldsOneText) {
  const std::vector<Prompt> prompts(40, {.ids = random_ids(64, 0)});
  const double expected = load("gpt2").score({prompts.data(), 1}, {})[0].logprob;
  const size_t least = executor->memory().total(), hidden = 4096 * executor->bytes_per("scored_rows");
  // Some leave just room for the hidden states of a batch that is far too large.
  for (size_t limit = least + hidden / 2; limit < least + hidden; limit += hidden / 16) {
    for (const Score& score : Generator(parts({"gpt2"}, {.memory_limit = limit})).score(prompts, {})) {
      ASSERT_EQ(score.error, "");
      ASSERT_NEAR(score.logprob, expected, 1e-3);
    }
  }
}

TEST_P(Generate, MemoryFollowsTheTokensAndLevelsOff) {
  Generator generator(parts({"t5-odd-flan"}, {}));
  const Generation early = one(generator, {.ids = Ids{5}, .target_ids = Ids{9, 2}}, {.max_new_tokens = 5000});
  EXPECT_EQ(early.ids, (Ids{9, 2}));
  EXPECT_LT(executor->reserved("cache_slots"), 1000);

  std::vector<size_t> totals;
  for (int round = 0; round < 10; ++round) {
    std::vector<Prompt> prompts;
    for (int i = 0; i < 1000; ++i) prompts.push_back({.ids = random_ids(1 + std::mt19937(round * 1000 + i)() % 12, i)});
    for (const Generation& result : generator.generate(prompts, {.max_new_tokens = 1 + (round + 2) % 3}))
      ASSERT_EQ(result.error, "");
    totals.push_back(executor->memory().total());
  }
  EXPECT_LE(totals.back(), totals[2] * 1.1);
}

TEST_P(Generate, OutputThatIsNotFiniteFailsItsRequestAlone) {
  GeneratorParts broken = parts({"gpt2-odd"});
  std::map<std::string, Tensor> values = executor->weights().values();
  for (auto& [name, tensor] : values)
    if (name.ends_with("wte.weight")) (tensor = tensor.to(f32)).span<float>()[100 * tensor.width()] = NAN;
  broken.executor = std::make_shared<Executor>(Context(device()), values);
  Generator generator(broken), sound = load("gpt2-odd");
  const std::vector<Prompt> prompts = {{.ids = Ids{7, 100, 8}}, {.ids = Ids{7, 8}}};
  const GenerateOptions options{.max_new_tokens = 8, .num_beams = 2, .suppress_tokens = Ids{100}};
  for (int round = 0; round < 2; ++round) {
    const std::vector<Generation> results = generator.generate(prompts, options);
    EXPECT_THAT(results[0].error, HasSubstr("not finite"));
    expect_same(results[1], one(sound, prompts[1], options));
  }
  const std::vector<Score> scores = generator.score(prompts, {});
  EXPECT_THAT(scores[0].error, HasSubstr("not finite"));
  EXPECT_TRUE(scores[0].model_failed);
  EXPECT_EQ(scores[1].error, "");
}

TEST_P(Generate, RefusesWhatItCannotDo) {
  Generator generator = load_with_words("gpt2");
  const auto refuses = [&](const GenerateOptions& options, const char* message) {
    EXPECT_THAT([&] { generator.generate({}, options); }, fails_with(message));
  };
  refuses({.max_new_tokens = 0}, "max_new_tokens must be at least 1, not 0");
  refuses({.num_beams = 1000}, "num_beams must be at most 256");
  refuses({.num_beams = 200, .eos_token_id = Ids{1, 2}}, "need 600 candidates");
  refuses({.num_beams = 2, .num_return_sequences = 3}, "num_beams is only 2");
  refuses({.num_beams = 4, .num_beam_groups = 3}, "does not divide");
  refuses({.num_beams = 2, .top_k = 5}, "sampling within a beam search");
  refuses({.num_beams = 2, .stop_strings = Names{"."}}, "stop_strings within a beam search");
  refuses({.temperature = NAN}, "temperature must be a finite number");
  refuses({.top_p = 1.5F}, "top_p must be at most 1");
  refuses({.repetition_penalty = 0}, "repetition_penalty must be above 0");
  refuses({.suppress_tokens = Ids{211}}, "suppress_tokens has the id 211");
  refuses({.unkpen = 1}, "unk_token_id");

  Ids all(211);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_THAT(one(generator, {.ids = Ids{5}}, {.suppress_tokens = all}).error, HasSubstr("rule out every choice"));
  EXPECT_THAT(one(generator, {.ids = Ids{-1}}, {}).error, HasSubstr("the id -1"));
  EXPECT_THAT(one(generator, {.ids = Ids{5}, .target_ids = Ids{5, 5}}, {.max_new_tokens = 1}).error,
              HasSubstr("at most 1"));
  EXPECT_THAT([&] { generator.score({}, {.window = 65}); }, fails_with("window", "64"));
  EXPECT_THAT([&] { load("bert-odd-masked"); }, fails_with("does not predict the next token"));
  EXPECT_THAT([&] { Generator(parts({"bart", "fsmt"})); }, fails_with("vocabularies must match", "211", "223"));
}

TEST(GenerationDefaults, ComeFromTheirOwnFileOrAnOldConfig) {
  const testing::Scratch folder;
  const auto read = [&] { return read_generation_defaults(Repository(folder.path())); };
  folder.write("config.json", R"({"num_beams": 4, "max_length": 20, "typical_p": 1.0, "eos_token_id": 2})");
  EXPECT_EQ(read().num_beams, 4);
  EXPECT_EQ(read().max_length, std::nullopt);
  EXPECT_EQ(read().eos_token_id, Ids{2});
  folder.write("generation_config.json", R"({"early_stopping": "never", "eos_token_id": [2, 3]})");
  EXPECT_EQ(read().num_beams, std::nullopt);
  EXPECT_EQ(read().early_stopping, EarlyStopping::never);
  EXPECT_EQ(read().eos_token_id, (Ids{2, 3}));
  folder.write("generation_config.json", R"({"top_k": -1, "forced_decoder_ids": []})");
  EXPECT_EQ(read().top_k, 0);
  EXPECT_EQ(read().search_refusal, "");
  folder.write("generation_config.json", R"({"num_beams": "4"})");
  EXPECT_THAT(read, fails_with("generation_config.json", "num_beams", "an integer"));
}

}  // namespace
}  // namespace weft
