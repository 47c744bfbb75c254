// The Trainer against PyTorch, and against itself.
#include <atomic>
#include <numeric>
#include <thread>

#include "tests/tasks/training_runs.h"

namespace weft::testing {
namespace {

using ::testing::Contains;
using ::testing::Key;

struct Case {
  std::string name, model;
  TrainOptions options;

  /// What the reference script gives all runs.
  TrainOptions all_options() const {
    TrainOptions all = options;
    all.learning_rate = options.optim == Optim::sgd ? 5e-2 : 1e-3;
    all.warmup_steps = 5;
    all.max_steps = 50;
    all.weight_decay = 0.5f;
    all.dropout = 0;
    return all;
  }
  bool is_lora() const { return name.ends_with("-lora"); }
};

std::vector<Case> cases() {
  using enum Schedule;
  return {{"bert-sequence", "bert-sequence"},
          {"bert-masked", "bert-odd-masked", {.lr_scheduler_type = cosine}},
          {"bert-token", "bert-token", {.lr_scheduler_type = constant, .label_smoothing_factor = 0.1f}},
          {"bert-embedding", "bert"},
          {"gpt2", "gpt2"},
          {"vit", "vit", {.lr_scheduler_type = cosine}},
          {"dinov2", "dinov2"},
          {"internvit", "internvit-odd-rms"},
          {"marian", "marian", {.lr_scheduler_type = inverse_sqrt, .label_smoothing_factor = 0.1f}},
          {"fsmt", "fsmt-odd"},
          {"t5", "t5-odd-flan"},
          {"llama", "llama"},
          {"gpt2-sgd", "gpt2-odd", {.optim = Optim::sgd, .momentum = 0.9f}},
          {"gpt2-frozen", "gpt2", {.freeze = {"wte", "transformer.h.0", "*.ln_2"}}},
          {"llama-lora", "llama"},
          {"gpt2-lora", "gpt2"},
          {"bert-lora", "bert-sequence"},
          {"llama-pad", "llama"},
          {"marian-pad", "marian"},
          {"roberta-pad", "xlm-roberta-sequence"}};
}

class Training : public TrainingTest {
 protected:
  Model open_for(const Case& run, const std::string& folder, DType dtype = f32) const {
    ModelOptions options = here(dtype);
    if (run.is_lora()) options.base_model = checkpoint(run.model);
    return Model::load(folder, options);
  }

  Model start(const Case& run, DType dtype = f32) const {
    return open_for(run, run.is_lora() ? ReferenceRun(run.name).folder + "/adapter" : checkpoint(run.model), dtype);
  }

  static Tensors gradients_of(Trainer& trainer, const Batch& batch) {
    trainer.forward(batch);
    trainer.backward();
    return trainer.gradients();
  }

  const ReferenceRun gpt2{"gpt2"};
};

WEFT_ON_EACH_DEVICE(Training);

TEST_P(Training, GradientsMatchPyTorchWithAndWithoutRecomputation) {
  for (const Case& run : cases()) {
    const ReferenceRun reference(run.name);
    if (!std::filesystem::exists(reference.folder + "/gradients")) continue;
    const Tensors expected = open_for(run, reference.folder + "/gradients").parameters();
    for (const bool recompute : {false, true}) {
      SCOPED_TRACE(run.name + (recompute ? ", recomputed" : ""));
      TrainOptions options = run.all_options();
      options.gradient_checkpointing = recompute;
      Trainer trainer(start(run), options);
      const Tensors gradients = gradients_of(trainer, reference.batch(0));
      expect_close(gradients, expected, 1e-4f);
      if (run.is_lora()) continue;
      EXPECT_EQ(gradients.size(), expected.size() - expected.count("final_logits_bias"));
    }
  }
}

TEST_P(Training, FiftyStepsFollowPyTorch) {
  for (const Case& run : cases()) {
    SCOPED_TRACE(run.name);
    const ReferenceRun reference(run.name);
    const auto losses = reference.curve("loss"), norms = reference.curve("grad_norm"),
               rates = reference.curve("learning_rate");
    Trainer trainer(start(run), run.all_options());
    trainer.queue(std::array{reference.batch(0)});
    for (int step = 0; step < 50 && !HasFailure(); ++step) {
      if (step < 49) trainer.queue(std::array{reference.batch(step + 1)});
      const StepResult result = trainer.collect();
      ASSERT_EQ(result.step, step + 1);
      EXPECT_NEAR(result.loss, losses[step], 1e-4 * losses[0]) << "step " << result.step;
      EXPECT_NEAR(result.grad_norm, norms[step], 1e-3 * norms[0]) << "step " << result.step;
      EXPECT_FLOAT_EQ(result.learning_rate, rates[step]) << "step " << result.step;
    }
  }
}

TEST_P(Training, Bf16StaysCloseToFloat32) {
  for (const Case& run : cases()) {
    const ReferenceRun reference(run.name);
    const std::vector<float> losses = reference.curve("loss");
    Trainer trainer(start(run, bf16), run.all_options());
    float error = 0;
    for (int step = 0; step < 50; ++step) error += std::abs(trainer.step(reference.batch(step)) - losses[step]);
    EXPECT_LT(error, 0.02 * std::accumulate(losses.begin(), losses.end(), 0.0)) << run.name;
  }
}

TEST_P(Training, AnF16ModelTrainsInBf16) {
  EXPECT_NE(Trainer(open(checkpoint("gpt2"), f16)).dtype(), f16);
  EXPECT_THAT([&] { starting_model(checkpoint("gpt2"), {}, here(f16)); }, fails_with("f16", "bf16"));
}

TEST_P(Training, HoldsNoCopyOfTheWeightsForInferenceAndMemoryLevelsOff) {
  Trainer trainer(open(checkpoint("gpt2"), bf16));
  for (int step = 0; step < 3; ++step) trainer.step(gpt2.batch(step));
  const MemoryUse warm = trainer.memory();
  EXPECT_EQ(warm.weights, 0);
  for (int step = 0; step < 9; ++step) trainer.step(gpt2.batch(step));
  EXPECT_EQ(trainer.memory().total(), warm.total());
}

TEST_P(Training, BatchesOfTwoAndThirtyLabelsGiveTheGradientOfOneOfThirtyTwo) {
  const auto with_labels = [&](int step, int count) {
    Batch batch = gpt2.batch(step);
    for (int32_t& label : batch.labels)
      if (label != ignored_label && count-- <= 0) label = ignored_label;
    return batch;
  };
  const std::vector<Batch> parts = {with_labels(0, 2), with_labels(2, 0), with_labels(1, 30)};
  ASSERT_EQ(join(parts).label_count(), 32);
  // At this rate, plain SGD leaves the gradient plain to see in the weights.
  const TrainOptions options{.learning_rate = 1, .optim = Optim::sgd, .max_grad_norm = 0, .dropout = 0};
  Trainer apart(open(checkpoint("gpt2")), options), together(open(checkpoint("gpt2")), options);
  EXPECT_NEAR(apart.step(parts), together.step(join(parts)), 1e-5);
  expect_close(apart.parameters(), together.parameters(), 1e-5f);
}

TEST_P(Training, TenStepsEqualFiveAResumeAndFiveMoreInBf16) {
  for (const auto& lora : {std::optional<LoraOptions>(), std::optional(LoraOptions{.lora_dropout = 0.1f})}) {
    const TrainOptions options{.learning_rate = 1e-3, .warmup_steps = 2, .max_steps = 10, .lora = lora};
    const auto make = [&] { return Trainer(open(checkpoint("gpt2"), bf16), options); };
    Trainer whole = make(), first = make(), second = make();
    for (int step = 0; step < 10; ++step) whole.step(gpt2.batch(step));
    for (int step = 0; step < 5; ++step) first.step(gpt2.batch(step));
    first.save_state(path("state"), true);
    second.load_state(path("state"));
    EXPECT_EQ(second.steps(), 5);
    for (int step = 5; step < 10; ++step) second.step(gpt2.batch(step));
    EXPECT_TRUE(same_bits(whole.parameters(), second.parameters()));
    EXPECT_FALSE(same_bits(whole.parameters(), first.parameters()));
  }
}

TEST_P(Training, RefusesTheStateOfAnotherTrainer) {
  Trainer adam(open(checkpoint("gpt2"))), sgd(open(checkpoint("gpt2")), {.optim = Optim::sgd});
  adam.save_state(path("adam"));
  sgd.save_state(path("sgd"));
  write_safetensors(path("newer"), {}, {{"format", "weft-trainer"}, {"version", "2"}});
  EXPECT_THAT([&] { adam.save_state(path("adam")); }, fails_with("exists"));
  EXPECT_THAT([&] { adam.load_state(path("sgd")); }, fails_with(path("sgd"), "exp_avg"));
  EXPECT_THAT([&] { sgd.load_state(path("adam")); }, fails_with("exp_avg", "no place"));
  EXPECT_THAT([&] { adam.load_state(path("newer")); }, fails_with("version '2'"));
  EXPECT_THAT([&] { adam.load_state(checkpoint("gpt2/model.safetensors")); }, fails_with("not a Trainer's state"));
}

TEST_P(Training, AStepInPartsEqualsAWholeOneUnderDropout) {
  const TrainOptions options{.learning_rate = 0.1, .optim = Optim::sgd, .dropout = 0.3f};
  Trainer whole(open(checkpoint("gpt2")), options), parts(open(checkpoint("gpt2")), options);
  for (int step = 0; step < 3; ++step) {
    const float loss = whole.step(gpt2.batch(step));
    EXPECT_NEAR(parts.forward(gpt2.batch(step)).at("loss").values<float>()[0], loss, 1e-4);
    parts.backward();
    EXPECT_NEAR(parts.update().loss, loss, 1e-4);
  }
  expect_close(parts.parameters(), whole.parameters(), 1e-4f);
  EXPECT_THAT([&] { parts.backward(); }, fails_with("needs a forward"));
  EXPECT_THAT([&] { parts.update(); }, fails_with("needs a backward"));
}

TEST_P(Training, DropoutFollowsTheSeedAndThePassButStaysOutOfEvaluation) {
  const auto losses = [&](uint64_t seed) {
    Trainer trainer(open(checkpoint("gpt2")), {.learning_rate = 0, .seed = seed});
    EXPECT_NEAR(trainer.evaluate(gpt2.batch(0)).loss, gpt2.curve("loss")[0], 1e-4);
    return std::array{trainer.step(gpt2.batch(0)), trainer.step(gpt2.batch(0))};
  };
  EXPECT_EQ(losses(1), losses(1));
  EXPECT_NE(losses(1)[0], losses(1)[1]);
  EXPECT_NE(losses(1)[0], losses(2)[0]);
}

TEST_P(Training, AStepLeavesNoGradientsBehind) {
  const ReferenceRun reference("bert-sequence");
  Trainer trainer(open(checkpoint("bert-sequence")), {.learning_rate = 0, .dropout = 0});
  trainer.step(reference.batch(1));
  expect_close(gradients_of(trainer, reference.batch(0)), open(reference.folder + "/gradients").parameters(), 1e-4f);
  trainer.update();
  trainer.step(reference.batch(1));
  for (const auto& [name, values] : trainer.gradients())
    EXPECT_THAT(values.values<float>(), ::testing::Each(0)) << name;
}

TEST_P(Training, BackwardStartsFromACallersGradient) {
  const ReferenceRun reference("bert-sequence");
  Batch batch = reference.batch(0);
  const std::vector<int32_t> labels = std::exchange(batch.labels, {});
  Trainer trainer(open(checkpoint("bert-sequence")), {.dropout = 0});
  const Tensor logits = trainer.forward(batch).at("logits");
  // The gradient of the mean cross-entropy.
  for (int64_t row = 0; row < std::ssize(labels); ++row) {
    const std::span values = logits.slice(0, row, row + 1).span<float>();
    float total = 0;
    for (float& value : values) total += value = std::exp(value);
    values[labels[row]] -= total;
    for (float& value : values) value /= total * labels.size();
  }
  trainer.backward("logits", logits);
  const Tensors expected = open(reference.folder + "/gradients").parameters();
  expect_close(trainer.gradients(), expected, 1e-4f);

  trainer.forward(reference.batch(0));
  trainer.backward("loss", Tensor::from(std::array{-2.0f}).reshape({}));
  trainer.backward();
  trainer.backward();
  expect_close(trainer.gradients(), expected, 1e-4f);
}

TEST_P(Training, EvaluationCountsTheLabelsThatWin) {
  const ReferenceRun reference("bert-token");
  Trainer trainer(open(checkpoint("bert-token")), {.dropout = 0});
  Evaluation total;
  double right = 0;
  for (const Batch& batch : {reference.batch(0), reference.batch(1)}) {
    total += trainer.evaluate(batch);
    const Tensor logits = trainer.forward(batch).at("logits");
    for (int64_t row = 0; row < logits.rows(); ++row) {
      const std::span values = logits.slice(0, row, row + 1).span<float>();
      right += std::ranges::max_element(values) - values.begin() == batch.labels[row];
    }
  }
  const Batch both = join(std::array{reference.batch(0), reference.batch(1)});
  ASSERT_GT(right, 0);
  EXPECT_EQ(total.labels, both.label_count());
  EXPECT_NEAR(total.accuracy.value(), right / total.labels, 1e-9);
  EXPECT_NEAR(total.loss, trainer.evaluate(both).loss, 1e-5);
}

TEST_P(Training, RegressionMinimizesTheMeanSquaredError) {
  Trainer trainer(starting_model(checkpoint("bert"), {Task::classification, {"score"}}, here()), {.dropout = 0});
  const Batch batch{.ids = {5, 6, 7, 8, 9, 10}, .lengths = {2, 1, 3}, .scores = {1, -2, 0.5f}};
  const Tensors outputs = trainer.forward(batch);
  trainer.backward();
  float loss = 0, bias_gradient = 0;
  for (int i = 0; i < 3; ++i) {
    const float error = outputs.at("logits").values<float>()[i] - batch.scores[i];
    loss += error * error / 3;
    bias_gradient += 2 * error / 3;
  }
  EXPECT_NEAR(outputs.at("loss").values<float>()[0], loss, 1e-5);
  EXPECT_NEAR(trainer.gradients().at("classifier.bias").values<float>()[0], bias_gradient, 1e-5);
  EXPECT_FALSE(trainer.evaluate(batch).accuracy);
}

TEST_P(Training, EveryTinyCheckpointLearns) {
  for (const auto& entry : std::filesystem::directory_iterator(checkpoint(""))) {
    SCOPED_TRACE(entry.path());
    const Model model = open(entry.path());
    const Facts& facts = model.facts();
    Trainer trainer(model, {.learning_rate = 1e-3});
    Batch batch{.ids = {5, 6, 2, 8, 2, 7, 9, 2, 4, 2}, .lengths = {3, 2, 3, 2}};
    if (facts.image) {
      const Tensor pixels = read_safetensors(entry.path() / "expected.safetensors").at("pixels");
      batch = join(std::array{Batch{.pixels = pixels.slice(0, 0, 3)}, Batch{.pixels = pixels.slice(0, 0, 1)}});
    }
    if (trainer.task() == Task::seq2seq) batch.target_ids = batch.ids, batch.target_lengths = batch.lengths;
    if (trainer.task() == Task::embedding) batch.group = 2;
    batch.labels.assign(batch.group ? 0 : trainer.task() == Task::classification || facts.image ? 4 : 10, 1);
    const double before = trainer.evaluate(batch).loss;
    for (int step = 0; step < 8; ++step) trainer.step(batch);
    EXPECT_LT(trainer.evaluate(batch).loss, before);
  }
}

TEST_P(Training, AGraphLearnsAndALossThatIsNotFiniteChangesNothing) {
  Graph graph;
  const Variable error = linear(graph.input("x", f32, {symbol("rows"), 2}), graph.parameter("w", f32, {1, 2})) +
                         scale(graph.input("y", f32, {symbol("rows"), 1}), -1);
  graph.output("loss", sum(error * error) + graph.input("offset", f32, {}));
  const auto batch = [](float x, float offset) {
    return Batch{.tensors = {{"x", Tensor::from(std::array{x, 0.0f, 0.0f, 1.0f}, {2, 2})},
                             {"y", Tensor::from(std::array{3.0f, -2.0f}, {2, 1})},
                             {"offset", Tensor::from(std::array{offset}).reshape({})}}};
  };
  Trainer trainer(graph, Tensors{{"w", Tensor::from(std::array{0.0f, 0.0f}, {1, 2})}}, Context(device()),
                  {.learning_rate = 0.25, .optim = Optim::sgd, .max_grad_norm = 0});
  const auto weights = [&] { return trainer.parameters().at("w").values<float>(); };
  EXPECT_FLOAT_EQ(trainer.step(std::array{batch(1, 0), batch(1, 2)}), 14);
  EXPECT_THAT(weights(), is_near({1.5f, -1}));

  EXPECT_THAT([&] { trainer.step(batch(NAN, 0)); }, fails_with("step 2", "finite"));
  EXPECT_THAT([&] { trainer.step(std::array{batch(1, INFINITY), batch(1, 0)}); }, fails_with("step 2", "inf"));
  EXPECT_THAT([&] { trainer.step(std::array{batch(1, 0), Batch()}); }, fails_with("missing"));
  EXPECT_EQ(trainer.steps(), 1);
  trainer.step({.tensors = batch(1, 0).tensors});
  EXPECT_THAT(weights(), is_near({2.25f, -1.5f}));
}

TEST_P(Training, RefusesBadBatchesAndOptions) {
  const Model model = open(checkpoint("gpt2"));
  const auto refuses = [&](const TrainOptions& options, const char* words) {
    EXPECT_THAT([&] { Trainer(model, options).steps(); }, fails_with(words));
  };
  refuses({.task = Task::seq2seq}, "but the model is a decoder");
  refuses({.task = Task::masked_lm}, "starting_model");
  refuses({.learning_rate = -1}, "learning_rate");
  refuses({.dropout = 1}, "dropout");
  refuses({.freeze = {"encoder"}}, "'encoder' matches no parameter");
  refuses({.freeze = {"*"}}, "every parameter is frozen");
  refuses({.lora = LoraOptions{.target_modules = {"q_proj"}}}, "'q_proj' names no");
  refuses({.freeze = {"wte"}, .lora = LoraOptions()}, "'wte' matches no parameter");

  Trainer trainer(model);
  refuses({}, "has a Trainer already");
  EXPECT_THAT(trainer.parameters(), Contains(Key("wte.weight")));
  const auto rejects = [&](const Batch& batch, const char* words) {
    EXPECT_THAT([&] { trainer.step(batch); }, fails_with(words));
  };
  rejects({}, "empty");
  rejects({.ids = {3, 211}, .lengths = {2}, .labels = {1, 1}}, "token id 211");
  rejects({.ids = {3, 4}, .lengths = {2}, .labels = {1, 211}}, "label 211");
  rejects({.ids = {3, 4}, .lengths = {2}, .labels = {1}}, "1 labels");
  rejects({.ids = {3}, .lengths = {1}, .labels = {ignored_label}}, "at least one label");
  EXPECT_THAT([&] { trainer.collect(); }, fails_with("no step"));
  EXPECT_EQ(trainer.steps(), 0);
}

TEST_P(Training, ReachesWhatWasCompiledBeforeItFromConvertedWeights) {
  const auto ask = [](const Model& model) {
    return model.score({Prompt{.ids = std::vector{5, 6, 7}}}).front().logprob;
  };
  const Model asked = open(checkpoint("gpt2"), bf16), fresh = open(checkpoint("gpt2"), bf16);
  const auto before = ask(asked);
  for (const Model& model : {asked, fresh}) Trainer(model, {.learning_rate = 1e-2}).step(gpt2.batch(0));
  EXPECT_NE(ask(asked), before);
  EXPECT_EQ(ask(asked), ask(fresh));
}

TEST_P(Training, ARequestSeesOneVersionOfTheWeights) {
  constexpr int steps = 12;
  const TrainOptions options{.learning_rate = 1e-2};
  const auto ask = [](const Model& model) {
    const Generation result = model.generate({Prompt{.ids = std::vector{5, 6}}}, {.max_new_tokens = 30}).front();
    return std::pair(result.ids, result.score);
  };
  const Model alone = open(checkpoint("gpt2")), shared = open(checkpoint("gpt2"));
  Trainer first(alone, options), second(shared, options);
  std::vector versions = {ask(alone)};
  for (int step = 0; step < steps; ++step) {
    first.step(gpt2.batch(step));
    versions.push_back(ask(alone));
  }
  ASSERT_NE(versions.front(), versions.back());

  std::atomic<bool> done = false;
  std::jthread asker([&] {
    while (!done) EXPECT_THAT(versions, Contains(ask(shared)));
  });
  for (int step = 0; step < steps; ++step) second.step(gpt2.batch(step));
  done = true;
  asker.join();
  EXPECT_EQ(ask(shared), versions.back());
}

TEST_P(Training, AStreamingCallbackMayAskItsModelButNotTrainIt) {
  const Model model = open(checkpoint("gpt2"));
  Trainer trainer(model, {.learning_rate = 1e-2});
  const Prompts prompts = {Prompt{.ids = std::vector{5, 6}}};
  const auto ask = [&](std::function<void(const StreamPiece&)> on_piece) {
    return model.generate(prompts, {.max_new_tokens = 20, .on_piece = std::move(on_piece)}).front().score;
  };
  const auto before = ask({});
  EXPECT_THAT([&] { ask([&](const StreamPiece&) { trainer.step(gpt2.batch(0)); }); }, fails_with("callback"));
  EXPECT_EQ(trainer.steps(), 0);

  // The inner requests must pass this update, which waits for the outer one.
  std::jthread updater;
  ask([&](const StreamPiece&) {
    if (!updater.joinable()) updater = std::jthread([&] { trainer.step(gpt2.batch(0)); });
    EXPECT_NEAR(ask({}), before, 1e-4);
  });
  updater.join();
  EXPECT_NE(ask({}), before);
}

}  // namespace
}  // namespace weft::testing
