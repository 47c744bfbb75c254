// The features are gathered by whoever can reach them: the GPU from its own or pinned memory, or else the host.
#include "weft/tasks/nodes/feeder.h"

#include <cstring>

#include "weft/graph/symbols.h"
#include "weft/models/node_inputs.h"
#include "weft/ops/indexing/op.h"
#include "weft/runtime/require.h"

namespace weft {

void validate_features(const TensorView& features, const Facts& facts, Device device) {
  const int64_t width = facts.graph.value_or(GraphSize()).features;
  require(features.shape.rank() == 2 && features.width() == width,
          "the features have shape {}, but the model reads {} for each node", features.shape, width);
  require(is_float(features.dtype) && features.dtype != DType::f64, "features must be f32, f16 or bf16, not {}",
          features.dtype);
  require(!features.device.is_cuda() || features.device == device, "the features are on {}, but the model is on {}",
          features.device, device);
}

SubgraphFeeder::SubgraphFeeder(Context context, const Facts& facts) : context_(std::move(context)), facts_(facts) {
  for (int64_t layer = 0; layer < facts.graph.value_or(GraphSize()).layers; ++layer)
    names_.push_back({of_layer("begins", layer), of_layer("ends", layer), of_layer("sources", layer)});
}

void SubgraphFeeder::check(const Subgraph* subgraph) const {
  if (!subgraph) fail("a graph network reads the batch's `subgraph`, which a NeighborSampler makes");
  const auto& [nodes, layers, features] = *subgraph;
  require(layers.size() == names_.size(), "the subgraph has {} layers, but the model has {}", layers.size(),
          names_.size());
  validate_features(features, facts_, context_.device());
  require(features.contiguous(), "the features must be contiguous");
  for (const int32_t node : nodes)
    if (node < 0 || node >= features.shape[0]) fail("node {} has no features", node);
  for (int64_t rows = std::ssize(nodes); const Subgraph::Layer& layer : layers) {
    require(layer.targets() != 0, "the batch is empty");
    require(layer.targets() > 0 && layer.targets() <= rows && layer.offsets.back() == std::ssize(layer.sources),
            "the subgraph's layers do not fit each other");
    rows = layer.targets();
  }
}

void SubgraphFeeder::feed(const Subgraph& subgraph, std::vector<Feed>& feeds) {
  feeds.push_back({"features", gather_features(subgraph)});
  for (size_t i = 0; i < names_.size(); ++i) {
    const Subgraph::Layer& layer = subgraph.layers[i];
    const TensorView offsets = view_of(layer.offsets);
    feeds.push_back({names_[i].begins, offsets.slice(0, 0, layer.targets())});
    feeds.push_back({names_[i].ends, offsets.slice(0, 1, layer.targets() + 1)});
    feeds.push_back({names_[i].sources, view_of(layer.sources)});
  }
}

TensorView SubgraphFeeder::rows_in(Tensor& room, DType dtype, const Shape& shape, Device device) const {
  if (room.shape.empty() || room.shape[0] < shape[0] || room.dtype != dtype || room.device != device) {
    context_.wait();
    Shape larger = shape;
    larger[0] = bucket_capacity(shape[0]);
    room = {};
    room = Tensor(dtype, larger, device);
  }
  return room.slice(0, 0, shape[0]);
}

TensorView SubgraphFeeder::gather_features(const Subgraph& subgraph) {
  // Kept, so that a caller may drop the last other handle on the features while this step is queued.
  if (table_.data != subgraph.features.data) context_.wait();
  table_ = subgraph.features;

  const int64_t count = std::ssize(subgraph.nodes);
  TensorView rows = rows_in(rows_, table_.dtype, {count, table_.width()}, table_.device);
  if (table_.device == context_.device()) {
    const TensorView nodes = rows_in(nodes_, i32, {count}, table_.device);
    context_.copy(view_of(subgraph.nodes), nodes);
    const Gather gather(false);
    const Operands operands{context_, {table_, nodes}, {rows}, {false, false}};
    gather.bind(operands).run(operands);
    return rows;
  }
  const size_t row_bytes = table_.width() * size_of(table_.dtype);
  context_.pool().for_ranges(count, 256, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      std::memcpy(static_cast<std::byte*>(rows.data) + row * row_bytes,
                  static_cast<const std::byte*>(table_.data) + subgraph.nodes[row] * row_bytes, row_bytes);
  });
  return rows;
}

}  // namespace weft
