// What the machine, a container and a limit leave of the host's memory.
#include "weft/runtime/host_memory.h"

#include <gtest/gtest.h>

#include "tests/support/scratch.h"

namespace weft::testing {
namespace {

TEST(AvailableMemory, IsTheLeastThatTheMachineAndEachGroupLeave) {
  const Scratch root;
  root.write("proc/meminfo", "MemTotal: 99 kB\nMemFree: 1 kB\nMemAvailable: 8 kB\n");
  root.write("proc/self/cgroup", "0::/pods/one\n");
  root.write("sys/fs/cgroup/pods/one/memory.max", "max\n");
  EXPECT_EQ(available_host_bytes(root.path()), 8192);
  root.write("sys/fs/cgroup/pods/memory.max", "5000\n");
  root.write("sys/fs/cgroup/pods/memory.current", "4000\n");
  root.write("sys/fs/cgroup/pods/memory.stat", "anon 3700\ninactive_file 200\nactive_file 100\n");
  EXPECT_EQ(available_host_bytes(root.path()), 1300);

  root.write("proc/self/cgroup", "9:memory:/docker/abc\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "3000\n");
  root.write("sys/fs/cgroup/memory/memory.usage_in_bytes", "2500\n");
  root.write("sys/fs/cgroup/memory/memory.stat", "inactive_file 1\ntotal_inactive_file 20\ntotal_active_file 10\n");
  EXPECT_EQ(available_host_bytes(root.path()), 530);
}

}  // namespace
}  // namespace weft::testing
