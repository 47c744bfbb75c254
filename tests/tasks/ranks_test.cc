// The path of several ranks, taken by one: on the GPU that is NCCL's.
#include "tests/tasks/training_runs.h"
#include "weft/tasks/training/input_watch.h"

namespace weft::testing {
namespace {

class OneRank : public TrainingTest {};

TEST_P(OneRank, GivesTheBitsOfATrainerWithoutRanks) {
  for (const std::string name : {"gpt2", "marian"}) {
    const ReferenceRun run(name);
    const auto train = [&](std::optional<Ranks> ranks) {
      Trainer trainer(open(checkpoint(name), on_gpu() ? bf16 : f32),
                      {.learning_rate = 1e-3, .dropout = 0.1f, .ranks = std::move(ranks)});
      std::vector<float> losses;
      // Each plan runs directly, is captured and is replayed: alone, and ahead of another batch of its step.
      for (int step = 0; step < 12; ++step) {
        trainer.queue(step % 2 ? std::vector{run.batch(step)} : std::vector{run.batch(step), run.batch(step / 2)});
        if (step > 0) losses.push_back(trainer.collect().loss);
      }
      return std::pair(losses, trainer.parameters());
    };
    const auto [losses, weights] = train(Ranks());
    const auto [plain_losses, plain_weights] = train(std::nullopt);
    EXPECT_EQ(losses, plain_losses) << name;
    EXPECT_TRUE(same_bits(weights, plain_weights)) << name;
  }
}

TEST_P(OneRank, TakesOnlyWholeSteps) {
  Trainer trainer(open(checkpoint("gpt2")), {.ranks = Ranks()});
  trainer.forward(ReferenceRun("gpt2").batch(0));
  EXPECT_THAT([&] { trainer.backward(); }, fails_with("whole steps"));
}

WEFT_ON_EACH_DEVICE(OneRank);

TEST(InputWatch, SpeaksOnceAndOnlyOfLastingWaits) {
  using Seconds = InputWatch::Seconds;
  InputWatch watch;
  std::vector<double> shares;
  const auto take = [&](int steps, double waited) {
    for (int step = 0; step < steps; ++step)
      if (const auto share = watch.add(Seconds(0.125), Seconds(waited))) shares.push_back(*share);
  };
  take(4, 0.125);
  take(64, 0.01);
  EXPECT_THAT(shares, ::testing::IsEmpty());
  take(64, 0.0625);
  EXPECT_THAT(shares, ::testing::ElementsAre(0.5));
}

}  // namespace
}  // namespace weft::testing
