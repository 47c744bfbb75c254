// The scores of one beam's tokens under the rules. They are computed as they are read, and never stored.
#pragma once

#include "weft/ops/search/patches.h"
#include "weft/ops/search/team.h"

namespace weft::searching {

/// Each token has two bits of marks, so a quad has a byte.
inline constexpr int tokens_per_word = 16;
inline constexpr uint32_t banned = 1, repeated = 2;

class TokenScores {
 public:
  WEFT_HOST_DEVICE TokenScores(const float* logits, int vocabulary, float log_sum, const TokenRules& rules)
      : logits_(logits),
        vocabulary_(vocabulary),
        shift_(rules.normalize ? log_sum : 0),
        unknown_(rules.unknown),
        unknown_penalty_(rules.unknown_penalty),
        repetition_penalty_(rules.repetition_penalty) {}

  /// Applies the rules that name tokens, given the beam's `length` tokens so far. `words` is scratch for the marks.
  template <class Team>
  WEFT_HOST_DEVICE void mark(const Team& team, const TokenRules& rules, const int32_t* cells, const int32_t* history,
                             int length, uint32_t* words) {
    const int ngram = rules.no_repeat_ngram_size;
    if (repetition_penalty_ == 1 && ngram == 0 && rules.bans.count == 0) return;

    const auto set = [&](int token, uint32_t mark) {
      team.set_bits(words[token / tokens_per_word], mark << 2 * (token % tokens_per_word));
    };
    const auto forbid = [&](const int32_t* sequence, int count) {
      if (count > length) return;
      for (int back = 1; back < count; ++back)
        if (sequence[count - 1 - back] != history[length - back]) return;
      set(sequence[count - 1], banned);
    };

    share(team, (vocabulary_ + tokens_per_word - 1) / tokens_per_word, [&](int i) { words[i] = 0; });
    team.sync();
    if (repetition_penalty_ != 1) share(team, length, [&](int i) { set(history[i], repeated); });
    if (ngram > 0) share(team, length - ngram + 1, [&](int i) { forbid(history + i, ngram); });
    const int32_t* bans = cells + rules.bans.begin;
    share(team, rules.bans.count / 2, [&](int i) { forbid(cells + bans[2 * i], bans[2 * i + 1]); });
    team.sync();
    marks_ = reinterpret_cast<const uint8_t*>(words);
  }

  WEFT_HOST_DEVICE int vocabulary() const { return vocabulary_; }
  WEFT_HOST_DEVICE float operator[](int token) const { return apply(token, logits_[token] - shift_, marks_of(token)); }
  /// For a score that is not positive: see Candidate.
  WEFT_HOST_DEVICE float slope(int token) const { return marks_of(token) & repeated ? repetition_penalty_ : 1; }

  /// The key of a token's score, from that of its logit, if it still beats all tokens that it beat. Or else 0.
  WEFT_HOST_DEVICE Key unchallenged(Key logit) const {
    const int token = index_of(logit);
    const float plain = score_of(logit) - shift_;
    const bool rules_raise = repetition_penalty_ < 1 || unknown_penalty_ < 0;
    return !rules_raise && apply(token, plain, marks_of(token)) == plain ? make_key(plain, token) : 0;
  }

  /// Whether no rule treats one token unlike another.
  WEFT_HOST_DEVICE bool are_plain() const { return !marks_ && unknown_penalty_ == 0; }

  /// As `read_lane`, with scores in place of logits.
  template <class Visit>
  WEFT_HOST_DEVICE void read(int lane, const Visit& visit) const {
    read_lane(logits_, vocabulary_, lane, [&](LaneQuads& scores) {
      WEFT_UNROLL
      for (int i = 0; i < lane_tokens; ++i) scores[i] -= shift_;
      if (!are_plain()) apply(scores);
      visit(scores);
    });
  }

  /// Calls `visit(token, score)` for a lane's tokens, and for some impossible ones past the vocabulary.
  template <class Visit>
  WEFT_HOST_DEVICE void walk(int lane, const Visit& visit) const {
    read(lane, [&](LaneQuads& scores) {
      WEFT_UNROLL
      for (int i = 0; i < lane_tokens; ++i) visit(scores.token(i), scores[i]);
    });
  }

 private:
  WEFT_HOST_DEVICE uint32_t marks_of(int token) const { return marks_ ? marks_[token / 4] >> 2 * (token % 4) : 0; }

  // No sum follows a product here, so no compiler fuses the two, and a token has the same score at every reading.
  WEFT_HOST_DEVICE float apply(int token, float score, uint32_t marks) const {
    if (marks & banned) return impossible;
    if (token == unknown_) score -= unknown_penalty_;
    if (marks & repeated) return score < 0 ? score * repetition_penalty_ : score / repetition_penalty_;
    return score;
  }

  WEFT_HOST_DEVICE void apply(LaneQuads& scores) const {
    uint32_t marks[lane_quads];
    WEFT_UNROLL
    for (int q = 0; q < lane_quads; ++q)
      marks[q] = marks_ && 4 * scores.index(q) < vocabulary_ ? marks_[scores.index(q)] : 0;
    WEFT_UNROLL
    for (int q = 0; q < lane_quads; ++q) {
      if (marks[q] == 0 && scores.index(q) != unknown_ >> 2) continue;
      WEFT_UNROLL
      for (int i = 4 * q; i < 4 * q + 4; ++i) scores[i] = apply(scores.token(i), scores[i], marks[q] >> 2 * (i % 4));
    }
  }

  const float* logits_;
  const uint8_t* marks_ = nullptr;
  int vocabulary_;
  float shift_;
  int unknown_;
  float unknown_penalty_, repetition_penalty_;
};

}  // namespace weft::searching
