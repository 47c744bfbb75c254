// Tests that run once on each device.
#pragma once

#include <gtest/gtest.h>

#include <string>

#include "weft/runtime/context.h"

namespace weft::testing {

/// The base of a suite whose tests run on the CPU and on the GPU. Where there is none, those for the GPU are skipped.
class OnEachDevice : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!on_gpu()) return;
    if (const std::string obstacle = cuda::obstacle(Device::cuda()); !obstacle.empty()) GTEST_SKIP() << obstacle;
  }

  const std::string& device() const { return GetParam(); }
  bool on_gpu() const { return device() == "cuda"; }
};

}  // namespace weft::testing

/// Names the tests `Devices/Suite.Test/cpu` and `Devices/Suite.Test/cuda`.
#define WEFT_ON_EACH_DEVICE(Suite)                                           \
  INSTANTIATE_TEST_SUITE_P(Devices, Suite, ::testing::Values("cpu", "cuda"), \
                           [](const auto& info) { return info.param; })
