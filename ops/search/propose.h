// The first half of a step: a team turns one row of logits into that beam's candidates, the best or a sample.
#pragma once

#include <bit>

#include "weft/ops/scramble.h"
#include "weft/ops/search/token_scores.h"

namespace weft::searching {

inline constexpr int shortlist_size = 2 * max_candidates;

/// What the members of a team share while they work on a row.
struct RowMemory {
  Key peaks[most_patches];     ///< Each patch's best token.
  float masses[most_patches];  ///< As in a PatchSummary.
  Key shortlist[shortlist_size];
  Key best[max_candidates];
  int listed;
};

WEFT_HOST_DEVICE inline float quick_exp(float x) {
#ifdef __CUDA_ARCH__
  return __expf(x);
#else
  return expf(x);
#endif
}

WEFT_HOST_DEVICE inline int lowest_bit(uint32_t bits) {
#ifdef __CUDA_ARCH__
  return __ffs(bits) - 1;
#else
  return std::countr_zero(bits);
#endif
}

/// Questions about a row's scores, which all members ask together. Passes skip the patches that hold nothing of
/// interest.
template <class Team>
class Ranking {
 public:
  /// After a survey, `best_logit` is not 0, `memory.peaks` has each patch's, and only where rules matter is one read.
  WEFT_HOST_DEVICE Ranking(const Team& team, const TokenScores& scores, RowMemory& memory, Key best_logit)
      : team_(team), scores_(scores), memory_(memory), patches_(count_patches(scores.vocabulary())) {
    share(team, patches_, [&](int patch) {
      Key peak = best_logit ? scores.unchallenged(memory.peaks[patch]) : 0;
      for (int lane = peak ? patch_lanes : 0; lane < patch_lanes; ++lane)
        scores.walk(patch * patch_lanes + lane,
                    [&](int token, float score) { peak = greater(peak, make_key(score, token)); });
      top_ = greater(top_, memory.peaks[patch] = peak);
    });
    top_ = best_logit && scores.are_plain() ? scores.unchallenged(best_logit) : team.max(top_);
    team.sync();
  }

  /// Puts the best possible tokens in `memory.best`, and returns how many there are, up to `wanted`.
  WEFT_HOST_DEVICE int sort(int wanted) const {
    if (wanted == 1) {
      if (team_.rank() == 0) memory_.best[0] = top_;
      team_.sync();
      return top() > impossible;
    }
    Key least = make_key(bound(wanted, 2 * wanted), INT32_MAX);
    for (;;) {
      if (team_.rank() == 0) memory_.listed = 0;
      team_.sync();
      each_lane_from(score_of(least), [&](int lane) { list(lane, least); });
      team_.sync();
      const int listed = memory_.listed;
      sort_best(team_, memory_.shortlist, listed < shortlist_size ? listed : shortlist_size, wanted, memory_.best);
      if (listed <= shortlist_size) return listed < wanted ? listed : wanted;
      least = memory_.best[wanted - 1];  // The list ran over, but those that it took raise the bar.
    }
  }

  WEFT_HOST_DEVICE float log_sum_exp() const {
    const float best = top();
    return best + logf(draw(-FLT_MAX, {.sharpness = 1}, 0).mass);
  }

  /// Draws a token, or returns -1 if none is possible. A draw that has too many tokens or too much probability ahead
  /// of it rules out itself and all that score less, and another follows. That needs no sort, and is exact.
  WEFT_HOST_DEVICE int sample(const Sampling& sampling) const {
    const bool has_k = sampling.top_k > 0 && sampling.top_k < scores_.vocabulary(), has_p = sampling.top_p < 1;
    const bool counts = has_k && !has_p && !are_few(sampling.top_k);
    float floor = has_k && !counts ? floor_of(sampling.top_k) : -FLT_MAX;
    const float least_likely = sampling.min_p > 0 ? top() + logf(sampling.min_p) / sampling.sharpness : -FLT_MAX;
    float nucleus = INFINITY;
    for (int attempt = 0, token = -1;; ++attempt) {
      const Draw drawn = draw(floor, sampling, attempt);
      if (attempt == 0 && has_p) nucleus = sampling.top_p * drawn.mass;
      if (token >= 0 && drawn.mass < nucleus && (!counts || drawn.tokens < sampling.top_k)) return token;
      if (drawn.token < 0 || drawn.score >= top()) return drawn.token;
      token = drawn.score >= least_likely ? drawn.token : -1;
      if (token >= 0 && !has_p && !counts) return token;
      floor = token >= 0 ? nextafterf(drawn.score, INFINITY) : least_likely;
    }
  }

 private:
  WEFT_HOST_DEVICE float top() const { return score_of(top_); }
  WEFT_HOST_DEVICE bool reaches(int patch, float floor) const { return score_of(memory_.peaks[patch]) >= floor; }

  template <class Visit>
  WEFT_HOST_DEVICE void each_lane_from(float floor, const Visit& visit) const {
    share(team_, patches_ * patch_lanes, [&](int lane) {
      if (reaches(lane / patch_lanes, floor)) visit(lane);
    });
  }

  /// Adds a lane's tokens from `least` up to the shortlist. Few pass, so they are first sifted without a branch.
  WEFT_HOST_DEVICE void list(int lane, Key least) const {
    scores_.read(lane, [&](LaneQuads& scores) {
      uint32_t passed = 0;
      WEFT_UNROLL
      for (int i = 0; i < lane_tokens; ++i) passed |= uint32_t{scores[i] >= score_of(least)} << i;
      for (; passed != 0; passed &= passed - 1) {
        const int token = scores.token(lowest_bit(passed));
        const Key key = make_key(scores_[token], token);
        if (key < least) continue;
        if (const int place = team_.take(memory_.listed); place < shortlist_size) memory_.shortlist[place] = key;
      }
    });
  }

  /// So few of the best tokens seldom share a patch, and the peaks can stand for them.
  WEFT_HOST_DEVICE bool are_few(int tokens) const { return 2 * tokens <= patches_; }

  WEFT_HOST_DEVICE int count_from(float floor, bool peaks_only) const {
    if (peaks_only) return team_.count(patches_, [&](int patch) { return reaches(patch, floor); });
    int reached = 0;
    each_lane_from(floor, [&](int lane) { scores_.walk(lane, [&](int, float score) { reached += score >= floor; }); });
    return static_cast<int>(team_.sum(static_cast<float>(reached)));
  }

  /// A score that `least` tokens reach, or the lowest float if fewer are possible. Ties aside, no more than `most` do,
  /// or if they are few, no more than that many peaks. It steps down from the top until it has enough, then bisects.
  WEFT_HOST_DEVICE float bound(int least, int most) const {
    constexpr float first_drop = 2, last_drop = 128;
    uint32_t low = ordinal(-FLT_MAX), high = ordinal(fmaxf(top(), -FLT_MAX));
    for (float drop = first_drop; low < high; drop *= 4) {
      const uint32_t stepped = ordinal(top() - drop);
      const bool steps = drop <= last_drop && low < stepped && stepped <= high;
      const uint32_t middle = steps ? stepped : high - (high - low) / 2;
      const int reached = count_from(from_ordinal(middle), are_few(least));
      if (reached < least) {
        high = middle - 1;
      } else {
        low = middle;
        if (reached <= most) break;
      }
    }
    return from_ordinal(low);
  }

  /// A score that the best `count` tokens reach, and no others but those that tie with them.
  WEFT_HOST_DEVICE float floor_of(int count) const {
    if (!are_few(count)) return bound(count, count);
    return sort(count) == count ? score_of(memory_.best[count - 1]) : -FLT_MAX;
  }

  /// One of the tokens that reach a floor, with their number and their probability as a multiple of the best token's.
  struct Draw {
    int token;
    float score, tokens, mass;
  };

  /// The lanes run a race in which each one's time is exponential, at the rate of its mass. The winner's own member
  /// then draws among its few tokens. So there is one pass, and a random number for each lane, not each token.
  WEFT_HOST_DEVICE Draw draw(float floor, const Sampling& sampling, int attempt) const {
    const auto mass_of = [floor, best = top(), sharpness = sampling.sharpness](float score) {
      return score >= floor ? quick_exp((score - best) * sharpness) : 0;
    };
    const auto uniform = [&](uint32_t index) {
      const uint32_t bits = scramble(scramble(index ^ sampling.key[0]) + sampling.key[1] + scramble(attempt));
      return fminf((bits + 0.5F) * 0x1p-32F, 1 - 0x1p-24F);
    };
    Key lead = 0;
    float tokens = 0, mass = 0, leader_mass = 0;
    each_lane_from(floor, [&](int lane) {
      float own = 0;
      scores_.walk(lane, [&](int, float score) { own += mass_of(score), tokens += score >= floor; });
      if (own == 0) return;
      mass += own;
      if (const Key speed = make_key(own / -log1pf(-uniform(lane)), lane); speed > lead)
        lead = speed, leader_mass = own;
    });

    Key chosen = 0;
    if (const Key winner = team_.max(lead); winner != 0 && winner == lead) {
      float left = leader_mass * uniform(most_patches * patch_lanes);
      scores_.walk(index_of(winner), [&](int token, float score) {
        if (const float own = mass_of(score); own > 0 && left >= 0) chosen = make_key(score, token), left -= own;
      });
    }
    chosen = team_.max(chosen);
    return {index_of(chosen), score_of(chosen), team_.sum(tokens), team_.sum(mass)};
  }

  const Team& team_;
  const TokenScores& scores_;
  RowMemory& memory_;
  int patches_;
  Key top_ = 0;
};

struct RowSummary {
  float log_sum_exp = 0;
  Key best = 0;  ///< Of the logits, if there was a survey. Its findings are then in the RowMemory.
};

template <class Team>
WEFT_HOST_DEVICE RowSummary summarize(const Team& team, const Step& step, int row, RowMemory& memory) {
  if (!step.survey) return {team.log_sum_exp(step.logits[row], step.vocabulary)};
  const int patches = count_patches(step.vocabulary);
  Key best = 0;
  share(team, patches, [&](int patch) {
    const PatchSummary found = step.survey[int64_t{row} * patches + patch];
    memory.masses[patch] = found.mass;
    best = greater(best, memory.peaks[patch] = found.best);
  });
  best = team.max(best);
  float mass = 0;
  share(team, patches,
        [&](int patch) { mass += memory.masses[patch] * quick_exp(score_of(memory.peaks[patch]) - score_of(best)); });
  return {score_of(best) + logf(team.sum(mass)), best};
}

/// Writes the row's candidates, best first, and its record as that of a row that holds nothing.
template <class Team>
WEFT_HOST_DEVICE void propose(const Team& team, const Step& step, const SearchRequest& request, int row,
                              RowMemory& memory) {
  const TokenRules& rules = request.rules;
  const int beam = row - request.first_row;
  const bool spare = beam < 0 || beam >= request.beams;
  const float sum = spare ? impossible : same_bits<float>(step.cells[request.sums + beam]);
  const float* logits = step.logits[row];
  const Place place = step.places[row];
  const RowSummary summary = spare ? RowSummary{} : summarize(team, step, row, memory);
  const float log_sum = summary.log_sum_exp;
  const bool finite = !(sum > impossible) || fabsf(log_sum) <= FLT_MAX;
  if (team.rank() == 0) step.records[row] = {{-1, 0, impossible, 0}, {-1, 0, impossible, 0}, finite};
  if (spare) return;

  TokenScores scores(logits, step.vocabulary, log_sum, rules);
  const auto offer = [&](int count, const auto& candidate) {
    Candidate* candidates = step.candidates + int64_t{row} * max_candidates;
    share(team, request.offered, [&](int rank) { candidates[rank] = rank < count ? candidate(rank) : Candidate{}; });
  };
  const auto extend = [&](int rank, int token, float score, float slope) {
    const float logit = token == index_of(summary.best) ? score_of(summary.best) : logits[token];
    return Candidate{token, score + sum - request.sibling_penalty * (rank + 1), logit - log_sum, slope};
  };

  if (!(sum > impossible && finite)) return offer(0, [](int) { return Candidate{}; });
  if (const int token = rules.forced; token >= 0) {
    const bool free = rules.forced_is_free || rules.renormalize;
    return offer(1, [&](int) { return extend(0, token, free ? 0 : scores[token], free ? 0 : 1); });
  }

  scores.mark(team, rules, step.cells, step.cells + place.list + request.history, place.position + 1,
              step.marks + int64_t{row} * step.mark_words);
  const Ranking<Team> ranking(team, scores, memory, summary.best);
  if (request.sampling.sharpness > 0) {
    const int token = ranking.sample(request.sampling);
    return offer(token >= 0, [&](int) { return extend(0, token, scores[token], 1); });
  }
  const float excess = rules.renormalize ? ranking.log_sum_exp() : 0;
  offer(ranking.sort(request.offered), [&](int rank) {
    const int token = index_of(memory.best[rank]);
    return extend(rank, token, score_of(memory.best[rank]) - excess, scores.slope(token));
  });
}

}  // namespace weft::searching
