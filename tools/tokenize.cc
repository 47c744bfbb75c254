// `weft tokenize`.
#include <array>

#include "weft/tools/record_command.h"

namespace weft::tools {
namespace {

class Tokenize : public RecordCommand {
 public:
  Tokenize()
      : RecordCommand("tokenize", "Prints the token ids of each text. It reads no weights",
                      "  weft tokenize openai-community/gpt2 \"Hello world\"\n"
                      "  weft tokenize google-bert/bert-base-uncased --input texts.jsonl --json --offsets") {
    add_model();
    add_inputs("Texts");
    add_text_pair();
    add("--add-special-tokens", options_.add_special_tokens, "On by default; =false leaves them out");
    add_count("--max-length", options_.max_length, "Cuts longer texts; by default none is cut");
    add("--as-target", options_.target, "The texts are in a translation model's target language");
    add("--tokens", tokens_, "Prints the tokens: in JSON beside the ids, and else in their place");
    add("--offsets", options_.offsets, "Adds each token's offsets, in characters, to the JSON");
    add("--decode", decode_, "Prints the text that the ids decode to: in JSON beside them, and else in their place");
    add("--skip-special-tokens", skip_special_tokens_, "On by default; =false keeps them in the decoded text");
    add_model_options();
  }

 private:
  struct Result : Encoding {
    std::string error;
  };

  size_t open() override {
    require_usage(json_ || !options_.offsets, "--offsets needs --json");
    const Tokenizer both = Model::load_tokenizer(locate(model_), model_options());
    tokenizer_ = std::make_unique<Tokenizer>(options_.target ? both : both.of_source());
    pool_ = std::make_unique<ThreadPool>(model_options_.threads);
    return 4096;
  }

  Result encode(const Record& record) const try {
    if (record.ids) return {{.ids = *record.ids}};
    require(record.text, "an image has no tokens");
    require(!record.text_pair || !options_.offsets, "--offsets is for single texts, not pairs");
    if (record.text_pair) return {tokenizer_->encode(*record.text, *record.text_pair, options_)};
    return {tokenizer_->encode(*record.text, options_)};
  } catch (const Error& error) {
    return {{}, error.what()};
  }

  std::vector<std::string_view> tokens(const Encoding& encoding) const {
    std::vector<std::string_view> names;
    for (const int32_t id : encoding.ids) names.push_back(tokenizer_->token(id));
    return names;
  }

  static std::vector<std::array<uint32_t, 2>> offsets(const Encoding& encoding, const Record& record) {
    const std::vector<uint32_t> places = character_places(record.text.value_or(""));
    std::vector<std::array<uint32_t, 2>> pairs;
    for (const Span& span : encoding.offsets) pairs.push_back({places[span.begin], places[span.end]});
    return pairs;
  }

  std::vector<Answer> answer(std::span<Record> records) override {
    std::vector<Result> results(records.size());
    pool_->for_each(std::ssize(records), [&](int64_t i) { results[i] = encode(records[i]); });
    const auto decoded = [&](size_t i) { return tokenizer_->decode(results[i].ids, skip_special_tokens_); };
    const auto plain = [&](size_t i) {
      if (decode_) return escape(decoded(i));
      if (tokens_) return escape(fmt::to_string(fmt::join(tokens(results[i]), " ")));
      return fmt::to_string(fmt::join(results[i].ids, " "));
    };
    return format(*pool_, results, plain, [&](size_t i, JsonLine& json) {
      json.add("ids", results[i].ids);
      if (tokens_) json.add("tokens", tokens(results[i]));
      if (records[i].text_pair) json.add("type_ids", results[i].type_ids);
      if (options_.offsets) json.add("offsets", offsets(results[i], records[i]));
      if (decode_) json.add("text", decoded(i));
    });
  }

  EncodeOptions options_;
  bool tokens_ = false, decode_ = false, skip_special_tokens_ = true;
  std::unique_ptr<Tokenizer> tokenizer_;
  std::unique_ptr<ThreadPool> pool_;
};

}  // namespace

std::unique_ptr<Command> make_tokenize() { return std::make_unique<Tokenize>(); }

}  // namespace weft::tools
