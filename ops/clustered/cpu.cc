// Clustering and clustered attention on the CPU. A task owns one head of one sequence.
#include "weft/ops/portable/cpu.h"

#include <utility>

#include "weft/ops/clustered/gradient_steps.h"
#include "weft/ops/clustered/lloyd.h"

namespace weft {
namespace clustered {
namespace {

/// Sums ever wider fields. Unlike what the compiler calls for a CPU with no such instruction, it vectorizes.
int count_bits(uint32_t x) {
  x -= x >> 1 & 0x55555555;
  x = (x & 0x33333333) + (x >> 2 & 0x33333333);
  x = (x + (x >> 4)) & 0x0f0f0f0f;
  x += x >> 8;
  return static_cast<int>((x + (x >> 16)) & 0x3f);
}

int nearest(uint64_t code, const uint64_t* centers, int count, int bits) {
  const auto search = [&](const auto& distance) {
    int best = INT32_MAX;
    for (int i = 0; i < count; ++i) best = std::min(best, rank_center(distance(code ^ centers[i]), i));
    return center_of(best);
  };
  if (bits <= 32) return search([](uint64_t x) { return count_bits(x); });
  return search([](uint64_t x) { return count_bits(x) + count_bits(x >> 32); });
}

void run_lloyd(const Lloyd& lloyd, const Rows<float>& projections, int sequence, int head) {
  const RowSpan span = lloyd.slots.span(sequence);
  const int bits = lloyd.bits;
  uint64_t *codes = lloyd.codes + lloyd.at(head, 0), centers[most_centers];
  int32_t *chosen = lloyd.chosen + lloyd.at(head, 0), *votes = lloyd.votes_of(head, sequence);
  for (int row = span.begin; row < span.end; ++row) {
    codes[row] = 0, chosen[row] = -1;
    for (int bit = 0; bit < bits; ++bit) codes[row] |= uint64_t{projections[row][head * bits + bit] > 0} << bit;
  }
  for (int center = 0; center < lloyd.clusters; ++center) centers[center] = codes[lloyd.first_row_of(center, span)];
  std::fill_n(votes, lloyd.clusters * bits, 0);

  bool changed = true;
  for (int iteration = 0; iteration < lloyd.iterations && std::exchange(changed, false); ++iteration) {
    for (int row = span.begin; row < span.end; ++row) {
      const int to = nearest(codes[row], centers, lloyd.clusters, bits), from = std::exchange(chosen[row], to);
      for (int bit = 0; from != to && bit < bits; ++bit) {
        votes[to * bits + bit] += vote(codes[row], bit);
        if (from >= 0) votes[from * bits + bit] -= vote(codes[row], bit);
      }
    }
    for (int center = 0; center < lloyd.clusters; ++center) {
      uint64_t next = 0;
      for (int bit = 0; bit < bits; ++bit)
        next |= uint64_t{elected(votes[center * bits + bit], centers[center], bit)} << bit;
      changed |= std::exchange(centers[center], next) != next;
    }
  }
}

}  // namespace

void sort_on_cpu(const Groups& groups, const Context& context) {
  context.pool().for_each(int64_t{groups.slots.tiling.sequences()} * groups.heads.count, [&](int64_t task) {
    const int sequence = task / groups.heads.count, head = task % groups.heads.count;
    const RowSpan span = groups.slots.span(sequence);
    int32_t next[most_centers] = {};
    for (int row = span.begin; row < span.end; ++row) ++next[groups.number_of(row, head, span)];
    for (int number = 0, begin = span.begin; number < groups.slots.clusters_in(span); ++number) {
      groups.members[groups.cluster(sequence, head, number).index] = {begin, begin + next[number]};
      begin += std::exchange(next[number], begin);
    }
    for (int row = span.begin; row < span.end; ++row)
      groups.order_of(head)[next[groups.number_of(row, head, span)]++] = row;
  });
}

}  // namespace clustered

Kernel ClusterCodes::bind_cpu(const Operands& bound) const {
  const auto run = [this](const Operands& operands) {
    const clustered::Lloyd lloyd(operands, *this);
    const Tiling& tiling = lloyd.slots.tiling;
    operands.context.pool().for_each((tiling.sequences() + 1) * int64_t{heads}, [&](int64_t task) {
      const int sequence = task / heads, head = task % heads;
      const bool is_trivial = lloyd.is_trivial(sequence);
      if (!is_trivial) clustered::run_lloyd(lloyd, operands.inputs[projections], sequence, head);
      for (int64_t row = tiling.span(sequence).begin; row < tiling.span(sequence).end; ++row)
        lloyd.out[row * heads + head] =
            is_trivial ? lloyd.own_cluster(sequence, row) : lloyd.chosen[lloyd.at(head, row)];
    });
  };
  return cpu::widened(bound, run, clustered::Lloyd(bound, *this).scratch.bytes());
}

Kernel ClusteredAttention::bind_cpu(const Operands& bound) const {
  return bind_steps(*this, bound, clustered::attend<cpu::Steps>);
}

Kernel ClusteredGradient::bind_cpu(const Operands& bound) const {
  return bind_steps(*this, bound, clustered::find_gradients<cpu::Steps>);
}

}  // namespace weft
