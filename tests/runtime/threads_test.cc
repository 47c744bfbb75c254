// The thread pool under strain, and the number of threads that a container allows.
#include <gmock/gmock.h>

#include <atomic>
#include <random>

#include "tests/support/scratch.h"
#include "weft/runtime/cpu_limit.h"
#include "weft/runtime/thread_pool.h"

namespace weft::testing {
namespace {

TEST(ThreadPool, KeepsShortLoopsApart) {
  ThreadPool pool(5);
  std::mt19937 generator(1);
  std::vector<std::atomic<bool>> in_use(pool.size());
  for (int loop = 0; loop < 5000; ++loop) {
    std::vector<int> visits(generator() % 12);
    pool.for_each(std::ssize(visits), [&](int64_t i) {
      EXPECT_FALSE(in_use.at(pool.current_thread()).exchange(true));
      ++visits.at(i);
      in_use[pool.current_thread()] = false;
    });
    ASSERT_THAT(visits, ::testing::Each(1));
  }
}

TEST(ThreadPool, OthersTakeOverTheShareOfAThreadThatIsHeldUp) {
  ThreadPool pool(2);
  std::atomic<int> done = 0;
  pool.for_each(10, [&](int64_t i) {
    for (int seen = done; i == 0 && seen < 9; seen = done) done.wait(seen);
    ++done;
    done.notify_all();
  });
  EXPECT_EQ(done, 10);
}

TEST(CpuQuota, IsTheLeastOfAGroupAndItsAncestors) {
  const Scratch root;
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  root.write("proc/self/cgroup", "0::/pods/one:two\n");
  root.write("sys/fs/cgroup/pods/one:two/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 8);
  root.write("sys/fs/cgroup/pods/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 2.5);
}

TEST(CpuQuota, ReadsTheFirstVersionWhereTheGroupIsMountedAsTheTop) {
  const Scratch root;
  root.write("proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
  EXPECT_EQ(cpu_quota(root.path()), 3);
}

}  // namespace
}  // namespace weft::testing
