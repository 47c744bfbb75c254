// Tokenizers against their reference libraries, whose results tests/reference/tokenizer_fixtures.py records.

#include "weft/formats/tokenizer/tokenizer.h"

#include <random>
#include <thread>

#include "tests/support/errors.h"
#include "tests/support/scratch.h"
#include "weft/formats/json.h"

namespace weft {
namespace {

using ::testing::ElementsAre;
using testing::fails_with;
using ::testing::IsEmpty;
using testing::Scratch;
using Ids = std::vector<int32_t>;

std::filesystem::path fixture(const std::string& name) { return "tests/data/tokenizers/" + name; }
Tokenizer load(const std::string& name) { return Tokenizer::load(fixture(name)); }

std::vector<Json> read_cases(const std::string& name) {
  std::vector<Json> cases;
  std::ifstream file(fixture(name) / "cases.jsonl");
  for (std::string line; std::getline(file, line);) cases.push_back(parse_json(line));
  EXPECT_GT(cases.size(), 30);
  return cases;
}

Encoding encode(const Tokenizer& tokenizer, const Json& example, bool offsets) {
  const EncodeOptions options{.max_length = field_or<size_t>(example, "max_length", 0),
                              .offsets = offsets,
                              .target = example.contains("target")};
  const auto text = field<std::string>(example, "text");
  const auto pair = optional_field<std::string>(example, "text_pair");
  return pair ? tokenizer.encode(text, *pair, options) : tokenizer.encode(text, options);
}

Ids plain_ids(const Tokenizer& tokenizer, std::string_view text) {
  return tokenizer.encode(text, {.add_special_tokens = false}).ids;
}

std::vector<std::string> stream(const Tokenizer& tokenizer, const Ids& ids, const Ids& prompt = {}) {
  TextStream text(tokenizer, prompt);
  std::vector<std::string> pieces;
  for (const int32_t id : ids) pieces.push_back(text.push(id));
  pieces.push_back(text.flush());
  return pieces;
}

std::string joined(const std::vector<std::string>& pieces) { return fmt::to_string(fmt::join(pieces, "")); }

class EveryTokenizer : public ::testing::TestWithParam<std::string> {
 protected:
  Tokenizer tokenizer = load(GetParam());
};

INSTANTIATE_TEST_SUITE_P(Tokenizer, EveryTokenizer,
                         ::testing::Values("word_piece", "byte_level", "ignore_merges", "prepend_first",
                                           "prepend_normalizer", "legacy_llama", "unigram", "end_of_word",
                                           "whole_words", "bert", "gpt2", "roberta", "qwen2", "t5", "xlm_roberta",
                                           "llama", "marian", "fsmt"),
                         [](const auto& info) { return info.param; });

TEST_P(EveryTokenizer, MatchesItsReference) {
  for (const Json& example : read_cases(GetParam())) {
    SCOPED_TRACE(example["text"].dump(-1, ' ', true));
    const Encoding encoding = encode(tokenizer, example, true);
    ASSERT_EQ(encoding.ids, field<Ids>(example, "ids"));
    ASSERT_EQ(encode(tokenizer, example, false).ids, encoding.ids);
    ASSERT_EQ(tokenizer.decode(encoding.ids), field<std::string>(example, "decoded"));
    if (example.contains("type_ids")) {
      ASSERT_EQ(encoding.type_ids, field<Ids>(example, "type_ids"));
      ASSERT_EQ(tokenizer.decode(encoding.ids, false), field<std::string>(example, "decoded_in_full"));
    }
    if (!example.contains("offsets")) continue;
    std::vector<uint32_t> offsets;
    for (const auto [begin, end] : encoding.offsets) offsets.insert(offsets.end(), {begin, end});
    ASSERT_EQ(offsets, field<std::vector<uint32_t>>(example, "offsets"));
  }
}

TEST_P(EveryTokenizer, StreamsRandomIdsAsWholeCharactersThatMakeTheDecodedText) {
  std::mt19937 random(7);
  for (int round = 0; round < 100; ++round) {
    Ids ids(random() % 20);
    for (int32_t& id : ids) id = static_cast<int32_t>(random() % (tokenizer.size() + 4)) - 2;
    const std::vector<std::string> pieces = stream(tokenizer, ids);
    ASSERT_EQ(joined(pieces), tokenizer.decode(ids));
    ASSERT_NO_THROW(Json(pieces).dump());  // It refuses what is not UTF-8.
  }
}

TEST_P(EveryTokenizer, StreamsWhatAContinuationAddsToItsPrompt) {
  const Ids all = plain_ids(tokenizer, "the quick brown fox");
  for (auto cut = all.begin(); cut != all.end(); ++cut) {
    const Ids prompt(all.begin(), cut);
    EXPECT_EQ(tokenizer.decode(prompt) + joined(stream(tokenizer, {cut, all.end()}, prompt)), tokenizer.decode(all));
  }
}

TEST_P(EveryTokenizer, ListsEnoughFilesToLoadFrom) {
  const Scratch copy;
  const auto folder = fixture(GetParam());
  for (const std::string& file : Tokenizer::files([&](const std::string& name) { return exists(folder / name); }))
    copy_file(folder / file, copy.path() / file);
  const Tokenizer other = Tokenizer::load(copy.path());
  EXPECT_TRUE(other.same_vocabulary(tokenizer));
  EXPECT_EQ(other.encode("The Brown café").ids, tokenizer.encode("The Brown café").ids);
}

TEST(Tokenizer, AsksForNoVocabularyFileWhenThereIsATokenizerJson) {
  EXPECT_THAT(Tokenizer::files([](const std::string&) { return true; }),
              ElementsAre("tokenizer.json", "tokenizer_config.json", "config.json", "special_tokens_map.json",
                          "added_tokens.json"));
  EXPECT_THAT(Tokenizer::files([](const std::string& name) { return name == "config.json"; }), IsEmpty());
}

TEST(Tokenizer, UncasedDropsAccents) {
  const Tokenizer tokenizer = load("word_piece");
  EXPECT_EQ(plain_ids(tokenizer, "Dvořák"), plain_ids(tokenizer, "dvorak"));
  EXPECT_EQ(tokenizer.decode(plain_ids(tokenizer, "Dvořák")), "dvorak");
}

TEST(Tokenizer, PrependFirstMarksOnlyTheStartOfTheText) {
  const Tokenizer tokenizer = load("prepend_first");
  std::vector<std::string_view> tokens;
  for (const int32_t id : plain_ids(tokenizer, "a<s>b")) tokens.push_back(tokenizer.token(id));
  EXPECT_THAT(tokens, ElementsAre("▁a", "<s>", "b"));
}

TEST(Tokenizer, SaysWhatItCutAndWhatItAdded) {
  const Tokenizer tokenizer = load("word_piece");
  const Encoding fits = tokenizer.encode("a [SEP]", {.max_length = 4, .offsets = true});
  EXPECT_FALSE(fits.truncated);
  EXPECT_THAT(fits.special, ElementsAre(1, 0, 0, 1));
  EXPECT_TRUE(tokenizer.encode("a [SEP]", {.max_length = 3}).truncated);
  EXPECT_THAT([&] { tokenizer.encode("a", "b", {.max_length = 2}); }, fails_with("max_length is 2", "3 special"));
}

TEST(Tokenizer, KnowsItsSpecialIdsAndLimit) {
  const Tokenizer tokenizer = load("marian");
  EXPECT_EQ(tokenizer.special_ids().eos, 0);
  EXPECT_EQ(tokenizer.special_ids().pad, tokenizer.size() - 1);
  EXPECT_EQ(tokenizer.special_ids().bos, std::nullopt);
  EXPECT_EQ(tokenizer.id(">>deu<<"), 2);
  EXPECT_EQ(tokenizer.id(">>fra<<"), std::nullopt);
  EXPECT_EQ(tokenizer.model_max_length(), 512);
  EXPECT_EQ(load("gpt2").model_max_length(), std::nullopt);
}

TEST(Tokenizer, EncodesATargetWithTheTargetVocabulary) {
  const Tokenizer tokenizer = load("fsmt");
  const Ids ids = tokenizer.encode("the lazy dog,", {.target = true}).ids;
  EXPECT_NE(ids, tokenizer.encode("the lazy dog,").ids);
  EXPECT_EQ(tokenizer.decode(ids), "the lazy dog,");
  EXPECT_EQ(tokenizer.of_source().decode(tokenizer.encode("the lazy dog,").ids), "the lazy dog,");
}

TEST(Tokenizer, SentencePieceOffsetsCoverTheirText) {
  const std::string text = "the  café";
  const Encoding encoding = load("t5").encode(text, {.add_special_tokens = false, .offsets = true});
  std::string covered;
  for (const auto [begin, end] : encoding.offsets) covered += text.substr(begin, end - begin);
  EXPECT_EQ(covered, text);
}

TEST(Tokenizer, KeepsAHugeWordWhole) {
  std::string word;
  while (word.size() < 500'000) word += "theer";
  for (const char* name : {"roberta", "llama", "unigram"}) {
    const Tokenizer tokenizer = load(name);
    EXPECT_TRUE(tokenizer.decode(plain_ids(tokenizer, word)) == word) << name;
  }
}

TEST(Tokenizer, GivesThreadsTheSerialResults) {
  const Tokenizer tokenizer = load("byte_level");
  const std::vector<Json> cases = read_cases("byte_level");
  std::vector<std::jthread> threads;
  for (int i = 0; i < 8; ++i)
    threads.emplace_back([&] {
      for (const Json& example : cases) EXPECT_EQ(encode(tokenizer, example, false).ids, field<Ids>(example, "ids"));
    });
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8) {
  const Tokenizer tokenizer = load("gpt2");
  for (const char* text : {"ab\xFF", "ab\xC3", "ab\xC0\x80", "ab\xED\xA0\x80", "ab\xF4\x90\x80\x80", "ab\xE2\x82z"})
    EXPECT_THAT([&] { tokenizer.encode(text); }, fails_with("not valid UTF-8 at byte 2"));
  EXPECT_THAT([&] { tokenizer.encode("a", "\x80"); }, fails_with("text_pair", "UTF-8"));
}

TEST(Tokenizer, NamesTheFileAndPlaceOfAFault) {
  const std::pair<const char*, const char*> faults[] = {
      {R"({"model": null})", "'model' is missing"},
      {R"({"model": {"vocab": {"a": 1}}})", "two tokens have the id 1"},
      {R"({"model": {"vocab": {"a": 4000000000}}})", "the id 4000000000"},
      {R"({"model": {"vocab": {"a": "b"}}})", "must map tokens to ids"},
      {R"({"model": {"merges": [["a", "b", "c"]]}})", "is not a pair"},
      {R"({"model": {"merges": ["a nowhere"]}})", "merge 1 needs 'nowhere'"},
      {R"({"model": {"dropout": 0.1}})", "dropout is not supported"},
      {R"({"normalizer": {"type": "Rot13"}})", "normalizer: Rot13: not supported"},
      {R"({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "/////w=="}})", "cut short"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a"}}})", "the pattern '(a' is invalid"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[a[b]]"}}})", "combines character classes"},
      {R"({"post_processor": {"cls": ["<s>", 9999]}})", "no token has the id 9999"},
      {R"({"added_tokens": [{"id": 3}]})", "'content' is missing"}};
  const Scratch folder;
  for (const auto& [patch, message] : faults) {
    Json description = read_json(fixture("byte_level") / "tokenizer.json");
    description.merge_patch(parse_json(patch));
    folder.write("tokenizer.json", description.dump());
    EXPECT_THAT([&] { Tokenizer::load(folder.path()); }, fails_with("tokenizer.json", message)) << patch;
  }
  folder.write("tokenizer.json", R"({"model": {"vocab": {"a)");
  EXPECT_THAT([&] { Tokenizer::load(folder.path()); }, fails_with("tokenizer.json", "not valid JSON"));
}

TEST(Tokenizer, NeverGuessesHowAnotherClassNumbersItsPieces) {
  const Scratch folder;
  const auto load_folder = [&] { Tokenizer::load(folder.path()); };
  EXPECT_THAT(load_folder, fails_with("has no tokenizer.json"));
  folder.write("spiece.model", "no model");
  EXPECT_THAT(load_folder, fails_with("spiece.model: is not a SentencePiece model"));
  folder.write("config.json", R"({"model_type": "pegasus"})");
  EXPECT_THAT(load_folder, fails_with("'pegasus' needs a tokenizer.json"));
}

TEST(TextStream, HoldsAnEmojiBackUntilItsLastByte) {
  const std::map<std::string, std::vector<std::string>> spellings = {
      {"roberta", {"ð", "Ł", "¦", "Ĭ"}}, {"llama", {"<0xF0>", "<0x9F>", "<0xA6>", "<0x8A>"}}};
  for (const auto& [name, tokens] : spellings) {
    const Tokenizer tokenizer = load(name);
    Ids ids;
    for (const std::string& token : tokens) ids.push_back(tokenizer.id(token).value());
    EXPECT_THAT(stream(tokenizer, ids), ElementsAre("", "", "", "🦊", "")) << name;
    EXPECT_EQ(joined(stream(tokenizer, {ids.back()}, {ids.begin(), ids.end() - 1})), "🦊") << name;
  }
}

TEST(TextStream, LeavesThePromptItsTrailingSpace) {
  const Tokenizer tokenizer = load("fsmt");  // Its decoder holds a word's space back, in case the text ends there.
  const auto ids = [&](const char* text) { return tokenizer.encode(text, {.target = true}).ids; };
  EXPECT_EQ(joined(stream(tokenizer, ids("lazy"), ids("the"))), " lazy");
  const Tokenizer cleaned = load("unigram");  // Its clean-up holds " '" back, and so must not repeat it.
  EXPECT_EQ(joined(stream(cleaned, {*cleaned.id("x")}, plain_ids(cleaned, "the '"))), "x");
}

TEST(Dictionary, MatchesSubwordNmtAndSentencePiece) {
  std::map<std::string, Tokenizer> tokenizers;
  for (const Json& example : read_cases("dictionary")) {
    const auto file = field<std::string>(example, "file");
    const Dictionary dictionary{.tokens = fixture("dictionary/dict.en.txt"),
                                .segmentation = file.empty()               ? Segmentation::none
                                                : file.ends_with(".codes") ? Segmentation::bpe
                                                                           : Segmentation::sentencepiece,
                                .segmentation_file = fixture("dictionary") / file};
    if (!tokenizers.contains(file)) tokenizers.emplace(file, Tokenizer::from_dictionaries(dictionary, dictionary));
    const Tokenizer& tokenizer = tokenizers.at(file);
    const Ids ids = encode(tokenizer, example, false).ids;
    ASSERT_EQ(ids, field<Ids>(example, "ids")) << example;
    ASSERT_EQ(tokenizer.decode(ids), field<std::string>(example, "decoded")) << example;
    ASSERT_EQ(joined(stream(tokenizer, ids)), tokenizer.decode(ids)) << example;
  }
}

TEST(Dictionary, ReadsFairseqLines) {
  const Scratch folder;
  const auto read = [&](std::string_view lines) {
    const Dictionary dictionary{.tokens = folder.write("dict.txt", lines)};
    return Tokenizer::from_dictionaries(dictionary, dictionary);
  };
  const Tokenizer tokenizer = read("a 9\r\nb c 8\na 7 #fairseq:overwrite\nmadeupword0000 0\n");
  EXPECT_EQ(tokenizer.size(), 8);
  EXPECT_EQ(tokenizer.token(5), "b c");
  EXPECT_THAT(tokenizer.encode("a z").ids, ElementsAre(6, 3, 2));
  EXPECT_THAT([&] { read("a 1\nb\n"); }, fails_with("dict.txt:2", "a token, a space and a count"));
  EXPECT_THAT([&] { read("a 1\na 1\n"); }, fails_with("dict.txt:2", "'a' is in the dictionary already"));
}

TEST(Dictionary, TakesListsWithTheirOwnSpecialIds) {
  const auto side = [](const char* word, bool append_eos) {
    return Dictionary{.tokens = std::vector<std::string>{"<unk>", "<blank>", "<s>", "</s>", word},
                      .special = {.bos = 2, .eos = 3, .pad = 1, .unk = 0},
                      .append_eos = append_eos};
  };
  const Tokenizer tokenizer = Tokenizer::from_dictionaries(side("cat", false), side("Katze", true));
  EXPECT_THAT(tokenizer.encode("cat Katze").ids, ElementsAre(4, 0));
  EXPECT_THAT(tokenizer.encode("cat Katze", {.target = true}).ids, ElementsAre(0, 4, 3));
  EXPECT_EQ(tokenizer.decode(Ids{2, 4, 0, 3, 1}), "Katze <unk>");
  EXPECT_TRUE(tokenizer.same_vocabulary(Tokenizer::from_dictionaries(side("cat", true), side("Katze", true))));
  EXPECT_FALSE(tokenizer.same_vocabulary(Tokenizer::from_dictionaries(side("dog", false), side("Katze", true))));
  EXPECT_FALSE(tokenizer.same_vocabulary(Tokenizer::from_dictionaries(side("cat", false), side("Hund", true))));
}

}  // namespace
}  // namespace weft
