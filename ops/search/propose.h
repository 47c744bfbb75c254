// The first half of a step: a team turns one row of logits into that beam's candidates, the best or a sample.
#pragma once

#include "weft/ops/scramble.h"
#include "weft/ops/search/token_scores.h"

namespace weft::searching {

inline constexpr int shortlist_size = 2 * max_candidates;

/// What the members of a team share while they work on a row.
struct RowMemory {
  float peaks[lanes];  ///< Each lane's best score. Only the lane's own member touches it.
  float tree[lanes];
  Key shortlist[shortlist_size];
  Key best[max_candidates];
  int listed;
};

/// Questions about a row's scores, which all members ask together. One pass finds each lane's peak, and later passes
/// skip the lanes that hold nothing of interest.
template <class Team>
class Ranking {
 public:
  WEFT_HOST_DEVICE Ranking(const Team& team, const TokenScores& scores, RowMemory& memory)
      : team_(team), scores_(scores), memory_(memory) {
    share(team, lanes, [&](int lane) {
      float peak = impossible;
      scores.walk(lane, [&](int, float score) { peak = score > peak ? score : peak; });
      memory.peaks[lane] = peak;
    });
  }

  /// Puts the best possible tokens in `memory.best`, and returns how many there are, up to `wanted`.
  WEFT_HOST_DEVICE int sort(int wanted) const {
    Key least = make_key(fmaxf(bound(wanted), -FLT_MAX), INT32_MAX);
    for (;;) {
      if (team_.rank() == 0) memory_.listed = 0;
      team_.sync();
      each_from(score_of(least), [&](int token, float score) {
        const Key key = make_key(score, token);
        if (key < least) return;
        const int place = team_.take(memory_.listed);
        if (place < shortlist_size) memory_.shortlist[place] = key;
      });
      team_.sync();
      const int listed = memory_.listed;
      sort_best(team_, memory_.shortlist, listed < shortlist_size ? listed : shortlist_size, wanted, memory_.best);
      if (listed <= shortlist_size) return listed < wanted ? listed : wanted;
      least = memory_.best[wanted - 1];  // The list ran over, but those that it took raise the bar.
    }
  }

  WEFT_HOST_DEVICE float log_sum_exp() const {
    const float best = top();
    return best + logf(mass_from(-FLT_MAX, best, 1));
  }

  /// Draws a token, or returns -1 if none is possible. A draw outside top-p's nucleus rules out itself and all that
  /// score less, and is made again with the same noise. That gives what a draw from the nucleus would, with no sort.
  WEFT_HOST_DEVICE int sample(const Sampling& sampling) const {
    const float best = top(), sharpness = sampling.sharpness;
    float floor = sampling.top_k > 0 && sampling.top_k < scores_.vocabulary() ? score_at(sampling.top_k) : -FLT_MAX;
    const float nucleus = sampling.top_p < 1 ? sampling.top_p * mass_from(floor, best, sharpness) : 0;
    if (sampling.min_p > 0) floor = fmaxf(floor, best + logf(sampling.min_p) / sharpness);
    for (;;) {
      const int token = draw(floor, best, sampling);
      if (token < 0 || sampling.top_p >= 1 || scores_[token] >= best) return token;
      floor = nextafterf(scores_[token], INFINITY);
      if (mass_from(floor, best, sharpness) < nucleus) return token;
    }
  }

 private:
  template <class Visit>
  WEFT_HOST_DEVICE void each_from(float floor, const Visit& visit) const {
    share(team_, lanes, [&](int lane) {
      if (memory_.peaks[lane] < floor) return;
      scores_.walk(lane, [&](int token, float score) {
        if (score >= floor) visit(token, score);
      });
    });
  }

  WEFT_HOST_DEVICE float top() const {
    float peak = impossible;
    share(team_, lanes, [&](int lane) { peak = fmaxf(peak, memory_.peaks[lane]); });
    return team_.max(peak);
  }

  /// A score that at least `count` tokens reach, and few more: the least of the peaks of that many groups of lanes.
  WEFT_HOST_DEVICE float bound(int count) const {
    float* tree = memory_.tree;
    share(team_, lanes, [&](int lane) { tree[lane] = memory_.peaks[lane]; });
    for (int half = lanes / 2; half > 0; half /= 2) {
      team_.sync();
      share(team_, half, [&](int i) {
        const float low = tree[i], high = tree[i + half];
        tree[i] = (half >= count) == (low > high) ? low : high;
      });
    }
    team_.sync();
    return tree[0];
  }

  /// The score of the token in place `rank`, from 1, or the lowest float if fewer are possible.
  WEFT_HOST_DEVICE float score_at(int rank) const {
    if (rank <= max_candidates) return sort(rank) == rank ? score_of(memory_.best[rank - 1]) : -FLT_MAX;
    uint32_t low = ordinal(-FLT_MAX), high = ordinal(FLT_MAX);
    while (low < high) {
      const uint32_t middle = high - (high - low) / 2;
      float reached = 0;
      each_from(from_ordinal(middle), [&](int, float) { ++reached; });
      if (team_.sum(reached) >= rank)
        low = middle;
      else
        high = middle - 1;
    }
    return from_ordinal(low);
  }

  /// The probability of the tokens that reach `floor`, as a multiple of the best token's.
  WEFT_HOST_DEVICE float mass_from(float floor, float best, float sharpness) const {
    float mass = 0;
    each_from(floor, [&](int, float score) { mass += expf((score - best) * sharpness); });
    return team_.sum(mass);
  }

  /// The token that is best once each has had Gumbel noise added, which is a sample.
  WEFT_HOST_DEVICE int draw(float floor, float best, const Sampling& sampling) const {
    const uint32_t first_key = sampling.key[0], second_key = sampling.key[1];
    const float sharpness = sampling.sharpness;
    float lead = -3;  // The noise is above -2.9, so the best token passes this.
    int leader = -1;
    each_from(floor, [&](int token, float score) {
      const uint32_t bits = scramble(scramble(token ^ first_key) + second_key);
      const float uniform = fminf((bits + 0.5F) * 0x1p-32F, 1 - 0x1p-24F), logit = (score - best) * sharpness;
      // The noise is below -log(uniform), and the float's exponent bounds that, which spares most logarithms.
      if (logit + 0.7F * static_cast<int>(127 - (same_bits<uint32_t>(uniform) >> 23)) < lead) return;
      if (const float noisy = logit - logf(-log1pf(-uniform)); noisy > lead) lead = noisy, leader = token;
    });
    return index_of(team_.max(make_key(lead, leader)));
  }

  const Team& team_;
  const TokenScores& scores_;
  RowMemory& memory_;
};

/// Writes the row's candidates, best first, and its record as that of a row that holds nothing.
template <class Team>
WEFT_HOST_DEVICE void propose(const Team& team, const Step& step, int row, RowMemory& memory) {
  const SearchRequest& request = step.requests[step.row_requests[row]];
  const TokenRules& rules = request.rules;
  const int beam = row - request.first_row;
  const bool spare = beam < 0 || beam >= request.beams;
  const float sum = spare ? impossible : same_bits<float>(step.cells[request.sums + beam]);
  const float* logits = step.logits[row];
  const float log_sum = sum > impossible ? team.log_sum_exp(logits, step.vocabulary) : 0;
  const bool finite = fabsf(log_sum) <= FLT_MAX;
  if (team.rank() == 0) step.records[row] = {{-1, 0, impossible, 0}, {-1, 0, impossible, 0}, finite};
  if (spare) return;

  TokenScores scores(logits, step.vocabulary, log_sum, rules);
  const auto offer = [&](int count, const auto& candidate) {
    Candidate* candidates = step.candidates + int64_t{row} * max_candidates;
    share(team, request.offered, [&](int rank) { candidates[rank] = rank < count ? candidate(rank) : Candidate{}; });
  };
  const auto extend = [&](int rank, int token, float score, float slope) {
    return Candidate{token, score + sum - request.sibling_penalty * (rank + 1), logits[token] - log_sum, slope};
  };

  if (!(sum > impossible && finite)) return offer(0, [](int) { return Candidate{}; });
  if (const int token = rules.forced; token >= 0) {
    const bool free = rules.forced_is_free || rules.renormalize;
    return offer(1, [&](int) { return extend(0, token, free ? 0 : scores[token], free ? 0 : 1); });
  }

  const Place place = step.places[row];
  scores.mark(team, rules, step.cells, step.cells + place.list + request.history, place.position + 1,
              step.marks + int64_t{row} * step.mark_words);
  const Ranking<Team> ranking(team, scores, memory);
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
