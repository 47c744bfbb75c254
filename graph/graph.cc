// Building, ordering and editing a graph.
#include "weft/graph/graph.h"

#include <algorithm>
#include <utility>

#include "weft/runtime/require.h"

namespace weft {

struct Variable::Record {
  Role role;
  Type type;
  std::string name;
  bool constant = false;
  bool overwritten = false;  // State of which there is a later version.
  std::optional<Tensor> values;
  const Node* producer = nullptr;
  std::vector<const Node*> users;
};

Graph& Variable::graph() const {
  require(graph_, "a variable is empty");
  return *graph_;
}

Variable::Record& Variable::record() const { return *graph().records_[id_]; }
const Type& Variable::type() const { return record().type; }
Role Variable::role() const { return record().role; }
const std::string& Variable::name() const { return record().name; }
bool Variable::is_constant() const { return record().constant; }
const Tensor* Variable::values() const { return record().values ? &*record().values : nullptr; }
const Node* Variable::producer() const { return record().producer; }
const std::vector<const Node*>& Variable::users() const { return record().users; }
bool Variable::is_output() const { return std::ranges::count(graph().outputs(), *this, &Output::variable); }

bool Node::writes_state() const { return std::ranges::count(outputs, Role::state, &Variable::role); }

Graph::Graph() = default;
Graph::~Graph() = default;

Graph::Graph(const Graph& other) : nodes_(other.nodes_), named_(other.named_), outputs_(other.outputs_) {
  for (const auto& original : other.records_) {
    auto& record = *records_.emplace_back(std::make_unique<Variable::Record>(*original));
    if (record.producer) record.producer = &nodes_[record.producer->id];
    for (const Node*& user : record.users) user = &nodes_[user->id];
  }
  for (Node& node : nodes_)
    for (auto* variables : {&node.inputs, &node.outputs})
      for (Variable& variable : *variables) variable = counterpart(variable);
  for (Output& output : outputs_) output.variable = counterpart(output.variable);
}

Variable Graph::create(Role role, Type type, std::string name) {
  const DType dtype = type.dtype;
  const bool is_quantized = role == Role::computed && (dtype == DType::i8 || dtype == DType::u8);
  require(dtype == f32 || dtype == f16 || dtype == bf16 || dtype == i32 || is_quantized,
          "a graph computes with f32, f16, bf16 and i32, not {}", dtype);
  Shape sizes;
  for (const Dim& dim : type.shape) sizes.push_back(dim.size);
  require(sizes.elements() > 0, "shape {} is empty", type.shape);
  records_.push_back(std::make_unique<Variable::Record>(
      Variable::Record{role, std::move(type), std::move(name), role == Role::parameter}));
  return {this, variable_count() - 1};
}

Variable Graph::declare(Role role, const std::string& name, Type type) {
  if (const auto found = named_.find({role, name}); found != named_.end()) {
    const Variable known(this, found->second);
    require(known.type() == type, "'{}' is declared as both {} and {}", name, known.type(), type);
    return known;
  }
  const Variable variable = within(name, [&] { return create(role, std::move(type), name); });
  named_[{role, name}] = variable.id();
  return variable;
}

Variable Graph::input(const std::string& name, DType dtype, Dims shape) {
  return declare(Role::input, name, {dtype, std::move(shape)});
}

Variable Graph::parameter(std::string_view name, DType dtype, const Shape& shape) {
  return shared_parameter(path(name), dtype, shape);
}

Variable Graph::shared_parameter(const std::string& path, DType dtype, const Shape& shape) {
  return declare(Role::parameter, path, {dtype, shape});
}

Variable Graph::constant(Tensor values, std::optional<DType> dtype) {
  const Variable variable = create(Role::parameter, {dtype.value_or(values.dtype), values.shape}, "");
  variable.record().values = std::move(values);
  return variable;
}

Variable Graph::state(std::string_view name, DType dtype, Dims shape) {
  require(shape.empty() || std::all_of(shape.begin() + 1, shape.end(), std::mem_fn(&Dim::fixed)),
          "state '{}' has shape {}, but only its first dimension may be a symbol", name, shape);
  return declare(Role::state, path(name), {dtype, std::move(shape)});
}

void Graph::output(const std::string& name, Variable variable) {
  require(&variable.graph() == this, "output '{}' belongs to another graph", name);
  require(!std::ranges::count(outputs_, name, &Output::name), "there are two outputs named '{}'", name);
  outputs_.push_back({name, variable});
}

std::vector<Variable> Graph::add(std::shared_ptr<const Op> op, std::vector<Variable> inputs) {
  bool constant = !inputs.empty();
  for (Variable input : inputs) {
    if (!input) continue;
    require(&input.graph() == this, "{}: an input belongs to another graph", op->name());
    constant &= input.is_constant();
    while (input.producer() && input.producer()->as<ViewOp>()) input = input.producer()->inputs[0];
    require(edited_place_ || !input.record().overwritten, "{}: it reads a version of '{}' that has been overwritten",
            op->name(), input.name());
  }
  std::vector<Type> types = op->infer(inputs);

  std::vector<Variable> outputs;
  for (Type& type : types) {
    constant &= type.shape.fixed();
    const std::optional<int> updated = op->updates(std::ssize(outputs));
    const Variable old = updated ? inputs.at(*updated) : Variable();
    require(!old || (old.role() == Role::state && old.type() == type), "{}: it can write only to state", op->name());
    outputs.push_back(create(old ? Role::state : Role::computed, std::move(type), old ? old.name() : ""));
    if (!old) continue;
    old.record().overwritten = true;
    named_[{Role::state, old.name()}] = outputs.back().id();
  }

  const int id = std::ssize(nodes_);
  const Node& node =
      nodes_.emplace_back(Node{std::move(op), std::move(inputs), outputs, scope_, id, edited_place_.value_or(id)});
  for (const Variable input : node.inputs)
    if (input) input.record().users.push_back(&node);
  for (const Variable output : outputs) {
    output.record().producer = &node;
    output.record().constant = constant;
  }
  return outputs;
}

Variable Graph::scoped(std::string_view name, const std::function<Variable()>& body) {
  struct Restore {
    std::string &scope, outer;
    ~Restore() { scope = std::move(outer); }
  } restore{scope_, std::exchange(scope_, path(name))};
  error_has_path_ = false;
  try {
    return body();
  } catch (const Error& error) {
    if (scope_.empty() || std::exchange(error_has_path_, true)) throw;
    fail("{}: {}", scope_, error.what());
  }
}

std::string Graph::path(std::string_view name) const {
  return fmt::format("{}{}{}", scope_, scope_.empty() || name.empty() ? "" : ".", name);
}

int Graph::variable_count() const { return std::ssize(records_); }

std::vector<Variable> Graph::variables(Role role) const {
  std::vector<Variable> found;
  for (int id = 0; id < variable_count(); ++id)
    if (records_[id]->role == role) found.push_back({const_cast<Graph*>(this), id});
  return found;
}

namespace {

/// `starts` and all that they depend on, each after its inputs. A loop, since a deep graph would overflow the stack.
std::vector<const Node*> with_dependencies(const std::vector<const Node*>& starts, size_t node_count) {
  std::vector<const Node*> order;
  std::vector<bool> seen(node_count);
  std::vector<std::pair<const Node*, size_t>> path;  // A node, and how many of its inputs have been visited.
  const auto visit = [&](const Node* node) {
    if (!node || seen[node->id]) return;
    seen[node->id] = true;
    path.emplace_back(node, 0);
  };
  for (const Node* start : starts)
    for (visit(start); !path.empty();) {
      auto& [node, visited] = path.back();
      if (visited == node->inputs.size()) {
        order.push_back(node);
        path.pop_back();
      } else if (const Variable input = node->inputs[visited++]) {
        visit(input.producer());
      }
    }
  return order;
}

/// The same, by their places where that is possible. So a read of state stays ahead of the write that follows it.
std::vector<const Node*> in_order(const std::vector<const Node*>& ends, size_t node_count) {
  std::vector<const Node*> needed = with_dependencies(ends, node_count);
  std::ranges::stable_sort(needed, {}, &Node::place);
  return with_dependencies(needed, node_count);
}

}  // namespace

std::vector<const Node*> Graph::schedule() const {
  std::vector<const Node*> ends;
  for (const Output& output : outputs_) ends.push_back(output.variable.producer());
  for (const Node& node : nodes_)
    if (!node.removed && node.writes_state()) ends.push_back(&node);
  return in_order(ends, nodes_.size());
}

std::vector<const Node*> Graph::dependencies(Variable variable) const {
  return in_order({variable.producer()}, nodes_.size());
}

void Graph::edit_at(const Node* node) {
  edited_place_ = node ? std::optional(node->place) : std::nullopt;
  scope_ = node ? node->scope : "";
}

void Graph::unfreeze(Variable parameter) {
  if (!std::exchange(parameter.record().constant, false)) return;
  for (const Node* user : parameter.users())
    for (const Variable output : user->outputs) unfreeze(output);
}

void Graph::replace(Variable old, Variable replacement) {
  require(old.type() == replacement.type(), "a rewrite turns {} into {}", old.type(), replacement.type());
  for (const Node* user : std::exchange(old.record().users, {})) {
    *std::ranges::find(nodes_[user->id].inputs, old) = replacement;
    replacement.record().users.push_back(user);
  }
  for (Output& output : outputs_)
    if (output.variable == old) output.variable = replacement;
  remove_if_unused(old.producer());
}

void Graph::prune() {
  for (const Node& node : nodes_) remove_if_unused(&node);
}

void Graph::remove_if_unused(const Node* start) {
  const auto unused = [](Variable output) { return output.users().empty() && !output.is_output(); };
  for (std::vector<const Node*> pending{start}; !pending.empty();) {
    const Node* node = pending.back();
    pending.pop_back();
    if (!node || node->removed || node->writes_state() || !std::ranges::all_of(node->outputs, unused)) continue;
    nodes_[node->id].removed = true;
    for (const Variable input : node->inputs) {
      if (!input) continue;
      std::erase(input.record().users, node);
      pending.push_back(input.producer());
    }
  }
}

}  // namespace weft
