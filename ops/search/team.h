// What the search's code is written in, so that the CPU and the GPU run the same text.
//
// A Team is one thread or a CUDA block. Every member makes the same calls to all but the last two.
//   rank(), size()               who is calling, and among how many
//   sync()                       a barrier, behind which all see what each has written
//   max(x), sum(x)               over the members, in a fixed order; all get the result
//   log_sum_exp(values, count)   the same
//   count(end, holds)            of the numbers below `end` for which `holds(i)`; all get the result
//   set_bits(word, bits)         atomic
//   take(counter)                an atomic increment that returns the old value
#pragma once

#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "weft/ops/rows.h"
#include "weft/ops/search/step.h"

namespace weft::searching {

inline constexpr float impossible = -INFINITY;

/// A token that one beam offers.
struct Candidate {
  int32_t token = -1;
  float sum = impossible, logprob = 0;
  float slope = 1;  ///< What the rules make of each unit that is taken from its log-probability before them.
};

/// A score and an index in one number. The greater key has the higher score, or else the lower index.
using Key = uint64_t;

/// What a pass over all logits found in one patch, before any rule.
struct alignas(16) PatchSummary {
  Key best;
  float mass;  ///< Its probability, as a multiple of its best token's.
};

/// The operands of a step, and its scratch.
struct Step {
  Rows<const float> logits;
  int vocabulary;
  int32_t* cells;
  const Place* places;
  const SearchRequest* requests;
  const int32_t* row_requests;
  SearchRecord* records;

  Candidate* candidates;  ///< [rows, max_candidates]
  Key* keys;              ///< [rows, max_candidates]
  uint32_t* marks;        ///< [rows, mark_words]
  int mark_words;
  const PatchSummary* survey = nullptr;  ///< [rows, patches]. Without it, a team reads its whole row.
};

template <class To, class From>
WEFT_HOST_DEVICE To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

/// Maps floats to integers in the same order, and back.
WEFT_HOST_DEVICE inline uint32_t ordinal(float score) {
  const auto bits = same_bits<uint32_t>(score);
  return bits >> 31 ? ~bits : bits | 1U << 31;
}
WEFT_HOST_DEVICE inline float from_ordinal(uint32_t bits) {
  return same_bits<float>(bits >> 31 ? bits ^ 1U << 31 : ~bits);
}

WEFT_HOST_DEVICE inline Key make_key(float score, int index) {
  return Key{ordinal(score + 0.0F)} << 32 | ~static_cast<uint32_t>(index);  // The sum has no negative zero.
}
WEFT_HOST_DEVICE inline float score_of(Key key) { return from_ordinal(static_cast<uint32_t>(key >> 32)); }
WEFT_HOST_DEVICE inline int index_of(Key key) { return static_cast<int>(~static_cast<uint32_t>(key)); }

WEFT_HOST_DEVICE inline Key greater(Key a, Key b) { return a > b ? a : b; }

/// Calls `body(i)` for this member's share of the numbers below `count`. A number always falls to the same member.
template <class Team, class Body>
WEFT_HOST_DEVICE void share(const Team& team, int count, const Body& body) {
  for (int i = team.rank(); i < count; i += team.size()) body(i);
}

/// Writes the `wanted` greatest of `count` distinct keys to `sorted`, by counting for each how many are greater.
/// It syncs before and after.
template <class Team>
WEFT_HOST_DEVICE void sort_best(const Team& team, const Key* keys, int count, int wanted, Key* sorted) {
  constexpr int run = 16;  // Keys between two looks at the rank, so that their loads overlap.
  team.sync();
  share(team, count, [&](int i) {
    const Key key = keys[i];
    int rank = 0, other = 0;
    for (; other + run <= count && rank < wanted; other += run)
      for (int j = 0; j < run; ++j) rank += keys[other + j] > key;
    for (; other < count && rank < wanted; ++other) rank += keys[other] > key;
    if (rank < wanted) sorted[rank] = key;
  });
  team.sync();
}

}  // namespace weft::searching
