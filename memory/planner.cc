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

/// The roots that have an offset. They are listed by windows of time, so that a long graph is not searched whole for
/// each.
class Placed {
 public:
  void add(const Root& root) {
    for (int window = window_of(root.block.first); window <= window_of(root.block.last); ++window) {
      std::vector<const Root*>& list = by_window_[window];
      list.insert(std::ranges::upper_bound(list, root.block.offset, {}, offset_of), &root);
    }
  }

  /// Those that are alive together with `root`, by offset. The list lasts until the next call.
  const std::vector<const Root*>& meeting(const Root& root) {
    found_.clear();
    for (int first = window_of(root.block.first), window = first; window <= window_of(root.block.last); ++window) {
      const auto known = std::ssize(found_);
      for (const Root* other : by_window_[window])
        if (root.meets(*other) && (window == first || window_of(other->block.first) == window)) found_.push_back(other);
      std::ranges::inplace_merge(found_, found_.begin() + known, {}, offset_of);
    }
    return found_;
  }

 private:
  static int window_of(int step) { return step / 2048; }
  static size_t offset_of(const Root* root) { return root->block.offset; }

  std::map<int, std::vector<const Root*>> by_window_;  // Each by offset.
  std::vector<const Root*> found_;
};

/// Puts each root in turn into the tightest gap among those that it meets, and returns the arena's size.
size_t place_in_order(std::vector<Root>& roots) {
  Placed placed;
  size_t size = 0;
  for (Root& root : roots) {
    std::optional<size_t> best;
    size_t best_gap = SIZE_MAX, start = 0;
    for (const Root* other : placed.meeting(root)) {
      const size_t limit = other->block.offset;
      if (start + root.block.size <= limit && limit - start < best_gap) best = start, best_gap = limit - start;
      start = std::max<size_t>(start, round_up(other->end(), root.block.alignment));
    }
    root.block.offset = best.value_or(start);
    size = std::max(size, root.end());
    placed.add(root);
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
