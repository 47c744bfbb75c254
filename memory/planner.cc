// Greedy placement with best fit (arXiv 2001.03288), tried in a few orders.
#include "weft/memory/planner.h"

#include <algorithm>
#include <map>

#include "weft/runtime/require.h"
#include "weft/runtime/shape.h"

namespace weft {
namespace {

struct Root {
  int index;
  Block block;  // Its lifetime covers those of its descendants, and its offset is in the arena.

  size_t end() const { return block.offset + block.size; }
  bool meets(const Root& other) const { return block.first <= other.block.last && other.block.first <= block.last; }
};

std::vector<Root> find_roots(std::span<const Block> given) {
  std::vector<Block> blocks(given.begin(), given.end());
  std::vector<Root> roots;
  for (int index = std::ssize(blocks) - 1; index >= 0; --index) {
    const Block& block = blocks[index];
    if (!block.ancestor) {
      roots.push_back({index, block});
      continue;
    }
    require(0 <= *block.ancestor && *block.ancestor < index, "planner: block {} comes before its ancestor", index);
    Block& ancestor = blocks[*block.ancestor];
    require(block.offset + block.size <= ancestor.size, "planner: block {} passes the end of its ancestor", index);
    ancestor.first = std::min(ancestor.first, block.first);
    ancestor.last = std::max(ancestor.last, block.last);
  }
  std::ranges::reverse(roots);
  return roots;
}

size_t peak_live(const std::vector<Root>& roots) {
  std::map<int, int64_t> changes;
  for (const Root& root : roots) {
    changes[root.block.first] += root.block.size;
    changes[root.block.last + 1] -= root.block.size;
  }
  int64_t live = 0, peak = 0;
  for (const auto& [step, change] : changes) peak = std::max(peak, live += change);
  return peak;
}

/// Puts each root in turn into the tightest gap among those that it meets, and returns the arena's size.
size_t place_in_order(std::vector<Root>& roots) {
  std::vector<const Root*> placed;  // By offset.
  size_t size = 0;
  for (Root& root : roots) {
    std::optional<size_t> best;
    size_t best_gap = SIZE_MAX, start = 0;
    for (const Root* other : placed) {
      if (!root.meets(*other)) continue;
      const size_t limit = other->block.offset;
      if (start + root.block.size <= limit && limit - start < best_gap) best = start, best_gap = limit - start;
      start = std::max<size_t>(start, round_up(other->end(), root.block.alignment));
    }
    root.block.offset = best.value_or(start);
    size = std::max(size, root.end());
    const auto offset_of = [](const Root* other) { return other->block.offset; };
    placed.insert(std::ranges::upper_bound(placed, root.block.offset, {}, offset_of), &root);
  }
  return size;
}

int steps(const Block& block) { return block.last - block.first + 1; }

using Priority = double (*)(const Block&);
constexpr Priority priorities[] = {
    [](const Block& block) { return 1.0 * block.size; },
    [](const Block& block) { return 1.0 * block.size * steps(block); },
    [](const Block& block) { return 1.0 * steps(block); },
    [](const Block& block) { return -1.0 * block.first; },
    [](const Block& block) { return 1.0 * block.last; },
};

}  // namespace

Placement place(std::span<const Block> blocks) {
  const std::vector<Root> roots = find_roots(blocks);
  Placement best{std::vector<size_t>(blocks.size()), SIZE_MAX, peak_live(roots)};
  for (const Priority priority : priorities) {
    std::vector<Root> order = roots;
    std::ranges::stable_sort(order, std::greater(), [&](const Root& root) { return priority(root.block); });
    const size_t size = place_in_order(order);
    if (size >= best.size) continue;
    best.size = size;
    for (const Root& root : order) best.offsets[root.index] = root.block.offset;
    if (size <= best.peak_live + best.peak_live / 100) break;
  }
  for (size_t i = 0; i < blocks.size(); ++i)
    if (blocks[i].ancestor) best.offsets[i] = best.offsets[*blocks[i].ancestor] + blocks[i].offset;
  return best;
}

}  // namespace weft
