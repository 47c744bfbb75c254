// The members and the best keys of each cluster, which every kernel of clustered attention starts from.
#pragma once

#include "weft/ops/clustered/op.h"
#include "weft/ops/clustered/slots.h"
#include "weft/ops/portable/steps.h"
#include "weft/ops/search/team.h"

namespace weft::clustered {

/// One cluster of one head.
struct Cluster {
  int sequence, head;
  RowSpan span;   ///< Of the sequence.
  int number;     ///< Within the sequence.
  int64_t index;  ///< `slot * heads + head`
  bool exists;    ///< A slot may be spare.
};

template <class T>
struct OperandRows {
  Rows<T> query_rows, key_rows, value_rows, out;

  explicit OperandRows(const Operands& operands)
      : query_rows(operands.inputs[ClusteredSettings::queries]),
        key_rows(operands.inputs[ClusteredSettings::keys]),
        value_rows(operands.inputs[ClusteredSettings::values]),
        out(operands.outputs[0]) {}
};

/// Its arrays come first in a kernel's scratch, so that one kernel can take them over from another.
struct Groups : ClusteredSettings {
  Slots slots;
  const int32_t* given;  ///< [rows, heads]: the assignments.

  Carver scratch;
  int32_t* order;    ///< [heads, rows]: the rows of each sequence, by cluster and then as they were.
  RowSpan* members;  ///< For each cluster: its part of `order`.
  int32_t* top;      ///< For each cluster: the places of `top_k` keys in the sequence.

  Groups(const Operands& operands, const ClusteredSettings& settings)
      : ClusteredSettings(settings),
        slots(operands.inputs[spans], operands.outputs[0].rows(), clusters, shortest),
        given(static_cast<const int32_t*>(operands.inputs[assignments].data)),
        scratch(operands.scratch),
        order(scratch.take<int32_t>(vectors())),
        members(scratch.take<RowSpan>(count())) {
    top_k = std::min(top_k, rows());
    top = scratch.take<int32_t>(count() * top_k);
  }

  WEFT_HOST_DEVICE int rows() const { return slots.tiling.rows(); }
  /// A vector is one head of one row, and has the index `row * heads + head`.
  WEFT_HOST_DEVICE int64_t vectors() const { return int64_t{rows()} * heads.count; }
  WEFT_HOST_DEVICE int64_t count() const { return int64_t{slots.count()} * heads.count; }

  WEFT_HOST_DEVICE Cluster cluster(int sequence, int head, int number) const {
    const RowSpan span = slots.span(sequence);
    const int64_t index = int64_t{slots.first(sequence) + number} * heads.count + head;
    return {sequence, head, span, number, index, number < slots.clusters_in(span)};
  }
  WEFT_HOST_DEVICE Cluster cluster(int64_t index) const {
    const int slot = index / heads.count, sequence = slots.sequence_of(slot);
    return cluster(sequence, index % heads.count, slot - slots.first(sequence));
  }
  WEFT_HOST_DEVICE int number_of(int row, int head, RowSpan span) const {
    const int number = given[int64_t{row} * heads.count + head], last = slots.clusters_in(span) - 1;
    return number < 0 || last < 0 ? 0 : number < last ? number : last;
  }
  WEFT_HOST_DEVICE Cluster cluster_of(int64_t vector) const {
    const int row = vector / heads.count, head = vector % heads.count, sequence = slots.tiling.sequence_of(row);
    return cluster(sequence, head, number_of(row, head, slots.span(sequence)));
  }

  WEFT_HOST_DEVICE int32_t* order_of(int head) const { return order + int64_t{head} * rows(); }
  WEFT_HOST_DEVICE int size(const Cluster& c) const { return members[c.index].size(); }
  WEFT_HOST_DEVICE const int32_t* rows_of(const Cluster& c) const { return order_of(c.head) + members[c.index].begin; }
  WEFT_HOST_DEVICE int top_count(RowSpan span) const { return span.size() < top_k ? span.size() : top_k; }
  WEFT_HOST_DEVICE int32_t* top_of(const Cluster& c) const { return top + c.index * top_k; }
};

/// These fill `order` and `members`.
void sort_on_cpu(const Groups& groups, const Context& context);
void sort_on_gpu(const Groups& groups, const Context& context);

/// A team writes the places of the `wanted` highest of `count` scores; of equal ones, the first. It finds the bar that
/// so many reach, a bit at a time.
WEFT_HOST_DEVICE inline void choose_best(const float* scores, int count, int wanted, int32_t* places) {
  const auto level = [&](int i) { return searching::ordinal(scores[i]); };
  // A warp keeps the first ones in registers.
  constexpr int held_by_each = team::size > 1 ? 32 : 1, held = held_by_each * team::size;
  uint32_t own[held_by_each];
  WEFT_UNROLL
  for (int i = 0; i < held_by_each; ++i)
    own[i] = i * team::size + team::rank() < count ? level(i * team::size + team::rank()) : 0;

  uint32_t bar = 0;
  int passing = count;
  for (uint32_t bit = 1U << 31; bit && passing > wanted; bit /= 2) {
    int reach = 0;
    WEFT_UNROLL
    for (const uint32_t value : own) reach += value >= (bar | bit);
    reach = team::total(reach);
    if (count > held) reach += team::sum(count - held, [&](int i) -> int { return level(held + i) >= (bar | bit); });
    if (reach >= wanted) bar |= bit, passing = reach;
  }
  int taken = 0;
  const auto take = [&](int i) {
    if (taken < wanted && team::rank() == 0) places[taken] = i;
    ++taken;
  };
  const bool has_ties = passing > wanted;
  team::for_each_where(
      count, [&](int i) { return has_ties ? level(i) > bar : level(i) >= bar; }, take);
  if (has_ties)
    team::for_each_where(
        count, [&](int i) { return level(i) == bar; }, take);
  team::sync();
}

}  // namespace weft::clustered
