// Cuts texts into windows, and runs them in batches.
#include "weft/tasks/generation/scorer.h"

#include <bit>
#include <cmath>
#include <numeric>

#include "weft/ops/compile.h"
#include "weft/ops/indexing/indexing.h"
#include "weft/ops/softmax/softmax.h"
#include "weft/runtime/interrupt.h"
#include "weft/runtime/require.h"

namespace weft::generation {
namespace {

constexpr const char* rows_symbol = "scored_rows";
constexpr size_t most_logit_bytes = 128 << 20;

/// Both parts are the whole model, with `join` called on each member's hidden states, their state and their rows in it.
template <class Join>
std::vector<NetworkOutputs> build_part(Graph& graph, const Ensemble& model, const Join& join) {
  const Stream source = packed_input(graph, "source"), target = packed_input(graph, "target");
  const Variable rows = graph.input("rows", i32, target.ids.shape());
  std::vector<NetworkOutputs> outputs = model.build(graph, source, target);
  for (size_t member = 0; member < outputs.size(); ++member) {
    const Variable hidden = outputs[member].hidden;
    join(hidden, graph.state(fmt::format("scored{}", member), hidden.dtype(), {symbol(rows_symbol), hidden.width()}),
         rows);
  }
  return outputs;
}

Program compile_body(const Ensemble& model, const std::shared_ptr<Executor>& executor) {
  Graph graph;
  build_part(graph, model, [](Variable hidden, Variable state, Variable rows) { scatter(state, rows, hidden); });
  return compile(graph, executor);
}

Program compile_head(const Ensemble& model, const std::shared_ptr<Executor>& executor) {
  Graph graph;
  const auto outputs = build_part(graph, model, [&](Variable hidden, Variable state, Variable rows) {
    graph.replace(hidden, gather(state, rows));
  });
  const Variable tokens = graph.input("tokens", i32, {symbol("target_tokens")});
  graph.output("logprobs", log_probability(model.logits(outputs), tokens));
  return compile(graph, executor);
}

}  // namespace

Scorer::Scorer(const Ensemble& model, std::shared_ptr<Executor> executor, int64_t most_tokens)
    : model_(model),
      executor_(std::move(executor)),
      most_tokens_(most_tokens),
      body_(compile_body(model, executor_)),
      head_(compile_head(model, executor_)) {}

size_t Scorer::room() const { return executor_->available_bytes() + executor_->memory().arena; }

/// The state never shrinks. So a batch that turns out too large must not have taken the room that its halves need.
int64_t Scorer::batch_tokens() const {
  constexpr int share = 16;
  const std::lock_guard lock(executor_->context());
  return std::min<int64_t>(most_tokens_, room() / share / executor_->bytes_per(rows_symbol));
}

/// Of `tokens`, given the hidden states in the rows from 1 on.
std::vector<float> Scorer::log_probabilities(std::span<const int32_t> tokens) {
  const Context& context = executor_->context();
  const std::lock_guard lock(context);
  const size_t bytes = std::min(most_logit_bytes, room() / 2);
  const size_t row_bytes = model_.target().vocabulary * sizeof(float) * (model_.size() > 1 ? 3 : 1);
  const size_t most_rows = std::max<size_t>(1, bytes / row_bytes);

  std::vector<float> logprobs(tokens.size());
  for (size_t begin = 0; begin < tokens.size(); begin += most_rows) {
    std::vector<int32_t> rows(std::min(most_rows, tokens.size() - begin));
    std::iota(rows.begin(), rows.end(), 1 + begin);
    const std::span own_tokens = tokens.subspan(begin, rows.size());
    const std::span results = std::span(logprobs).subspan(begin, rows.size());
    const Feed feeds[] = {{"rows", view_of(rows)}, {"tokens", view_of(own_tokens)}};
    context.copy(head_.launch(feeds)[0], view_of(results));
    context.wait();
  }
  return logprobs;
}

void Scorer::run(std::span<const Window> windows) {
  std::vector<int32_t> source, source_lengths, target, target_lengths, rows, scored;
  for (const Window& window : windows) {
    const ScoredText& text = *window.text;
    source.insert(source.end(), text.source.begin(), text.source.end());
    source_lengths.push_back(std::ssize(text.source));
    target_lengths.push_back(window.end - window.begin);
    for (int64_t i = window.begin; i < window.end; ++i) {
      target.push_back(text.ids[i]);
      if (i + 1 >= window.first) scored.push_back(text.ids[i + 1]);
      rows.push_back(i + 1 >= window.first ? std::ssize(scored) : 0);
    }
  }

  const std::lock_guard lock(mutex_);
  {
    const std::lock_guard device_lock(executor_->context());
    executor_->reserve(rows_symbol, 1 + std::bit_ceil(scored.size()));
    Feeder()
        .set("source", source)
        .set("source_lengths", source_lengths)
        .set("target", target)
        .set("target_lengths", target_lengths)
        .set("rows", rows)
        .launch(body_);
  }
  const std::vector<float> logprobs = log_probabilities(scored);
  auto next = logprobs.begin();
  for (const Window& window : windows) {
    const int64_t count = window.end + 1 - window.first;
    window.score->logprobs.insert(window.score->logprobs.end(), next, next + count);
    next += count;
  }
}

void Scorer::score(std::span<const ScoredText> texts, const ScoreOptions& options, std::span<Score> scores) {
  const int64_t positions = model_.target().positions;
  require(options.window >= 0 && options.window <= positions, "window must be between 0 and {}, not {}", positions,
          options.window);
  require(!model_.has_encoder() || (!options.window && !options.stride),
          "a window slides only over the text of a model with no encoder");
  const int64_t size = options.window ? options.window : positions;
  require(options.stride >= 0 && options.stride <= size, "stride must be between 0 and {}, not {}", size,
          options.stride);
  const int64_t overlap = size - (options.stride ? options.stride : std::max<int64_t>(1, size / 2));

  std::vector<Window> windows;
  for (size_t i = 0; i < texts.size(); ++i) {
    const int64_t last = std::ssize(texts[i].ids) - 1;
    for (int64_t first = texts[i].first; first <= last; first = windows.back().end + 1) {
      const int64_t begin = last <= size ? 0 : std::max<int64_t>(0, first - 1 - overlap);
      windows.push_back({&texts[i], &scores[i], begin, first, std::min(begin + size, last)});
    }
  }

  int64_t most_tokens = windows.size() > 1 ? batch_tokens() : 0;
  for (std::span<const Window> rest = windows; !rest.empty();) {
    check_interruption();
    size_t count = 1;
    int64_t tokens = rest[0].tokens();
    while (count < rest.size() && tokens + rest[count].tokens() <= most_tokens) tokens += rest[count++].tokens();
    try {
      run(rest.first(count));
    } catch (const OutOfMemory& error) {
      if (count > 1) {
        most_tokens = tokens / 2;
        continue;
      }
      static_cast<Failure&>(*rest[0].score) = Failure::of_input(error);
    }
    rest = rest.subspan(count);
  }

  for (size_t i = 0; i < texts.size(); ++i) {
    Score& score = scores[i];
    score.logprob = std::accumulate(score.logprobs.begin(), score.logprobs.end(), 0.0);
    if (!std::isfinite(score.logprob))
      score = {Failure{.error = "the model's output is not finite", .model_failed = true}};
    else if (!score.error.empty())
      score = {Failure(score)};
    score.tokens = std::ssize(score.logprobs);
    score.ids.assign(texts[i].ids.end() - score.tokens, texts[i].ids.end());
    if (score.tokens > 0) score.perplexity = std::exp(-score.logprob / score.tokens);
    score.truncated = texts[i].truncated;
  }
}

}  // namespace weft::generation
