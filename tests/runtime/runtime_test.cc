// Shapes, devices, conversion, spelling and threads.
#include <atomic>
#include <numeric>
#include <thread>

#include "tests/support/errors.h"
#include "weft/memory/tensor.h"
#include "weft/runtime/fair_mutex.h"
#include "weft/runtime/spelling.h"
#include "weft/runtime/tensor_view.h"
#include "weft/runtime/thread_pool.h"

namespace weft::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;

TEST(TensorView, APartOfAnEmptyOneHasNoAddress) {
  const TensorView empty{nullptr, f32, {0, 2}};
  EXPECT_EQ(empty.slice(1, 1, 2).data, nullptr);
}

TEST(Shape, RefusesACountThatOverflows) {
  EXPECT_EQ((Shape{3, 0, 5}.elements()), 0);
  EXPECT_THAT(([] { Shape{1LL << 40, 1LL << 40}.elements(); }), fails_with("too large"));
}

TEST(Device, ReadsItsOwnNames) {
  for (const Device device : {Device::cpu(), Device::cuda(3)}) EXPECT_EQ(Device::parse(to_string(device)), device);
  for (const char* name : {"gpu", "cuda:", "cuda:-1", "cuda:1x"})
    EXPECT_THAT([&] { Device::parse(name); }, fails_with("unknown device", name));
}

TEST(Convert, FollowsStridesAndRoundsToNearest) {
  const Tensor matrix = Tensor::from(std::vector<float>{1, 2, 3, 4, 2049, 2051}, {2, 3});
  EXPECT_THAT(matrix.transpose(0, 1).to(f16).values<float>(), ElementsAre(1, 4, 2, 2048, 3, 2052));
  EXPECT_THAT(matrix.slice(1, 1, 2).values<int32_t>(), ElementsAre(2, 2049));
}

TEST(Convert, RefusesAnIntegerThatDoesNotFit) {
  const Tensor ids = Tensor::from(std::vector<int64_t>{1, 1LL << 32});
  EXPECT_THAT([&] { ids.to(i32); }, fails_with("4294967296", "does not fit"));
}

TEST(Spelling, SuggestsOnlyANearName) {
  const std::vector<std::string> known{"linear", "layer_norm"};
  EXPECT_EQ(suggestion("LayerNorm", known), "; did you mean 'layer_norm'?");
  EXPECT_EQ(suggestion("attention", known), "");
}

TEST(ThreadPool, RunsEachIterationOnceEvenWhenNested) {
  ThreadPool pool(4);
  std::vector<int> visits(1000);
  pool.for_each(10, [&](int64_t outer) { pool.for_each(100, [&](int64_t inner) { ++visits[outer * 100 + inner]; }); });
  EXPECT_THAT(visits, Each(1));
}

TEST(FairMutex, WaiterGoesBeforeTheOwnersNextTurn) {
  FairMutex mutex;
  bool served = false;
  std::unique_lock outer(mutex);
  const std::jthread waiter([&] {
    const std::lock_guard lock(mutex);
    served = true;
  });
  while (mutex.waiters() == 0) std::this_thread::yield();
  mutex.lock(), mutex.unlock();
  EXPECT_FALSE(served);
  outer.unlock(), outer.lock();
  EXPECT_TRUE(served);
  outer.unlock();
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  ThreadPool pool(3);
  EXPECT_THAT([&] { pool.for_each(50, [](int64_t) { throw Error("broken"); }); }, fails_with("broken"));
  std::atomic<int64_t> sum = 0;
  pool.for_ranges(101, 7, [&](int64_t begin, int64_t end) { sum += end - begin; });
  EXPECT_EQ(sum, 101);
}

}  // namespace
}  // namespace weft::testing
