// Real shortages of memory and of disk space.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "weft/runtime/cuda.h"
#include "weft/runtime/library.h"
#include "weft/runtime/require.h"

/// For a test that limits the address space, of which a sanitizer reserves terabytes.
#define WEFT_SKIP_IF_SANITIZED() \
  if (dlsym(RTLD_DEFAULT, "__sanitizer_get_heap_size")) GTEST_SKIP() << "a sanitizer has its own allocator"

namespace weft::testing {

/// While it lives, a process has only `bytes` of address space left. Process 0 is this one.
class HostShortage {
 public:
  explicit HostShortage(size_t bytes, pid_t process = 0) : process_(process ? process : getpid()) {
    malloc_trim(0);
    size_t pages = 0;
    std::ifstream(fmt::format("/proc/{}/statm", process_)) >> pages;
    prlimit(process_, RLIMIT_AS, nullptr, &before_);
    const rlimit tight{pages * sysconf(_SC_PAGESIZE) + bytes, before_.rlim_max};
    require(prlimit(process_, RLIMIT_AS, &tight, nullptr) == 0, "cannot limit the address space");
  }
  ~HostShortage() { prlimit(process_, RLIMIT_AS, &before_, nullptr); }
  HostShortage(const HostShortage&) = delete;
  HostShortage& operator=(const HostShortage&) = delete;

 private:
  pid_t process_;
  rlimit before_{};
};

/// While it lives, the GPU has about `bytes` left. The name of a suite that makes one must end in `Alone`.
class GpuShortage {
 public:
  explicit GpuShortage(size_t bytes) {
    constexpr size_t page = 2 << 20;
    const auto allocate = driver_.find<int(uint64_t*, size_t)>("cuMemAlloc_v2");
    for (size_t block = size_t{1} << 36; block >= page; block /= 2)
      for (uint64_t address = 0; cuda::free_bytes(Device::cuda()) >= bytes + block && allocate(&address, block) == 0;)
        held_.push_back(address);
  }
  ~GpuShortage() {
    for (const uint64_t address : held_) free_(address);
  }
  GpuShortage(const GpuShortage&) = delete;
  GpuShortage& operator=(const GpuShortage&) = delete;

 private:
  const cuda::DeviceScope scope_{Device::cuda()};
  const Library driver_{"libcuda.so.1"};
  int (*const free_)(uint64_t) = driver_.find<int(uint64_t)>("cuMemFree_v2");
  std::vector<uint64_t> held_;
};

/// While it lives, a write that takes a file beyond `bytes` fails, as on a full disk.
class SmallFiles {
 public:
  explicit SmallFiles(size_t bytes) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit tight{bytes, before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &tight);
  }
  ~SmallFiles() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }
  SmallFiles(const SmallFiles&) = delete;
  SmallFiles& operator=(const SmallFiles&) = delete;

 private:
  const sighandler_t handler_ = std::signal(SIGXFSZ, SIG_IGN);
  rlimit before_{};
};

}  // namespace weft::testing
