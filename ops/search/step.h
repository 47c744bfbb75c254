// What the host tells one step of the search, and what it hears back. Each struct is a row of an i32 tensor.
#pragma once

#include <cstdint>

namespace weft {

/// The most candidates that a request may rank in one step, and that one of its beams may offer.
inline constexpr int max_candidates = 512;

/// A run of the search's state.
struct CellRange {
  int32_t begin = 0, count = 0;
};

/// A row of `PagedCache::places`.
struct Place {
  int32_t list = 0;      ///< The cell at which the row's slots start.
  int32_t position = 0;  ///< Of the token that the row is fed.
  int32_t slot = 0;
};

/// How a beam's logits become the scores of its tokens, in the order in which the rules apply.
struct TokenRules {
  int32_t normalize = 0;  ///< Whether the rules see log-probabilities, not logits.
  int32_t unknown = 0;    ///< The token that `unknown_penalty` is taken from.
  float unknown_penalty = 0;
  float repetition_penalty = 1;
  int32_t no_repeat_ngram_size = 0;
  CellRange bans;              ///< Pairs of cells, each the CellRange of a sequence of tokens that must not occur.
  int32_t forced = -1;         ///< The only token that may come, if any.
  int32_t forced_is_free = 0;  ///< Whether that token scores 0.
  int32_t renormalize = 0;
};

struct Sampling {
  float sharpness = 0;  ///< One over the temperature; 0 takes the best tokens.
  int32_t top_k = 0;
  float top_p = 1, min_p = 0;
  uint32_t key[2] = {};  ///< Fixes the step's random numbers.
};

/// One request in one step. A spare one is all zeros. Beam b is row `first_row + b`, and belongs to group `b % groups`.
struct SearchRequest {
  int32_t first_row = 0, beams = 0, groups = 0;

  // Where its state lies. A beam has a list of slots, and `history` cells further on, the list of its tokens.
  int32_t sums = 0;  ///< The cell at which the beams' summed scores start, as the bits of floats.
  int32_t history = 0;
  int32_t move = 0;     ///< The distance from a beam's lists to those that it has in the next step.
  int32_t settled = 0;  ///< How many positions are right already in those.

  TokenRules rules;
  Sampling sampling;

  int32_t offered = 0;        ///< Candidates from each beam.
  int32_t ranked = 0;         ///< Candidates that each group keeps.
  CellRange ends;             ///< The tokens that end a hypothesis.
  int32_t may_end = 0;        ///< A candidate with such a token is reported only if it ranks among this many.
  float sibling_penalty = 0;  ///< Times a candidate's rank in its beam, from 1.
  float group_penalty = 0;    ///< Times the number of earlier groups' choices that have the candidate's token.
  /// If set, groups are searches of their own, and their choices are the beams that go on, as in transformers. If not,
  /// all their candidates count as choices, and are interleaved into one ranking, as in fairseq.
  int32_t separate_groups = 0;
  uint32_t closed_groups[2] = {};  ///< A bit for each group that has ended. It chooses `filler`.
  int32_t filler = 0;
};

/// A beam with one more token. It has no defaults, so that it can lie in a GPU's shared memory.
struct Extension {
  int32_t token;   ///< -1 if there is no such hypothesis.
  int32_t parent;  ///< The beam that it extends.
  float sum;       ///< Of the scores of its tokens.
  float logprob;   ///< Of the new token, before any rule.
};

/// One row's share of a step's results. Among the rows of a group or request, both kinds come best first.
struct SearchRecord {
  Extension next;   ///< What the row holds from now on.
  Extension ended;  ///< A hypothesis that has just ended.
  int32_t finite;   ///< Whether the row's logits were usable.
};

template <class Row>
inline constexpr int64_t words_of = sizeof(Row) / sizeof(int32_t);

}  // namespace weft
