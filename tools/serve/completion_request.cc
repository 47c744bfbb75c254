// Translates OpenAI's parameters into those of `generate`.
#include "weft/tools/serve/completion_request.h"

#include <algorithm>

namespace weft::serve {
namespace {

constexpr int default_max_tokens = 16, usual_checkpoint_tokens = 512;
constexpr size_t max_stop_strings = 16;

void require_only_implemented(const Json& body) {
  for (const char* key : {"frequency_penalty", "presence_penalty"})
    require(field_or(body, key, 0.0) == 0, "{} is not implemented; repetition_penalty is", key);
  const Json* bias = find_field(body, "logit_bias");
  require(!bias || bias->empty(), "logit_bias is not implemented");
  require(field_or<std::string>(body, "suffix", "").empty(), "suffix is not implemented");
  const int best_of = field_or(body, "best_of", 1);
  require(best_of == 1 || best_of == field_or(body, "n", 1), "best_of is not implemented; num_beams is");
  require(field_or(body, "logprobs", 0) == 0, "logprobs must be 0: only the chosen tokens' are implemented");
  require(!find_field(body, "logprobs") || !field_or(body, "echo", false), "logprobs with echo is not implemented");
}

std::optional<std::vector<std::string>> read_stop(const Json& body) {
  const Json* stop = find_field(body, "stop");
  if (!stop) return std::nullopt;
  if (stop->is_string()) return {{as<std::string>(*stop)}};
  require(stop->size() <= max_stop_strings, "stop has {} strings, and the limit is {}", stop->size(), max_stop_strings);
  return field<std::vector<std::string>>(body, "stop");
}

GenerateOptions read_options(const Call& call) {
  const Json& body = call.body;
  GenerateOptions options{.max_new_tokens = optional_field<int>(body, "max_tokens"),
                          .min_new_tokens = optional_field<int>(body, "min_tokens"),
                          .num_beams = optional_field<int>(body, "num_beams"),
                          .temperature = optional_field<float>(body, "temperature"),
                          .top_k = optional_field<int>(body, "top_k"),
                          .top_p = optional_field<float>(body, "top_p"),
                          .min_p = optional_field<float>(body, "min_p"),
                          .seed = optional_field<int64_t>(body, "seed"),
                          .repetition_penalty = optional_field<float>(body, "repetition_penalty"),
                          .stop_strings = read_stop(body),
                          .cancel = call.client_left};
  if (field_or(body, "ignore_eos", false)) options.eos_token_id.emplace();

  // OpenAI's defaults would spoil a translation or a summary, so such a model keeps its checkpoint's.
  if (call.model.facts().structure == Structure::decoder) {
    options.max_new_tokens = options.max_new_tokens.value_or(default_max_tokens);
    options.temperature = options.temperature.value_or(options.num_beams > 1 ? 0 : 1);
    options.top_p = options.top_p.value_or(1);
  }
  if (options.temperature || options.top_p || options.min_p) options.top_k = options.top_k.value_or(0);
  require(options.max_new_tokens.value_or(1) >= 1, "max_tokens must be at least 1");
  call.require_tokens("max_tokens", options.max_new_tokens.value_or(1));
  return options;
}

int64_t most_new_tokens(const Call& call, const GenerateOptions& options) {
  const Facts& facts = call.model.facts();
  const auto positions = facts.structure == Structure::decoder ? facts.max_positions : facts.max_target_positions;
  return std::min<int64_t>(options.max_new_tokens.value_or(usual_checkpoint_tokens), positions.value_or(INT32_MAX));
}

}  // namespace

CompletionRequest::CompletionRequest(const Call& call)
    : options(read_options(call)),
      choices(field_or(call.body, "n", 1)),
      logprobs(find_field(call.body, "logprobs")),
      stream(field_or(call.body, "stream", false)) {
  require_only_implemented(call.body);
  require(choices >= 1, "n must be at least 1");
  require(choices == 1 || options.temperature != 0 || options.num_beams, "n above 1 needs a temperature above 0");
  options.num_return_sequences = choices;
  if (const Json* settings = find_field(call.body, "stream_options"))
    stream_usage = within("stream_options", [&] { return field_or(*settings, "include_usage", false); });

  const bool echo = field_or(call.body, "echo", false);
  const Inputs inputs = call.texts_or_ids("prompt");
  const int sequences = std::max(choices, options.num_beams.value_or(1));
  call.require_batch("prompt", std::ssize(inputs) * sequences);
  call.reserve_for_tokenizer(inputs);
  for (const Input& input : inputs) {
    const std::vector<int32_t> ids = input.ids ? *input.ids : call.tokenize("prompt", input.text);
    prompts.push_back({.ids = ids});
    echoes.push_back(!echo ? "" : input.ids ? call.model.tokenizer().decode(ids) : input.text);
    call.memory.reserve(sequences, cost::sequence + ids.size() * cost::number + echoes.back().size() * cost::text_byte +
                                       most_new_tokens(call, options) * cost::item);
  }
}

}  // namespace weft::serve
