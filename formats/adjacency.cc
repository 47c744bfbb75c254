// Sorts a list of edges by their target, and checks the result.
#include "weft/formats/adjacency.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "weft/runtime/require.h"
#include "weft/runtime/thread_pool.h"

namespace weft {
namespace {

constexpr int64_t max_count = std::numeric_limits<int32_t>::max() - 1;
constexpr int64_t edges_per_thread = 1 << 20;

void require_nodes(std::span<const int32_t> named, int64_t nodes) {
  if (named.empty()) return;
  int32_t least = named[0], most = named[0];
  for (const int32_t node : named) least = std::min(least, node), most = std::max(most, node);
  require(least >= 0 && most < nodes, "an edge names node {}, but the {} nodes are numbered from 0 to {}",
          least < 0 ? least : most, nodes, nodes - 1);
}

/// Sorts each list, keeps one of each source, and closes the gaps.
void drop_repeats(std::vector<int32_t>& offsets, std::span<int32_t> sources, ThreadPool& pool) {
  std::vector<int32_t> kept(offsets.size() - 1);
  pool.for_ranges(std::ssize(kept), 256, [&](int64_t begin, int64_t end) {
    for (int64_t node = begin; node < end; ++node) {
      const auto list = sources.subspan(offsets[node], offsets[node + 1] - offsets[node]);
      std::ranges::sort(list);
      kept[node] = std::unique(list.begin(), list.end()) - list.begin();
    }
  });
  int32_t end = 0;
  for (size_t node = 0; node < kept.size(); ++node) {
    const int32_t begin = std::exchange(offsets[node], end);
    for (const int32_t source : sources.subspan(begin, kept[node])) sources[end++] = source;
  }
  offsets.back() = end;
}

}  // namespace

Adjacency::Adjacency(std::vector<int32_t> offsets, Tensor sources)
    : offsets_(std::make_shared<std::vector<int32_t>>(std::move(offsets))), sources_(std::move(sources)) {
  require(sources_.dtype == i32 && sources_.shape.rank() == 1 && sources_.contiguous() && !sources_.device.is_cuda(),
          "a graph's sources must be contiguous i32 [edges] on the host");
  require(!offsets_->empty() && offsets_->front() == 0 && std::ranges::is_sorted(*offsets_) &&
              edges() == sources_.elements(),
          "a graph's offsets must rise from 0 to its {} edges", sources_.elements());
  require_nodes(sources_.span<int32_t>(), nodes());
}

Adjacency Adjacency::from_edges(int64_t nodes, std::span<const int32_t> sources, std::span<const int32_t> targets,
                                bool undirected, int threads) {
  require(sources.size() == targets.size(), "the edges have {} sources, but {} targets", sources.size(),
          targets.size());
  const int64_t count = std::ssize(sources) * (undirected ? 2 : 1);
  require(nodes >= 0 && std::max(nodes, count) <= max_count, "a graph may have up to {} nodes and as many edges",
          max_count);
  require_nodes(sources, nodes);
  require_nodes(targets, nodes);

  // Each thread goes through all edges for a range of targets, so a list keeps the order of its edges.
  ThreadPool pool(std::min<int64_t>(threads ? threads : usable_cpus(), 1 + count / edges_per_thread));
  const auto for_each_edge = [&](const auto& visit) {
    pool.for_ranges(nodes, ceil_div(nodes + 1, pool.size()), [&](int64_t begin, int64_t end) {
      for (size_t edge = 0; edge < sources.size(); ++edge) {
        const int32_t source = sources[edge], target = targets[edge];
        if (begin <= target && target < end) visit(source, target);
        if (undirected && begin <= source && source < end) visit(target, source);
      }
    });
  };
  std::vector<int32_t> offsets(nodes + 1);
  for_each_edge([&](int32_t, int32_t target) { ++offsets[target + 1]; });
  std::partial_sum(offsets.begin(), offsets.end(), offsets.begin());
  const Tensor sorted(i32, {count});
  const std::span<int32_t> places = sorted.span<int32_t>();
  std::vector<int32_t> next = offsets;
  for_each_edge([&](int32_t source, int32_t target) { places[next[target]++] = source; });
  if (undirected) drop_repeats(offsets, places, pool);
  const Tensor kept = sorted.slice(0, 0, offsets.back());
  return {std::move(offsets), kept};
}

Adjacency Adjacency::to(Device device) const {
  Adjacency moved = *this;
  if (edges() > 0) moved.sources_ = sources_.to(device);
  return moved;
}

}  // namespace weft
