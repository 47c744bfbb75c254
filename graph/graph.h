// Variables, and the graph of ops that connects them. Building one touches no device.
#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "weft/graph/op.h"
#include "weft/memory/tensor.h"

namespace weft {

class Graph;
struct Node;

enum class Role {
  input,
  parameter,  ///< Its values come from the Weights, by name, or from the graph itself.
  state,      ///< It outlives a run, and is shared by name among the graphs of one executor.
  computed,
};

/// A handle on one value of a graph, valid while the graph stays where it is. An empty one is an absent input.
class Variable {
 public:
  Variable() = default;

  explicit operator bool() const { return graph_ != nullptr; }
  bool operator==(const Variable&) const = default;

  Graph& graph() const;
  /// Counts from 0 in the order of creation.
  int id() const { return id_; }

  const Type& type() const;
  DType dtype() const { return type().dtype; }
  const Dims& shape() const { return type().shape; }
  int64_t width() const { return shape().width(); }

  Role role() const;
  /// The full name of an input, a parameter or state.
  const std::string& name() const;
  /// Whether it depends on parameters alone, and so is computed once.
  bool is_constant() const;
  /// The values of a variable made by `Graph::constant`, or else null.
  const Tensor* values() const;

  const Node* producer() const;
  /// The nodes that read it, each once for each time that it does.
  const std::vector<const Node*>& users() const;
  bool is_output() const;

 private:
  friend class Graph;
  struct Record;

  Variable(Graph* graph, int id) : graph_(graph), id_(id) {}
  Record& record() const;

  Graph* graph_ = nullptr;
  int id_ = -1;
};

/// One use of an op.
struct Node {
  std::shared_ptr<const Op> op;
  std::vector<Variable> inputs, outputs;
  std::string scope;  ///< The path of the layer that added it.
  int id = 0;
  int place = 0;  ///< Nodes run in this order where their inputs allow. A rewrite's nodes keep the place of the old.
  bool removed = false;

  /// The op, if it is a `T`.
  template <class T>
  const T* as() const {
    return dynamic_cast<const T*>(op.get());
  }
  bool writes_state() const;
};

struct Output {
  std::string name;
  Variable variable;
};

class Graph {
 public:
  Graph();
  Graph(const Graph& other);
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  /// An input that no output depends on need not be fed.
  Variable input(const std::string& name, DType dtype, Dims shape);
  /// The parameter `name` of the current scope, converted to `dtype`. Asking again gives the same variable.
  Variable parameter(std::string_view name, DType dtype, const Shape& shape);
  /// The same by its full name, whatever the scope: a tied weight.
  Variable shared_parameter(const std::string& path, DType dtype, const Shape& shape);
  /// A parameter that carries its own values, converted to `dtype`.
  Variable constant(Tensor values, std::optional<DType> dtype = std::nullopt);
  /// The latest version of the state `name` of the current scope. It starts as zeros, and its first dimension may be
  /// a symbol that `Executor::reserve` sizes.
  Variable state(std::string_view name, DType dtype, Dims shape);
  void output(const std::string& name, Variable variable);

  /// Adds a node, and returns its outputs.
  std::vector<Variable> add(std::shared_ptr<const Op> op, std::vector<Variable> inputs);
  /// Adds a node of the op `T(attributes...)`, and returns its first output.
  template <class T, class... Attributes>
  Variable add(std::vector<Variable> inputs, Attributes&&... attributes) {
    return add(std::make_shared<T>(std::forward<Attributes>(attributes)...), std::move(inputs)).front();
  }

  /// Calls `body` one level down in the layer tree. An Error leaves it with the innermost path in front.
  Variable scoped(std::string_view name, const std::function<Variable()>& body);
  /// The full name of `name` in the current scope: the names on the way, joined by dots.
  std::string path(std::string_view name = {}) const;

  /// All variables of one role, in the order of creation.
  std::vector<Variable> variables(Role role) const;
  int variable_count() const;
  const std::vector<Output>& outputs() const { return outputs_; }
  /// The nodes that an output or a write of state needs, each after those that it reads.
  std::vector<const Node*> schedule() const;
  /// The nodes that `variable` needs, in the same order.
  std::vector<const Node*> dependencies(Variable variable) const;

  // For rewrites.
  /// Gives the nodes that are added from now on the place and scope of `node`; with null, they go to the end again.
  void edit_at(const Node* node);
  /// Makes a parameter, and all that depends on it, no longer constant: it is about to learn.
  void unfreeze(Variable parameter);
  /// Makes every reader of `old` read `replacement`, and removes the nodes that nothing reads any more.
  void replace(Variable old, Variable replacement);
  /// Removes the nodes that are not in the schedule.
  void prune();
  /// The variable of this graph that stands where `variable` does in the graph that this one was copied from.
  Variable counterpart(Variable variable) { return variable ? Variable(this, variable.id_) : variable; }

 private:
  friend class Variable;

  Variable create(Role role, Type type, std::string name);
  Variable declare(Role role, const std::string& name, Type type);
  void remove_if_unused(const Node* node);

  std::vector<std::unique_ptr<Variable::Record>> records_;
  std::deque<Node> nodes_;
  std::map<std::pair<Role, std::string>, int> named_;
  std::vector<Output> outputs_;
  std::string scope_;
  bool error_has_path_ = false;
  std::optional<int> edited_place_;
};

}  // namespace weft
