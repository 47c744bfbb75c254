// Makes requests, turns their events into text, and gathers what they found.
#include "weft/tasks/generation/call.h"

#include <random>

#include "weft/runtime/require.h"

namespace weft::generation {

Call::Call(const GenerateOptions& options, Settings settings, const std::optional<Tokenizer>& tokenizer)
    : options_(options), settings_(std::make_shared<Settings>(std::move(settings))), tokenizer_(tokenizer) {
  require(tokenizer || settings_->stop_strings.empty(), "stop_strings need a tokenizer, and the model has none");
}

void Call::read(std::span<const Prompt> prompts, const PromptReader& reader, ThreadPool& pool) {
  results_.resize(prompts.size());
  std::vector<Opening> openings(prompts.size());
  pool.for_each(std::ssize(prompts), [&](int64_t i) {
    try {
      openings[i] = reader.to_generate(prompts[i], options_, *settings_);
    } catch (const Error& error) {
      results_[i] = {{}, Failure::of_input(error)};
    }
  });

  for (size_t input = 0; input < prompts.size(); ++input) {
    Generation& result = results_[input];
    const Opening& opening = openings[input];
    if (!result.error.empty()) continue;
    if (opening.limit == 0) {
      result.finish_reason = FinishReason::eos;
      continue;
    }
    result.prompt_tokens = std::ssize(opening.source.empty() ? opening.prompt : opening.source);
    result.truncated = opening.truncated;
    if (settings_->samples()) result.seed = options_.seed ? *options_.seed : std::random_device()();
    for (int sample = 0; sample < (settings_->samples() ? settings_->returned : 1); ++sample) {
      Request& request =
          *requests_.emplace_back(std::make_shared<Request>(settings_, opening, result.seed.value_or(0), sample));
      request.number = outputs_.size();
      const Output& output = outputs_.emplace_back(Output{input, options_.on_piece && sample == 0});
      request.watched = settings_->settles_at_once() && (output.streams || !settings_->stop_strings.empty());
    }
  }
}

Transcript Call::new_transcript(const Request& request) const {
  if (!tokenizer_) return {std::nullopt, {}};
  const auto continued = request.has_source() ? std::span<const int32_t>() : std::span(request.opening().prompt);
  return {TextStream(*tokenizer_, continued, options_.skip_special_tokens), settings_->stop_strings};
}

void Call::transcribe(const Request& request, std::span<const int32_t> ids, bool last) {
  Output& output = outputs_[request.number];
  Transcript& transcript = output.transcript ? *output.transcript : output.transcript.emplace(new_transcript(request));
  const size_t before = transcript.length();
  for (const int32_t id : ids) transcript.push(id);
  if (last) transcript.close();
  if (!output.streams) return;
  const StreamPiece piece{
      output.input, {ids.begin(), ids.begin() + (transcript.length() - before)}, transcript.take_news()};
  if (!piece.ids.empty() || !piece.text.empty()) options_.on_piece(piece);
}

void Call::finish(const Request& request) {
  Output& output = outputs_[request.number];
  std::optional<Transcript>& transcript = output.transcript;
  if (transcript && transcript->stopped()) {  // What the search did after that does not count, not even a failure.
    output.hypotheses = {request.hypotheses.stopped_after(transcript->length())};
  } else if (request.failure.error.empty()) {
    output.hypotheses = request.hypotheses.best();
    transcribe(request, std::span(output.hypotheses[0].ids).subspan(transcript ? transcript->length() : 0), true);
  } else {
    results_[output.input] = {{}, request.failure};
    return;
  }

  for (Hypothesis& hypothesis : output.hypotheses) {
    if (&hypothesis != output.hypotheses.data()) {
      transcript = new_transcript(request);
      for (const int32_t id : hypothesis.ids) transcript->push(id);
      transcript->close();
    }
    hypothesis.text = transcript->text();
    if (transcript->stopped()) hypothesis.finish_reason = FinishReason::stop;
  }
  transcript.reset();
}

std::vector<Generation> Call::run(Scheduler& scheduler) && {
  scheduler.run(requests_, options_.cancel, [&](const Event& event) {
    Request& request = *event.request;
    if (!event.token) return finish(request);
    transcribe(request, {&*event.token, 1}, false);
    if (outputs_[request.number].transcript->stopped()) request.withdrawn = true;
  });

  for (size_t i = 0; i < outputs_.size(); ++i) {
    Generation& result = results_[outputs_[i].input];
    if (!result.error.empty()) continue;
    std::span<Hypothesis> found = outputs_[i].hypotheses;
    if (i == 0 || outputs_[i - 1].input != outputs_[i].input) {
      static_cast<Hypothesis&>(result) = std::move(found[0]);
      found = found.subspan(1);
    }
    std::ranges::move(found, std::back_inserter(result.alternatives));
  }
  return std::move(results_);
}

}  // namespace weft::generation
