// Random graphs give what their ops say, however they are run.
#include "tests/random/comparison.h"
#include "tests/support/devices.h"

namespace weft::testing {
namespace {

class RandomGraphs : public OnEachDevice {
 protected:
  void compare(Scale scale, int count) const {
    const Context tuned(device(), {.threads = 2}), general(device(), {.threads = 1, .general_kernels = true});
    int drawn = 0, compared = 0;
    for_each_seed(count, [&](uint64_t seed) {
      ++drawn;
      EXPECT_NO_THROW(compared += compare_all_ways(random_graph(seed, scale), tuned, general));
    });
    RecordProperty("compared", compared);
    EXPECT_GE(compared, drawn * 8 / 10);
  }
};

TEST_P(RandomGraphs, SmallOnesAgreeWithTheReference) { compare(Scale::small, 150); }

TEST_P(RandomGraphs, LargeOnesAgreeWithTheReference) { compare(Scale::large, on_gpu() ? 12 : 1); }

WEFT_ON_EACH_DEVICE(RandomGraphs);

}  // namespace
}  // namespace weft::testing
