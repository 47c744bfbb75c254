// One call of `generate`, from its prompts to its results, on the caller's thread.
#pragma once

#include "weft/tasks/generation/prompt_reader.h"
#include "weft/tasks/generation/scheduler.h"
#include "weft/tasks/generation/transcript.h"

namespace weft::generation {

class Call {
 public:
  /// The references must outlive it.
  Call(const GenerateOptions& options, Settings settings, const std::optional<Tokenizer>& tokenizer);

  /// Makes the prompts' requests. A prompt that cannot be read gets its `error`.
  void read(std::span<const Prompt> prompts, const PromptReader& reader, ThreadPool& pool);
  std::vector<Generation> run(Scheduler& scheduler) &&;

 private:
  /// What goes with each request.
  struct Output {
    size_t input = 0;
    bool streams = false;
    std::optional<Transcript> transcript;  // Of its best hypothesis.
    std::vector<Hypothesis> hypotheses;
  };

  Transcript new_transcript(const Request& request) const;
  void transcribe(const Request& request, std::span<const int32_t> ids, bool last);
  void finish(const Request& request);

  const GenerateOptions& options_;
  std::shared_ptr<const Settings> settings_;
  const std::optional<Tokenizer>& tokenizer_;
  std::vector<std::shared_ptr<Request>> requests_;
  std::vector<Output> outputs_;
  std::vector<Generation> results_;
};

}  // namespace weft::generation
