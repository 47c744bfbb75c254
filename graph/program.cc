// Finds the plan for a run's sizes, feeds it and runs it.
#include "weft/graph/program.h"

#include <algorithm>
#include <list>
#include <set>
#include <utility>

#include "weft/graph/constants.h"
#include "weft/graph/symbols.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

bool is_read(Variable variable) { return !variable.users().empty() || variable.is_output(); }

/// The inputs that are read, and for each symbol of `nodes` that none of those has, the first input that gives its
/// size.
std::vector<Variable> needed_inputs(const Graph& graph, const std::vector<const Node*>& nodes) {
  std::set<std::string> unknown;
  for (const Node* node : nodes)
    for (const Variable output : node->outputs)
      for (const Dim& dim : output.shape())
        if (!dim.fixed() && output.role() != Role::state) unknown.insert(dim.symbol);

  std::vector<Variable> inputs = graph.variables(Role::input), needed;
  std::stable_partition(inputs.begin(), inputs.end(), is_read);
  for (const Variable input : inputs) {
    size_t given = 0;
    for (const Dim& dim : input.shape()) given += unknown.erase(dim.symbol);
    if (given > 0 || is_read(input)) needed.push_back(input);
  }
  return needed;
}

/// Ops take a symbol to have one value, but that of state is what was reserved, and that of an input what is fed.
void require_own_symbols(Variable state, std::span<const Variable> inputs) {
  for (const Variable input : inputs)
    for (const Dim& dim : input.shape())
      require(dim.fixed() || !std::ranges::count(state.shape(), dim.symbol, &Dim::symbol),
              "state '{}' cannot have the symbol '{}', since input '{}' does", state.name(), dim.symbol, input.name());
}

}  // namespace

class Program::Runner {
 public:
  Runner(const Graph& original, std::shared_ptr<Executor> executor)
      : executor(std::move(executor)), graph(original), work_(find_work()), symbols_(work_) {
    const std::lock_guard lock(context());
    weights_version_ = this->executor->weights().version();
    for (const Node* node : work_.nodes) std::ranges::for_each(node->inputs, [&](Variable input) { prepare(input); });
    std::ranges::for_each(work_.outputs, [&](Variable output) { prepare(output); });
    context().wait();
  }

  ~Runner() {
    try {
      const std::lock_guard lock(context());
      context().wait();
    } catch (const Error&) {  // The device has failed, and so runs nothing that reads what is freed here.
    }
  }

  std::span<const TensorView> launch(std::span<const Feed> feeds) {
    symbols_.clear();
    for (const Variable input : work_.inputs) symbols_.match(input, feed_for(input, feeds).shape);
    take_up_new_weights();
    Bucket& bucket = find_bucket();
    if (executor->options().arena == ArenaMode::poisoned)
      context().fill(executor->arena_.data(), std::byte{0xff}, executor->arena_.size());
    feed(bucket, feeds);
    const std::shared_ptr<Profile>& profile = executor->options().profile;
    profile ? bucket.plan->run(*profile) : bucket.plan->run();
    for (size_t i = 0; i < work_.outputs.size(); ++i) symbols_.cut_to_live(work_.outputs[i], bucket.outputs[i]);
    return bucket.outputs;
  }

  PlanSummary summarize(const SymbolValues& sizes) {
    symbols_.set(sizes);
    symbols_.capacities();
    PlanSummary summary = make_plan()->summary();
    for (size_t i = 0; i < summary.outputs.size(); ++i) summary.outputs[i].name = graph.outputs()[i].name;
    return summary;
  }

  const Context& context() const { return executor->context(); }

  const std::shared_ptr<Executor> executor;
  Graph graph;

 private:
  static constexpr size_t most_buckets = 256;

  struct Constant {
    Variable variable;
    std::shared_ptr<const Tensor> values;
  };

  struct Bucket {
    std::vector<int64_t> capacities;
    std::unique_ptr<Plan> plan;
    std::vector<TensorView> inputs, outputs;  // Cut to the live rows of the latest run.
    Tensor integers;                          // The host's copy of the plan's.
  };

  Work find_work() {
    graph.prune();
    Work work{.outside = [this](Variable variable) { return memory_of(variable); }};
    std::ranges::copy_if(graph.schedule(), std::back_inserter(work.nodes),
                         [](const Node* node) { return !node->outputs[0].is_constant(); });
    work.inputs = needed_inputs(graph, work.nodes);
    for (const Variable state : graph.variables(Role::state))
      if (!state.producer() && is_read(state)) require_own_symbols(state, work.inputs);
    for (const Output& output : graph.outputs()) work.outputs.push_back(output.variable);
    return work;
  }

  void prepare(Variable variable) {
    if (!variable) return;
    if (variable.is_constant()) constants_.emplace(variable.id(), Constant{variable, materialize(variable, *executor)});
    if (variable.role() == Role::state) executor->declare_state(variable);
  }

  void take_up_new_weights() {
    if (weights_version_ == executor->weights().version()) return;
    for (auto& [id, constant] : constants_) {
      const auto values = materialize(constant.variable, *executor);
      if (values == constant.values) continue;
      context().wait();
      buckets_.clear();
      constant.values = values;
    }
    weights_version_ = executor->weights().version();
  }

  TensorView memory_of(Variable variable) const {
    if (variable.is_constant()) return *constants_.at(variable.id()).values;
    TensorView state = executor->state(variable.name());
    state.shape = variable.shape().resolve(executor->reserved_);
    return state;
  }

  static const TensorView& feed_for(Variable input, std::span<const Feed> feeds) {
    const auto found = std::ranges::find(feeds, input.name(), &Feed::name);
    require(found != feeds.end(), "input '{}' is missing", input.name());
    return found->values;
  }

  std::unique_ptr<Plan> make_plan() const {
    SymbolValues capacities = symbols_.named_capacities();
    capacities.insert(executor->reserved_.begin(), executor->reserved_.end());
    return std::make_unique<Plan>(context(), work_, capacities);
  }

  void drop_outdated_buckets() {
    if (std::exchange(epoch_, executor->epoch_) != executor->epoch_) buckets_.clear();
  }

  Bucket& find_bucket() {
    drop_outdated_buckets();
    const std::vector<int64_t>& capacities = symbols_.capacities();
    if (const auto found = std::ranges::find(buckets_, capacities, &Bucket::capacities); found != buckets_.end()) {
      buckets_.splice(buckets_.begin(), buckets_, found);
      return *found;
    }

    Bucket bucket{capacities, make_plan()};
    Plan& plan = *bucket.plan;
    if (executor->options().arena == ArenaMode::separate) {
      plan.place_apart();
    } else {
      executor->grow_arena(plan.arena_bytes());
      plan.place_in(executor->arena_.data());
    }
    for (size_t i = 0; i < work_.inputs.size(); ++i) bucket.inputs.push_back(plan.input(i));
    for (size_t i = 0; i < work_.outputs.size(); ++i) bucket.outputs.push_back(plan.output(i));
    bucket.integers = Tensor(i32, plan.integers().shape);

    drop_outdated_buckets();
    if (buckets_.size() == most_buckets) {
      context().wait();
      buckets_.pop_back();
    }
    return buckets_.emplace_front(std::move(bucket));
  }

  /// Copies the inputs into the arena, with zeros in their spare rows.
  void feed(Bucket& bucket, std::span<const Feed> feeds) {
    const Plan& plan = *bucket.plan;
    const auto goes_with_integers = [&](int i, const TensorView& values) {
      return plan.input(i).dtype == i32 && !values.device.is_cuda() && values.contiguous();
    };

    const std::span<int32_t> integers = bucket.integers.span<int32_t>();
    std::ranges::fill(integers, 0);
    for (int i = 0; i < std::ssize(work_.inputs); ++i) {
      const TensorView& values = feed_for(work_.inputs[i], feeds);
      if (!goes_with_integers(i, values)) continue;
      const auto offset = static_cast<int32_t*>(plan.input(i).data) - static_cast<int32_t*>(plan.integers().data);
      convert(values.data, values.dtype, &integers[offset], i32, values.elements());
    }
    context().copy(bucket.integers, plan.integers());

    for (int i = 0; i < std::ssize(work_.inputs); ++i) {
      const TensorView& values = feed_for(work_.inputs[i], feeds);
      if (goes_with_integers(i, values)) continue;
      TensorView& live = bucket.inputs[i];
      symbols_.cut_to_live(work_.inputs[i], live);
      context().fill(static_cast<std::byte*>(live.data) + live.bytes(), std::byte{0},
                     plan.input(i).bytes() - live.bytes());
      context().copy(values, live);
      // That copy may be a kernel, and settled inputs must be whole before the first step starts.
      if (live.dtype == i32) context().wait();
    }
  }

  Work work_;
  Symbols symbols_;
  std::map<int, Constant> constants_;  // By variable.
  std::list<Bucket> buckets_;          // The latest used comes first.
  int64_t epoch_ = 0;
  int64_t weights_version_ = 0;
};

Program::Program(const Graph& graph, std::shared_ptr<Executor> executor)
    : runner_(std::make_unique<Runner>(graph, std::move(executor))) {}

Program::Program(Program&&) noexcept = default;
Program& Program::operator=(Program&&) noexcept = default;
Program::~Program() = default;

const Graph& Program::graph() const { return runner_->graph; }
Executor& Program::executor() const { return *runner_->executor; }

std::span<const TensorView> Program::launch(std::span<const Feed> inputs) try {
  return runner_->launch(inputs);
} catch (...) {
  rethrow_translated();
}

std::map<std::string, Tensor> Program::run(const std::map<std::string, Tensor>& inputs) try {
  const std::vector<Variable> known = graph().variables(Role::input);
  std::vector<Feed> feeds;
  for (const auto& [name, values] : inputs) {
    require(std::ranges::count(known, name, &Variable::name), "the graph has no input named '{}'", name);
    feeds.push_back({name, values});
  }

  const Context& context = runner_->context();
  const std::lock_guard lock(context);
  std::map<std::string, Tensor> outputs;
  for (const TensorView& view : launch(feeds)) {
    const std::string& name = graph().outputs()[outputs.size()].name;
    context.copy(view, outputs[name] = Tensor(view.dtype, view.shape));
  }
  context.wait();
  return outputs;
} catch (...) {
  rethrow_translated();
}

PlanSummary Program::summarize(const SymbolValues& sizes) {
  const std::lock_guard lock(runner_->context());
  return runner_->summarize(sizes);
}

}  // namespace weft
