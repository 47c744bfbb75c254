// Admission, the inputs of each step, and the reading of results.
#include "weft/tasks/generation/batch.h"

#include "weft/runtime/require.h"

namespace weft::generation {

Batch::Batch(const Ensemble& model, std::shared_ptr<Executor> executor, const BatchLimits& limits)
    : executor_(std::move(executor)),
      most_rows_(limits.rows),
      most_tokens_(limits.tokens),
      patience_(limits.patience),
      programs_(model, executor_),
      cache_(*executor_) {
  const Context& context = executor_->context();
  const int64_t rows = std::max(most_rows_, max_candidates);  // A request with more beams than the limit runs alone.
  for (int i = 0; i <= limits.steps_ahead; ++i) {
    const Buffer records = Buffer::pinned(context.device(), rows * sizeof(SearchRecord));
    flights_.push_back({{}, records, {records.data(), i32, {rows, words_of<SearchRecord>}}, Marker(context)});
  }
}

void Batch::withdraw(Request& request) {
  request.withdrawn = true;
  has_withdrawals_ = true;
}

void Batch::end(Request& request, Failure failure) {
  if (std::exchange(request.over, true)) return;
  request.failure = std::move(failure);
  events_.push_back({&request});
}

/// If `work` fails, so do `requests`.
template <class Requests, class Work>
void Batch::attempt(const Requests& requests, const Work& work) {
  try {
    work();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& failure) {
    for (const auto& item : requests) end(*item.request, Failure::of_model(failure));
  }
}

void Batch::end_if_withdrawn(Request& request) {
  if (request.withdrawn && !request.over) request.hypotheses.cancel(), end(request);
}

/// Drops the requests that were withdrawn while they waited, and adds the new ones, unless they can never fit.
void Batch::update_queue() {
  if (has_withdrawals_.exchange(false)) {
    for (const auto& request : waiting_) end_if_withdrawn(*request);
    if (std::erase_if(waiting_, [](const auto& request) { return request->over; })) full_ = false;
  }
  for (const auto& request : arrived_) {
    attempt(std::array{Step{request}}, [&] {
      cache_.require_room_for(*request, programs_.arena_bytes(request->beams(), std::ssize(request->first_pass())));
    });
    end_if_withdrawn(*request);
    if (!request->over) waiting_.push_back(request);
  }
  arrived_.clear();
}

/// Frees the state of the requests that take no more steps.
void Batch::release_ended() {
  std::erase_if(running_, [&](const Running& running) {
    end_if_withdrawn(*running.request);
    if (!running.request->over && running.steps < running.request->opening().limit) return false;
    cache_.release(running.lease);
    full_ = false;
    return true;
  });
}

/// A pass over a few prompts costs each running row about one step. So those who wait are let in once they have lost as
/// many steps between them.
bool Batch::waits_for_company(int64_t running_rows) {
  held_rows_ += std::ssize(waiting_);
  if (!waiting_.empty() && held_rows_ < running_rows && held_steps_++ < patience_) return true;
  held_steps_ = held_rows_ = 0;
  return false;
}

void Batch::admit() {
  int64_t rows = 0, tokens = 0;
  for (const Running& running : running_) rows += running.request->beams();
  // A pass over prompts costs about as much for one as for many, so a busy batch lets room build up.
  if (rows > most_rows_ - most_rows_ / 8 || waits_for_company(rows)) return;

  const size_t before = running_.size();
  for (; !waiting_.empty() && !full_; waiting_.pop_front()) {
    const std::shared_ptr<Request>& request = waiting_.front();
    const int64_t own_tokens = std::ssize(request->first_pass());
    if (!running_.empty() && rows + request->beams() > most_rows_) break;
    if (tokens > 0 && tokens + own_tokens > most_tokens_) break;
    attempt(std::array{Step{request}}, [&] {
      std::optional<Lease> lease =
          cache_.admit(*request, programs_.arena_bytes(rows + request->beams(), tokens + own_tokens));
      require(lease || !running_.empty(), "there is no longer room for this request's cache");
      full_ = !lease;
      if (lease) running_.push_back({request, std::move(*lease)});
    });
    if (full_) break;
    if (!request->over) rows += request->beams(), tokens += own_tokens;
  }
  const std::span joining = std::span(running_).subspan(before);
  if (joining.empty()) return;
  attempt(joining, [&] { start(joining); });
  // If they failed for want of memory, the step of the others must not ask for it again.
  if (joining.front().request->over) release_ended();
}

void Batch::start(std::span<Running> joining) {
  PrefillInputs prefill;
  CellWrites writes;
  for (auto& [request, lease, steps] : joining) {
    const std::span<const int32_t> ids = request->first_pass();
    prefill.ids.insert(prefill.ids.end(), ids.begin(), ids.end());
    prefill.lengths.push_back(std::ssize(ids));
    prefill.sum_rows.push_back(lease.sums + request->beams());
    for (int i = 0; i < std::ssize(ids); ++i)
      prefill.targets.push_back(request->has_source() ? lease.source + i : cache_.take_slot(lease));
    request->write_cells(lease.cells, std::span(prefill.targets).last(request->prefilled()), writes);
  }
  cache_.grow();
  programs_.write(writes);
  programs_.prefill(prefill);
}

void Batch::launch_step() {
  Flight& flight = flights_[queued_ % flights_.size()];
  flight.steps.clear();
  inputs_.clear();
  for (auto& [request, lease, steps] : running_) {
    if (request->over) continue;
    const int first_row = std::ssize(inputs_.places), position = request->prefilled() + steps;
    const SearchRequest& search = inputs_.requests.emplace_back(request->step(lease.cells, steps, first_row));
    inputs_.beams.push_back(search.beams);
    inputs_.sources.push_back({lease.source, lease.source + static_cast<int32_t>(request->opening().source.size())});
    for (int beam = 0; beam < search.beams; ++beam) {
      const int32_t list = request->list(lease.cells, steps, beam);
      inputs_.places.push_back({list, position, cache_.take_slot(lease)});
      inputs_.positions.push_back(position);
      // Steps write the two halves of the run in turns. The prompt's sums open the second.
      inputs_.sum_rows.push_back({lease.sums + steps % 2 * search.beams + beam, steps ? 0 : lease.sums + search.beams});
      inputs_.token_cells.push_back(list + search.history + position);
      inputs_.row_requests.push_back(std::ssize(flight.steps));
    }
    flight.steps.push_back({request, steps++});
  }
  if (flight.steps.empty()) return;

  cache_.grow();
  flight.view.shape[0] = std::ssize(inputs_.places);
  executor_->context().copy(programs_.step(inputs_), flight.view);
  flight.marker.place();
  ++queued_;
}

void Batch::read(Flight& flight) {
  const auto* records = static_cast<const SearchRecord*>(flight.view.data);
  for (const auto& [request, index] : flight.steps) {
    const std::span own(records, request->beams());
    records += own.size();
    if (request->over) continue;
    try {
      request->hypotheses.extend(own, request->forces_end(index));
    } catch (const Error& error) {
      end(*request,
          std::ranges::all_of(own, &SearchRecord::finite) ? Failure::of_input(error) : Failure::of_model(error));
    }
    if (request->over || request->hypotheses.done())
      end(*request);
    else if (request->watched)
      events_.push_back({request.get(), own[0].next.token});
  }
}

std::span<const Event> Batch::advance() {
  events_.clear();
  const int64_t before = queued_;
  try {
    const std::lock_guard lock(executor_->context());
    cache_.forget_budget();
    update_queue();
    release_ended();
    admit();
    attempt(running_, [&] { launch_step(); });
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& failure) {  // The device is lost. No caller may be left to wait for it.
    for (const auto& request : arrived_) end(*request, Failure::of_model(failure));
    for (const auto& request : waiting_) end(*request, Failure::of_model(failure));
    for (const Running& running : running_) end(*running.request, Failure::of_model(failure));
    arrived_.clear(), waiting_.clear();
  }
  // Separate groups are the one case in which a step depends on what has ended.
  const auto needs_results = [](const Running& running) { return running.request->settings().search.separate_groups; };
  const int64_t ahead =
      queued_ == before || std::ranges::any_of(running_, needs_results) ? 0 : std::ssize(flights_) - 1;
  for (; queued_ - read_ > ahead; ++read_) {
    Flight& flight = flights_[read_ % flights_.size()];
    attempt(flight.steps, [&] { flight.marker.wait(), read(flight); });
  }
  return events_;
}

void Batch::clear() {
  arrived_.clear(), waiting_.clear(), running_.clear();
  read_ = queued_;
  cache_.release_all();
  full_ = false;
}

}  // namespace weft::generation
