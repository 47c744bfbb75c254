// Batches, threads and memory: how inputs run must not change what they get.
#include <malloc.h>

#include <random>
#include <thread>

#include "tests/support/scratch.h"
#include "tests/tasks/tiny_models.h"
#include "weft/tasks/loaded_model.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;

class Batching : public TinyModels {};
WEFT_ON_EACH_DEVICE(Batching);

Inputs random_inputs(std::mt19937& random, int count, int longest) {
  Inputs inputs;
  for (int i = 0; i < count; ++i) {
    std::vector<int32_t> ids(1 + random() % longest);
    for (int32_t& id : ids) id = static_cast<int32_t>(random() % 50);
    inputs.push_back({.ids = ids});
  }
  return inputs;
}

/// glibc counts the small blocks in a thread's cache as used, so this fills that cache first.
size_t heap_bytes() {
  for (size_t size = 8; size <= 1032; size += 16) const std::vector blocks(16, std::vector<char>(size));
  return mallinfo2().uordblks + mallinfo2().hblkhd;
}

TEST_P(Batching, TextGetsTheSameResultInAnyCompany) {
  const Model model = load("bert");
  const std::vector<float> alone = expected("mean")[0];
  EXPECT_THAT(model.embed_each({texts.back(), "hi"})[1].values, is_near(alone));
  const auto copies = model.embed_each(std::vector<std::string>(3000, "hi"));
  ASSERT_EQ(copies.size(), 3000);
  for (const Embedding& copy : copies) ASSERT_THAT(copy.values, is_near(alone));
}

TEST_P(Batching, NoInputsGiveNoResults) {
  EXPECT_EQ(load("embedder").embed({}).shape, (Shape{0, 4}));
  EXPECT_TRUE(load("classifier").classify({}).empty());
}

TEST_P(Batching, OrderIsKeptUnderAnyBudget) {
  std::mt19937 random(1);
  const Inputs inputs = random_inputs(random, 600, 20);
  const std::vector<float> one_by_one = load("bert", {.batch_tokens = 1}).embed(inputs).values<float>();
  for (const int64_t budget : {0, 15, 700})
    EXPECT_THAT(load("bert", {.batch_tokens = budget}).embed(inputs).values<float>(), is_near(one_by_one));
}

TEST_P(Batching, BadInputFailsAlone) {
  const Model model = load("bert");
  const Inputs inputs{{.ids = {{2, 9999}}},
                      {.ids = {{2, -1}}},
                      {.ids = std::vector<int32_t>()},
                      {.ids = std::vector<int32_t>(513)},
                      {.ids = {{2, 3}}, .type_ids = {0}},
                      {.text = "\xff"},
                      {.image = "cat.png"},
                      {.text = "hi"}};
  const auto results = model.embed_each(inputs);
  for (size_t i = 0;
       const char* cause : {"id 9999", "id -1", "no tokens", "at most 512", "1 type ids", "UTF-8", "not images"})
    EXPECT_THAT(results[i++].error, HasSubstr(cause));
  EXPECT_THAT(results.back().values, is_near(expected("mean")[0]));
  EXPECT_THAT([&] { model.embed(inputs); }, fails_with("input 0", "id 9999"));
}

TEST_P(Batching, CancellingDropsTheInputsThatWait) {
  const Model model = load("bert", {.batch_tokens = 3});
  const std::vector<float> alone = model.embed_each({"hi"})[0].values;
  std::stop_source stop;
  std::vector<Embedding> results;
  std::unique_lock device(model.context());  // So that at most the first batch gets under way.
  std::jthread caller(
      [&] { results = model.embed_each(std::vector<std::string>(9, "hi"), {.cancel = stop.get_token()}); });
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  stop.request_stop();
  device.unlock();
  caller.join();
  ASSERT_EQ(results.size(), 9);
  for (const Embedding& result : std::span(results).subspan(1)) EXPECT_THAT(result.error, HasSubstr("cancelled"));
  EXPECT_EQ(model.embed_each({"hi"})[0].values, alone);
}

TEST_P(Batching, ResultThatIsNotFiniteFailsAlone) {
  const Scratch scratch;
  std::filesystem::copy(tiny("bert"), scratch.path());
  Tensors weights = read_safetensors(tiny("bert/model.safetensors"));
  Tensor& table = weights.at("embeddings.word_embeddings.weight");
  table = table.to(f32);
  table.span<float>()[load("bert").tokenize("dog")[1] * table.width()] = NAN;
  write_safetensors(scratch.path() / "model.safetensors", weights, {}, true);

  const auto results = load(scratch.path()).embed_each({"hi", "dog", ""});
  EXPECT_THAT(results[0].values, is_near(expected("mean")[0]));
  EXPECT_THAT(results[1].error, HasSubstr("not finite"));
  EXPECT_TRUE(results[1].model_failed && !results[0].model_failed && !results[2].model_failed);
  EXPECT_TRUE(results[1].values.empty());
  EXPECT_THAT(results[2].values, is_near(expected("mean")[1]));
}

TEST_P(Batching, EightThreadsGetTheSerialResults) {
  const Model model = load("classifier", {.batch_tokens = 100});
  std::mt19937 random(2);
  std::vector<Inputs> requests;
  for (int i = 0; i < 160; ++i) requests.push_back(random_inputs(random, i % 40 ? 1 + i % 5 : 300, 30));
  const auto serve = [&](const Model& server, size_t i) {
    return i % 3 ? server.embed(requests[i]).values<float>() : server.classify(requests[i]).back().logits;
  };

  std::vector<std::vector<float>> results(requests.size());
  {
    std::vector<std::jthread> threads;
    for (size_t first = 0; first < 8; ++first)
      threads.emplace_back([&, first] {
        for (size_t i = first; i < requests.size(); i += 8) results[i] = serve(model, i);
      });
  }
  const Model serial = load("classifier");
  for (size_t i = 0; i < requests.size(); ++i) ASSERT_THAT(results[i], is_near(serve(serial, i))) << i;
}

TEST_P(Batching, BatchThatPassesTheMemoryLimitIsSplit) {
  const Model roomy = load("bert");
  const Inputs inputs = std::vector<std::string>(100, texts[3]);
  roomy.embed({texts[3], texts[3]});
  const size_t limit = roomy.memory().total();
  const std::vector<float> whole = roomy.embed(inputs).values<float>();
  ASSERT_GT(roomy.memory().total(), limit);

  const Model tight = load("bert", {.memory_limit = limit});
  EXPECT_THAT(tight.embed(inputs).values<float>(), is_near(whole));
  const auto results = tight.embed_each({texts.back(), "hi"});
  EXPECT_THAT(results[0].error, HasSubstr("memory"));
  EXPECT_THAT(results[1].values, is_near(expected("mean")[0]));
  EXPECT_LE(tight.memory().total(), limit);
}

TEST_P(Batching, MemoryLevelsOffOverManyRequests) {
  const Model model = load("bert", {.threads = 1});
  std::mt19937 random(3);
  const auto serve = [&](int requests) {
    for (int i = 0; i < requests; ++i) model.embed(random_inputs(random, 1 + i % 3, 40));
  };
  // Every size from the largest down, and twice, since a GPU captures a plan when it recurs.
  for (int count = 3; count > 0; --count)
    for (int tokens = 40 * count; tokens >= count; --tokens) {
      std::vector<Input> inputs(count, {.ids = std::vector<int32_t>()});
      for (int token = 0; token < tokens; ++token) inputs[token % count].ids->push_back(0);
      model.embed(inputs), model.embed(inputs);
    }
  const size_t held = model.memory().total(), heap = heap_bytes();
  serve(10000);
  EXPECT_EQ(model.memory().total(), held);
  EXPECT_LT(heap_bytes(), heap + (256 << 10));
}

TEST_P(Batching, LoadingAndDroppingLeaksNothing) {
  const auto cycle = [&](int times) {
    for (int i = 0; i < times; ++i) load("embedder", {.threads = 1}).embed({"hi"});
  };
  const auto free_bytes = [&] { return on_gpu() ? cuda::free_bytes(Device::cuda()) : 0; };
  cycle(10);
  const size_t heap = heap_bytes(), free = free_bytes();
  cycle(1000);
  EXPECT_LT(heap_bytes(), heap + (on_gpu() ? 4 << 20 : 16 << 10));
  EXPECT_GE(free_bytes() + (4 << 20), free);
}

TEST_P(Batching, CapturingAndDroppingPlansLeaksNothing) {
  const Model encoder = load("bert", {.threads = 1}), decoder = load("gpt2", {.threads = 1});
  const auto cycle = [&](int times) {
    for (int i = 0; i < times; ++i) {
      for (const Model* model : {&encoder, &decoder}) {
        const std::lock_guard lock(model->context());
        Executor& executor = model->loaded()->executor();
        executor.reserve("unused", executor.reserved("unused") + 1);  // Any growth of state outdates every plan.
      }
      for (int run = 0; run < 2; ++run) encoder.embed({"hi"}), decoder.generate({"hi"}, {.max_new_tokens = 3});
    }
  };
  const auto free_bytes = [&] { return on_gpu() ? cuda::free_bytes(Device::cuda()) : 0; };
  cycle(50);
  const size_t heap = heap_bytes(), free = free_bytes();
  cycle(1000);
  EXPECT_LT(heap_bytes(), heap + (256 << 10));
  EXPECT_GE(free_bytes() + (2 << 20), free);
}

TEST_P(Batching, ResultsOutliveTheModel) {
  const Tensor first = [&] {
    const Model model = load("bert");
    Tensor vectors = model.embed({"hi"});
    model.embed(texts);
    return vectors;
  }();
  EXPECT_THAT(first.values<float>(), is_near(expected("mean")[0]));
}

}  // namespace
}  // namespace weft::testing
