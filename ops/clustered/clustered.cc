// The arguments and the gradient rule of clustered attention, and the planes that hash its queries.
#include "weft/ops/clustered/clustered.h"

#include <cmath>
#include <numbers>
#include <random>

#include "weft/graph/stored_op.h"
#include "weft/ops/attention/method_checks.h"
#include "weft/ops/clustered/op.h"
#include "weft/ops/matmul/matmul.h"

namespace weft {
namespace {

constexpr std::string_view op = "clustered_attention";
constexpr int64_t max_iterations = 1000;

int checked_count(std::string_view what, int64_t count, int64_t least, int64_t most) {
  require(least <= count && count <= most, "{}: {} must be from {} to {}, not {}", op, what, least, most, count);
  return static_cast<int>(count);
}

/// The first `count` values are Gaussian, and the others zeros. The standard library's own differ between makers.
Tensor gaussian(const Shape& shape, int64_t count, std::mt19937_64& random) {
  const auto uniform = [&] { return static_cast<double>((random() >> 11) + 1) * 0x1p-53; };
  std::vector<float> values(shape.elements());
  for (float& value : std::span(values).first(count)) {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    value = static_cast<float>(radius * std::cos(2 * std::numbers::pi * uniform()));
  }
  return Tensor::from(values, shape);
}

Variable cluster_codes(Variable projections, const Sequences& sequences, int64_t heads, int64_t clusters,
                       int64_t iterations, int64_t shortest) {
  require_floats(op, projections);
  require_rows_of(op, "the tensor of queries", projections, sequences);
  const int64_t width = projections.width(), count = checked_count("heads", heads, 1, width);
  require(width % (count * ClusterCodes::bit_step) == 0 && width / count <= 64,
          "{}: {} bits are not the codes of {} heads", op, width, count);
  return projections.graph().add<ClusterCodes>(
      {projections, sequences.spans}, count, checked_count("clusters", clusters, 1, max_clusters),
      checked_count("iterations", iterations, 1, max_iterations), checked_shortest(shortest));
}

const StoredOp& stored_codes = StoredOp::define<ClusterCodes>(
    "cluster_codes",
    [](const ClusterCodes& op) {
      return Attributes{{"heads", int64_t{op.heads}},
                        {"clusters", int64_t{op.clusters}},
                        {"iterations", int64_t{op.iterations}},
                        {"shortest", int64_t{op.shortest}}};
    },
    [](const StoredNode& node) {
      return cluster_codes(node[0], packed_with(node[1]), node.get<int64_t>("heads"), node.get<int64_t>("clusters"),
                           node.get<int64_t>("iterations"), node.get<int64_t>("shortest"));
    });

const StoredOp& stored_attention = StoredOp::define<ClusteredAttention>(
    "clustered_attention",
    [](const ClusteredAttention& op) {
      return Attributes{{"heads", int64_t{op.heads.count}}, {"scale", op.heads.scale},
                        {"clusters", int64_t{op.clusters}}, {"top_k", int64_t{op.top_k}},
                        {"shortest", int64_t{op.shortest}}, {"dropout", op.dropout.rate}};
    },
    [](const StoredNode& node) {
      return clustered_attention(
          node[0], node[1], node[2], packed_with(node[ClusteredAttention::spans]),
          {.heads = node.get<int64_t>("heads"),
           .scale = node.get<float>("scale"),
           .dropout = node.get<float>("dropout")},
          {node[ClusteredAttention::assignments], node.get<int64_t>("clusters"), node.get<int64_t>("shortest")},
          node.get<int64_t>("top_k"));
    });

}  // namespace

std::string ClusterCodes::name() const {
  return fmt::format("cluster({} x {}, {} iterations{})", heads, clusters, iterations, describe_shortest(shortest));
}

std::string ClusteredAttention::name() const {
  return fmt::format("clustered_attention({}, {} clusters, top {}{}{})", describe(heads), clusters, top_k,
                     describe_shortest(shortest), dropout.rate == 0 ? "" : fmt::format(", dropout {}", dropout.rate));
}

std::vector<Variable> ClusteredAttention::gradient(const Backward& backward) const {
  std::vector<Variable> inputs(backward.inputs.begin(), backward.inputs.end());
  inputs.push_back(backward.gradients[0]);
  return inputs[0].graph().add(std::make_shared<ClusteredGradient>(*this), inputs);
}

Clusters cluster_queries(Variable queries, const Sequences& sequences, int64_t heads, const Clustering& clustering,
                         int64_t shortest) {
  const int64_t size = checked_heads(queries, queries, queries, {.heads = heads}).size;
  const int64_t bits = checked_count("bits", clustering.bits, 1, max_hash_bits),
                padded = round_up(bits, ClusterCodes::bit_step);
  Graph& graph = queries.graph();
  std::mt19937_64 random(clustering.seed);
  const Variable planes = graph.constant(gaussian({padded, size}, bits * size, random), queries.dtype());
  const Variable offsets =
      clustering.hash_bias ? graph.constant(gaussian({padded}, bits, random), queries.dtype()) : Variable();
  const Dim rows = queries.shape()[0];
  const Variable projections =
      reshape(linear(reshape(queries, {rows * heads, size}), planes, offsets), {rows, heads * padded});
  return {cluster_codes(projections, sequences, heads, clustering.clusters, clustering.iterations, shortest),
          clustering.clusters, shortest};
}

Variable clustered_attention(Variable queries, Variable keys, Variable values, const Sequences& sequences,
                             const AttentionOptions& options, const Clusters& clusters, int64_t top_k) {
  require(!options.causal, "{}: it cannot be causal, since a cluster holds earlier and later queries alike", op);
  require(!options.distance_bias, "{}: a cluster has no position, and so no bias by distance", op);
  const Heads heads = ungroup(queries, keys, values, options);
  require_rows_of(op, "the tensor of queries", queries, sequences);
  require(clusters.of_queries, "{}: it needs the cluster of each query", op);
  require_type(op, "the tensor of clusters", clusters.of_queries, {i32, queries.shape().with_width(heads.count)});
  const auto [site, random_key] = DropoutSite::add_to(queries.graph(), options.dropout);
  return queries.graph().add<ClusteredAttention>(
      {queries, keys, values, sequences.spans, clusters.of_queries, random_key},
      ClusteredSettings{heads, checked_count("clusters", clusters.count, 1, max_clusters),
                        checked_count("top_k", top_k, 0, INT32_MAX), checked_shortest(clusters.shortest), site});
}

}  // namespace weft
