// A row's tokens fall into patches. Once each patch's best token is known, most patches are never read again.
#pragma once

#include "weft/ops/softmax/quad.h"

namespace weft::searching {

/// A patch is a run of 128 tokens, or in a vocabulary of too many runs, every `most_patches`-th of them.
inline constexpr int most_patches = 1024;

/// Each patch is read by a few lanes, which on the GPU are threads. They take a run's quads in turn, all at once.
inline constexpr int patch_lanes = 8, lane_quads = 4, lane_tokens = 4 * lane_quads,
                     run_quads = patch_lanes * lane_quads;

WEFT_HOST_DEVICE inline int count_patches(int vocabulary) {
  const int runs = (vocabulary + 4 * run_quads - 1) / (4 * run_quads);
  return runs < most_patches ? runs : most_patches;
}

/// A lane's share of one run.
struct LaneQuads {
  int first;
  Quad quads[lane_quads];

  WEFT_HOST_DEVICE int index(int i) const { return first + i * patch_lanes; }
  WEFT_HOST_DEVICE int token(int i) const { return 4 * index(i / 4) + i % 4; }
  WEFT_HOST_DEVICE float& operator[](int i) { return quads[i / 4].values[i % 4]; }
};

/// Calls `visit(LaneQuads&)` for each run of the patch `lane / patch_lanes`. Past the vocabulary, logits are
/// impossible.
template <class Visit>
WEFT_HOST_DEVICE void read_lane(const float* logits, int vocabulary, int lane, const Visit& visit) {
  const bool aligned = reinterpret_cast<uintptr_t>(logits) % sizeof(Quad) == 0;
  LaneQuads read;
  for (read.first = lane / patch_lanes * run_quads + lane % patch_lanes; 4 * read.first < vocabulary;
       read.first += most_patches * run_quads) {
    if (aligned && 4 * read.index(lane_quads - 1) + 4 <= vocabulary) {
      WEFT_UNROLL
      for (int i = 0; i < lane_quads; ++i) read.quads[i] = reinterpret_cast<const Quad*>(logits)[read.index(i)];
    } else {
      WEFT_UNROLL
      for (int i = 0; i < lane_tokens; ++i) read[i] = read.token(i) < vocabulary ? logits[read.token(i)] : -INFINITY;
    }
    visit(read);
  }
}

}  // namespace weft::searching
