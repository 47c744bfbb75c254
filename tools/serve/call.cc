// What all tasks check of their inputs and results.
#include "weft/tools/serve/call.h"

#include <algorithm>

namespace weft::serve {
namespace {

/// On average over a text. Prose has about 4.
constexpr int64_t most_bytes_per_token = 64;

size_t length_of(const Input& input) { return input.text.size() + (input.text_pair ? input.text_pair->size() : 0); }

}  // namespace

void Call::require_batch(std::string_view key, int64_t count) const {
  require(count > 0, bad_request, "'{}' is empty", key);
  require(count <= limits.batch, "'{}' makes a batch of {}, and the limit is {} (--max-batch)", key, count,
          limits.batch);
}

void Call::require_tokens(std::string_view what, int64_t count) const {
  require(count <= limits.tokens, "{}: {} tokens are more than the limit of {} (--max-tokens)", what, count,
          limits.tokens);
}

std::vector<int32_t> Call::tokenize(std::string_view key, const std::string& text) const {
  require(std::ssize(text) / most_bytes_per_token <= limits.tokens,
          "{}: {} bytes are too many for the limit of {} tokens (--max-tokens)", key, text.size(), limits.tokens);
  std::vector<int32_t> ids = model.tokenize(text);
  require_tokens(key, std::ssize(ids));
  return ids;
}

Inputs Call::texts_or_ids(std::string_view key) const {
  const Json& value = field(body, key);
  const bool is_batch = value.is_array() && (value.empty() || !value[0].is_number());
  require_batch(key, is_batch ? std::ssize(value) : 1);
  Inputs inputs;
  for (size_t i = 0; i < (is_batch ? value.size() : 1); ++i) {
    const Json& item = is_batch ? value[i] : value;
    if (item.is_array()) require_tokens(key, std::ssize(item));
    within(key, [&] {
      inputs.push_back(item.is_array() ? Input{.ids = as<std::vector<int32_t>>(item)} : Input{as<std::string>(item)});
    });
  }
  return inputs;
}

void Call::reserve_for_tokenizer(const Inputs& inputs) const {
  memory.reserve(length_of(*std::ranges::max_element(inputs, {}, length_of)), cost::tokenized_byte);
}

void Call::admit(std::string_view key, const Inputs& inputs, size_t result_cost) const {
  reserve_for_tokenizer(inputs);
  memory.reserve(inputs.size(), cost::sequence + result_cost);

  // Where nothing would cut a text, attention would grow with the square of the body.
  if (model.facts().max_positions || !model.has_tokenizer() || model.tokenizer().model_max_length()) return;
  for (const Input& input : inputs)
    if (std::cmp_greater(length_of(input), limits.tokens)) tokenize(key, input.text + input.text_pair.value_or(""));
}

void Call::require_client() const {
  require(!client_left.stop_requested(), Status::client_left,
          "the request was cancelled, because the client closed its half of the connection");
}

void Call::accept(size_t index, const Outcome& outcome) const {
  require_success("input", index, outcome);
  require(!outcome.truncated || field_or(body, "truncate", true),
          "input {} is longer than the model's {} tokens, and 'truncate' is false", index, outcome.tokens);
  ++usage.inputs, usage.truncated += outcome.truncated, usage.input_tokens += outcome.tokens;
}

}  // namespace weft::serve
