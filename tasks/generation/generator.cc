// Holds the parts that calls share, and makes each when it is first needed.
#include "weft/tasks/generation/generator.h"

#include "weft/formats/json.h"
#include "weft/models/network.h"
#include "weft/tasks/generation/call.h"
#include "weft/tasks/generation/scorer.h"
#include "weft/tasks/lazy.h"

namespace weft {
namespace {

/// The CPU gains nothing from larger batches, from running ahead, or from sharing a pass over prompts.
constexpr BatchLimits cpu_limits{.rows = 128, .tokens = 2048, .steps_ahead = 0, .patience = 0};

/// The checkpoint's defaults, with the special tokens that only its config or its tokenizer names.
GenerationDefaults completed_defaults(const GeneratorParts& parts) {
  GenerationDefaults defaults = parts.defaults;
  const Json& config = parts.members.at(0).network->config();
  const SpecialIds special = parts.tokenizer ? parts.tokenizer->special_ids() : SpecialIds();
  const auto complete = [&](std::optional<int32_t>& id, std::string_view key, std::optional<int32_t> last_resort) {
    if (!id) id = optional_field<int32_t>(config, key);
    if (!id) id = last_resort;
  };
  if (!defaults.stated) defaults.eos_token_id = parse_generation_config(config).eos_token_id;
  complete(defaults.decoder_start_token_id, "decoder_start_token_id", std::nullopt);
  complete(defaults.bos_token_id, "bos_token_id", special.bos);
  complete(defaults.pad_token_id, "pad_token_id", special.pad);
  complete(defaults.unk_token_id, "unk_token_id", special.unk);
  return defaults;
}

}  // namespace

struct Generator::State {
  explicit State(GeneratorParts parts)
      : defaults(completed_defaults(parts)),
        model(std::move(parts.members), parts.dtype, defaults.rules == SearchRules::opennmt),
        executor(std::move(parts.executor)),
        tokenizer(std::move(parts.tokenizer)),
        limits(parts.limits.value_or(executor->context().device().is_cuda() ? BatchLimits() : cpu_limits)) {}

  GenerationDefaults defaults;
  generation::Ensemble model;
  std::shared_ptr<Executor> executor;
  std::optional<Tokenizer> tokenizer;
  BatchLimits limits;
  generation::PromptReader reader{model, tokenizer, defaults};
  Lazy<generation::Scheduler> scheduler;
  Lazy<generation::Scorer> scorer;
};

Generator::Generator(GeneratorParts parts) : state_(std::make_unique<State>(std::move(parts))) {}
Generator::~Generator() = default;

std::vector<Generation> Generator::generate(std::span<const Prompt> prompts, const GenerateOptions& options) {
  State& state = *state_;
  generation::Call call(options, {options, state.defaults, state.model}, state.tokenizer);
  call.read(prompts, state.reader, state.executor->context().pool());
  return std::move(call).run(
      state.scheduler.get([&] { return generation::Scheduler(state.model, state.executor, state.limits); }));
}

std::vector<Score> Generator::score(std::span<const Prompt> prompts, const ScoreOptions& options) {
  State& state = *state_;
  std::vector<Score> scores(prompts.size());
  std::vector<generation::ScoredText> texts(prompts.size());
  state.executor->context().pool().for_each(std::ssize(prompts), [&](int64_t i) {
    try {
      texts[i] = state.reader.to_score(prompts[i], options.truncate);
    } catch (const Error& error) {
      scores[i] = {Failure::of_input(error)};
    }
  });
  state.scorer.get([&] { return generation::Scorer(state.model, state.executor, state.limits.tokens); })
      .score(texts, options, scores);
  return scores;
}

}  // namespace weft
