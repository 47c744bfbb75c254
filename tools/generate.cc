// `weft generate` and `weft score`.
#include "weft/tools/console.h"
#include "weft/tools/record_command.h"

namespace weft::tools {
namespace {

class PromptCommand : public RecordCommand {
 protected:
  using RecordCommand::RecordCommand;

  size_t open() override {
    const size_t each = loaded_.emplace(load()).context().device().is_cuda() ? 1024 : 32;
    return each * model().replicas();
  }
  const Model& model() const { return loaded_.value(); }

  /// Calls `call` on the prompts of those records that hold no image.
  template <class Call>
  static auto run_prompts(std::span<Record> records, const Call& call) {
    Prompts prompts;
    for (const Record& record : records)
      if (!record.image) prompts.push_back({record.text.value_or(""), record.ids, record.target});
    auto results = call(prompts);
    for (size_t i = 0; i < records.size(); ++i)
      if (records[i].image) results.emplace(results.begin() + i)->error = "the model reads text, not images";
    return results;
  }

 private:
  std::optional<Model> loaded_;
};

class Generate : public PromptCommand {
 public:
  Generate()
      : PromptCommand("generate", "Continues, translates or summarizes each text. Defaults are the checkpoint's",
                      "  weft generate openai-community/gpt2 \"The capital of France is\"\n"
                      "  weft generate openai-community/gpt2 \"Once upon a time\" --temperature 0.8 --seed 1\n"
                      "  weft generate facebook/bart-large-cnn --input articles.jsonl --num-beams 4 --json") {
    add_model();
    add_inputs("Prompts; the answer to a single one is printed as it grows");
    add_target("What each output must start with, unless its input says");
    add("--truncate", options_.truncate, "Cuts a prompt that is too long, in place of refusing it");
    add("--skip-special-tokens", options_.skip_special_tokens, "On by default; =false keeps them in the text");
    add("--logprobs", logprobs_, "Adds the log-probability of each token to the JSON");
    add_length_options();
    add_search_options();
    add_token_options();
    add_model_options();
  }

 private:
  // A call with no prompts checks the options. They are at fault unless it also fails without them.
  size_t open() override {
    const size_t limit = PromptCommand::open();
    try {
      model().generate({}, options_);
    } catch (const Error& error) {
      model().generate({}, {.do_sample = false});
      throw UsageError(error.what());
    }
    return limit;
  }

  void add_length_options() {
    group("Length");
    add("--max-new-tokens", options_.max_new_tokens, "256 if the checkpoint sets no length");
    add("--min-new-tokens,--min-len", options_.min_new_tokens, "No EOS comes before this many");
    add("--max-length", options_.max_length, "Counts the prompt, or the decoder's start");
    add("--min-length", options_.min_length, "Counts the prompt, or the decoder's start");
    add("--max-len-a", options_.max_len_a, "With fairseq and OpenNMT, the limit is A * source length + B");
    add("--max-len-b", options_.max_len_b, "That B");
    add("--stop-strings,--stop", options_.stop_strings, "The text ends before this; may be repeated");
  }

  void add_search_options() {
    group("Beam search");
    add("--num-beams,--beam", options_.num_beams, "1 is greedy search, or sampling");
    add("--length-penalty,--lenpen", options_.length_penalty, "Larger values favour longer texts");
    add("--early-stopping", "true|false|never", "When the search ends, as in transformers",
        [&](std::string_view text) { options_.early_stopping = parse_early_stopping(text); });
    add("--rules", "transformers|fairseq|gnmt|opennmt", "Whose beam search to follow",
        [&](std::string_view text) { options_.rules = parse_search_rules(text); });
    add("--num-return-sequences,--nbest", options_.num_return_sequences, "The best beams, or independent samples");
    add("--num-beam-groups", options_.num_beam_groups, "Groups of diverse beams");
    add("--diversity-penalty", options_.diversity_penalty, "For a token that an earlier group chose");
    add("--sibling-penalty", options_.sibling_penalty, "Taken k times from a beam's k-th best token");
    group("Sampling");
    add("--do-sample", options_.do_sample, "Any option below turns it on; =false turns the checkpoint's off");
    add("--temperature", options_.temperature, "Divides the logits");
    add("--top-k", options_.top_k, "Keeps this many of the likeliest tokens; 0 keeps all");
    add("--top-p", options_.top_p, "Keeps the likeliest tokens that hold this much probability");
    add("--min-p", options_.min_p, "Keeps tokens that are this likely, relative to the likeliest");
  }

  void add_token_options() {
    group("Tokens");
    add("--repetition-penalty", options_.repetition_penalty, "Above 1, it discourages tokens that have occurred");
    add("--no-repeat-ngram-size", options_.no_repeat_ngram_size, "No run of this many tokens occurs twice");
    add("--bad-words-ids", options_.bad_words_ids, "A run of tokens that may not occur; may be repeated");
    add("--suppress-tokens", options_.suppress_tokens, "Never chosen");
    add("--begin-suppress-tokens", options_.begin_suppress_tokens, "Never chosen first");
    add("--renormalize-logits", options_.renormalize_logits, "Normalizes the scores again after these rules");
    add("--bos-token-id", options_.bos_token_id, "Stands for an empty prompt");
    add("--eos-token-id", options_.eos_token_id, "These end a text; with '', only the length does");
    add("--decoder-start-token-id", options_.decoder_start_token_id, "What an encoder-decoder's target starts with");
    add("--forced-bos-token-id", options_.forced_bos_token_id, "The first new token; -1 for none");
    add("--forced-eos-token-id", options_.forced_eos_token_id, "The last token at the length limit; -1 for none");
    add("--unkpen", options_.unkpen, "Taken from the log-probability of the unknown token");
    add("--unk-token-id", options_.unk_token_id, "The unknown token");
    add("--pad-token-id", options_.pad_token_id, "Never chosen under fairseq's rules");
  }

  void fill(const Hypothesis& hypothesis, JsonLine& json) const {
    json.add("text", hypothesis.text).add("ids", hypothesis.ids).add("score", hypothesis.score);
    json.add("finish_reason", to_string(hypothesis.finish_reason));
    if (logprobs_) json.add("logprobs", hypothesis.logprobs);
  }

  // With no tokenizer there is no text, and the ids stand for it.
  std::string plain(const Hypothesis& hypothesis) const {
    if (!model().has_tokenizer()) return fmt::to_string(fmt::join(hypothesis.ids, " "));
    return has_one_argument() ? hypothesis.text : escape(hypothesis.text);
  }

  std::vector<Answer> answer(std::span<Record> records) override {
    const bool streams = has_one_argument() && !json_;
    options_.seed = seed_;
    if (streams) options_.on_piece = [](const StreamPiece& piece) { print(piece.text); };
    const auto results = run_prompts(records, [&](const Prompts& all) { return model().generate(all, options_); });

    const auto write_plain = [&](size_t i) {
      std::string line = streams ? "" : plain(results[i]);
      for (const Hypothesis& other : results[i].alternatives) line += (streams ? '\n' : '\t') + plain(other);
      return line;
    };
    std::vector<Answer> answers = format(model().context().pool(), results, write_plain, [&](size_t i, JsonLine& json) {
      fill(results[i], json);
      if (const auto& seed = results[i].seed) json.add("seed", *seed);
      std::vector<JsonLine> others;
      for (const Hypothesis& other : results[i].alternatives) fill(other, others.emplace_back());
      if (!others.empty()) json.add("alternatives", others);
    });
    for (size_t i = 0; i < results.size(); ++i)
      if (const auto& seed = results[i].seed; seed && !seed_ && !json_)
        answers[i].note = fmt::format("sampled with --seed {}", *seed);
    return answers;
  }

  GenerateOptions options_;
  bool logprobs_ = false;
};

class ScoreCommand : public PromptCommand {
 public:
  ScoreCommand()
      : PromptCommand("score", "Prints the log-probability, the token count and the perplexity of each text",
                      "  weft score openai-community/gpt2 \"The capital of France is Paris\"\n"
                      "  weft score google-t5/t5-small \"translate English to German: Thanks\" --target Danke") {
    add_model();
    add_inputs("Texts");
    add_target("What is scored, given each text, unless its input says");
    add_count("--window", options_.window, "The most tokens that the model sees at once; by default its limit");
    add_count("--stride", options_.stride, "How far the window moves over a longer text; by default half of it");
    add("--truncate", options_.truncate, "Cuts a source that is too long, in place of refusing it");
    add("--logprobs", logprobs_, "Adds the scored ids, and the log-probability of each, to the JSON");
    add_model_options();
  }

 private:
  std::vector<Answer> answer(std::span<Record> records) override {
    const auto results = run_prompts(records, [&](const Prompts& all) { return model().score(all, options_); });
    const auto plain = [&](size_t i) {
      return fmt::format("{:.4f}\t{}\t{:.4f}", results[i].logprob, results[i].tokens, results[i].perplexity);
    };
    return format(model().context().pool(), results, plain, [&](size_t i, JsonLine& json) {
      const Score& score = results[i];
      json.add("logprob", score.logprob).add("tokens", score.tokens).add("perplexity", score.perplexity);
      if (logprobs_) json.add("ids", score.ids).add("logprobs", score.logprobs);
    });
  }

  ScoreOptions options_;
  bool logprobs_ = false;
};

}  // namespace

std::unique_ptr<Command> make_generate() { return std::make_unique<Generate>(); }
std::unique_ptr<Command> make_score() { return std::make_unique<ScoreCommand>(); }

}  // namespace weft::tools
