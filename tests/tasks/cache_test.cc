// The cache of generation: a request that fails for want of memory leaves the others their own.
#include "weft/tasks/generation/cache.h"

#include <gtest/gtest.h>

#include "weft/models/network.h"
#include "weft/runtime/error.h"
#include "weft/tasks/generation/programs.h"

namespace weft::generation {
namespace {

class GenerationCache : public ::testing::Test {
 protected:
  static constexpr size_t limit = 8 << 20;

  Request request(int new_tokens) const {
    return {std::make_shared<Settings>(GenerateOptions(), GenerationDefaults(), model),
            {.prompt = {7}, .limit = new_tokens},
            0,
            0};
  }

  const std::shared_ptr<Network> network =
      std::make_shared<Network>(Network::load(Repository("tests/data/models/gpt2")));
  const Ensemble model{{{network, ""}}, f32, false};
  const std::shared_ptr<Executor> executor =
      std::make_shared<Executor>(Context("cpu"), network->weights(), ExecutorOptions{.memory_limit = limit});
  const Programs programs{model, executor};
  Cache cache{*executor};
};

TEST_F(GenerationCache, ArenaThatOneRequestOnlyTriedIsNotPromisedToOthers) {
  Lease alone = cache.admit(request(64), 2 * limit).value();
  for (int slot = 0; slot < 64; ++slot) cache.take_slot(alone);
  cache.grow();
  cache.release(alone);

  EXPECT_TRUE(cache.admit(request(1), limit / 8));
  EXPECT_FALSE(cache.admit(request(1), 2 * limit));
  EXPECT_TRUE(cache.admit(request(1), limit / 4));
}

TEST_F(GenerationCache, PagesThatGotNoMemoryDoNotFailTheNextStep) {
  Lease running = cache.admit(request(16), 0).value();
  cache.take_slot(running);
  cache.grow();
  Lease joining = cache.admit(request(2000), 0).value();
  for (int slot = 0; slot < 2000; ++slot) cache.take_slot(joining);

  Graph other;
  executor->declare_state(other.state("taken", f32, {static_cast<int64_t>(executor->available_bytes() / 4)}));
  EXPECT_THROW(cache.grow(), OutOfMemory);
  cache.release(joining);
  EXPECT_LT(cache.take_slot(running), executor->reserved(slots_symbol));
  EXPECT_NO_THROW(cache.grow());
}

}  // namespace
}  // namespace weft::generation
