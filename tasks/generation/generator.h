// Generation and scoring for a loaded model, or for an ensemble of them.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weft/formats/tokenizer/tokenizer.h"
#include "weft/graph/executor.h"
#include "weft/tasks/generation/defaults.h"

namespace weft {

class Network;

/// How much a running batch takes on.
struct BatchLimits {
  int rows = 512;       ///< Beams in one step.
  int tokens = 8192;    ///< Tokens in one pass over prompts, or over texts to score.
  int steps_ahead = 2;  ///< Steps that are queued before the results of an earlier one are read.
  int patience = 16;    ///< The most steps that a request waits for others to share its pass over prompts.
};

struct GeneratorParts {
  struct Member {
    std::shared_ptr<const Network> network;
    std::string scope;  ///< In front of its parameters' names among the executor's weights; empty for a lone model.
  };

  std::vector<Member> members;  ///< More than one make an ensemble. The caller checks that their tokenizers match.
  std::shared_ptr<Executor> executor;
  DType dtype = f32;
  std::optional<Tokenizer> tokenizer;
  GenerationDefaults defaults;
  std::optional<BatchLimits> limits;  ///< By default, what suits the device.
};

/// Safe to call from many threads, whose requests share a running batch. Programs are compiled on first use.
/// Options that no prompt could satisfy throw; a prompt that fails alone has an `error` in its result.
class Generator {
 public:
  explicit Generator(GeneratorParts parts);
  ~Generator();

  std::vector<Generation> generate(std::span<const Prompt> prompts, const GenerateOptions& options);
  std::vector<Score> score(std::span<const Prompt> prompts, const ScoreOptions& options);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace weft
