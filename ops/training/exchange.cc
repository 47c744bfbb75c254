// Orders the slices, and adds the ops that mark them.
#include "weft/ops/training/exchange.h"

#include <algorithm>
#include <climits>
#include <numeric>

#include "weft/ops/training/op.h"

namespace weft {
namespace {

// 32 MiB fill the links between GPUs. A smaller buffer is still cut, so that its sum starts early.
constexpr int64_t largest_slice = 8 << 20, fewest_slices = 8;

/// Hands a slice of its input to the other ranks.
struct MarkSlice : Op {
  MarkSlice(std::shared_ptr<AllReduce> all_reduce, size_t turn) : all_reduce(std::move(all_reduce)), turn(turn) {}

  std::string name() const override { return "mark_slice"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override { return {inputs[0].type()}; }
  std::optional<int> updates(int) const override { return 0; }
  Kernel bind(const Operands&) const override {
    return {[this](const Operands&) { all_reduce->mark(turn); }};
  }

  std::shared_ptr<AllReduce> all_reduce;
  size_t turn;
};

}  // namespace

GradientExchange::GradientExchange(const Context& context, const Ranks& ranks, const Graph& graph,
                                   const FlatLayout& layout, const TensorView& gradients)
    : slice_size_(std::min(largest_slice, round_up(ceil_div(layout.size(), fewest_slices), flat_alignment))),
      turns_(ceil_div(layout.size(), slice_size_)) {
  // The backward pass finishes a slice with the parameter in it that the graph has declared first.
  std::vector<int> first_declared(turns_.size(), INT_MAX);
  for (const Variable parameter : graph.variables(Role::parameter)) {
    const auto found = layout.parts().find(parameter.name());
    if (found == layout.parts().end()) continue;
    const auto& [offset, shape] = found->second;
    for (int64_t slice = offset / slice_size_; slice * slice_size_ < offset + shape.elements(); ++slice)
      first_declared[slice] = std::min(first_declared[slice], parameter.id());
  }
  first_declared[0] = -1;
  std::vector<size_t> order(turns_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t slice) { return first_declared[slice]; });

  AllReduce::Slices slices;
  for (const size_t slice : order) {
    turns_[slice] = slices.size();
    const int64_t begin = static_cast<int64_t>(slice) * slice_size_;
    slices.emplace_back(static_cast<float*>(gradients.data) + begin, std::min(slice_size_, layout.size() - begin));
  }
  all_reduce_ = AllReduce::start(context, ranks, slices);
}

void GradientExchange::sum(const std::function<void()>& last_pass) const {
  all_reduce_->sum([&] {
    if (last_pass) return last_pass();
    for (const size_t turn : turns_) all_reduce_->mark(turn);
  });
}

SliceMarks::SliceMarks(const GradientExchange* exchange) : exchange_(exchange) {
  // The first slice waits for one more write, which is never reported: that of a loss that is not finite.
  for (size_t slice = 0; exchange && slice < exchange->turns_.size(); ++slice) writes_left_[slice] = slice == 0;
}

std::pair<size_t, size_t> SliceMarks::touched(int64_t offset, int64_t count) const {
  if (!exchange_) return {};
  return {offset / exchange_->slice_size_, ceil_div(offset + count, exchange_->slice_size_)};
}

Variable SliceMarks::mark(Variable sums, size_t slice) {
  writes_left_.erase(slice);
  return sums.graph().add<MarkSlice>({sums}, exchange_->all_reduce_, exchange_->turns_[slice]);
}

void SliceMarks::expect(int64_t offset, int64_t count) {
  for (auto [slice, end] = touched(offset, count); slice < end; ++slice) ++writes_left_.at(slice);
}

Variable SliceMarks::after(Variable sums, int64_t offset, int64_t count) {
  for (auto [slice, end] = touched(offset, count); slice < end; ++slice)
    if (--writes_left_.at(slice) == 0) sums = mark(sums, slice);
  return sums;
}

Variable SliceMarks::finish(Variable sums) {
  while (!writes_left_.empty()) sums = mark(sums, writes_left_.begin()->first);
  return sums;
}

}  // namespace weft
