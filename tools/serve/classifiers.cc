// /rerank and /predict, as text-embeddings-inference has them.
#include <algorithm>
#include <numeric>

#include "weft/formats/ascii.h"
#include "weft/tools/json_line.h"
#include "weft/tools/serve/call.h"

namespace weft::serve {
namespace {

using tools::JsonLine;

/// One label gets a sigmoid even where its checkpoint names no function, as the ms-marco ones do.
std::optional<ScoreFunction> score_function(const Call& call) {
  if (field_or(call.body, "raw_scores", false)) return ScoreFunction::none;
  return call.model.facts().labels.size() == 1 ? std::optional(ScoreFunction::sigmoid) : std::nullopt;
}

void require_cuts_at_end(const Call& call) {
  require(ascii_lower(field_or<std::string>(call.body, "truncation_direction", "right")) == "right",
          "truncation_direction must be right: texts are only cut at their end");
}

/// "text", ["text"], or ["text", "its pair"].
Input read_sequence(const Json& value) {
  if (!value.is_array()) return {as<std::string>(value)};
  require(value.size() == 1 || value.size() == 2,
          R"(a list of strings is one text or one pair, but this has {}: write a batch as [["a"], ["b"], ["c"]])",
          value.size());
  return {as<std::string>(value[0]), value.size() == 2 ? std::optional(as<std::string>(value[1])) : std::nullopt};
}

}  // namespace

Response rerank(const Call& call) {
  require_cuts_at_end(call);
  const auto query = field<std::string>(call.body, "query");
  const Inputs texts = field<std::vector<std::string>>(call.body, "texts");
  const bool return_text = field_or(call.body, "return_text", false);
  call.require_batch("texts", std::ssize(texts));
  call.admit("texts", texts, query.size() * cost::text_byte);  // The query is read again with each text.
  call.memory.reserve(query.size(), cost::tokenized_byte);
  call.tokenize("query", query);
  const std::vector<Relevance> results =
      call.model.rerank(query, texts, {.function_to_apply = score_function(call), .cancel = call.client_left});

  std::vector<size_t> order(results.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return results[index].score; });
  std::vector<JsonLine> ranks;
  for (const size_t index : order) {
    call.accept(index, results[index]);
    JsonLine& rank = ranks.emplace_back().add("index", index).add("score", results[index].score);
    if (return_text) rank.add("text", texts[index].text);
    if (results[index].truncated) rank.add("truncated", true);
  }
  return {JsonLine::text_of(ranks)};
}

Response predict(const Call& call) {
  require_cuts_at_end(call);
  const Json& value = field(call.body, "inputs");
  const bool is_batch = value.is_array() && (value.empty() || value[0].is_array());
  call.require_batch("inputs", is_batch ? std::ssize(value) : 1);
  Inputs inputs;
  for (size_t i = 0; i < (is_batch ? value.size() : 1); ++i)
    inputs.push_back(within("inputs", [&] { return read_sequence(is_batch ? value[i] : value); }));
  call.admit("inputs", inputs, call.model.facts().labels.size() * cost::item);

  std::vector<std::vector<JsonLine>> predictions;
  for (const Classification& result :
       call.model.classify(inputs, {.function_to_apply = score_function(call), .cancel = call.client_left})) {
    call.accept(predictions.size(), result);
    std::vector<JsonLine>& labels = predictions.emplace_back();
    for (const Label& label : result.labels) labels.emplace_back().add("label", label.label).add("score", label.score);
  }
  return {is_batch ? JsonLine::text_of(predictions) : JsonLine::text_of(predictions[0])};
}

}  // namespace weft::serve
