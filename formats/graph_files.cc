// Finds the arrays and columns by the names that PyTorch Geometric, DGL, SciPy and people give them.
#include "weft/formats/graph_files.h"

#include <algorithm>
#include <cmath>

#include "weft/formats/npy.h"
#include "weft/formats/number_table.h"
#include "weft/runtime/require.h"
#include "weft/runtime/thread_pool.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

const Names source_names = {"source", "src", "from", "row", "source_id", "src_id", "fromnodeid"};
const Names target_names = {"target", "dst", "to", "col", "target_id", "dst_id", "tonodeid", "dest", "destination"};
const Names id_names = {"node", "node_id", "node id", "id", "index", "", "unnamed: 0"};
const Names label_names = {"label", "labels", "node_label", "class", "target"};  // Not `y`, which may be a coordinate.

constexpr int64_t max_dense_elements = int64_t{1} << 33;  // Of a sparse matrix, whose file says nothing of the cost.
constexpr int64_t elements_worth_threads = 1 << 20;

/// The rows and columns of a matrix's entries, which for a graph are the sources and targets of its edges.
struct Entries {
  Tensor rows, columns;  ///< Contiguous i32.
};

std::optional<std::string> first_in(const ArrayFile& file, const Names& names) {
  const auto found = std::ranges::find_if(names, [&](const std::string& name) { return file.contains(name); });
  return found == names.end() ? std::nullopt : std::optional(*found);
}

/// The first of `names`, or else the file's only array.
Tensor array_among(const ArrayFile& file, const Names& names) {
  if (const auto name = first_in(file, names)) return file.at(*name);
  require(file.names().size() == 1, "has no array named {}; choose among {} as FILE.npz:NAME", fmt::join(names, " or "),
          fmt::join(file.names(), ", "));
  return file.at(file.names().front());
}

/// Of an array [n] or [n, 1].
Tensor whole_numbers(const Tensor& array) {
  require(array.shape.rank() == 1 || (array.shape.rank() == 2 && array.width() == 1),
          "expected a list of whole numbers, but found an array of shape {}", array.shape);
  if (is_float(array.dtype))
    for (const double value : array.values<double>())
      require(value == std::floor(value), "expected whole numbers, but found {}", value);
  return Tensor::copy_of(array, i32).reshape({array.elements()});
}

/// What `scipy.sparse.save_npz` writes. With a prefix, it is CSR unless it says otherwise.
class SparseMatrix {
 public:
  /// The first of `prefixes` under which `file` has one.
  static std::optional<SparseMatrix> find(const ArrayFile& file, const Names& prefixes) {
    for (const std::string& prefix : prefixes)
      if (file.contains(prefix + "shape") && file.contains(prefix + "data")) return SparseMatrix(file, prefix);
    return std::nullopt;
  }

  Tensor values() const { return file_.at(prefix_ + "data"); }

  Entries entries() const {
    const std::string format = file_.contains(prefix_ + "format") ? file_.word(prefix_ + "format") : "csr";
    require(format == "coo" || format == "csr" || format == "csc",
            "the sparse matrix is not in the format csr, csc or coo; save its tocsr()");
    if (format == "coo") return {indices("row"), indices("col")};
    const Tensor minor = indices("indices"),
                 major = expand(indices("indptr"), shape[format == "csc"], minor.elements());
    return format == "csr" ? Entries{major, minor} : Entries{minor, major};
  }

  Shape shape;

 private:
  SparseMatrix(const ArrayFile& file, std::string prefix) : file_(file), prefix_(std::move(prefix)) {
    shape = indices("shape").values<int64_t>();
    require(shape.rank() == 2 && std::ranges::min(shape) >= 0, "the sparse array has shape {}, and is no matrix",
            shape);
  }

  Tensor indices(const std::string& name) const { return whole_numbers(file_.at(prefix_ + name)); }

  /// The row of each of `count` entries.
  static Tensor expand(const Tensor& pointers, int64_t rows, int64_t count) {
    const std::span<const int32_t> offsets = pointers.span<int32_t>();
    require(std::ssize(offsets) == rows + 1 && offsets.front() == 0 && offsets.back() == count &&
                std::ranges::is_sorted(offsets),
            "the sparse matrix's indptr is damaged");
    Tensor expanded(i32, {count});
    const std::span<int32_t> places = expanded.span<int32_t>();
    for (int32_t row = 0; row < rows; ++row)
      std::fill(places.begin() + offsets[row], places.begin() + offsets[row + 1], row);
    return expanded;
  }

  const ArrayFile& file_;
  std::string prefix_;
};

/// Entries at one place add up.
Tensor densify(const SparseMatrix& matrix) {
  require(matrix.shape.elements() <= max_dense_elements, "a sparse matrix of shape {} has more than {} elements",
          matrix.shape, max_dense_elements);
  const Entries entries = matrix.entries();
  const std::span<const int32_t> rows = entries.rows.span<int32_t>(), columns = entries.columns.span<int32_t>();
  const std::vector<float> values = matrix.values().values<float>();
  require(rows.size() == values.size() && columns.size() == values.size(), "the sparse matrix's arrays differ in size");
  for (size_t i = 0; i < values.size(); ++i)
    require(rows[i] >= 0 && rows[i] < matrix.shape[0] && columns[i] >= 0 && columns[i] < matrix.shape[1],
            "the sparse matrix has an entry outside its shape");
  Tensor dense(f32, matrix.shape);
  const std::span<float> elements = dense.span<float>();
  std::ranges::fill(elements, 0);
  for (size_t i = 0; i < values.size(); ++i) elements[rows[i] * matrix.shape[1] + columns[i]] += values[i];
  return dense;
}

Tensor features_in(const ArrayFile& file, int threads) {
  const Names names = {"x", "features", "feature", "feat", "node_feat", "attr_matrix"};
  if (const auto sparse = SparseMatrix::find(file, {"", "attr_"}); sparse && !first_in(file, names))
    return densify(*sparse);
  const Tensor stored = array_among(file, names);
  require(stored.shape.rank() == 2, "the features have shape {}, not [nodes, width]", stored.shape);
  Tensor features(f32, stored.shape);
  ThreadPool pool(stored.elements() < elements_worth_threads ? 1 : threads);
  if (stored.elements() > 0) convert(stored, features, &pool);
  return features;
}

std::optional<size_t> column_among(const NumberTable& table, const Names& names) {
  const auto name = std::ranges::find_first_of(names, table.header());
  if (name == names.end()) return std::nullopt;
  return std::ranges::find(table.header(), *name) - table.header().begin();
}

Tensor features_in_table(const fs::path& path) {
  NumberTable table(path);
  const std::optional<size_t> id_column = column_among(table, id_names);
  std::vector<size_t> columns;
  const auto is_feature = [](const std::string& name) {
    return !std::ranges::count(id_names, name) && !std::ranges::count(label_names, name);
  };
  for (size_t i = 0; i < table.width(); ++i)
    if (table.header().empty() || is_feature(table.header()[i])) columns.push_back(i);

  std::vector<float> values;
  std::vector<int32_t> ids;
  while (table.next()) {
    ids.push_back(id_column ? table.index(*id_column) : ids.size());
    for (const size_t column : columns) values.push_back(static_cast<float>(table.number(column)));
  }
  const int64_t nodes = std::ssize(ids), width = std::ssize(columns);
  Tensor features(f32, {nodes, width});
  std::vector<bool> seen(nodes);
  for (int64_t row = 0; row < nodes; ++row) {
    require(ids[row] < nodes, "{}: has a row for node {}, but its {} nodes must be numbered from 0 to {}", path,
            ids[row], nodes, nodes - 1);
    require(!seen[ids[row]], "{}: has two rows for node {}", path, ids[row]);
    seen[ids[row]] = true;
    std::copy_n(values.begin() + row * width, width, static_cast<float*>(features.data) + ids[row] * width);
  }
  return features;
}

Entries nonzero_entries(const Tensor& matrix) {
  std::vector<int32_t> rows, columns;
  for (int32_t row = 0; row < matrix.shape[0]; ++row)
    for (int32_t column = 0; const double value : matrix.slice(0, row, row + 1).values<double>()) {
      if (value != 0) rows.push_back(row), columns.push_back(column);
      ++column;
    }
  return {Tensor::from(rows), Tensor::from(columns)};
}

Entries edges_in(const ArrayFile& file, int64_t nodes) {
  if (const auto sparse = SparseMatrix::find(file, {"", "adj_"})) {
    require(sparse->shape == Shape{nodes, nodes}, "the matrix has shape {}, but there are {} nodes", sparse->shape,
            nodes);
    return sparse->entries();
  }
  if (const auto source = first_in(file, source_names), target = first_in(file, target_names); source && target)
    return {whole_numbers(file.at(*source)), whole_numbers(file.at(*target))};

  Tensor array = array_among(file, {"edge_index", "edges", "adj", "adjacency"});
  if (nodes > 2 && array.shape == Shape{nodes, nodes}) return nonzero_entries(array);
  require(array.shape.rank() == 2 && std::ranges::count(array.shape, 2),
          "the edges have shape {}, not [2, edges], [edges, 2] or [{}, {}]", array.shape, nodes, nodes);
  require(array.shape != Shape{2, 2} || file.contains("edge_index"),
          "an array of shape [2, 2] may have its edges in rows or in columns; name it edge_index, in a .npz");
  if (array.shape[0] == 2) array = array.transpose(0, 1);
  return {whole_numbers(array.slice(1, 0, 1)), whole_numbers(array.slice(1, 1, 2))};
}

Entries edges_in_table(const fs::path& path, int64_t nodes) {
  NumberTable table(path);
  std::optional<size_t> source = column_among(table, source_names), target = column_among(table, target_names);
  // Two columns need no names, also behind the unnamed index that pandas writes.
  if (const size_t first = !table.header().empty() && table.header()[0].empty(); table.width() == first + 2) {
    if (!source) source = target == first ? first + 1 : first;
    if (!target) target = source == first ? first + 1 : first;
  }
  require(table.width() == 0 || (source && target),
          "{}: has {} columns; a list of edges has two, or a header that names `source` and `target`", path,
          table.width());
  std::vector<int32_t> sources, targets;
  while (table.next()) {
    sources.push_back(table.index(source.value_or(0)));
    targets.push_back(table.index(target.value_or(0)));
    if (const int32_t node = std::max(sources.back(), targets.back()); node >= nodes)
      fail("{}: the edge names node {}, but the {} nodes are numbered from 0 to {}", table.place(), node, nodes,
           nodes - 1);
  }
  require(!sources.empty(), "{}: holds no edge", path);
  return {Tensor::from(sources), Tensor::from(targets)};
}

/// Calls `read()`. A small file may stand for huge arrays, so it is named if memory runs out.
template <class Read>
auto in_memory(const fs::path& path, const Read& read) try {
  return read();
} catch (const OutOfMemory& error) {
  throw OutOfMemory(fmt::format("{}: {}", path, error.what()));
} catch (const std::bad_alloc&) {
  throw OutOfMemory(fmt::format("{}: does not fit the host's memory", path));
}

/// Calls `read(file)`, and puts the path in front of its errors.
template <class Read>
auto from_arrays(const fs::path& path, int threads, const Read& read) {
  const ArrayFile file(path, threads);
  return in_memory(path, [&] { return within(path.native(), [&] { return read(file); }); });
}

}  // namespace

Tensor read_node_features(const fs::path& path, int threads) {
  Tensor features = is_array_file(path)
                        ? from_arrays(path, threads, [&](const ArrayFile& file) { return features_in(file, threads); })
                        : in_memory(path, [&] { return features_in_table(path); });
  require(features.elements() > 0, "{}: holds no features", path);
  const std::span<const float> values = features.span<float>();
  const int64_t stray = std::ranges::find_if_not(values, [](float x) { return std::isfinite(x); }) - values.begin();
  if (stray < features.elements())
    fail("{}: feature {} of node {} is {}", path, stray % features.width(), stray / features.width(), values[stray]);
  return features;
}

Adjacency read_graph(const fs::path& path, int64_t nodes, bool undirected, int threads) {
  const Entries edges = is_array_file(path)
                            ? from_arrays(path, threads, [&](const ArrayFile& file) { return edges_in(file, nodes); })
                            : in_memory(path, [&] { return edges_in_table(path, nodes); });
  const auto sort = [&] {
    return Adjacency::from_edges(nodes, edges.rows.span<int32_t>(), edges.columns.span<int32_t>(), undirected, threads);
  };
  return in_memory(path, [&] { return within(path.native(), sort); });
}

std::vector<int32_t> read_node_labels(const fs::path& path, int64_t nodes, int threads) {
  return from_arrays(path, threads, [&](const ArrayFile& file) {
    const Tensor stored = array_among(file, {"y", "labels", "label", "node_label"}).to(DType::f64);
    std::ranges::replace_if(
        stored.span<double>(), [](double label) { return std::isnan(label); }, -1);
    std::vector<int32_t> labels = whole_numbers(stored).values<int32_t>();
    require(std::ssize(labels) == nodes, "has {} labels, but there are {} nodes", labels.size(), nodes);
    return labels;
  });
}

std::vector<int32_t> read_node_split(const fs::path& path, int64_t nodes, const Names& names, int threads) {
  return from_arrays(path, threads, [&](const ArrayFile& file) {
    const Tensor stored = array_among(file, names);
    std::vector<int32_t> values = whole_numbers(stored).values<int32_t>();
    const bool is_binary = std::ranges::all_of(values, [](int32_t value) { return value == 0 || value == 1; });
    if (stored.dtype != DType::boolean && !(is_binary && values.size() > 2)) {
      std::vector<bool> seen(nodes);
      for (const int32_t node : values) {
        require(node >= 0 && node < nodes, "names node {}, but the nodes are numbered from 0 to {}", node, nodes - 1);
        require(!seen[node], "names node {} twice; a split is a mask, or a list of different nodes", node);
        seen[node] = true;
      }
      return values;
    }
    require(std::ssize(values) == nodes, "the mask has {} entries, but there are {} nodes", values.size(), nodes);
    std::vector<int32_t> chosen;
    for (int32_t node = 0; node < nodes; ++node)
      if (values[node]) chosen.push_back(node);
    return chosen;
  });
}

}  // namespace weft
