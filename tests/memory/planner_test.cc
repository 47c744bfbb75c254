// The planner, on hand-made and random lifetimes.
#include "weft/memory/planner.h"

#include <random>

#include "tests/support/errors.h"

namespace weft::testing {
namespace {

TEST(Planner, AChainNeedsRoomForTwoValues) {
  std::vector<Block> blocks;
  for (int step = 0; step < 10; ++step) blocks.push_back({1024, step, step + 1});
  EXPECT_EQ(place(blocks).size, 2048);
}

TEST(Planner, ViewKeepsItsAncestorAlive) {
  const std::vector<Block> blocks{
      {1024, 0, 0}, {.size = 6, .first = 0, .last = 5, .ancestor = 0, .offset = 10}, {1024, 3, 4}};
  const Placement placement = place(blocks);
  EXPECT_EQ(placement.offsets[1], placement.offsets[0] + 10);
  EXPECT_EQ(placement.size, 2048);
}

TEST(Planner, RefusesAViewThatPassesItsAncestor) {
  const std::vector<Block> blocks{{16}, {.size = 8, .ancestor = 0, .offset = 12}};
  EXPECT_THAT([&] { place(blocks); }, fails_with("passes the end"));
}

TEST(Planner, NoTwoLiveBuffersOverlap) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const auto below = [&](size_t limit) { return static_cast<int>(random() % limit); };
    std::vector<Block> blocks;
    std::vector<int> roots;
    const int stretch = seed % 2 ? 1 : 512;  // The planner takes a long graph in parts.
    for (int index = 0, count = 1 + below(60); index < count; ++index) {
      Block block{
          .size = 1u + below(1 << below(20)), .first = stretch * below(40), .alignment = size_t{1} << below(10)};
      block.last = block.first + stretch * below(1 + below(20));
      if (index > 0 && below(3) == 0) {
        block.ancestor = below(index);
        block.size = 1 + below(blocks[*block.ancestor].size);
        block.offset = below(blocks[*block.ancestor].size - block.size + 1);
      }
      roots.push_back(block.ancestor ? roots[*block.ancestor] : index);
      blocks.push_back(block);
    }

    const Placement placement = place(blocks);
    const auto& at = placement.offsets;
    ASSERT_GE(placement.size, placement.peak_live);
    for (size_t i = 0; i < blocks.size(); ++i) {
      const Block& a = blocks[i];
      ASSERT_LE(at[i] + a.size, placement.size);
      ASSERT_TRUE(a.ancestor ? at[i] == at[*a.ancestor] + a.offset : at[i] % a.alignment == 0) << "seed " << seed;
      for (size_t j = 0; j < i; ++j) {
        const Block& b = blocks[j];
        if (roots[i] == roots[j] || a.last < b.first || b.last < a.first) continue;
        ASSERT_TRUE(at[i] + a.size <= at[j] || at[j] + b.size <= at[i])
            << "seed " << seed << ", blocks " << i << " and " << j;
      }
    }
  }
}

}  // namespace
}  // namespace weft::testing
