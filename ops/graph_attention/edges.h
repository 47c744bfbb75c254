// The edges of one graph attention, and the maths of each, as the kernels of both devices see them.
#pragma once

#include "weft/ops/graph_attention/op.h"

namespace weft {

/// One entry of a node's list.
struct Edge {
  int64_t slot = 0;    ///< Its place in arrays with a value for each edge. The self-loops follow the listed edges.
  int32_t other = -1;  ///< The row at its other end; -1 for an entry that does not count.
};

/// The edges that lead to one target.
struct Incoming {
  const int32_t* sources;
  int32_t begin, listed;
  int32_t count;  ///< With its self-loop.
  int32_t own_row, nodes;
  int64_t own_slot;

  WEFT_HOST_DEVICE int64_t slot(int32_t k) const { return k == listed ? own_slot : begin + k; }
  WEFT_HOST_DEVICE Edge operator[](int32_t k) const {
    if (k == listed) return {own_slot, own_row};
    const int32_t source = sources[begin + k];
    const bool is_replaced = count > listed && source == own_row;
    return {begin + k, source < 0 || source >= nodes || is_replaced ? -1 : source};
  }
};

class Edges {
 public:
  Edges(const EdgeSettings& settings, const Operands& operands)
      : nodes(operands.inputs[EdgeSettings::values].rows()),
        targets(operands.inputs[EdgeSettings::begins].elements()),
        listed(operands.inputs[EdgeSettings::sources].elements()),
        heads(operands.inputs[EdgeSettings::scores].width() / 2),
        head_size(operands.inputs[EdgeSettings::values].width() / heads),
        slots(int64_t{listed} + targets),
        settings_(settings),
        scores_(operands.inputs[EdgeSettings::scores]),
        begins_(integers(operands, EdgeSettings::begins)),
        ends_(integers(operands, EdgeSettings::ends)),
        sources_(integers(operands, EdgeSettings::sources)),
        key_(integers(operands, EdgeSettings::key)) {}

  /// Empty for a spare target that has no row, and for a range that is not among the edges.
  WEFT_HOST_DEVICE Incoming list(int32_t target) const {
    const int32_t begin = begins_[target], end = ends_[target], own_row = settings_.first_target + target;
    const int32_t count = own_row < nodes && 0 <= begin && begin <= end && end <= listed ? end - begin : 0;
    return {sources_,
            begin,
            count,
            count + (settings_.self_loops && own_row < nodes),
            own_row,
            nodes,
            int64_t{listed} + target};
  }

  /// The slope of the leaky ReLU at an edge, and its value.
  WEFT_HOST_DEVICE float slope(const Incoming& list, int32_t source, int head) const {
    return score(list, source, head) > 0 ? 1 : settings_.negative_slope;
  }
  WEFT_HOST_DEVICE float logit(const Incoming& list, int32_t source, int head) const {
    return slope(list, source, head) * score(list, source, head);
  }

  /// Entry k of a target's list is kept by the factor at row `target` and column `k * heads + head`.
  WEFT_HOST_DEVICE Mask mask() const { return settings_.site.mask(key_); }

  /// Throws for an index that is out of range. For the host.
  void validate() const;

  int32_t nodes, targets, listed, heads, head_size;
  int64_t slots;

 private:
  static const int32_t* integers(const Operands& operands, int input) {
    return static_cast<const int32_t*>(operands.inputs[input].data);
  }

  WEFT_HOST_DEVICE float score(const Incoming& list, int32_t source, int head) const {
    return scores_[source][head] + scores_[list.own_row][heads + head];
  }

  EdgeSettings settings_;
  Rows<float> scores_;
  const int32_t *begins_, *ends_, *sources_, *key_;
};

/// The edges that leave each node, once they are sorted.
struct Outgoing {
  const int32_t* starts;     ///< [nodes + 1] places in `slots`.
  const int32_t* slots;      ///< By source, and then ascending.
  const int32_t* target_of;  ///< By slot.

  struct List {
    const int32_t *slots, *target_of;
    int32_t count;

    WEFT_HOST_DEVICE Edge operator[](int32_t k) const { return {slots[k], target_of[slots[k]]}; }
  };

  WEFT_HOST_DEVICE List list(int32_t node) const {
    return {slots + starts[node], target_of, starts[node + 1] - starts[node]};
  }
};

/// The arrays of the gradient, in its scratch.
struct EdgeArrays {
  float *weights, *slopes;  ///< [heads, slots]: what multiplied the source's values, and the gradient of the score.
  int32_t *source_of, *target_of;  ///< By slot. The source is -1 where there is no edge.
  int32_t *sorted_slots, *starts;
  std::byte* rest;  ///< Aligned.

  static size_t bytes(const Edges& edges) {
    return round_up(((2 * edges.heads + 3) * edges.slots + edges.nodes + 1) * int64_t{sizeof(float)}, 256);
  }

  EdgeArrays(const Edges& edges, std::byte* scratch)
      : weights(reinterpret_cast<float*>(scratch)),
        slopes(weights + edges.heads * edges.slots),
        source_of(reinterpret_cast<int32_t*>(slopes + edges.heads * edges.slots)),
        target_of(source_of + edges.slots),
        sorted_slots(target_of + edges.slots),
        starts(sorted_slots + edges.slots),
        rest(scratch + bytes(edges)) {}

  Outgoing outgoing() const { return {starts, sorted_slots, target_of}; }
};

}  // namespace weft
