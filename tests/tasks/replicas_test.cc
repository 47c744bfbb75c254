// A model on a list of devices answers as it does on one.
#include "weft/tasks/replicas.h"

#include <latch>
#include <thread>

#include "tests/tasks/tiny_models.h"
#include "weft/runtime/interrupt.h"

namespace weft::testing {
namespace {

class Replicated : public TinyModels {
 protected:
  ModelOptions twice() const { return {.device = device() + "," + device(), .dtype = f32}; }
  Model load_twice(const std::string& name) const { return Model::load(tiny(name), twice()); }
};

TEST_P(Replicated, EmbedsInOrderAndFailsOneInputAlone) {
  const Model one = load("embedder"), two = load_twice("embedder");
  EXPECT_EQ(two.replicas(), 2);
  EXPECT_THAT(two.embed(texts).values<float>(), is_near(one.embed(texts).values<float>()));
  EXPECT_EQ(two.embed({}).shape, one.embed({}).shape);
  Inputs inputs = texts;
  inputs[1] = {.ids = {{-1}}};
  EXPECT_EQ(two.embed_each(inputs)[2].error, "");
  EXPECT_THAT([&] { two.embed(inputs); }, fails_with("input 1:"));
  EXPECT_THAT([&] { two.classify(texts); }, fails_with("no classifier"));
  EXPECT_THAT([&] { Trainer{two}; }, fails_with("replicas"));
}

TEST_P(Replicated, ClassifiesReranksAndRunsTensors) {
  const auto labelled = load_twice("classifier").classify(texts), wanted_labels = load("classifier").classify(texts);
  const auto ranked = load_twice("ranker").rerank("cat", texts), wanted_ranks = load("ranker").rerank("cat", texts);
  for (size_t i = 0; i < texts.size(); ++i) {
    EXPECT_THAT(labelled.at(i).logits, is_near(wanted_labels[i].logits));
    EXPECT_NEAR(ranked.at(i).score, wanted_ranks[i].score, 2e-5);
  }
  const Tensors inputs{{"input_ids", Tensor::from(std::vector<int32_t>{5, 6, 7, 8, 9, 10}).reshape({2, 3})}};
  EXPECT_THAT(load_twice("gpt2").forward(inputs).at("logits").values<float>(),
              is_near(load("gpt2").forward(inputs).at("logits").values<float>()));
}

TEST_P(Replicated, GeneratesScoresAndStreamsInOrder) {
  const Model one = load("gpt2"), two = load_twice("gpt2");
  const Prompts prompts{"the cat", "a", "on the mat", "sat", "a dog sat"};
  GenerateOptions options;
  options.max_new_tokens = 6;
  const std::vector<Generation> wanted = one.generate(prompts, options), found = two.generate(prompts, options);
  const std::vector<Score> wanted_scores = one.score(prompts), scores = two.score(prompts);
  std::vector<std::string> streamed(prompts.size());
  options.on_piece = [&, caller = std::this_thread::get_id()](const StreamPiece& piece) {
    EXPECT_EQ(std::this_thread::get_id(), caller);
    streamed.at(piece.input) += piece.text;
  };
  two.generate(prompts, options);
  for (size_t i = 0; i < prompts.size(); ++i) {
    EXPECT_EQ(found.at(i).ids, wanted[i].ids);
    EXPECT_EQ(streamed[i], wanted[i].text);
    EXPECT_NEAR(scores.at(i).logprob, wanted_scores[i].logprob, 1e-4);
  }
}

TEST_P(Replicated, EachTakesAPartAndACallGoesToTheIdleOne) {
  Replicas replicas(tiny("gpt2"), twice());
  const Model *first = replicas.models().data(), *second = first + 1;
  const auto itself = [](const Model& model) { return &model; };
  std::latch both(2);
  const auto taken = replicas.share(Inputs{"a", "b", "c"}, [&](const Model& model, const Inputs& some) {
    both.arrive_and_wait();
    return std::vector(some.size(), &model);
  });
  EXPECT_THAT(taken, ::testing::ElementsAre(first, second, first));
  EXPECT_EQ(replicas.on_one([&](const Model&) { return replicas.on_one(itself); }), second);
  EXPECT_EQ(replicas.on_one(itself), first);
}

TEST_P(Replicated, AnInterruptionEndsEveryPart) {
  Replicas replicas(tiny("gpt2"), twice());
  const InterruptScope scope([] { throw Error("pressed"); });
  // The caller's own part meets the check, or else has ended before.
  for (const size_t first_endless : {0, 1}) {
    const auto work = [&](const Model&, size_t part, size_t) {
      if (part < first_endless) return;
      for (;; std::this_thread::yield()) check_interruption();
    };
    EXPECT_THAT([&] { replicas.run(2, work); }, fails_with("pressed"));
  }
}

WEFT_ON_EACH_DEVICE(Replicated);

TEST(DeviceList, RefusesWhatNamesNoDevices) {
  for (const char* devices : {"", "cpu,", ",cpu", "cpu,auto", "cuda:0,1"})
    EXPECT_THAT([&] { device_list(devices); }, fails_with("unknown device")) << devices;
  EXPECT_THAT([] { Model::load(tiny("gpt2"), {.device = "cpu,cuda"}); }, fails_with("all be GPUs"));
}

}  // namespace
}  // namespace weft::testing
