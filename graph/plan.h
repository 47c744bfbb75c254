// A graph at fixed capacities: a kernel for each node, and an offset for each value.
#pragma once

#include <map>
#include <unordered_set>

#include "weft/graph/graph.h"
#include "weft/graph/plan_summary.h"
#include "weft/memory/planner.h"

namespace weft {

class Profile;

/// What to plan.
struct Work {
  std::vector<const Node*> nodes;  ///< In order.
  std::vector<Variable> inputs, outputs;
  /// The memory of a constant or of state, which lies outside the arena.
  std::function<TensorView(Variable)> outside;
};

class Plan {
 public:
  Plan(const Context& context, const Work& work, const SymbolValues& capacities);

  size_t arena_bytes() const { return placement_.size; }
  /// Gives the values their addresses. One of the two is called, once, before the plan runs.
  void place_in(std::byte* arena);
  void place_apart();

  // Contiguous, and in the order of the Work.
  const TensorView& input(int index) const { return values_[inputs_[index]].view; }
  const TensorView& output(int index) const { return values_[outputs_[index]].view; }
  /// The i32 inputs are parts of this one array, so that one copy fills them all.
  const TensorView& integers() const { return values_[integers_].view; }

  /// Queues the kernels. On a GPU they are captured the second time, and replayed from then on.
  void run();
  /// Runs the kernels one at a time, and records each.
  void run(Profile& profile);

  PlanSummary summary() const;

 private:
  using Nodes = std::unordered_set<const Node*>;

  struct Value {
    TensorView view;
    std::optional<int> block;  // None outside the arena.
    bool settled = false;      // It is whole before any step that reads it starts.
    Variable origin;           // The input, constant or state that it is a part of, if any.
  };

  struct Step {
    const Node* node;
    std::string name;
    std::vector<int> inputs, outputs;  // Values; -1 for an absent input.
    int scratch = -1;
    Kernel kernel;
    Operands operands;
  };

  int now() const { return static_cast<int>(steps_.size()); }
  int add_root(DType dtype, const Shape& shape, int64_t row_alignment = 1);
  int add_view(int ancestor, const TensorView& view);
  void add_inputs(const Work& work);
  int add_output(Variable output);
  void preserve(Variable version, const Node& writer, const Work& work, const Nodes& pending);
  void add_node(const Node& node, const Work& work, const Nodes& pending);
  void add_step(const Node* node, std::string name, std::vector<int> inputs, std::vector<int> outputs,
                const std::function<Kernel(const Operands&)>& bind);
  int value_of(Variable variable, const Work& work);
  int copy_of(int value, const Node* node);
  int in_layout(int value, Layout layout, const Node* node);
  void keep_until(int value, int step);
  void fill_operands(Step& step) const;
  void set_addresses(const std::function<std::byte*(int block)>& address);
  void enqueue() const;
  PlanSummary::Operand describe(int value, std::span<const int> regions) const;

  Context context_;
  SymbolValues capacities_;
  std::vector<Value> values_;
  std::map<int, int> value_of_variable_;
  std::vector<Block> blocks_;
  std::vector<Step> steps_;
  std::vector<int> inputs_, outputs_;
  int integers_ = 0;
  Placement placement_;
  std::vector<Buffer> separate_;
  bool has_run_ = false;
  std::shared_ptr<CUgraphExec_st> replay_;
};

}  // namespace weft
