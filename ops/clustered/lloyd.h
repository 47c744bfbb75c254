// Lloyd's algorithm on the hash codes of one head of one sequence.
//
// The centers start as codes that lie evenly through the sequence. Each code goes to the center from which it differs
// in the fewest bits, the first of equals. Each member then votes on each bit of its center; a tie leaves the bit as it
// is. Votes are whole numbers, and change only when a code moves, so every order of work gives the same clusters.
#pragma once

#include "weft/ops/clustered/op.h"
#include "weft/ops/clustered/slots.h"
#include "weft/ops/portable/steps.h"

namespace weft::clustered {

constexpr int center_bits = 10;  // Of a center's number.
constexpr int most_centers = 1 << center_bits;

struct Lloyd {
  Slots slots;
  int heads, clusters, iterations, bits;
  int32_t* out;

  Carver scratch;
  uint64_t* codes;  ///< [heads, rows]
  int32_t* chosen;  ///< The same: the center of each.
  int32_t* votes;   ///< [heads, slots, bits]: the members that have the bit, less those that do not.

  Lloyd(const Operands& operands, const ClusterCodes& op)
      : slots(operands.inputs[ClusterCodes::spans], operands.outputs[0].rows(), op.clusters, op.shortest),
        heads(op.heads),
        clusters(op.clusters),
        iterations(op.iterations),
        bits(operands.inputs[ClusterCodes::projections].width() / op.heads),
        out(static_cast<int32_t*>(operands.outputs[0].data)),
        scratch(operands.scratch),
        codes(scratch.take<uint64_t>(operands.outputs[0].elements())),
        chosen(scratch.take<int32_t>(operands.outputs[0].elements())),
        votes(scratch.take<int32_t>(int64_t{heads} * slots.count() * bits)) {}

  WEFT_HOST_DEVICE int64_t at(int head, int row) const { return int64_t{head} * slots.tiling.rows() + row; }
  WEFT_HOST_DEVICE int32_t* votes_of(int head, int sequence) const {
    return votes + (int64_t{head} * slots.count() + slots.first(sequence)) * bits;
  }
  WEFT_HOST_DEVICE bool is_trivial(int sequence) const { return slots.span(sequence).size() <= clusters; }
  /// The cluster of a row of such a sequence.
  WEFT_HOST_DEVICE int own_cluster(int sequence, int row) const {
    return slots.span(sequence).size() ? row - slots.span(sequence).begin : 0;
  }
  WEFT_HOST_DEVICE int first_row_of(int center, RowSpan span) const {
    return span.begin + static_cast<int>(int64_t{center} * span.size() / clusters);
  }
};

/// The least of these over the centers names the nearest.
WEFT_HOST_DEVICE inline int rank_center(int distance, int center) { return distance * most_centers + center; }
WEFT_HOST_DEVICE inline int center_of(int rank) { return rank & (most_centers - 1); }

WEFT_HOST_DEVICE inline int vote(uint64_t code, int bit) { return code >> bit & 1 ? 1 : -1; }
WEFT_HOST_DEVICE inline bool elected(int votes, uint64_t center, int bit) { return 2 * votes + vote(center, bit) > 0; }

}  // namespace weft::clustered
