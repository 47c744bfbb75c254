// Stages each mishap, and brings the results of all tasks into one form.
#include "tests/soak/call.h"

#include <utility>

#include "weft/runtime/interrupt.h"
#include "weft/runtime/require.h"

namespace weft::soak {
namespace {

/// What callbacks and checks throw.
struct Abandoned {};

Inputs inputs_of(const Prompts& prompts) {
  Inputs inputs;
  for (const Prompt& prompt : prompts) inputs.push_back({.text = prompt.text, .ids = prompt.ids});
  return inputs;
}

Answer answer_of(const Outcome& outcome, std::vector<float> values) {
  if (outcome.error == "the request was cancelled") return {.cancelled = true};
  return {.error = outcome.error, .values = outcome.error.empty() ? std::move(values) : std::vector<float>()};
}

std::vector<Generation> generate(const Model& model, const Request& request, const std::stop_token& cancel) {
  GenerateOptions options = request.generate;
  options.cancel = cancel;
  if (request.mishap == Mishap::bad_option) options.max_new_tokens = 0;
  if (!request.streams) return model.generate(request.prompts, options);

  std::stop_source own;
  if (request.mishap == Mishap::cancelled_within) options.cancel = own.get_token();
  std::vector<StreamPiece> joined(request.prompts.size());
  int pieces = 0;
  options.on_piece = [&](const StreamPiece& piece) {
    StreamPiece& whole = joined.at(piece.input);
    whole.ids.insert(whole.ids.end(), piece.ids.begin(), piece.ids.end());
    whole.text += piece.text;
    if (pieces++ != request.moment) return;
    if (request.mishap == Mishap::callback_throws) throw Abandoned();
    own.request_stop();
    if (!request.nests) return;
    const std::string error = model.generate({request.prompts[piece.input]}, request.generate)[0].error;
    require(error.empty(), "a call from its callback failed: {}", error);
  };
  std::vector<Generation> results = model.generate(request.prompts, options);
  for (size_t i = 0; i < results.size(); ++i)
    require(joined[i].ids == results[i].ids && joined[i].text == results[i].text,
            "the pieces of input {} are not its result", i);
  return results;
}

std::vector<Answer> ask(const Model& model, const Request& request, const std::stop_token& cancel) {
  const int limit = request.mishap == Mishap::bad_option ? -1 : 0;
  std::vector<Answer> answers;
  if (request.kind == Kind::embed) {
    const EmbedOptions options{.pooling = request.pooling, .max_length = limit, .cancel = cancel};
    for (const Embedding& result : model.embed_each(inputs_of(request.prompts), options))
      answers.push_back(answer_of(result, result.values));
  } else if (request.kind == Kind::classify) {
    const ClassifyOptions options{.max_length = limit, .cancel = cancel};
    for (const Classification& result : model.classify(inputs_of(request.prompts), options))
      answers.push_back(answer_of(result, result.logits));
  } else if (request.kind == Kind::rerank) {
    const RerankOptions options{.function_to_apply = ScoreFunction::none, .max_length = limit, .cancel = cancel};
    for (const Relevance& result : model.rerank("a cat", inputs_of(request.prompts), options))
      answers.push_back(answer_of(result, {result.score}));
  } else if (request.kind == Kind::score) {
    for (const Score& result : model.score(request.prompts, {.window = request.window, .stride = limit}))
      answers.push_back({result.error, false, result.ids, result.logprobs});
  } else {
    for (const Generation& result : generate(model, request, cancel))
      answers.push_back({result.error, result.finish_reason == FinishReason::cancelled, result.ids, result.logprobs});
  }
  return answers;
}

void check(const Request& request, std::span<const Answer> answers) {
  using enum Mishap;
  const Mishap mishap = request.mishap;
  require(mishap != bad_option, "a bad option was not refused");
  require(answers.size() == request.prompts.size(), "{} inputs got {} results", request.prompts.size(), answers.size());
  const bool may_cancel = mishap == cancelled_before || mishap == cancelled_aside || mishap == cancelled_within;
  for (size_t i = 0; i < answers.size(); ++i) {
    const Answer& answer = answers[i];
    const bool is_bad = mishap == bad_input && i == request.bad_input;
    require(is_bad || answer.error.empty(), "input {} failed: {}", i, answer.error);
    require(!is_bad || !answer.error.empty(), "input {} is bad, and did not fail", i);
    require(may_cancel || !answer.cancelled, "input {} was cancelled by another call's token", i);
    require(mishap != cancelled_before || (answer.cancelled && answer.values.empty()),
            "input {} ran, though it was cancelled from the start", i);
  }
}

}  // namespace

std::stop_token Canceller::token() {
  const std::lock_guard lock(mutex_);
  return source_.get_token();
}

void Canceller::cancel() {
  std::unique_lock lock(mutex_);
  std::stop_source old = std::exchange(source_, {});
  lock.unlock();
  old.request_stop();
}

std::vector<Answer> call(const Model& model, const Request& request, Canceller& canceller) {
  const bool shares_token = request.mishap == Mishap::cancelled_aside || request.mishap == Mishap::cancelled_before;
  const std::stop_token cancel = shares_token ? canceller.token() : std::stop_token();
  if (request.mishap == Mishap::cancelled_before || request.number % 3 == 0) canceller.cancel();
  const InterruptScope scope([&, checks = 0]() mutable {
    if (request.mishap == Mishap::interrupted && checks++ == request.moment) throw Abandoned();
  });

  std::vector<Answer> answers;
  try {
    answers = ask(model, request, cancel);
  } catch (const Abandoned&) {
    require(request.mishap == Mishap::interrupted || request.mishap == Mishap::callback_throws,
            "it got the exception of another call");
    return {};
  } catch (const Error&) {
    if (request.mishap != Mishap::bad_option) throw;
    return {};
  }
  check(request, answers);
  return answers;
}

Answer call_alone(const Model& model, const Request& request, size_t input) {
  Request alone = request;
  alone.prompts = {request.prompts[input]};
  alone.mishap = Mishap::none;
  alone.streams = false;
  return ask(model, alone, {}).at(0);
}

}  // namespace weft::soak
