// When memory runs out, work is split or fails as OutOfMemory, and the model is none the worse.
#include <thread>

#include "tests/support/allocations.h"
#include "tests/support/scratch.h"
#include "tests/support/shortage.h"
#include "tests/tasks/training_runs.h"
#include "weft/formats/folder.h"
#include "weft/formats/mapped_file.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/tasks/loaded_model.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;

constexpr size_t mebibyte = 1 << 20;

/// The memory that is short is the device's own.
class ShortageAlone : public TrainingTest {
 protected:
  void SetUp() override {
    WEFT_SKIP_IF_SANITIZED();
    TrainingTest::SetUp();
  }

  std::shared_ptr<void> leave(size_t bytes) const {
    if (on_gpu()) return std::make_shared<GpuShortage>(bytes);
    return std::make_shared<HostShortage>(bytes);
  }

  Model random(const std::string& type, std::map<std::string, std::string> config) const {
    ModelOptions options = here();
    options.threads = 1;
    options.batch_tokens = 1 << 20;
    options.random_weights = true;
    options.config = std::move(config);
    return Model::load(type, options);
  }

  /// A token takes 32 KiB.
  Model encoder(const std::string& vocabulary = "50") const {
    return random("bert", {{"vocab_size", vocabulary},
                           {"hidden_size", "8"},
                           {"num_attention_heads", "1"},
                           {"num_hidden_layers", "1"},
                           {"intermediate_size", "8192"},
                           {"max_position_embeddings", "8192"}});
  }

  /// A row of logits takes 1 MiB.
  Model decoder() const {
    return random("gpt2", {{"vocab_size", "262144"}, {"n_embd", "8"}, {"n_head", "1"}, {"n_layer", "1"}});
  }

  template <class List>
  static List sequences(int count, int length) {
    List all;
    for (int i = 0; i < count; ++i) all.push_back({.ids = std::vector<int32_t>(length, i % 50)});
    return all;
  }
};
WEFT_ON_EACH_DEVICE(ShortageAlone);

TEST_P(ShortageAlone, LoadingFailsAndThenSucceeds) {
  const Inputs inputs = sequences<Inputs>(1, 3);
  const auto load_and_embed = [&] { return encoder("4000000").embed(inputs); };
  {
    const auto shortage = leave(64 * mebibyte);
    EXPECT_THROW(load_and_embed(), OutOfMemory);
  }
  EXPECT_EQ(load_and_embed().shape, (Shape{1, 8}));
}

TEST_P(ShortageAlone, BatchIsSplitAndAnInputThatCannotFitFailsAlone) {
  const Inputs inputs = sequences<Inputs>(200, 32), longest = sequences<Inputs>(1, 6400);
  const std::vector<float> whole = encoder().embed(inputs).values<float>();
  const Model model = encoder();
  model.embed({inputs[0]});
  {
    const auto shortage = leave(100 * mebibyte);
    EXPECT_THAT(model.embed(inputs).values<float>(), is_near(whole));
    EXPECT_THROW(model.embed(longest), OutOfMemory);
    const auto results = model.embed_each({longest[0], inputs[0]});
    EXPECT_THAT(results[0].error, HasSubstr("memory"));
    EXPECT_TRUE(results[0].out_of_memory && !results[0].model_failed && !results[1].out_of_memory);
    EXPECT_THAT(results[1].values, is_near({whole.begin(), whole.begin() + 8}));
  }
  EXPECT_THAT(model.embed(inputs).values<float>(), is_near(whole));
}

TEST_P(ShortageAlone, PromptsTakeTurnsAndASearchThatCannotFitFails) {
  const Prompts prompts = sequences<Prompts>(128, 3);
  const GenerateOptions options{.max_new_tokens = 2};
  const std::vector<Generation> together = decoder().generate(prompts, options);
  const Model model = decoder();
  model.generate({prompts[0]}, options);
  const auto expect_the_same = [&] {
    const std::vector<Generation> results = model.generate(prompts, options);
    for (size_t i = 0; i < results.size(); ++i) ASSERT_EQ(results[i].ids, together[i].ids) << results[i].error;
  };
  {
    const auto shortage = leave(100 * mebibyte);
    const Generation wide = model.generate({prompts[0]}, {.max_new_tokens = 2, .num_beams = 256})[0];
    EXPECT_THAT(wide.error, HasSubstr("memory"));
    EXPECT_TRUE(wide.out_of_memory && !wide.model_failed);
    expect_the_same();
  }
  expect_the_same();
}

TEST_P(ShortageAlone, StepThatCannotFitIsNotTaken) {
  const auto batch = [](int32_t tokens) {
    return Batch{.ids = std::vector<int32_t>(tokens, 3),
                 .lengths = std::vector<int32_t>(tokens / 8, 8),
                 .labels = std::vector<int32_t>(tokens, 4)};
  };
  const auto trainer_of_wide_layers = [&] {
    return Trainer(
        random("gpt2", {{"vocab_size", "9"}, {"n_embd", "8"}, {"n_head", "1"}, {"n_layer", "1"}, {"n_inner", "8192"}}));
  };
  Trainer spared = trainer_of_wide_layers(), struck = trainer_of_wide_layers();
  for (Trainer* trainer : {&spared, &struck}) trainer->step(batch(8));
  {
    const auto shortage = leave(100 * mebibyte);
    EXPECT_THROW(struck.step(std::vector{batch(16), batch(16384)}), OutOfMemory);
  }
  EXPECT_EQ(struck.steps(), 1);
  for (Trainer* trainer : {&spared, &struck}) trainer->step(std::vector{batch(8), batch(24)});
  EXPECT_TRUE(same_bits(struck.parameters(), spared.parameters()));
}

TEST(HostMemory, ThreadsThatCannotStartAreOutOfMemory) {
  WEFT_SKIP_IF_SANITIZED();
  const ModelOptions options{.device = "cpu", .threads = 64};
  {
    const HostShortage shortage(4 * mebibyte);
    EXPECT_THAT([&] { Model::load(tiny("bert"), options); },
                ::testing::ThrowsMessage<OutOfMemory>(HasSubstr("thread")));
  }
  EXPECT_THAT(Model::load(tiny("bert"), options).embed({"hi"}).values<float>(), is_near(expected("mean")[0]));
}

/// Runs `call` with every `stride`th of its allocations failing in turn, first alone and then with all that follow.
/// `check` gets each result, or nothing if the call threw OutOfMemory.
template <class Call, class Check>
void fail_each_allocation(const Call& call, const Check& check, int stride = 1) {
  for (const int64_t failures : {1, INT32_MAX}) {
    bool struck = true;
    for (int64_t successes = 0; struck && !::testing::Test::HasFailure(); successes += stride) {
      SCOPED_TRACE(fmt::format("{} failures after {} allocations", failures, successes));
      std::optional<decltype(call())> result;
      {
        const FailingAllocations failing(successes, failures);
        try {
          result.emplace(call());
        } catch (const OutOfMemory&) {  // The check sees that there is no result.
        }
        struck = failing.has_struck();
      }
      ASSERT_TRUE(struck || result);
      check(result);
    }
  }
}

TEST(HostMemory, AnyAllocationOfALoadMayFail) {
  const ModelOptions options{.device = "cpu", .threads = 1};
  for (const std::string& name : {tiny("gpt2"), std::string("tests/data/toolkits/fairseq-spm/shared.pt")}) {
    const auto load = [&] { return Model::load(name, options).tokenize("the cat"); };
    const std::vector<int32_t> right = load();
    const int64_t before = allocations();
    load();
    constexpr int turns = 60;
    fail_each_allocation(
        load, [&](const auto& ids) { EXPECT_EQ(ids.value_or(right), right); }, (allocations() - before) / turns);
  }
}

TEST(HostMemory, AnyAllocationOfASaveMayFail) {
  const Scratch scratch;
  const Model model = Model::load(tiny("gpt2"), {.device = "cpu", .threads = 1});
  const std::filesystem::path folder = scratch.path() / "saved/", weights = folder / "model.safetensors";
  const auto save = [&] { return model.save(folder, {.overwrite = true}), true; };
  save();
  const std::string right(MappedFile(weights).bytes());
  const int64_t before = allocations();
  save();
  constexpr int turns = 30;
  fail_each_allocation(
      save,
      [&](std::optional<bool>) {
        EXPECT_EQ(MappedFile(weights).bytes(), right);
        EXPECT_EQ(names_in(scratch.path()), std::vector<std::string>{"saved"});
      },
      (allocations() - before) / turns);
}

TEST(HostMemory, AnyAllocationOfAListingMayFail) {
  const Scratch scratch;
  const std::vector<std::string> names{"a name that is too long to be held in place", "b"};
  const StagedFolder folder(scratch.path());
  folder.write({{names[1], ""}, {names[0] + "/c", ""}});
  const auto list = [&] {
    try {
      return names_in(folder.path());
    } catch (...) {
      rethrow_translated();
    }
  };
  fail_each_allocation(list, [&](const auto& found) { EXPECT_EQ(found.value_or(names), names); });

  const FailingAllocations failing(0, INT32_MAX);
  remove_whole(folder.path());
  EXPECT_FALSE(std::filesystem::exists(folder.path()));
}

bool is_text_or_shortage(const Generation& result, const std::string& text) {
  return result.error.empty() ? result.text == text : result.error.ends_with("out of host memory");
}

class AnyAllocation : public TrainingTest {};
WEFT_ON_EACH_DEVICE(AnyAllocation);

TEST_P(AnyAllocation, OfEmbeddingMayFail) {
  const Model model = load("bert", {.threads = 1, .batch_tokens = 8});
  const Inputs inputs{"hi", "", "a cat", "dog", "the cat"};
  const auto embed = [&] { return model.embed(inputs); };
  const std::vector<float> right = embed().values<float>();
  fail_each_allocation(embed, [&](const std::optional<Tensor>& result) {
    EXPECT_THAT((result ? *result : embed()).values<float>(), is_near(right));
  });
}

TEST_P(AnyAllocation, OfPlanningMayFail) {
  const Model model = load("bert", {.threads = 1});
  const Inputs inputs{"hi"};
  const std::vector<float> right = model.embed(inputs).values<float>();
  Executor& executor = model.loaded()->executor();
  const auto embed = [&] { return model.embed(inputs); };
  fail_each_allocation(
      embed,
      [&](const std::optional<Tensor>& result) {
        EXPECT_THAT((result ? *result : embed()).values<float>(), is_near(right));
        const std::lock_guard lock(model.context());
        executor.reserve("unused", executor.reserved("unused") + 1);  // That outdates every plan.
      },
      7);
}

TEST_P(AnyAllocation, OfGenerationMayFail) {
  const Model model = load("gpt2", {.threads = 1});
  const Prompts prompts{"hi", "a cat"};
  const GenerateOptions options{.max_new_tokens = 4, .num_beams = 2};
  const auto generate = [&] { return model.generate(prompts, options); };
  const std::vector<Generation> right = generate();
  const size_t state = model.memory().state;
  fail_each_allocation(generate, [&](const std::optional<std::vector<Generation>>& result) {
    const std::vector<Generation> next = generate();
    for (size_t i = 0; i < right.size(); ++i) {
      EXPECT_EQ(next[i].text, right[i].text) << next[i].error;
      EXPECT_TRUE(!result || is_text_or_shortage((*result)[i], right[i].text));
    }
  });
  EXPECT_EQ(model.memory().state, state);
}

TEST_P(AnyAllocation, OfAStepMayFail) {
  const ReferenceRun reference("bert-sequence");
  ModelOptions options = here();
  options.threads = 1;
  const auto new_trainer = [&] { return Trainer(Model::load(checkpoint("bert-sequence"), options)); };
  Trainer spared = new_trainer(), struck = new_trainer();
  const std::vector batches{reference.batch(0), reference.batch(1)};
  ASSERT_EQ(struck.step(batches), spared.step(batches));
  const auto step = [&] { return struck.step(batches); };
  fail_each_allocation(
      step, [&](std::optional<float> loss) { EXPECT_EQ(loss ? *loss : step(), spared.step(batches)); }, 3);
  EXPECT_TRUE(same_bits(struck.parameters(), spared.parameters()));
}

TEST_P(AnyAllocation, MayFailWhileThreadsShareTheQueues) {
  const Model encoder = load("bert", {.threads = 1, .batch_tokens = 8}), decoder = load("gpt2", {.threads = 1});
  const Inputs inputs{"hi", "", "a cat", "dog", "the cat"};
  const Prompts prompts{"hi"};
  const GenerateOptions options{.max_new_tokens = 4};
  const std::vector<float> vectors = encoder.embed(inputs).values<float>();
  const std::string text = decoder.generate(prompts, options)[0].text;
  const auto is_right = [&] {
    const Tensor embedded = encoder.embed(inputs);
    return std::ranges::equal(embedded.span<float>(), vectors,
                              [](float a, float b) { return std::abs(a - b) < 2e-5f; }) &&
           is_text_or_shortage(decoder.generate(prompts, options)[0], text);
  };

  std::atomic<int> shortages = 0, mistakes = 0;
  {
    std::vector<std::jthread> callers;
    for (int i = 0; i < 4; ++i)
      callers.emplace_back([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) try {
            mistakes += !is_right();
          } catch (const OutOfMemory&) {
            ++shortages;
          }
      });
    for (int round = 0; round < 100; ++round) {
      const FailingAllocations failing(round * 7, 1 + round % 3);
      while (!failing.has_struck()) std::this_thread::yield();
    }
  }
  EXPECT_GT(shortages, 0);
  EXPECT_EQ(mistakes, 0);
  EXPECT_TRUE(is_right());
  EXPECT_EQ(decoder.generate(prompts, options)[0].text, text);
}

}  // namespace
}  // namespace weft::testing
