// Variables are numbered as they are listed: first the sources, and then the outputs of each node.
#include "weft/models/graph_json.h"

#include <algorithm>
#include <cmath>

#include "weft/formats/byte_reader.h"
#include "weft/formats/json.h"
#include "weft/graph/stored_op.h"

namespace weft {
namespace {

constexpr size_t max_entries = 20'000;  // Nodes, or sources. Planning may take time in the square of the nodes.
constexpr size_t max_ends = 1000;       // Inputs, or outputs.

const Json& list_at(const Json& object, std::string_view key, size_t most = max_entries) {
  const Json& list = field(object, key);
  require(list.is_array(), "{} must be a list", key);
  require(list.size() <= most, "there are more than {} {}", most, key);
  return list;
}

Json describe(const Dims& shape) {
  Json list = Json::array();
  for (const Dim& dim : shape) list.push_back(dim.fixed() ? Json(dim.size) : Json::array({dim.size, dim.symbol}));
  return list;
}

Dims read_dims(const Json& list) {
  require_rank(list.size());
  Dims shape;
  for (const Json& dim : list)
    shape.push_back(dim.is_array() && dim.size() == 2 ? Dim(as<int64_t>(dim[0]), as<std::string>(dim[1]))
                                                      : Dim(as<int64_t>(dim)));
  return shape;
}

Json describe(const Type& type) { return {{"dtype", to_string(type.dtype)}, {"shape", describe(type.shape)}}; }

Type read_type(const Json& entry) {
  return {parse_dtype(field<std::string>(entry, "dtype")), read_dims(list_at(entry, "shape"))};
}

Json describe(const Attributes& attributes) {
  Json object = Json::object();
  for (const auto& [name, attribute] : attributes) {
    const double* number = std::get_if<double>(&attribute);
    require(!number || std::isfinite(*number), "the attribute '{}' is not finite", name);
    object[name] = std::visit(
        []<class T>(const T& value) {
          if constexpr (std::is_same_v<T, Dims>)
            return describe(value);
          else
            return Json(value);
        },
        attribute);
  }
  return object;
}

Attribute read_attribute(const Json& value) {
  if (value.is_array()) return read_dims(value);
  if (value.is_boolean()) return as<bool>(value);
  if (value.is_number_integer()) return as<int64_t>(value);
  if (value.is_number()) return as<double>(value);
  return as<std::string>(value);
}

class Builder {
 public:
  Builder(const Tensors& tensors, Graph& graph) : tensors_(tensors), graph_(graph) {}

  void add_source(const Json& entry) { variables_.push_back(make_source(entry)); }

  /// Returns the node's first output.
  Variable add_node(const Json& entry) {
    StoredNode stored{graph_, {}, {}};
    for (const Json& input : list_at(entry, "inputs", max_ends))
      stored.inputs.push_back(input.is_null() ? Variable() : variable(input));
    require(field(entry, "attributes").is_object(), "attributes must be an object");
    for (const auto& item : field(entry, "attributes").items())
      stored.attributes[item.key()] = within(item.key(), [&] { return read_attribute(item.value()); });
    const auto name = field<std::string>(entry, "op");
    const Node* node =
        graph_.scoped(field<std::string>(entry, "scope"), [&] { return StoredOp::named(name).read(stored); })
            .producer();

    const Json* types = find_field(entry, "outputs");
    require(node && (!types || std::ranges::equal(node->outputs, *types, {}, &Variable::type, read_type)),
            "{} does not give the outputs that are stored for it", name);
    variables_.insert(variables_.end(), node->outputs.begin(), node->outputs.end());
    return node->outputs[0];
  }

  Variable variable(const Json& number) const {
    require(as<size_t>(number) < variables_.size(), "variable {} is read before it is made", as<size_t>(number));
    return variables_[as<size_t>(number)];
  }

  Weights weights;

 private:
  Variable make_source(const Json& entry) {
    const auto role = field<std::string>(entry, "role"), name = field<std::string>(entry, "name");
    const Type type = read_type(entry);
    if (role == "input") require(++inputs_ <= max_ends, "there are more than {} inputs", max_ends);
    if (role == "input") return graph_.input(name, type.dtype, type.shape);
    if (role == "state") return graph_.state(name, type.dtype, type.shape);
    require(role == "parameter" || role == "constant", "'{}' has the unknown role '{}'", name, role);

    const auto found = tensors_.find(role + "/" + name);
    require(found != tensors_.end(), "the {} '{}' has no values", role, name);
    const Tensor& values = found->second;
    require(Dims(values.shape) == type.shape, "the {} '{}' has shape {}, but its values have {}", role, name,
            type.shape, values.shape);
    if (role == "constant") return graph_.constant(values, type.dtype);
    weights.add(name, values);
    return graph_.shared_parameter(name, type.dtype, values.shape);
  }

  const Tensors& tensors_;
  Graph& graph_;
  std::vector<Variable> variables_;
  size_t inputs_ = 0;
};

/// Builds the graph anew as it describes it, so that what would not come back the same is never written.
class Describer {
 public:
  Describer(const Weights& weights, Tensors& tensors) : weights_(weights), tensors_(tensors), copy_(tensors, graph_) {}

  void add_source(Variable source) {
    if (!source || source.producer() || numbers_.contains(source.id())) return;
    const std::string role = source.values()                    ? "constant"
                             : source.role() == Role::parameter ? "parameter"
                             : source.role() == Role::input     ? "input"
                                                                : "state";
    const std::string name = source.values() ? std::to_string(numbers_.size()) : source.name();
    if (source.role() == Role::parameter)
      tensors_[role + "/" + name] = source.values() ? *source.values() : weights_.at(name);
    Json& entry = description["sources"].emplace_back(describe(source.type()));
    entry.update({{"role", role}, {"name", name}});
    copy_.add_source(entry);
    number(source);
  }

  void add_node(const Node& node) {
    const StoredOp& stored = StoredOp::of(*node.op);
    Json inputs = Json::array(), outputs = Json::array();
    for (const Variable input : node.inputs) inputs.push_back(input ? Json(number(input)) : Json());
    for (const Variable output : node.outputs) outputs.push_back(describe(output.type())), number(output);
    const Json& entry = description["nodes"].emplace_back(Json{{"op", stored.name},
                                                               {"scope", node.scope},
                                                               {"inputs", inputs},
                                                               {"attributes", describe(stored.write(*node.op))},
                                                               {"outputs", outputs}});
    const auto present = [](const Node& of) { return std::ranges::count_if(of.inputs, &Variable::operator bool); };
    const Node& again = *within(fmt::format("an engine cannot hold the op '{}'", node.op->name()), [&] {
                           return copy_.add_node(entry);
                         }).producer();
    require(again.op->name() == node.op->name() && present(again) == present(node),
            "an engine cannot hold the op '{}': it would come back as another; save a graph as it was built, with no "
            "gradients and no rewrites",
            node.op->name());
  }

  void add_output(const Output& output) {
    description["outputs"].push_back({{"name", output.name}, {"variable", number(output.variable)}});
  }

  Json description = {{"sources", Json::array()}, {"nodes", Json::array()}, {"outputs", Json::array()}};

 private:
  size_t number(Variable variable) { return numbers_.emplace(variable.id(), numbers_.size()).first->second; }

  const Weights& weights_;
  Tensors& tensors_;
  Graph graph_;
  Builder copy_;
  std::map<int, size_t> numbers_;  // By id.
};

}  // namespace

Json describe_graph(const Graph& graph, const Weights& weights, Tensors& tensors) {
  const std::vector<const Node*> nodes = graph.schedule();
  Describer describer(weights, tensors);
  for (const Variable input : graph.variables(Role::input)) describer.add_source(input);
  for (const Node* node : nodes)
    for (const Variable input : node->inputs) describer.add_source(input);
  for (const Output& output : graph.outputs()) describer.add_source(output.variable);
  for (const Node* node : nodes) describer.add_node(*node);
  for (const Output& output : graph.outputs()) describer.add_output(output);
  for (const char* key : {"sources", "nodes"}) list_at(describer.description, key);
  list_at(describer.description, "outputs", max_ends);
  return std::move(describer.description);
}

Weights build_graph(const Json& description, const Tensors& tensors, Graph& graph) {
  Builder builder(tensors, graph);
  for (const Json& source : list_at(description, "sources")) builder.add_source(source);
  for (int index = 0; const Json& node : list_at(description, "nodes"))
    within(fmt::format("node {}", index++), [&] { builder.add_node(node); });
  for (const Json& output : list_at(description, "outputs", max_ends))
    graph.output(field<std::string>(output, "name"), builder.variable(field(output, "variable")));
  return std::move(builder.weights);
}

}  // namespace weft
