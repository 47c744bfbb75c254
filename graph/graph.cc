// Building, ordering and editing a graph.
#include "weft/graph/graph.h"

#include <algorithm>
#include <utility>

#include "weft/graph/order.h"
#include "weft/runtime/require.h"

namespace weft {

struct Variable::Record {
  Role role;
  Type type;
  std::string name;
  bool constant = false;
  bool overwritten = false;  // State of which there is a later version.
  bool is_output = false;
  std::optional<int> ancestor;  // What it is a view of, through any number of views.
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
bool Variable::is_output() const { return record().is_output; }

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
  variable.record().is_output = true;
}

std::vector<Variable> Graph::add(std::shared_ptr<const Op> op, std::vector<Variable> inputs) {
  bool constant = !inputs.empty();
  for (const Variable input : inputs) {
    if (!input) continue;
    require(&input.graph() == this, "{}: an input belongs to another graph", op->name());
    constant &= input.is_constant();
    const Variable::Record& read = *records_[input.record().ancestor.value_or(input.id())];
    require(edited_place_ || !read.overwritten, "{}: it reads a version of '{}' that has been overwritten", op->name(),
            read.name);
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
    if (node.as<ViewOp>()) output.record().ancestor = node.inputs[0].record().ancestor.value_or(node.inputs[0].id());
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

/// `ends` and all that they depend on, by their places where their inputs allow.
std::vector<const Node*> in_order(const std::vector<const Node*>& ends) {
  std::vector<const Node*> needed = inputs_first(ends);
  std::ranges::stable_sort(needed, {}, &Node::place);
  return inputs_first(needed);
}

}  // namespace

std::vector<const Node*> Graph::schedule() const {
  std::vector<const Node*> ends;
  for (const Output& output : outputs_) ends.push_back(output.variable.producer());
  for (const Node& node : nodes_)
    if (!node.removed && node.writes_state()) ends.push_back(&node);
  return in_order(ends);
}

std::vector<const Node*> Graph::dependencies(Variable variable) const { return in_order({variable.producer()}); }

void Graph::edit_at(const Node* node) {
  edited_place_ = node ? std::optional(node->place) : std::nullopt;
  scope_ = node ? node->scope : "";
}

void Graph::unfreeze(Variable parameter) {
  for (std::vector pending{parameter}; !pending.empty();) {
    Variable::Record& record = pending.back().record();
    pending.pop_back();
    if (!std::exchange(record.constant, false)) continue;
    for (const Node* user : record.users) std::ranges::copy(user->outputs, std::back_inserter(pending));
  }
}

void Graph::replace(Variable old, Variable replacement) {
  require(old.type() == replacement.type(), "a rewrite turns {} into {}", old.type(), replacement.type());
  for (const Node* user : std::exchange(old.record().users, {})) {
    *std::ranges::find(nodes_[user->id].inputs, old) = replacement;
    replacement.record().users.push_back(user);
  }
  if (std::exchange(old.record().is_output, false)) {
    replacement.record().is_output = true;
    for (Output& output : outputs_)
      if (output.variable == old) output.variable = replacement;
  }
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
