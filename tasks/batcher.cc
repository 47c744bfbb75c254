// Cuts the queue into batches, keeps the device fed, and hands each input its rows.
#include "weft/tasks/batcher.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "weft/runtime/interrupt.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

// Enough rows to fill the device; on the CPU, few enough that a layer's activations stay in the cache.
constexpr int64_t cpu_batch_tokens = 2048, gpu_batch_tokens = 32768;
// Logits for every token are far larger than the activations.
constexpr int64_t max_output_bytes = 256 << 20;
// Texts that are tokenized between two looks at the queue.
constexpr int64_t texts_per_round = 256;
constexpr const char* cancelled = "the request was cancelled";

Extent extent_of(const Example& example) {
  return {1, std::ssize(example.encoding.ids), std::ssize(example.target_ids)};
}

int64_t choose_budget(const ForwardPass& pass) {
  const int64_t tokens = pass.context().device().is_cuda() ? gpu_batch_tokens : cpu_batch_tokens;
  const int64_t bytes_per_token = pass.rows({.tokens = 1, .target_tokens = 1}) * pass.width() * size_of(pass.dtype());
  return bytes_per_token ? std::clamp<int64_t>(max_output_bytes / bytes_per_token, 1, tokens) : tokens;
}

void append(std::vector<int32_t>& to, const std::vector<int32_t>& values) {
  to.insert(to.end(), values.begin(), values.end());
}

}  // namespace

void Example::require_success(std::string_view noun, int64_t index) const {
  if (error.empty()) return;
  const std::string message = fmt::format("{} {}: {}", noun, index, error);
  if (out_of_memory) throw OutOfMemory(message);
  throw Error(message);
}

Batcher::Batcher(ForwardPass pass, Facts facts, int64_t batch_tokens)
    : pass_(std::move(pass)),
      facts_(std::move(facts)),
      full_budget_(batch_tokens ? batch_tokens : choose_budget(pass_)),
      budget_(full_budget_) {
  // With a second batch queued, a GPU stays busy while the host reads the first.
  const int depth = pass_.context().device().is_cuda() ? 2 : 1;
  for (int i = 0; i < depth; ++i) flights_.push_back({.landed = Marker(pass_.context())});
}

std::vector<Example> Batcher::run(size_t count, const Prepare& prepare, const std::stop_token& cancel) {
  std::vector<Example> examples(count);
  Call call;
  try {
    run_rounds(examples, prepare, cancel, call);
  } catch (...) {  // No ticket may outlive its example.
    Lock lock(mutex_);
    work_until(lock, call, [&] { return withdraw(call, ""), call.unfinished == 0; });
    throw;
  }
  return examples;
}

void Batcher::run_rounds(std::span<Example> examples, const Prepare& prepare, const std::stop_token& cancel,
                         Call& call) {
  const size_t round = facts_.image ? std::max<int64_t>(1, full_budget_ / pass_.tokens({1})) : texts_per_round;
  for (size_t begin = 0; begin < examples.size(); begin += round) {
    const std::span some = examples.subspan(begin, std::min(round, examples.size() - begin));
    pass_.context().pool().for_each(std::ssize(some), [&](int64_t i) {
      try {
        if (cancel.stop_requested()) throw Error(cancelled);
        prepare(begin + i, some[i]);
        complete(some[i]);
      } catch (const std::exception& failure) {
        some[i] = {};
        some[i].fail(Failure::of_input(failure));
      }
    });

    Lock lock(mutex_);
    if (call.unfinished == 0) call.era = era_;
    for (Example& example : some) {
      if (!example.error.empty() || call.era != era_) continue;
      waiting_.push_back({&example, &call});
      waiting_tokens_ += example.tokens;
      ++call.unfinished;
    }
    // Until the last round, less than a batch stays behind to be filled up.
    const bool last = begin + round >= examples.size();
    work_until(lock, call, [&] {
      lock.unlock();
      check_interruption();
      lock.lock();
      if (cancel.stop_requested()) withdraw(call, cancelled);
      return call.unfinished == 0 || (!last && waiting_tokens_ < budget_);
    });
    if (call.era != era_ && call.unfinished > 0) throw_out_of_memory();
  }
}

void Batcher::complete(Example& example) const {
  const std::vector<int32_t>& ids = example.encoding.ids;
  if (facts_.shifted_source_start && example.target_ids.empty() && !ids.empty()) {
    example.target_ids = {*facts_.shifted_source_start};
    example.target_ids.insert(example.target_ids.end(), ids.begin(), ids.end() - 1);
  }
  const int32_t length = std::ssize(ids), target_length = std::ssize(example.target_ids);
  validate({.ids = example.features.empty() ? ids : std::span<const int32_t>(),
            .lengths = {&length, 1},
            .type_ids = example.encoding.type_ids,
            .target_ids = example.target_ids,
            .target_lengths = {&target_length, target_length ? 1u : 0u},
            .pixels = example.pixels,
            .features = example.features},
           facts_);
  example.tokens = pass_.tokens(extent_of(example));
  example.truncated = example.encoding.truncated;
}

template <class Done>
void Batcher::work_until(Lock& lock, const Call& call, const Done& done) {
  while (!done() && call.era == era_) {
    if (turn_taken_) {
      turn_ended_.wait(lock);
      continue;
    }
    turn_taken_ = true;
    try {
      if (!waiting_.empty() && launched_ - collected_ < flights_.size())
        launch(lock, flights_[launched_ % flights_.size()]);
      else
        collect(lock, flights_[collected_ % flights_.size()]);
    } catch (const std::bad_alloc&) {  // A ticket may now be in two places, or in none.
      if (!lock) lock.lock();
      drop_all();
    }
    turn_taken_ = false;
    turn_ended_.notify_all();
  }
}

void Batcher::withdraw(Call& call, const char* cause) {
  for (const Ticket& ticket : waiting_)
    if (ticket.call == &call) ticket.example->error = cause;
  call.unfinished -= std::erase_if(waiting_, [&](const Ticket& ticket) {
    if (ticket.call == &call) waiting_tokens_ -= ticket.example->tokens;
    return ticket.call == &call;
  });
}

void Batcher::drop_all() {
  waiting_.clear();
  waiting_tokens_ = 0;
  budget_ = full_budget_;
  for (Flight& flight : flights_) flight.tickets.clear();
  ++era_;
}

void Batcher::take_batch(std::vector<Ticket>& tickets) {
  tickets.clear();
  int64_t tokens = 0;
  do {
    tickets.push_back(waiting_.front());
    waiting_.pop_front();
    tokens += tickets.back().example->tokens;
  } while (!waiting_.empty() && !tickets.back().alone && !waiting_.front().alone &&
           tokens + waiting_.front().example->tokens <= budget_);
  waiting_tokens_ -= tokens;
}

void Batcher::put_back(const Ticket& ticket) {
  waiting_.push_front(ticket);
  waiting_tokens_ += ticket.example->tokens;
}

void Batcher::launch(Lock& lock, Flight& flight) {
  take_batch(flight.tickets);
  Failure failure;
  lock.unlock();
  try {
    enqueue(flight);
  } catch (const std::exception& error) {
    failure = Failure::of_model(error);
  }
  lock.lock();

  if (failure.error.empty()) {
    ++launched_;
  } else if (flight.tickets.size() == 1) {
    flight.tickets[0].example->fail(std::move(failure));
    --flight.tickets[0].call->unfinished;
  } else {
    const int64_t others = waiting_tokens_;
    std::for_each(flight.tickets.rbegin(), flight.tickets.rend(), [&](Ticket ticket) {
      ticket.alone = !failure.out_of_memory;
      put_back(ticket);
    });
    if (failure.out_of_memory) budget_ = (waiting_tokens_ - others) / 2;
  }
  if (waiting_.empty()) budget_ = full_budget_;
}

void Batcher::enqueue(Flight& flight) {
  for (auto* values : {&ids_, &type_ids_, &lengths_, &target_ids_, &target_lengths_, &skipped_, &padding_})
    values->clear();
  features_.clear();
  const Context& context = pass_.context();
  const int64_t count = std::ssize(flight.tickets);
  PackedBatch batch;
  if (const auto& size = facts_.image) {
    const Shape shape{count, size->channels, size->height, size->width};
    pixels_.resize(shape.elements());
    batch.pixels = view_of(pixels_, shape);
    context.pool().for_each(
        count, [&](int64_t i) { convert(flight.tickets[i].example->pixels, batch.pixels.slice(0, i, i + 1)); });
  } else {
    for (const Ticket& ticket : flight.tickets) {
      const Example& example = *ticket.example;
      append(ids_, example.encoding.ids);
      append(type_ids_, example.encoding.type_ids);
      type_ids_.resize(ids_.size());
      lengths_.push_back(std::ssize(example.encoding.ids));
      skipped_.push_back(example.skipped);
      padding_.push_back(example.padding);
      features_.insert(features_.end(), example.features.begin(), example.features.end());
      append(target_ids_, example.target_ids);
      if (!example.target_ids.empty()) target_lengths_.push_back(std::ssize(example.target_ids));
    }
    if (facts_.feature_count) ids_.clear();
    batch = {ids_, lengths_, type_ids_, target_ids_, target_lengths_, {}, features_};
  }

  const std::lock_guard lock(context);
  const TensorView output = pass_.launch(batch, {skipped_, padding_});
  if (flight.landing.size() < output.bytes())
    flight.landing = Buffer::pinned(context.device(), std::bit_ceil(output.bytes()));
  context.copy(output, {flight.landing.data(), output.dtype, output.shape});
  flight.landed.place();
}

void Batcher::collect(Lock& lock, Flight& flight) {
  lock.unlock();
  try {
    flight.landed.wait();
    read_output(flight);
  } catch (const std::exception& error) {
    for (const Ticket& ticket : flight.tickets) ticket.example->fail(Failure::of_model(error));
  }
  lock.lock();

  ++collected_;
  for (Ticket& ticket : flight.tickets) {
    Example& example = *ticket.example;
    if (!example.error.empty()) example.values.clear();
    // A kernel that masks by multiplying lets one sequence's NaN reach its neighbours.
    if (!example.error.empty() && flight.tickets.size() > 1) {
      example.fail({});
      ticket.alone = true;
      put_back(ticket);
    } else {
      --ticket.call->unfinished;
    }
  }
}

void Batcher::read_output(const Flight& flight) const {
  std::vector<int64_t> starts{0};
  for (const Ticket& ticket : flight.tickets)
    starts.push_back(starts.back() + pass_.rows(extent_of(*ticket.example)) * pass_.width());
  const TensorView output{flight.landing.data(), pass_.dtype(), {starts.back()}};
  pass_.context().pool().for_each(std::ssize(flight.tickets), [&](int64_t i) {
    Example& example = *flight.tickets[i].example;
    example.values.resize(starts[i + 1] - starts[i]);
    convert(output.slice(0, starts[i], starts[i + 1]), view_of(example.values));
    if (!std::ranges::all_of(example.values, [](float value) { return std::isfinite(value); }))
      example.fail(
          {.error = "the result is not finite: a weight is not, or the values need a type of wider range (bf16, f32)",
           .model_failed = true});
    else
      example.pixels = {}, example.features = std::vector<float>();
  });
}

}  // namespace weft
