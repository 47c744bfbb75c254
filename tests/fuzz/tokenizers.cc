// A folder of tokenizer files, and in its file `text` two texts with a bar between them.
#include <weft/formats/json.h>
#include <weft/formats/tokenizer/files.h>
#include <weft/formats/tokenizer/saved_dictionaries.h>
#include <weft/formats/tokenizer/unicode.h>

#include "tests/fuzz/splice.h"

namespace weft::fuzzing {
namespace {

namespace fs = std::filesystem;

const fs::path fixtures = "tests/data/tokenizers";

/// Every type of stage, each on a line that may go anywhere in its list. `MODEL` is to be replaced.
constexpr std::string_view all_stages = R"json({"added_tokens": [
{"id": 0, "content": "<s>", "special": true, "rstrip": true},
{"id": 20, "content": "The", "normalized": true, "lstrip": true, "single_word": true},
{"id": 21, "content": "é ", "normalized": false}],
"normalizer": {"type": "Sequence", "normalizers": [
{"type": "BertNormalizer", "clean_text": true, "handle_chinese_chars": true, "lowercase": false},
{"type": "NFKD"},
{"type": "StripAccents"},
{"type": "Lowercase"},
{"type": "Strip", "strip_left": true, "strip_right": true},
{"type": "Prepend", "prepend": "a"},
{"type": "Replace", "pattern": {"Regex": " {2,}|^"}, "content": "b "},
{"type": "Replace", "pattern": {"String": "x"}, "content": ""},
{"type": "NFC"}]},
"pre_tokenizer": {"type": "Sequence", "pretokenizers": [
{"type": "Split", "pattern": {"Regex": "(?:\\w|')+|\\s+(?!\\S)"}, "behavior": "MergedWithPrevious", "invert": false},
{"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": true},
{"type": "Punctuation", "behavior": "Contiguous"},
{"type": "Digits", "individual_digits": true},
{"type": "CharDelimiterSplit", "delimiter": "q"},
{"type": "ByteLevel", "add_prefix_space": true, "use_regex": false},
{"type": "Whitespace"},
{"type": "WhitespaceSplit"}]},
MODEL
"post_processor": {"type": "Sequence", "processors": [
{"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "s", "type_id": 0}}, {"Sequence": {"id": "A", "type_id": 0}}],
 "pair": [{"Sequence": {"id": "A", "type_id": 0}}, {"Sequence": {"id": "B", "type_id": 1}}], "special_tokens": {"s": {"ids": [0, 1]}}},
{"type": "ByteLevel", "trim_offsets": true, "add_prefix_space": true}]},
"decoder": {"type": "Sequence", "decoders": [
{"type": "ByteFallback"},
{"type": "Replace", "pattern": {"String": "ab"}, "content": "é"},
{"type": "Strip", "content": "a", "start": 1, "stop": 1},
{"type": "Metaspace", "replacement": "▁"},
{"type": "BPEDecoder", "suffix": "b"},
{"type": "WordPiece", "prefix": "##", "cleanup": true},
{"type": "ByteLevel"},
{"type": "Replace", "pattern": {"String": " a "}, "content": "a"},
{"type": "Strip", "content": " ", "start": 2, "stop": 2},
{"type": "Fuse"}]}})json";

constexpr std::array models = {
    R"("type": "BPE", "unk_token": "?", "fuse_unk": true, "byte_fallback": true, "end_of_word_suffix": "",
"vocab": {"<s>": 0, "?": 1, "a": 2, "b": 3, "ab": 4, "aba": 5, "<0xC3>": 6, "<0xA9>": 7, "Ġ": 9}, "merges": ["a b", ["ab", "a"]])",
    R"("type": "WordPiece", "unk_token": "?", "continuing_subword_prefix": "##", "max_input_chars_per_word": 9,
"vocab": {"<s>": 0, "?": 1, "a": 2, "##b": 3, "é": 4, "Ã": 5, "##©": 6, "'s": 7})",
    R"("type": "Unigram", "unk_id": 1, "byte_fallback": true,
"vocab": [["<s>", 0], ["?", 0], ["a", -1.5], ["ab", -2], ["▁", -3], ["<0xC3>", -9], ["<0xA9>", -9]])",
    R"("type": "WordLevel", "unk_token": "?", "vocab": {"<s>": 0, "?": 1, "a": 2, "b a": 3})"};

std::string seed_of(Files files) {
  files["text"] = "The ab aba<s>  café e\u0323\u0301 İ ﬁ\uFDFA 한 中 🦊's 12, x\t|>>deu<< the lazy dog ";
  std::string input;
  for (const auto& [name, content] : files) input += pack(name, content);
  return input;
}

Tokenizer load(const fs::path& folder) {
  if (!exists(folder / "dict.txt")) return Tokenizer::load(folder);
  Dictionary dictionary{.tokens = folder / "dict.txt", .segmentation_file = folder / "codes"};
  if (exists(dictionary.segmentation_file)) dictionary.segmentation = Segmentation::bpe;
  return Tokenizer::from_dictionaries(dictionary, dictionary);
}

bool is_utf8(std::string_view text) try {
  tokenizing::require_utf8(text);
  return true;
} catch (const Error&) {
  return false;
}

void check_encoding(const Tokenizer& tokenizer, std::string_view text, std::string_view pair) {
  const Encoding encoding = tokenizer.encode(text, {.offsets = true});
  const size_t count = encoding.ids.size();
  expect(encoding.type_ids.size() == count && encoding.offsets.size() == count, "each token has a type and a place");
  for (const int32_t id : encoding.ids) expect(size_t(id) < tokenizer.source_size(), "an id is in the vocabulary");
  for (const auto [begin, end] : encoding.offsets)
    expect(begin <= end && end <= text.size() && is_utf8(text.substr(begin, end - begin)),
           "a token lies on whole characters of its text");
  expect(tokenizer.encode(text).ids == encoding.ids, "offsets do not change the ids");

  const size_t whole = tokenizer.encode(text, pair).ids.size(), limit = whole / 2 + 1;
  const Encoding cut = tokenizer.encode(text, pair, {.max_length = limit});
  expect(cut.ids.size() == std::min(whole, limit) && cut.truncated == (whole > limit), "a pair is cut to its limit");
}

void check_decoding(const Tokenizer& tokenizer, std::span<const int32_t> ids, bool skip_special_tokens) {
  const auto streamed = [&](size_t prompt_size) {
    TextStream stream(tokenizer, ids.first(prompt_size), skip_special_tokens);
    std::string text;
    for (const int32_t id : ids.subspan(prompt_size)) {
      const std::string piece = stream.push(id);
      expect(is_utf8(piece), "a stream gives whole characters");
      text += piece;
    }
    return text + stream.flush();
  };
  expect(streamed(0) == tokenizer.decode(ids, skip_special_tokens), "a stream gives the decoded text");
  expect(is_utf8(streamed(ids.size() / 2)), "a continuation is UTF-8");
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> seeds;
  for (const fs::path& folder : fs::directory_iterator(fixtures)) {
    Files files;
    for (const std::string& name : Tokenizer::files([&](const std::string& file) { return exists(folder / file); }))
      files[name] = content_of(folder / name);
    if (!files.empty()) seeds.push_back(seed_of(files));
  }
  for (const char* model : models) {
    std::string description(all_stages);
    description.replace(description.find("MODEL"), 5, fmt::format(R"("model": {{{}}},)", model));
    seeds.push_back(seed_of({{"tokenizer.json", description},
                             {"tokenizer_config.json", R"({"truncation_side": "left", "model_max_length": 9,
"clean_up_tokenization_spaces": true, "split_special_tokens": false, "extra_special_tokens": ["<x>"],
"added_tokens_decoder": {"22": {"content": "<m>", "lstrip": true}}, "mask_token": {"content": "<m>"}})"}}));
  }
  const fs::path toolkit = fixtures / "dictionary";
  seeds.push_back(seed_of({{"dict.txt", "the 9\nla@@ 8\nthe 7 #fairseq:overwrite\n"}, {"codes", "t h\nth e\nl a\n"}}));
  const std::vector<std::string> tokens = {"<unk>", "</s>", "▁the", "a@@", "<0xC3>"};
  const SpecialIds special{.eos = 1, .unk = 0};
  for (const auto& [segmentation, file] :
       {std::pair(Segmentation::bpe, "fastbpe.codes"), std::pair(Segmentation::sentencepiece, "pieces.model")})
    seeds.push_back(
        seed_of(tokenizing::save_dictionaries({{tokens, special, segmentation, toolkit / file}, {tokens, special}})));
  return seeds;
}

void try_input(std::string_view input) {
  const fs::path& folder = unpack(input);
  const Tokenizer tokenizer = load(folder);
  const std::string texts = exists(folder / "text") ? content_of(folder / "text") : "";
  std::vector<int32_t> any_ids;
  for (const uint8_t byte : texts) any_ids.push_back(static_cast<int32_t>(byte * 7 % (tokenizer.size() + 2)) - 1);
  check_decoding(tokenizer, any_ids, false);

  const size_t bar = std::min(texts.find('|'), texts.size());
  const std::string text = texts.substr(0, bar), pair = texts.substr(std::min(bar + 1, texts.size()));
  check_decoding(tokenizer, tokenizer.encode(text, {.target = true}).ids, true);
  check_encoding(tokenizer, text, pair);
  tokenizer_files(folder, [&](const std::string& name) { return exists(folder / name); });
}

}  // namespace weft::fuzzing

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* bytes, size_t size, size_t max_size, unsigned seed) {
  return weft::fuzzing::splice(bytes, size, max_size, seed);
}
