// Engines: an input is the JSON of a graph. It gets values and a right checksum, and is then opened and run.
#include <fmt/format.h>

#include <random>

#include "tests/fuzz/target.h"
#include "weft/formats/checksum.h"
#include "weft/formats/json.h"
#include "weft/models/engine.h"
#include "weft/models/graph_json.h"
#include "weft/ops/graph_attention/graph_attention.h"
#include "weft/ops/ordinals/ordinals.h"
#include "weft/weft.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* bytes, size_t size, size_t room);

namespace weft::fuzzing {
namespace {

constexpr int64_t most_elements = 1 << 14;
constexpr size_t memory_limit = 1 << 20;

/// Makes up the sources of a seed. Their rows are `2 * rows` unless a shape is given.
struct Sample {
  Variable floats(const Dims& shape) { return graph.input(name(), f32, shape); }
  Variable rows(int64_t width = 8) { return floats({tokens, width}); }
  Variable weight(const Shape& shape) {
    return graph.constant(Tensor::from(std::vector(shape.elements(), 1.f), shape));
  }
  Variable ids(const Dims& shape) { return graph.input(name(), i32, shape); }
  Sequences sequences() { return pack(ids({2}), tokens); }
  std::string name() const { return fmt::format("v{}", graph.variable_count()); }

  Graph graph;
  Dim tokens = 2 * symbol("rows");
};

/// Each op that an engine can hold, and some that are fused.
std::vector<Variable (*)(Sample&)> samples() {
  using S = Sample;
  return {
      [](S& s) {
        return gelu(linear(s.rows(), s.weight({8, 8}), s.weight({8}))) + s.rows();
      },
      [](S& s) {
        const Variable x = rms_norm(s.rows(), s.weight({8}), 1e-5f);
        return silu(linear(x, s.weight({4, 8}))) * linear(x, s.weight({4, 8}));
      },
      [](S& s) { return layer_norm(s.rows() + s.rows(), s.weight({8}), s.weight({8}), 1e-5f); },
      [](S& s) { return cast(unit_norm(scale(cast(s.rows(), f16), 2)), bf16); },
      [](S& s) {
        return matmul(s.rows(), s.weight({8, 3}) * s.weight({3}));
      },
      [](S& s) {
        return gather(s.weight({5, 8}), ordinals(s.ids({s.tokens}), s.sequences(), 1));
      },
      [](S& s) {
        return select_rows(linear(s.rows(), s.weight({4, 8})), s.sequences().last);
      },
      [](S& s) {
        return gather(scatter(s.graph.state("s", f32, {6, 8}), s.ids({s.tokens}), s.rows()), s.ids({2, 2}));
      },
      [](S& s) {
        return concat({softmax(s.rows()), log_softmax(s.rows(), s.rows())}, 1);
      },
      [](S& s) { return sum(log_probability(s.rows(), s.ids({s.tokens}))); },
      [](S& s) { return cross_entropy(s.rows(), s.ids({s.tokens}), s.floats({s.tokens}), 0.1f).loss; },
      [](S& s) { return dropout(leading_rows(s.rows(), 3), 0.5f); },
      [](S& s) { return pool(s.rows(), s.sequences(), Pooling::mean); },
      [](S& s) { return pool(s.rows(), pack_evenly(s.graph, symbol("rows"), 2), Pooling::max); },
      [](S& s) {
        return permute(reshape(slice(s.rows(), 1, 2, 8), {-1, 2, 3}), {0, 2, 1});
      },
      [](S& s) {
        return concat({broadcast(s.floats({1, 3}), {4, 3}), s.floats({2, 3})}, 0);
      },
      [](S& s) {
        const Variable x = s.rows();
        const Sequences packed = s.sequences();
        const auto project = [&] { return linear(x, s.weight({8, 8})); };
        const auto turned = [&] { return rotary(project(), packed.positions, s.weight({2}), {.head_size = 4}); };
        return attention(turned(), turned(), project(), packed, {.heads = 2, .causal = true});
      },
      [](S& s) {
        return cross_attention(s.rows(), s.floats({5, 4}), s.floats({5, 4}), s.sequences(), pack(s.ids({2}), 5).spans,
                               {.heads = 2, .distance_bias = s.weight({7, 2})});
      },
      [](S& s) { return linear_attention(s.rows(), s.rows(), s.rows(), s.sequences(), {.heads = 2, .causal = true}); },
      [](S& s) {
        const Variable x = s.rows();
        const Sequences packed = s.sequences();
        return clustered_attention(x, x, x, packed, {.heads = 2}, cluster_queries(x, packed, 2, {.clusters = 2}), 2);
      },
      [](S& s) {
        return crf_decode(s.rows(3), {s.weight({3}), s.weight({3}), s.weight({3, 3})}, s.sequences());
      },
      [](S& s) {
        return crf_marginals(s.rows(3), {s.weight({3}), s.weight({3}), s.weight({3, 3})}, s.sequences());
      },
      [](S& s) {
        return crf_loss(s.rows(3), {s.weight({3}), s.weight({3}), s.weight({3, 3})}, s.sequences(), s.ids({s.tokens}));
      },
      [](S& s) {
        return graph_attention(s.rows(), s.rows(4), {s.ids({3}), s.ids({3}), s.ids({5})});
      },
      [](S& s) {
        const Variable x =
            silu(group_norm(s.floats({s.tokens, 4, 6, 2 * symbol("w")}), 2, s.weight({4}), s.weight({4})));
        return conv2d(x, s.weight({2, 2, 3, 3}), s.weight({2}), {.stride = 2, .padding = 1, .groups = 2});
      },
  };
}

/// Without the types of the nodes' outputs, which few changes would leave true. `values` are for the tensors to repeat,
/// and `symbols` is the size of each.
const std::vector<Json>& descriptions() {
  static const std::vector<Json> all = [] {
    std::vector<Json> made;
    for (const auto build : samples()) {
      Sample sample;
      sample.graph.output("y", build(sample));
      Tensors tensors;
      Json& description = made.emplace_back(describe_graph(sample.graph, {}, tensors));
      for (Json& node : description["nodes"]) node.erase("outputs");
      for (Json& source : description["sources"]) source["values"] = {1, 2, 0};
      description["symbols"] = 2;
    }
    return made;
  }();
  return all;
}

Tensor values_for(const Json& source, int64_t symbols) {
  Shape shape;
  for (const Json& dim : field(source, "shape"))
    shape.push_back(dim.is_array() && !dim.empty() ? Shape{as<int64_t>(dim[0]), symbols}.elements() : as<int64_t>(dim));
  const auto pattern = field<std::vector<int32_t>>(source, "values");
  require(shape.elements() <= most_elements && !pattern.empty(), "too large for a quick run");
  Tensor values(i32, shape);
  for (size_t i = 0; int32_t & value : values.span<int32_t>()) value = pattern[i++ % pattern.size()];
  return values.to(parse_dtype(field<std::string>(source, "dtype")));
}

/// As docs/engines.md lays it out.
std::filesystem::path write_engine(std::string_view graph, const Tensors& tensors) {
  std::string summed(graph);
  for (const auto& [name, tensor] : tensors)
    summed += fmt::format("\n{} {} {:08x}", name, tensor.dtype, checksum_of(tensor));
  const std::string checksum = fmt::format("{:08x}", checksum_of(std::as_bytes(std::span(summed))));
  std::filesystem::path path = write_file("a.weft", "");
  write_safetensors(
      path, tensors,
      {{"format", "weft-engine"}, {"version", "1"}, {"graph", std::string(graph)}, {"checksum", checksum}}, true);
  return path;
}

/// Changes a description, and mostly keeps it well formed.
class Mutator {
 public:
  Mutator(Json& description, unsigned seed) : description_(description), random_(seed) { collect(description); }

  void change() {
    Json& place = *pick(places_);
    switch (random_() % 8) {
      case 0: return add_node();
      case 1:
        if (place.is_primitive()) replace_all(Json(place), other_than(place));
        return;
      case 2:
        if (place.is_array()) return resize(place);
        [[fallthrough]];
      case 3: place = Json(*pick(places_)); return;
      default:
        if (place.is_primitive()) place = other_than(place);
    }
  }

 private:
  template <class Items>
  const typename Items::value_type& pick(const Items& items) {
    if (items.empty()) throw std::out_of_range("nothing to pick");
    return items[random_() % items.size()];
  }

  void collect(Json& value) {
    if (!value.is_object()) places_.push_back(&value);
    if (value.is_structured())
      for (Json& item : value) collect(item);
  }

  Json other_than(const Json& value) {
    static const Json words = {"f32", "f16", "bf16", "i32", "input", "parameter", "constant", "state", "rows", "w", ""};
    static const Json fractions = {0.0, 0.5, 1.0, -1.0, 1e-40, 1e30, 1e300};
    if (value.is_boolean()) return !value.get<bool>();
    if (value.is_string()) return pick(words);
    if (value.is_number_float()) return pick(fractions);
    const int64_t near = static_cast<int64_t>(random_() % 3) - 1, power = int64_t{1} << random_() % 63;
    return pick(Json{random_() % 4, random_() % 10, random_() % 70, near, power + near, -power, nullptr});
  }

  /// So that sizes or types that must agree still do.
  void replace_all(const Json& old, const Json& replacement) {
    for (Json& source : description_["sources"])
      for (Json& value : source) {
        if (value == old) value = replacement;
        if (value.is_array()) std::replace(value.begin(), value.end(), old, replacement);
      }
  }

  void resize(Json& list) {
    if (list.empty() || random_() % 2) return list.push_back(list.empty() ? Json(1) : Json(pick(list)));
    list.erase(random_() % list.size());
  }

  /// One of any seed, on any variables, and an output that is likely to be its own.
  void add_node() {
    Json node = pick(pick(descriptions())["nodes"]);
    size_t count = description_["sources"].size();
    for (Json& earlier : description_["nodes"]) count += earlier["op"] == "pack" ? 4 : 1;
    for (Json& input : node["inputs"])
      if (!input.is_null()) input = random_() % 2 ? count - 1 : random_() % (count + 1);
    description_["nodes"].push_back(node);
    description_["outputs"].push_back({{"name", fmt::format("y{}", count)}, {"variable", count}});
  }

  Json& description_;
  std::minstd_rand random_;
  std::vector<Json*> places_;
};

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> texts;
  for (const Json& description : descriptions()) texts.push_back(description.dump());
  return texts;
}

void try_input(std::string_view input) {
  const Json description = parse_json(input);
  const auto symbols = field<uint16_t>(description, "symbols");
  Tensors stored, inputs;
  for (const Json& source : field(description, "sources")) {
    const auto role = field<std::string>(source, "role"), name = field<std::string>(source, "name");
    if (role != "state") (role == "input" ? inputs[name] : stored[role + "/" + name]) = values_for(source, symbols);
  }
  const std::filesystem::path path = write_engine(input, stored);

  const Engine engine(path, 1);
  static const Context context("cpu", {.threads = 1});
  // With a buffer of its own for each value, the sanitizer sees a kernel leave it.
  Program program =
      compile(engine.graph, context, engine.weights, {.memory_limit = memory_limit, .arena = ArenaMode::separate});
  SymbolValues sizes;
  for (const Variable variable : engine.graph.variables(Role::input))
    for (const Dim& dim : variable.shape()) sizes[dim.symbol] = std::max<int64_t>(symbols, 1);
  require(program.summarize(sizes).unshared_bytes <= memory_limit, "too large for a quick run");
  program.run(inputs);
  Model::load(path, {.device = "cpu", .threads = 1, .memory_limit = memory_limit}).forward(inputs);
}

}  // namespace weft::fuzzing

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* bytes, size_t size, size_t room, unsigned seed) {
  constexpr unsigned one_in = 16;
  if (seed % one_in == 0) return LLVMFuzzerMutate(bytes, size, room);
  try {
    weft::Json description = weft::Json::parse(bytes, bytes + size);
    for (unsigned step = 0; step <= seed % 3; ++step) weft::fuzzing::Mutator(description, seed + step * 7919).change();
    const std::string text = description.dump();
    return text.copy(reinterpret_cast<char*>(bytes), room);
  } catch (const std::exception&) {  // It is no description.
    return LLVMFuzzerMutate(bytes, size, room);
  }
}
