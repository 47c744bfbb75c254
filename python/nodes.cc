// Graphs, their samples, and the classes of their nodes.
#include "weft/python/bindings.h"
#include "weft/tasks/choices.h"

namespace weft::python {
namespace {

using namespace nb::literals;

void bind_adjacency(nb::module_& module) {
  nb::class_<Adjacency>(module, "Adjacency", "The edges of a graph, checked once.")
      .def_static(
          "from_edges",
          [](int64_t nodes, nb::handle sources, nb::handle targets, bool undirected, int threads) {
            const auto from = read<std::vector<int32_t>>("sources", sources);
            const auto to = read<std::vector<int32_t>>("targets", targets);
            return released([&] { return Adjacency::from_edges(nodes, from, to, undirected, threads); });
          },
          "nodes"_a, "sources"_a, "targets"_a, nb::kw_only(), "undirected"_a = false, "threads"_a = 0)
      .def(
          "to", [](const Adjacency& self, std::string_view device) { return self.to(Device::parse(device)); },
          "device"_a, releases())
      .def_prop_ro("nodes", &Adjacency::nodes)
      .def_prop_ro("edges", &Adjacency::edges);
  module.def("read_graph", read_graph, "path"_a, "nodes"_a, nb::kw_only(), "undirected"_a = false, "threads"_a = 0,
             releases());
}

void bind_sampler(nb::module_& module) {
  const nb::class_<Sample> sample(module, "Subgraph", "Some nodes, and the neighbours that they read.");
  nb::class_<NeighborSampler>(module, "NeighborSampler", "Any number of threads may use one.")
      .def(
          "__init__",
          [](NeighborSampler* self, const Adjacency& graph, nb::handle features, std::vector<int> fanouts,
             int threads) {
            const auto rows = read<Tensor>("features", features);
            released([&] { new (self) NeighborSampler(graph, rows, std::move(fanouts), threads); });
          },
          "graph"_a, "features"_a, "fanouts"_a, nb::kw_only(), "threads"_a = 0)
      .def(
          "sample",
          [](const NeighborSampler& self, nb::handle given, uint64_t seed) {
            const auto nodes = read<std::vector<int32_t>>("nodes", given);
            return released([&] { return Sample{self.sample(nodes, seed)}; });
          },
          "nodes"_a, "seed"_a);
  module.def(
      "pin",
      [](nb::handle array, const Model& model) {
        const auto host = read<Tensor>("array", array);
        return lend(released([&] { return pin(host, model.context()); }), Access::read);
      },
      "array"_a, "model"_a, "The host's array as one that the model's GPU reads where it lies.");
}

}  // namespace

void bind_nodes(nb::module_& module, nb::class_<Model>& model) {
  bind_adjacency(module);
  bind_sampler(module);
  const Keywords<NodeOptions> keywords{{"function_to_apply", &NodeOptions::function_to_apply, parse_score_function},
                                       {"batch_nodes", &NodeOptions::batch_nodes}};
  model.def(
      "classify_nodes",
      [keywords](const Model& self, const Adjacency& graph, nb::handle features, const nb::kwargs& given) {
        const auto rows = read<Tensor>("features", features);
        const NodeOptions options = keywords.read(given);
        return lend(released([&] { return self.classify_nodes(graph, rows, options); }));
      },
      "graph"_a, "features"_a, "options"_a,
      nb::sig(
          keywords.signature("classify_nodes", "self, graph: Adjacency, features: typing.Any", "typing.Any").c_str()),
      "A row of scores for each node, where the features are.");
}

}  // namespace weft::python
