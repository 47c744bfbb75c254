// Settles layouts, binds kernels, records lifetimes, and runs the result.
#include "weft/graph/plan.h"

#include <algorithm>
#include <utility>

#include "weft/graph/order.h"
#include "weft/graph/profile.h"
#include "weft/runtime/require.h"
#include "weft/runtime/stopwatch.h"

namespace weft {
namespace {

/// Where each root seems to lie until the plan is placed. Nothing is read there.
void* const unplaced = reinterpret_cast<void*>(buffer_alignment);  // NOLINT(performance-no-int-to-ptr)

/// The bytes from a view's first element to the end of its last.
size_t extent(const TensorView& view) {
  if (view.elements() == 0) return 0;
  int64_t last = 0;
  for (int axis = 0; axis < view.shape.rank(); ++axis) last += (view.shape[axis] - 1) * view.strides[axis];
  return (last + 1) * size_of(view.dtype);
}

bool has_layout(const TensorView& view, Layout layout) {
  const std::optional<int64_t> stride = view.row_stride();
  switch (layout) {
    case Layout::contiguous: return view.contiguous();
    case Layout::rows: return stride >= view.width();
    case Layout::repeated_rows: return stride.has_value();
    case Layout::matrix:
      return stride >= view.width() || (view.shape.rank() == 2 && has_layout(view.transpose(0, 1), Layout::rows));
    default: return true;
  }
}

/// The names of the parameters of two or more dimensions that `constant` is made from.
std::vector<std::string_view> matrices_in(Variable constant) {
  std::vector sources{constant};
  for (const Node* node : inputs_first({constant.producer()}))
    std::ranges::copy(node->inputs, std::back_inserter(sources));
  std::vector<std::string_view> names;
  for (const Variable source : sources)
    if (source && !source.producer() && !source.values() && source.shape().rank() > 1) names.push_back(source.name());
  return names;
}

/// A fused node has the scope of the last op that went into it, so its weights tell better which layer it is.
std::string layer_of(const Node* node) {
  if (!node) return "";
  std::vector<std::string_view> matrices;
  for (const Variable input : node->inputs)
    if (input && input.is_constant() && matrices.empty()) matrices = matrices_in(input);
  if (matrices.empty() || !matrices[0].starts_with(node->scope)) return node->scope;
  const std::string layer(matrices[0].substr(0, matrices[0].rfind('.')));
  return matrices.size() == 1 ? layer : fmt::format("{} and {} more", layer, matrices.size() - 1);
}

constexpr const char* copy_name = "copy";

Kernel bind_copy(const Operands&) {
  return {[](const Operands& operands) { operands.context.copy(operands.inputs[0], operands.outputs[0]); }};
}

}  // namespace

Plan::Plan(const Context& context, const Work& work, const SymbolValues& capacities)
    : context_(context), capacities_(capacities) {
  add_inputs(work);
  Nodes pending(work.nodes.begin(), work.nodes.end());
  for (const Node* node : work.nodes) {
    pending.erase(node);
    within(node->scope, [&] { add_node(*node, work, pending); });
  }
  for (const Variable output : work.outputs) {
    const int value = value_of(output, work);
    const bool usable = values_[value].block && values_[value].view.contiguous();
    outputs_.push_back(usable ? value : copy_of(value, output.producer()));
  }
  for (const int value : outputs_) keep_until(value, now());
  placement_ = place(blocks_);
}

int Plan::add_root(DType dtype, const Shape& shape, int64_t row_alignment) {
  // Kernels count tokens, sequences and indices in 32 bits, and each has an i32 somewhere.
  require(dtype != i32 || shape.elements() <= INT32_MAX, "a tensor of i32 has shape {}, past the limit of {} elements",
          shape, INT32_MAX);
  Shape padded = shape;
  if (!padded.empty()) padded.back() = round_up(padded.back(), row_alignment);
  values_.push_back({{unplaced, dtype, shape, context_.device(), row_major_strides(padded)}, std::ssize(blocks_)});
  blocks_.push_back({padded.elements() * size_of(dtype), now(), now()});
  return std::ssize(values_) - 1;
}

int Plan::add_view(int ancestor, const TensorView& view) {
  Value value = values_[ancestor];
  if (value.block) {
    const size_t offset = static_cast<std::byte*>(view.data) - static_cast<std::byte*>(value.view.data);
    const int born = blocks_[*value.block].first;
    blocks_.push_back({.size = extent(view), .first = born, .last = born, .ancestor = value.block, .offset = offset});
    value.block = std::ssize(blocks_) - 1;
  }
  value.view = view;
  values_.push_back(std::move(value));
  return std::ssize(values_) - 1;
}

void Plan::add_inputs(const Work& work) {
  const auto room_for = [&](Variable input) { return round_up(input.shape().resolve(capacities_).elements(), 4); };
  int64_t count = 0;
  for (const Variable input : work.inputs) count += input.dtype() == i32 ? room_for(input) : 0;
  integers_ = add_root(i32, {count});
  values_[integers_].settled = true;  // A copy from the host fills it, and no kernel starts before such a copy ends.

  int64_t used = 0;
  for (const Variable input : work.inputs) {
    const Shape shape = input.shape().resolve(capacities_);
    if (input.dtype() == i32) {
      inputs_.push_back(add_view(integers_, {static_cast<int32_t*>(unplaced) + used, i32, shape, context_.device()}));
      used += room_for(input);
    } else {
      inputs_.push_back(add_root(input.dtype(), shape));
    }
    value_of_variable_[input.id()] = inputs_.back();
    values_.back().origin = input;
  }
}

int Plan::value_of(Variable variable, const Work& work) {
  if (!variable) return -1;
  const auto [entry, is_new] = value_of_variable_.emplace(variable.id(), std::ssize(values_));
  // The last launch may still be writing state, unless the copy of the integers stands between the two.
  if (is_new)
    values_.push_back({work.outside(variable), {}, variable.is_constant() || integers().elements() > 0, variable});
  return entry->second;
}

int Plan::copy_of(int value, const Node* node) {
  const TensorView view = values_[value].view;
  const int copy = add_root(view.dtype, view.shape);
  add_step(node, copy_name, {value}, {copy}, bind_copy);
  return copy;
}

int Plan::in_layout(int value, Layout layout, const Node* node) {
  return value < 0 || has_layout(values_[value].view, layout) ? value : copy_of(value, node);
}

int Plan::add_output(Variable output) {
  if (const auto early = value_of_variable_.find(output.id()); early != value_of_variable_.end()) return early->second;
  const Op& op = *output.producer()->op;
  const Shape shape = output.shape().resolve(capacities_);
  // A constant is folded by a plan of its own, which does not hold its reader.
  if (!op.writes_rows() || output.users().size() != 1 || output.is_constant())
    return add_root(output.dtype(), shape, op.row_alignment());

  const Node& reader = *output.users()[0];
  const int index = std::ranges::find(reader.inputs, output) - reader.inputs.begin();
  const TensorView whole{unplaced, output.dtype(), reader.outputs[0].shape().resolve(capacities_), context_.device()};
  const std::optional<TensorView> part = reader.op->part_for(index, whole);
  if (!part || !has_layout(*part, Layout::rows)) return add_root(output.dtype(), shape);
  return add_view(value_of_variable_[reader.outputs[0].id()] = add_output(reader.outputs[0]), *part);
}

/// Where a rewrite has moved a reader of state past `writer`, or an output is an old version, that one gets a copy.
void Plan::preserve(Variable version, const Node& writer, const Work& work, const Nodes& pending) {
  for (std::vector parts{version}; !parts.empty();) {
    const Variable part = parts.back();
    parts.pop_back();
    bool is_read_later = part.is_output() || std::ranges::count(writer.inputs, part) > (part == version ? 1 : 0);
    for (const Node* user : part.users())
      if (pending.contains(user))
        is_read_later = true;
      else if (user->as<ViewOp>())
        parts.push_back(user->outputs[0]);
    if (is_read_later) value_of_variable_[part.id()] = copy_of(value_of(part, work), &writer);
  }
}

void Plan::add_node(const Node& node, const Work& work, const Nodes& pending) {
  if (const auto* op = node.as<ViewOp>()) {
    const Shape shape = node.outputs[0].shape().resolve(capacities_);
    int source = value_of(node.inputs[0], work);
    if (!op->view(values_[source].view, shape)) source = copy_of(source, &node);
    value_of_variable_[node.outputs[0].id()] = add_view(source, op->view(values_[source].view, shape).value());
    return;
  }

  std::vector<int> inputs(node.inputs.size(), -1), outputs;
  for (int output = 0; output < std::ssize(node.outputs); ++output)
    if (const auto updated = node.op->updates(output)) {
      inputs[*updated] = value_of(node.inputs[*updated], work);
      preserve(node.inputs[*updated], node, work, pending);
    }
  for (int i = 0; i < std::ssize(inputs); ++i)
    if (inputs[i] < 0) inputs[i] = in_layout(value_of(node.inputs[i], work), node.op->accepts(i), &node);
  for (const Variable output : node.outputs) {
    if (const auto updated = node.op->updates(std::ssize(outputs))) {
      outputs.push_back(std::ssize(values_));
      values_.push_back({.view = values_[inputs[*updated]].view, .origin = values_[inputs[*updated]].origin});
    } else {
      outputs.push_back(add_output(output));
    }
    value_of_variable_[output.id()] = outputs.back();
    values_[outputs.back()].settled = node.op->settles();
  }
  add_step(&node, node.op->name(), inputs, outputs, [&](const Operands& operands) { return node.op->bind(operands); });
}

void Plan::add_step(const Node* node, std::string name, std::vector<int> inputs, std::vector<int> outputs,
                    const std::function<Kernel(const Operands&)>& bind) {
  Step step{node, std::move(name), std::move(inputs), std::move(outputs), -1, {}, {context_}};
  for (const int input : step.inputs) keep_until(input, now());
  fill_operands(step);
  step.kernel = bind(step.operands);
  if (const int64_t bytes = step.kernel.scratch_bytes) step.scratch = add_root(DType::u8, {bytes});
  steps_.push_back(std::move(step));
}

void Plan::keep_until(int value, int step) {
  if (value >= 0 && values_[value].block) blocks_[*values_[value].block].last = step;
}

void Plan::fill_operands(Step& step) const {
  Operands& operands = step.operands;
  operands.inputs.clear(), operands.outputs.clear(), operands.settled.clear();
  for (const int input : step.inputs) {
    operands.inputs.push_back(input < 0 ? TensorView() : values_[input].view);
    operands.settled.push_back(input < 0 || values_[input].settled);
  }
  for (const int output : step.outputs) operands.outputs.push_back(values_[output].view);
  if (step.scratch >= 0) operands.scratch = static_cast<std::byte*>(values_[step.scratch].view.data);
}

void Plan::set_addresses(const std::function<std::byte*(int block)>& address) {
  for (Value& value : values_)
    if (value.block) value.view.data = address(*value.block);
  for (Step& step : steps_) fill_operands(step);
}

void Plan::place_in(std::byte* arena) {
  set_addresses([&](int block) { return arena + placement_.offsets[block]; });
}

void Plan::place_apart() {
  std::vector<std::byte*> addresses;
  for (const Block& block : blocks_) {
    if (!block.ancestor) separate_.emplace_back(context_.device(), block.size);
    addresses.push_back(block.ancestor ? addresses[*block.ancestor] + block.offset : separate_.back().data());
  }
  set_addresses([&](int block) { return addresses[block]; });
}

void Plan::enqueue() const {
  for (const Step& step : steps_) step.kernel.run(step.operands);
}

void Plan::run() {
  if (!context_.device().is_cuda() || steps_.empty() || !std::exchange(has_run_, true)) return enqueue();
  if (!replay_) replay_ = cuda::capture(context_.stream(), [this] { enqueue(); });
  cuda::launch(replay_.get(), context_.stream());
}

void Plan::run(Profile& profile) {
  for (const Step& step : steps_) {
    const Operands& operands = step.operands;
    const TensorView& output = operands.outputs[0];
    const Cost cost = step.name == copy_name
                          ? Cost{.bytes = distinct_bytes(operands.inputs[0]) + distinct_bytes(output)}
                          : step.node->op->cost(operands);
    const double seconds = time_alone(context_, [&] { step.kernel.run(operands); });
    profile.record({layer_of(step.node), step.name, context_.device(),
                    cost.factors.value_or((operands.inputs.empty() ? output : operands.inputs[0]).dtype), output.shape,
                    1, seconds, cost});
  }
}

PlanSummary::Operand Plan::describe(int value, std::span<const int> regions) const {
  const auto& [view, block, settled, origin] = values_[value];
  PlanSummary::Operand operand{.dtype = view.dtype, .shape = view.shape};
  if (block) operand.region = regions[*block];
  if (origin) operand.role = origin.is_constant() ? Role::parameter : origin.role(), operand.name = origin.name();
  return operand;
}

PlanSummary Plan::summary() const {
  PlanSummary summary{
      .capacities = capacities_, .arena_bytes = placement_.size, .peak_live_bytes = placement_.peak_live};
  std::vector<int> regions;  // For each block. A view lies in its ancestor's, and keeps that alive.
  for (const Block& block : blocks_) {
    if (!block.ancestor) {
      summary.regions.push_back({placement_.offsets[regions.size()], block.size, block.first, block.last});
      summary.unshared_bytes += block.size;
    }
    regions.push_back(block.ancestor ? regions[*block.ancestor] : std::ssize(summary.regions) - 1);
    int& last = summary.regions[regions.back()].last;
    last = std::max(last, block.last);
  }

  for (const Step& step : steps_) {
    const auto& [view, block, settled, origin] = values_[step.outputs[0]];
    PlanSummary::Step& entry = summary.steps.emplace_back(
        PlanSummary::Step{layer_of(step.node), step.name, view.dtype, view.shape,
                          block ? placement_.offsets[*block] : 0, block ? blocks_[*block].size : 0});
    for (const int input : step.inputs)
      if (input >= 0) entry.inputs.push_back(describe(input, regions));
    for (const int output : step.outputs) entry.outputs.push_back(describe(output, regions));
    if (step.scratch >= 0) entry.scratch = describe(step.scratch, regions).region;
  }
  for (const int output : outputs_) summary.outputs.push_back(describe(output, regions));
  return summary;
}

}  // namespace weft
