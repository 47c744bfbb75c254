// Checks that networks agree, builds them side by side, and mixes what they predict.
#include "weft/tasks/generation/ensemble.h"

#include "weft/models/network.h"
#include "weft/ops/elementwise/elementwise.h"
#include "weft/ops/layout/layout.h"
#include "weft/ops/softmax/softmax.h"
#include "weft/runtime/require.h"

namespace weft::generation {

void StreamLimits::check(std::span<const int32_t> ids, std::string_view what) const {
  for (const int32_t id : ids)
    require(id >= 0 && id < vocabulary, "{} has the id {}, but the vocabulary has {} tokens", what, id, vocabulary);
}

Ensemble::Ensemble(std::vector<GeneratorParts::Member> members, DType dtype, bool averages_logits)
    : members_(std::move(members)), dtype_(dtype), averages_logits_(averages_logits) {
  const Facts& first = members_.at(0).network->facts();
  has_encoder_ = first.structure == Structure::encoder_decoder;
  const auto target_vocabulary = [&](const Facts& facts) {
    return has_encoder_ ? facts.target_vocabulary_size : facts.vocabulary_size;
  };
  source_.vocabulary = first.vocabulary_size;
  target_.vocabulary = target_vocabulary(first);

  for (const auto& member : members_) {
    const Facts& facts = member.network->facts();
    require(facts.head == Head::language_model && facts.structure != Structure::encoder,
            "this {} model ({}) does not predict the next token, and so can neither generate nor score{}",
            facts.model_type, facts.architecture,
            facts.head == Head::none && facts.structure != Structure::encoder
                ? "; if its weights allow it, choose a head with --architecture"
                : "");
    require(facts.structure == first.structure, "an ensemble cannot mix models with and without an encoder");
    for (const auto& [own, wanted] : {std::pair(facts.vocabulary_size, source_.vocabulary),
                                      std::pair(target_vocabulary(facts), target_.vocabulary)})
      require(own == wanted, "an ensemble's vocabularies must match, but one has {} tokens and another {}", wanted,
              own);
    const auto target_positions = has_encoder_ ? facts.max_target_positions : facts.max_positions;
    source_.positions = std::min(source_.positions, facts.max_positions.value_or(INT32_MAX));
    target_.positions = std::min(target_.positions, target_positions.value_or(INT32_MAX));
  }
}

std::vector<NetworkOutputs> Ensemble::build(Graph& graph, const Stream& source, const Stream& target,
                                            const AttentionHook& attend) const {
  const NetworkInputs inputs = has_encoder_ ? NetworkInputs{.source = source, .target = target, .attend = attend}
                                            : NetworkInputs{.source = target, .attend = attend};
  std::vector<NetworkOutputs> outputs;
  for (const auto& member : members_)
    graph.scoped(member.scope,
                 [&] { return outputs.emplace_back(member.network->build(graph, dtype_, inputs)).logits; });
  return outputs;
}

Variable Ensemble::logits(std::span<const NetworkOutputs> outputs) const {
  if (outputs.size() == 1) return cast(outputs[0].logits, f32);
  Variable sum;
  for (const NetworkOutputs& member : outputs) {
    const Variable own = cast(member.logits, f32);
    if (averages_logits_)
      sum = sum ? sum + own : own;
    else
      sum = log_softmax(own, sum);
  }
  return averages_logits_ ? scale(sum, 1.0f / outputs.size()) : sum;
}

Stream packed_input(Graph& graph, const std::string& name) {
  const Dim tokens = symbol(name + "_tokens");
  return {.ids = graph.input(name, i32, {tokens}),
          .sequences = pack(graph.input(name + "_lengths", i32, {symbol("sequences")}), tokens)};
}

}  // namespace weft::generation
