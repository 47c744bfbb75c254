// Graphs, and the features and labels of their nodes, from the files that docs/graphs.md lists.
// Each call uses up to `threads`, or with 0 one for each CPU.
#pragma once

#include <filesystem>

#include "weft/formats/adjacency.h"

namespace weft {

/// Finite f32 [nodes, width], in memory of its own.
Tensor read_node_features(const std::filesystem::path& path, int threads = 0);

/// A graph of `nodes` nodes. In a matrix, the entry at row i and column j is an edge from i to j.
Adjacency read_graph(const std::filesystem::path& path, int64_t nodes, bool undirected = false, int threads = 0);

/// The class of each node, from an array. It is negative for a node that has none.
std::vector<int32_t> read_node_labels(const std::filesystem::path& path, int64_t nodes, int threads = 0);

/// The nodes that a mask or an array of indices names. In an archive, that is the first of `names` that it has.
std::vector<int32_t> read_node_split(const std::filesystem::path& path, int64_t nodes,
                                     const std::vector<std::string>& names, int threads = 0);

}  // namespace weft
