// Lays out a request's state, and settles on the host each rule that depends only on the position.
#include "weft/tasks/generation/request.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "weft/runtime/split_mix.h"

namespace weft::generation {
namespace {

template <class Visit>
void each_ban(const Settings& settings, const Visit& visit) {
  for (const int32_t& token : settings.banned_at_start) visit(std::span(&token, 1));
  for (const std::vector<int32_t>& sequence : settings.banned) visit(std::span(sequence));
  for (const int32_t& token : settings.ends) visit(std::span(&token, 1));
}

}  // namespace

Request::Request(std::shared_ptr<const Settings> settings, Opening opening, uint64_t seed, int sample)
    : hypotheses(settings, opening.limit),
      settings_(std::move(settings)),
      opening_(std::move(opening)),
      shortest_(settings_->shortest.new_tokens(std::ssize(opening_.prompt), 0)),
      key_(split_mix(split_mix(0, seed), sample)),
      lists_(beams() + std::ssize(settings_->ends)) {
  // With the prompt in the key, one seed over a data set does not favour the same tokens in every text.
  for (const auto* ids : {&opening_.source, &opening_.prompt})
    for (const int32_t id : *ids) key_ = split_mix(key_, id);
  each_ban(*settings_, [&](std::span<const int32_t> sequence) { lists_ += 2 + std::ssize(sequence); });
}

int32_t Request::list(int32_t base, int index, int beam) const {
  return base + lists_ + (beams() > 1 ? index % 2 * copy_size() : 0) + 2 * history() * beam;
}

void Request::write_cells(int32_t base, std::span<const int32_t> slots, CellWrites& writes) const {
  int32_t cell = base;
  const auto put = [&](int32_t value) { writes.cells.push_back(cell++), writes.values.push_back(value); };
  const auto put_all = [&](std::span<const int32_t> values) { std::ranges::for_each(values, put); };

  // A group's beams would all be alike, so only the first of each starts.
  for (int beam = 0; beam < beams(); ++beam)
    put(std::bit_cast<int32_t>(beam < settings_->search.groups ? 0 : -INFINITY));
  put_all(settings_->ends);
  int32_t tokens = cell;
  each_ban(*settings_, [&](auto) { tokens += 2; });
  each_ban(*settings_, [&](std::span<const int32_t> sequence) {
    put(tokens), put(std::ssize(sequence));
    tokens += std::ssize(sequence);
  });
  each_ban(*settings_, put_all);

  for (int copy = 0; copy < std::min(beams(), 2); ++copy)
    for (int beam = 0; beam < beams(); ++beam) {
      cell = list(base, copy, beam), put_all(slots);
      cell = list(base, copy, beam) + history(), put_all(opening_.prompt);
    }
}

bool Request::forces_end(int index) const {
  const bool fairseq = settings_->rules == SearchRules::fairseq;
  return index + 1 == opening_.limit && (fairseq ? !settings_->ends.empty() : settings_->forced_eos.has_value());
}

void Request::force(int index, TokenRules& rules) const {
  const bool forces_start = settings_->forced_bos && prefilled() == 0;
  const int in_prefix = index - forces_start;
  if (forces_end(index)) {
    rules.forced_is_free = settings_->rules != SearchRules::fairseq;
    rules.forced = rules.forced_is_free ? settings_->forced_eos.value_or(0) : settings_->ends[0];
  } else if (in_prefix < 0) {
    rules.forced_is_free = true;
    rules.forced = settings_->forced_bos.value_or(0);
  } else if (in_prefix < std::ssize(opening_.prefix)) {
    rules.forced = opening_.prefix[in_prefix];
  }
}

SearchRequest Request::step(int32_t base, int index, int first_row) const {
  const Settings& settings = *settings_;
  SearchRequest step = settings.search;
  step.first_row = first_row;
  step.sums = base;
  step.history = history();
  step.move = list(base, index + 1, 0) - list(base, index, 0);
  step.settled = prefilled() + (beams() > 1 ? 0 : index);
  step.ends = {base + beams(), static_cast<int32_t>(settings.ends.size())};

  const bool starts = index == (settings.forced_bos && prefilled() == 0);
  const int first_ban = starts ? 0 : std::ssize(settings.banned_at_start);
  const int bans =
      std::ssize(settings.banned_at_start) + std::ssize(settings.banned) + (index < shortest_ ? step.ends.count : 0);
  step.rules.bans = {step.ends.begin + step.ends.count + 2 * first_ban, 2 * (bans - first_ban)};
  force(index, step.rules);
  if (index == 0) step.sibling_penalty = 0;

  const uint64_t key = split_mix(key_, index), closed = hypotheses.closed_groups();
  for (int half = 0; half < 2; ++half)
    step.sampling.key[half] = key >> 32 * half, step.closed_groups[half] = closed >> 32 * half;
  return step;
}

}  // namespace weft::generation
