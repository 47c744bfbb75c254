// Reads transformers' generation settings, and notes those that Weft lacks.
#include "weft/tasks/generation/defaults.h"

#include "weft/formats/json.h"

namespace weft {
namespace {

/// transformers' settings that Weft lacks, each with the value at which it does nothing.
constexpr std::string_view lacking_in_sampling =
    R"({"typical_p": 1, "epsilon_cutoff": 0, "eta_cutoff": 0, "top_h": null})";
constexpr std::string_view lacking_in_search = R"({"penalty_alpha": 0, "dola_layers": null,
  "guidance_scale": 1, "encoder_repetition_penalty": 1, "encoder_no_repeat_ngram_size": 0, "sequence_bias": null,
  "exponential_decay_length_penalty": null, "force_words_ids": null, "constraints": null, "forced_decoder_ids": null,
  "token_healing": false, "watermarking_config": null, "max_time": null})";

std::string refusal(const Json& config, std::string_view lacking) {
  const Json harmless = parse_json(lacking);
  for (const auto& [key, idle] : harmless.items())
    if (const Json* value = find_field(config, key); value && *value != idle && !value->empty())
      return fmt::format("the checkpoint's {} is {}, and Weft does not implement that setting", key, excerpt(*value));
  return "";
}

template <class T>
void read(const Json& config, std::string_view key, std::optional<T>& option) {
  option = optional_field<T>(config, key);
}

/// A list, which may be written as its one item.
template <class T>
void read_list(const Json& config, std::string_view key, std::optional<std::vector<T>>& option) {
  const Json* value = find_field(config, key);
  if (value) option = value->is_array() ? field<std::vector<T>>(config, key) : std::vector{field<T>(config, key)};
}

}  // namespace

GenerationDefaults parse_generation_config(const Json& config) {
  GenerationDefaults options{{}, refusal(config, lacking_in_search), refusal(config, lacking_in_sampling), true};
  read(config, "max_new_tokens", options.max_new_tokens);
  read(config, "min_new_tokens", options.min_new_tokens);
  read(config, "max_length", options.max_length);
  read(config, "min_length", options.min_length);
  read(config, "num_beams", options.num_beams);
  read(config, "length_penalty", options.length_penalty);
  if (const Json* value = find_field(config, "early_stopping"))
    options.early_stopping = parse_early_stopping(value->is_string() ? as<std::string>(*value) : excerpt(*value));
  read(config, "num_return_sequences", options.num_return_sequences);
  read(config, "num_beam_groups", options.num_beam_groups);
  read(config, "diversity_penalty", options.diversity_penalty);
  read(config, "do_sample", options.do_sample);
  read(config, "temperature", options.temperature);
  read(config, "top_k", options.top_k);
  if (options.top_k == -1) options.top_k = 0;  // As checkpoints that were made for vLLM say "all".
  read(config, "top_p", options.top_p);
  read(config, "min_p", options.min_p);
  read(config, "repetition_penalty", options.repetition_penalty);
  read(config, "no_repeat_ngram_size", options.no_repeat_ngram_size);
  read(config, "bad_words_ids", options.bad_words_ids);
  read(config, "suppress_tokens", options.suppress_tokens);
  read(config, "begin_suppress_tokens", options.begin_suppress_tokens);
  read(config, "renormalize_logits", options.renormalize_logits);
  read(config, "bos_token_id", options.bos_token_id);
  read(config, "pad_token_id", options.pad_token_id);
  read_list(config, "eos_token_id", options.eos_token_id);
  read(config, "decoder_start_token_id", options.decoder_start_token_id);
  read(config, "forced_bos_token_id", options.forced_bos_token_id);
  read(config, "forced_eos_token_id", options.forced_eos_token_id);
  read_list(config, "stop_strings", options.stop_strings);

  // Weft's own, by which a saved fairseq model keeps its rules.
  if (const auto rules = optional_field<std::string>(config, "rules")) options.rules = parse_search_rules(*rules);
  read(config, "sibling_penalty", options.sibling_penalty);
  read(config, "max_len_a", options.max_len_a);
  read(config, "max_len_b", options.max_len_b);
  read(config, "unkpen", options.unkpen);
  read(config, "unk_token_id", options.unk_token_id);
  return options;
}

GenerationDefaults read_generation_defaults(const Repository& repository) {
  const std::optional<std::filesystem::path> own = repository.find("generation_config.json");
  const std::optional<std::filesystem::path> path = own ? own : repository.find("config.json");
  if (!path) return {};
  const Json config = read_json(*path);
  GenerationDefaults options = within(path->native(), [&] { return parse_generation_config(config); });
  // Old versions of transformers wrote all their own defaults into config.json, where this one is no one's choice.
  if (!own && options.max_length == 20) options.max_length.reset();
  return options;
}

}  // namespace weft
