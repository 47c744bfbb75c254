// OpenAI's /v1/completions, whole or as server-sent events.
#include <chrono>
#include <random>

#include "weft/tools/json_line.h"
#include "weft/tools/serve/completion_request.h"

namespace weft::serve {
namespace {

using tools::JsonLine;
using Clock = std::chrono::steady_clock;

/// Tokens that come faster than this share an event: a GPU makes more of them than a host can send one by one.
constexpr std::chrono::milliseconds event_interval(10);

std::string new_id() {
  thread_local std::mt19937_64 random(std::random_device{}());
  return fmt::format("cmpl-{:016x}", random());
}

class Completion {
 public:
  explicit Completion(const Call& call) : call_(call), request_(call) {
    head_.add("id", new_id()).add("object", "text_completion").add("created", std::time(nullptr));
    head_.add("model", call.usage.model);
  }

  bool streams() const { return request_.stream; }

  std::string whole() const {
    const std::vector<JsonLine> choices = finished_choices(generate(request_.options), false);
    return JsonLine(head_).add("choices", choices).add("usage", usage()).text();
  }

  /// Throws what `generate` would, at next to no cost, while there is still time to answer with a status.
  void rehearse() const {
    const std::stop_source at_once;
    at_once.request_stop();
    GenerateOptions options = request_.options;
    options.cancel = at_once.get_token();
    generate(options);
  }

  /// The first choice of each prompt comes as it grows, and the others when all have ended.
  void stream(const Sink& send) const {
    std::vector<std::string> unsent = request_.echoes;
    Clock::time_point next_event;
    GenerateOptions options = request_.options;
    options.on_piece = [&](const StreamPiece& piece) {
      unsent[piece.input] += piece.text;
      if (Clock::now() < next_event) return;
      next_event = Clock::now() + event_interval;
      if (const std::string events = take_events(unsent); !events.empty()) send(events);
    };
    const std::vector<Generation> generations = generate(options);

    std::string events = take_events(unsent);
    for (const JsonLine& choice : finished_choices(generations, true)) events += event({choice});
    if (request_.stream_usage) events += event({}, usage());
    send(events + "data: [DONE]\n\n");
  }

 private:
  std::vector<Generation> generate(const GenerateOptions& options) const {
    std::vector<Generation> generations = call_.model.generate(request_.prompts, options);
    for (size_t i = 0; i < generations.size(); ++i) call_.require_success("prompt", i, generations[i]);
    return generations;
  }

  /// Also counts their tokens.
  std::vector<JsonLine> finished_choices(const std::vector<Generation>& generations, bool first_was_sent) const {
    std::vector<JsonLine> choices;
    bool cancelled = false;
    for (size_t prompt = 0; prompt < generations.size(); ++prompt) {
      const Generation& best = generations[prompt];
      call_.accept(prompt, {.tokens = best.prompt_tokens});
      for (size_t i = 0; i <= best.alternatives.size(); ++i) {
        const Hypothesis& hypothesis = i == 0 ? best : best.alternatives[i - 1];
        call_.usage.output_tokens += std::ssize(hypothesis.ids);
        JsonLine& choice = choices.emplace_back().add("index", prompt * request_.choices + i);
        choice.add("text", i == 0 && first_was_sent ? "" : request_.echoes[prompt] + hypothesis.text);
        request_.logprobs ? choice.add("logprobs", logprobs(hypothesis)) : choice.add("logprobs", nullptr);
        choice.add("finish_reason", hypothesis.finish_reason == FinishReason::length ? "length" : "stop");
        cancelled |= hypothesis.finish_reason == FinishReason::cancelled;
      }
    }
    if (cancelled) call_.require_client();
    return choices;
  }

  JsonLine logprobs(const Hypothesis& hypothesis) const {
    std::vector<std::string> tokens;
    for (const int32_t id : hypothesis.ids) tokens.push_back(call_.model.tokenizer().decode({&id, 1}, false));
    return JsonLine().add("tokens", tokens).add("token_logprobs", hypothesis.logprobs);
  }

  JsonLine usage() const {
    const int64_t read = call_.usage.input_tokens, written = call_.usage.output_tokens;
    return JsonLine().add("prompt_tokens", read).add("completion_tokens", written).add("total_tokens", read + written);
  }

  std::string event(const std::vector<JsonLine>& choices, const std::optional<JsonLine>& usage = {}) const {
    JsonLine chunk = JsonLine(head_).add("choices", choices);
    if (usage) chunk.add("usage", *usage);
    return "data: " + chunk.text() + "\n\n";
  }

  std::string take_events(std::vector<std::string>& unsent) const {
    std::string events;
    for (size_t prompt = 0; prompt < unsent.size(); ++prompt) {
      if (unsent[prompt].empty()) continue;
      JsonLine choice;
      choice.add("index", prompt * request_.choices).add("text", std::exchange(unsent[prompt], {}));
      events += event({choice.add("logprobs", nullptr).add("finish_reason", nullptr)});
    }
    return events;
  }

  const Call& call_;
  CompletionRequest request_;
  JsonLine head_;
};

}  // namespace

Response complete(const Call& call) {
  Completion completion(call);
  if (!completion.streams()) return {completion.whole()};
  completion.rehearse();
  return {.content_type = "text/event-stream",
          .headers = {{"Cache-Control", "no-cache"}},
          .stream = [completion = std::move(completion)](const Sink& send) { completion.stream(send); }};
}

}  // namespace weft::serve
