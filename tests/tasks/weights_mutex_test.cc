// Requests and trainers take turns at a model's weights.
#include "weft/tasks/weights_mutex.h"

#include <gtest/gtest.h>

#include <array>
#include <atomic>
#include <thread>
#include <vector>

namespace weft {
namespace {

TEST(WeightsMutex, CallbacksOfTwoModelsInTrainingMayAskEachOther) {
  struct Guarded {
    WeightsMutex mutex;
    int version = 0;
  };
  constexpr int steps = 200;
  std::array<Guarded, 2> models;
  std::atomic<int> trainers = 2;
  std::vector<std::jthread> threads;
  for (const int own : {0, 1}) {
    threads.emplace_back([&, own] {
      while (trainers > 0) {
        const std::shared_lock outer(models[own].mutex);
        const int version = models[own].version;
        std::this_thread::yield();
        const std::shared_lock inner(models[1 - own].mutex);
        EXPECT_EQ(models[1 - own].version % 2, 0);
        EXPECT_EQ(models[own].version, version);
      }
    });
    threads.emplace_back([&, own] {
      for (int step = 0; step < steps; ++step) {
        const std::lock_guard update(models[own].mutex);
        ++models[own].version;
        std::this_thread::yield();
        ++models[own].version;
      }
      --trainers;
    });
  }
  threads.clear();
  for (const Guarded& model : models) EXPECT_EQ(model.version, 2 * steps);
}

}  // namespace
}  // namespace weft
