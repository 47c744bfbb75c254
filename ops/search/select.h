// The second half of a step: a team ranks one request's candidates, and hands the best to its beams.
#pragma once

#include "weft/ops/search/team.h"

namespace weft::searching {

/// What the members of a team share while they work on a request. Groups are interleaved in the first three.
struct RequestMemory {
  Extension ranked[max_candidates];
  bool ends[max_candidates];
  Extension next[max_candidates];
  Key keys[max_candidates], best[max_candidates];
};

template <class Team>
class Selection {
 public:
  WEFT_HOST_DEVICE Selection(const Team& team, const Step& step, const SearchRequest& request, RequestMemory& memory)
      : team_(team), step_(step), request_(request), memory_(memory) {}

  WEFT_HOST_DEVICE void run() const {
    const int groups = request_.groups;
    for (int group = 0; group < groups; ++group) {
      rank(group);
      if (request_.separate_groups) choose(group, groups);
    }
    if (!request_.separate_groups) choose(0, 1);
    write_lists();
  }

 private:
  /// Fills the group's places in `ranked` and `ends`.
  WEFT_HOST_DEVICE void rank(int group) const {
    const int groups = request_.groups, width = request_.beams / groups, count = width * request_.offered;
    const int64_t first = int64_t{request_.first_row} * max_candidates;
    // Every beam's best comes first, so that most keys are soon known to be out.
    const auto beam_of = [&](int i) { return i % width * groups + group; };
    const auto candidate = [&](int i) { return step_.candidates[first + beam_of(i) * max_candidates + i / width]; };

    const auto keep = [&](int place, const Candidate& offer, int beam, float sum) {
      bool ends = false;
      for (int j = 0; j < request_.ends.count; ++j) ends |= step_.cells[request_.ends.begin + j] == offer.token;
      memory_.ranked[place * groups + group] = {sum > impossible ? offer.token : -1, beam, sum, offer.logprob};
      memory_.ends[place * groups + group] = ends;
    };
    if (request_.beams == 1 && count == 1) {  // There is nothing to sort, and the same member goes on to choose.
      if (team_.rank() == 0) keep(0, step_.candidates[first], 0, step_.candidates[first].sum);
      return;
    }

    Key* keys = count <= max_candidates ? memory_.keys : step_.keys + first;
    share(team_, count, [&](int i) {
      const Candidate offer = candidate(i);
      keys[i] = make_key(offer.sum - offer.slope * request_.group_penalty * times_chosen(offer.token, group), i);
    });
    sort_best(team_, keys, count, request_.ranked, memory_.best);
    share(team_, request_.ranked, [&](int place) {
      const int i = index_of(memory_.best[place]);
      keep(place, candidate(i), beam_of(i), score_of(memory_.best[place]));
    });
    team_.sync();
  }

  /// By the groups before `group`.
  WEFT_HOST_DEVICE int times_chosen(int token, int group) const {
    const int groups = request_.groups;
    const Extension* choices = request_.separate_groups ? memory_.next : memory_.ranked;
    const int count = request_.separate_groups ? request_.beams : request_.ranked * groups;
    int times = 0;
    for (int earlier = 0; earlier < group; ++earlier) {
      const bool closed = request_.closed_groups[earlier / 32] >> earlier % 32 & 1;
      for (int i = earlier; i < count; i += groups) times += (closed ? request_.filler : choices[i].token) == token;
    }
    return times;
  }

  /// Deals every `stride`-th candidate from `first` on to the beams in the same places, or reports it as ended.
  WEFT_HOST_DEVICE void choose(int first, int stride) const {
    if (team_.rank() == 0) {
      const int beams = request_.beams, count = request_.ranked * request_.groups, may_end = request_.may_end;
      SearchRecord* records = step_.records + request_.first_row;
      int going = first, ended = first;
      for (int i = first, place = 0; i < count; i += stride, ++place) {
        const Extension extension = memory_.ranked[i];
        if (extension.token < 0) continue;
        if (!memory_.ends[i]) {
          if (going < beams) memory_.next[going] = extension, going += stride;
        } else if (place < may_end && ended < beams) {
          records[ended].ended = extension, ended += stride;
        }
      }
      for (; going < beams; going += stride) memory_.next[going] = {-1, going, impossible, 0};
    }
    team_.sync();
  }

  /// Gives each beam its parent's lists, and adds the parent's new slot and its own new token. A beam that holds
  /// nothing goes on with token 0, so that later steps read only what has been written.
  WEFT_HOST_DEVICE void write_lists() const {
    const Place* places = step_.places + request_.first_row;
    const int beams = request_.beams, history = request_.history, move = request_.move;
    const int position = places[0].position, settled = request_.settled, span = position + 1 - settled;
    int32_t* cells = step_.cells;
    share(team_, beams * span, [&](int i) {
      const int beam = i / span, at = settled + i % span;
      const Extension next = memory_.next[beam];
      const Place parent = places[next.parent];
      const int32_t slot = at < position ? cells[parent.list + at] : parent.slot;
      const int32_t token = at < position ? cells[parent.list + history + at + 1] : next.token;
      cells[places[beam].list + move + at] = slot;
      cells[places[beam].list + move + history + at + 1] = token < 0 ? 0 : token;
    });
    share(team_, beams, [&](int beam) {
      cells[request_.sums + beam] = same_bits<int32_t>(memory_.next[beam].sum);
      step_.records[request_.first_row + beam].next = memory_.next[beam];
    });
  }

  const Team& team_;
  const Step& step_;
  const SearchRequest& request_;
  RequestMemory& memory_;
};

template <class Team>
WEFT_HOST_DEVICE void select(const Team& team, const Step& step, const SearchRequest& request, RequestMemory& memory) {
  if (request.beams > 0) Selection<Team>(team, step, request, memory).run();
}

}  // namespace weft::searching
