// Goes from the last layer to the first: draws each target's edges, then numbers the nodes that they bring in.
#include "weft/tasks/nodes/sampler.h"

#include <atomic>
#include <bit>
#include <mutex>
#include <numeric>

#include "weft/runtime/require.h"
#include "weft/runtime/split_mix.h"
#include "weft/runtime/thread_pool.h"

namespace weft {
namespace {

/// Samples that are drawn at the same time take turns at their loops, so that each loop has all threads, and what lies
/// between the loops overlaps.
class Workers {
 public:
  explicit Workers(int threads) : pool_(threads) {}

  template <class Body>
  void for_targets(int64_t count, const Body& body) {
    constexpr int64_t targets_per_task = 256;
    const std::lock_guard lock(mutex_);
    pool_.for_ranges(count, targets_per_task, body);
  }

 private:
  std::mutex mutex_;
  ThreadPool pool_;
};

/// A set of nodes, a bit each, which can tell a member's place among the others.
class NodeSet {
 public:
  explicit NodeSet(int64_t nodes) : words_(ceil_div(nodes, word_bits)), before_(words_.size() + 1) {}

  /// Any number of threads may call it.
  void insert(int32_t node) {
    const std::atomic_ref word(words_[node / word_bits]);
    if (!(word.load(std::memory_order_relaxed) & bit(node))) word.fetch_or(bit(node), std::memory_order_relaxed);
  }

  /// Must come between the last `insert` and the first `rank`. Returns the number of members.
  int32_t count() {
    for (size_t i = 0; i < words_.size(); ++i) before_[i + 1] = before_[i] + std::popcount(words_[i]);
    return before_.back();
  }

  int32_t rank(int32_t node) const {
    return before_[node / word_bits] + std::popcount(words_[node / word_bits] & (bit(node) - 1));
  }

  /// In ascending order.
  template <class Visit>
  void for_each(const Visit& visit) const {
    for (size_t i = 0; i < words_.size(); ++i)
      for (uint64_t left = words_[i]; left; left &= left - 1) visit(i * word_bits + std::countr_zero(left));
  }

 private:
  static constexpr uint32_t word_bits = 64;
  static uint64_t bit(int32_t node) { return uint64_t{1} << node % word_bits; }

  std::vector<uint64_t> words_;
  std::vector<int32_t> before_;
};

/// Fills `chosen` with different numbers from `first` up to `first + count`, by Floyd's algorithm. `taken` is all
/// false, before and after.
void choose(int32_t first, int32_t count, uint64_t seed, std::span<int32_t> chosen, std::vector<bool>& taken) {
  if (std::ssize(taken) < count) taken.resize(count);
  for (int32_t last = count - std::ssize(chosen); int32_t & pick : chosen) {
    pick = static_cast<int32_t>((split_mix(seed, last) >> 32) * (last + 1) >> 32);
    if (taken[pick]) pick = last;
    taken[pick] = true;
    ++last;
  }
  for (int32_t& pick : chosen) taken[pick] = false, pick += first;
}

/// A layer whose sources are still numbered as in the whole graph.
Subgraph::Layer draw(const Adjacency& graph, std::span<const int32_t> targets, int fanout, uint64_t seed,
                     Workers& workers) {
  const std::span<const int32_t> offsets = graph.offsets(), sources = graph.sources().span<int32_t>();
  const auto degree = [&](int32_t node) { return offsets[node + 1] - offsets[node]; };
  Subgraph::Layer layer{{0}};
  layer.offsets.reserve(targets.size() + 1);
  for (int64_t total = 0; const int32_t node : targets) {
    total += fanout == NeighborSampler::all ? degree(node) : std::min(fanout, degree(node));
    if (total > INT32_MAX) fail("a sample may have up to {} edges in a layer", INT32_MAX);
    layer.offsets.push_back(total);
  }
  layer.sources.resize(layer.offsets.back());

  workers.for_targets(std::ssize(targets), [&](int64_t begin, int64_t end) {
    const auto edges_of = [&](int64_t first, int64_t last) {
      return std::span(layer.sources).subspan(layer.offsets[first], layer.offsets[last] - layer.offsets[first]);
    };
    std::vector<bool> taken;
    for (int64_t i = begin; i < end; ++i) {
      const int32_t node = targets[i];
      if (const std::span<int32_t> chosen = edges_of(i, i + 1); std::ssize(chosen) == degree(node))
        std::iota(chosen.begin(), chosen.end(), offsets[node]);
      else
        choose(offsets[node], degree(node), split_mix(seed, node), chosen, taken);
    }
    // In a loop of their own, many of these cache misses overlap.
    for (int32_t& edge : edges_of(begin, end)) edge = sources[edge];
  });
  return layer;
}

/// Appends the layer's new sources to `nodes`, which holds its targets, and turns each source into its place there.
void renumber(Subgraph::Layer& layer, std::vector<int32_t>& nodes, int64_t graph_nodes, Workers& workers) {
  NodeSet reached(graph_nodes);
  workers.for_targets(layer.targets(), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) reached.insert(nodes[i]);
    for (int64_t edge = layer.offsets[begin]; edge < layer.offsets[end]; ++edge) reached.insert(layer.sources[edge]);
  });
  std::vector<int32_t> place_of_rank(reached.count(), -1);
  for (int32_t i = 0; i < layer.targets(); ++i) place_of_rank[reached.rank(nodes[i])] = i;
  auto place = place_of_rank.begin();
  reached.for_each([&](int32_t node) {
    if (*place < 0) *place = std::ssize(nodes), nodes.push_back(node);
    ++place;
  });
  workers.for_targets(layer.targets(), [&](int64_t begin, int64_t end) {
    for (int32_t i = begin; i < end; ++i)
      for (int32_t edge = layer.offsets[i]; edge < layer.offsets[i + 1]; ++edge) {
        // A node that a batch holds twice has two places, and its self-loop must name its own.
        int32_t& source = layer.sources[edge];
        source = source == nodes[i] ? i : place_of_rank[reached.rank(source)];
      }
  });
}

}  // namespace

struct NeighborSampler::Shared {
  Shared(Adjacency graph, Tensor features, std::vector<int> fanouts, int threads)
      : graph(std::move(graph)), features(std::move(features)), fanouts(std::move(fanouts)), workers(threads) {}

  Adjacency graph;
  Tensor features;
  std::vector<int> fanouts;
  Workers workers;
};

NeighborSampler::NeighborSampler(Adjacency graph, Tensor features, std::vector<int> fanouts, int threads) {
  require(!graph.sources().device.is_cuda(), "neighbours are sampled from a graph on the host");
  require(features.shape.rank() == 2 && features.shape[0] == graph.nodes(),
          "the features have shape {}, but the graph has {} nodes", features.shape, graph.nodes());
  require(!fanouts.empty() && std::ranges::all_of(fanouts, [](int count) { return count > 0 || count == all; }),
          "fanouts needs a count for each layer, or -1 for all neighbours, but is [{}]", fmt::join(fanouts, ", "));
  require(threads >= 0, "threads must not be negative");
  shared_ = std::make_shared<Shared>(std::move(graph), std::move(features), std::move(fanouts), threads);
}

std::shared_ptr<const Subgraph> NeighborSampler::sample(std::span<const int32_t> nodes, uint64_t seed) const {
  auto& [graph, features, fanouts, workers] = *shared_;
  for (const int32_t node : nodes)
    require(node >= 0 && node < graph.nodes(), "node {} is not among the graph's, 0 to {}", node, graph.nodes() - 1);
  Subgraph sample{{nodes.begin(), nodes.end()}, std::vector<Subgraph::Layer>(fanouts.size()), features};
  for (size_t layer = fanouts.size(); layer-- > 0;) {
    sample.layers[layer] = draw(graph, sample.nodes, fanouts[layer], split_mix(seed, layer), workers);
    renumber(sample.layers[layer], sample.nodes, graph.nodes(), workers);
  }
  return std::make_shared<Subgraph>(std::move(sample));
}

}  // namespace weft
