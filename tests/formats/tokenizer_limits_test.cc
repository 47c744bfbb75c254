// Tokenizer files that are damaged, oddly saved, or made to take a lot of time or memory.

#include "tests/support/errors.h"
#include "tests/support/scratch.h"
#include "weft/formats/json.h"
#include "weft/formats/mapped_file.h"
#include "weft/formats/tokenizer/character_map.h"
#include "weft/formats/tokenizer/tokenizer.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using testing::fails_with;

const fs::path fixtures = "tests/data/tokenizers";

std::string repeated(std::string_view text, size_t times) {
  return fmt::to_string(fmt::join(std::vector(times, text), ""));
}

class TokenizerFiles : public ::testing::Test {
 protected:
  /// Its model knows the letters a and b.
  Tokenizer described(const Json& patch) const {
    Json description = parse_json(R"({"model": {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []}})");
    description.merge_patch(patch);
    folder_.write("tokenizer.json", description.dump());
    return Tokenizer::load(folder_.path());
  }

  Tokenizer splitting_at(const std::string& regex) const {
    return described({{"pre_tokenizer", {{"type", "Split"}, {"pattern", {{"Regex", regex}}}}}});
  }

  /// T5's model with more fields.
  Tokenizer with_fields(const std::string& fields) const {
    folder_.write("spiece.model", std::string(MappedFile(fixtures / "t5/spiece.model").bytes()) + fields);
    return Tokenizer::load(folder_.path());
  }

  testing::Scratch folder_;
};

Json doubling(const char* members, int times) {
  const Json stage = {{"type", "Replace"}, {"pattern", {{"String", "a"}}}, {"content", "aa"}};
  return {{"type", "Sequence"}, {members, std::vector(times, stage)}};
}

TEST_F(TokenizerFiles, AStreamKeepsARunOfBytesWholeForAStageThatTellsTokensApart) {
  const Tokenizer tokenizer = described(parse_json(R"({"model": {"vocab": {"<0x78>": 2}},
      "decoder": {"type": "Sequence", "decoders": [{"type": "ByteFallback"},
                                                   {"type": "WordPiece", "prefix": "##", "cleanup": false}]}})"));
  const std::vector<int32_t> ids{0, 2, 2, 1, 2, 2};
  TextStream stream(tokenizer, {}, true);
  std::string text;
  for (const int32_t id : ids) text += stream.push(id);
  EXPECT_EQ(text + stream.flush(), "a xx b xx");
  EXPECT_EQ(tokenizer.decode(ids), "a xx b xx");
}

TEST_F(TokenizerFiles, StagesCannotMultiplyAText) {
  const std::string text(100, 'a');
  EXPECT_EQ(described({{"normalizer", doubling("normalizers", 5)}}).encode(text).ids.size(), 3200);
  EXPECT_THAT(
      [&] {
        described({{"normalizer", doubling("normalizers", 60)}}).encode(text);
      },
      fails_with("over 32 times"));
  const Json spelled = {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", false}};
  const Json spellings = {{"type", "Sequence"}, {"pretokenizers", std::vector(60, spelled)}};
  EXPECT_THAT([&] { described({{"pre_tokenizer", spellings}}).encode("é"); }, fails_with("over 32 times"));
  EXPECT_THAT([&] { described({{"decoder", doubling("decoders", 60)}}); }, fails_with("decoder", "over 32 times"));
  EXPECT_THAT([&] { described({{"normalizer", doubling("normalizers", 1001)}}); }, fails_with("more than 1000 stages"));
}

TEST_F(TokenizerFiles, TheCharacterThatGrowsMostFitsTheLimit) {
  const Tokenizer tokenizer = described(parse_json(R"({"normalizer": {"type": "NFKD"}, "model": {"vocab": {"Ø": 2}},
    "pre_tokenizer": {"type": "Sequence", "pretokenizers": [{"type": "Metaspace", "replacement": "▁", "split": false},
      {"type": "ByteLevel", "add_prefix_space": false, "use_regex": false}]}})"));
  EXPECT_EQ(tokenizer.encode(repeated("\uFDFA", 1000)).ids.size(), 1000 * tokenizer.encode("\uFDFA").ids.size());
}

TEST_F(TokenizerFiles, LongTokensAndStringsAreRefused) {
  const auto refuses = [&](const Json& patch, const char* message) {
    EXPECT_THAT([&] { described(patch); }, fails_with(message));
  };
  const std::string token(1025, 'a');
  EXPECT_EQ(described({{"model", {{"vocab", {{token, 2}}}}}}).token(2), token);
  refuses({{"model", {{"vocab", {{repeated(token, 16), 2}}}}}}, "longer than 16384 bytes");
  refuses({{"added_tokens", {{{"id", 2}, {"content", token}}}}}, "longer than 1024 bytes");
  refuses({{"model", {{"type", "WordPiece"}, {"max_input_chars_per_word", 9}, {"vocab", {{token, 2}}}}}},
          "longer than 1024 bytes");
  refuses({{"normalizer", {{"type", "Prepend"}, {"prepend", token}}}}, "'prepend' is longer than 256 bytes");
  fs::resize_file(folder_.path() / "tokenizer.json", (256 << 20) + 1);
  EXPECT_THAT([&] { Tokenizer::load(folder_.path()); }, fails_with("tokenizer.json", "at most 256 MiB"));
}

TEST_F(TokenizerFiles, ATemplateNeitherRepeatsNorDropsAText) {
  const Json a = {{"Sequence", {{"id", "A"}, {"type_id", 0}}}},
             token = {{"SpecialToken", {{"id", "s"}, {"type_id", 0}}}};
  const auto with = [&](const std::vector<Json>& single) {
    return described({{"post_processor",
                       {{"type", "TemplateProcessing"},
                        {"single", single},
                        {"pair", Json::array({a})},
                        {"special_tokens", {{"s", {{"ids", std::vector(200, 1)}}}}}}}});
  };
  EXPECT_THAT([&] { with({a, a}); }, fails_with("'single' must hold each text once"));
  EXPECT_THAT([&] { with({}); }, fails_with("'single' must hold each text once"));
  EXPECT_THAT([&] { with({token, a, token}); }, fails_with("more than 256 tokens"));
  EXPECT_THAT([&] { with({token, a}).encode("a", "b"); }, fails_with("template for a pair lacks"));
}

TEST_F(TokenizerFiles, APatternMayStepBackInProportionToTheText) {
  EXPECT_THAT([&] { splitting_at("(a|aa)+$").encode(repeated("a", 25) + "b"); }, fails_with("match limit"));
  EXPECT_EQ(splitting_at("(?:a|bb)+").encode(repeated("abb", 50'000)).ids.size(), 150'000);
  EXPECT_EQ(Tokenizer::load(fixtures / "qwen2").encode(repeated("\t", 50'000)).ids.size(), 50'000);
}

TEST_F(TokenizerFiles, AMatchCannotStartBeforeTheSearch) {
  // Later versions of PCRE2 refuse the pattern themselves.
  EXPECT_THAT([&] { splitting_at(R"((?<=(?1))(?(DEFINE)(a\Ka)))").encode("aaaa"); }, fails_with("pattern"));
}

/// A map in which "a" leads from the root, node 1, to `child`. `value` is at node 2.
std::string character_map(uint32_t child, bool ends_key, uint32_t value) {
  std::vector<uint32_t> units(256, 1U << 31);
  units[0] = 1 << 10;
  units[1 ^ 'a'] = (1 ^ 'a' ^ child) << 10 | (ends_key ? 0x100 : 0) | 'a';
  units[2] |= value;
  units.insert(units.begin(), 1024);
  return std::string(reinterpret_cast<const char*>(units.data()), 4 * units.size()) + "b" + '\0';
}

TEST(CharacterMap, RefusesPathsThatLeaveItOrNeverEnd) {
  using tokenizing::CharacterMap;
  EXPECT_EQ(CharacterMap(character_map(2, true, 0)).find("a"), "b");
  EXPECT_THAT([] { CharacterMap(character_map(1 << 20, false, 0)); }, fails_with("a node lies outside"));
  EXPECT_THAT([] { CharacterMap(character_map(2, true, 1 << 30)); }, fails_with("a replacement lies outside"));
  EXPECT_THAT([] { CharacterMap(character_map(1, false, 0)); }, fails_with("a key is longer than 256"));
  EXPECT_THAT([] { CharacterMap(character_map(1, true, 0)); }, fails_with("more than 32 keys"));
}

/// A field of a protocol buffer, of under 16 KiB.
std::string sized_field(int number, const std::string& content) {
  return std::string{char(number << 3 | 2), char(content.size() | 0x80), char(content.size() >> 7)} + content;
}

TEST_F(TokenizerFiles, SentencePieceGetsNothingThatItWouldCrashOn) {
  EXPECT_THAT([&] { with_fields(sized_field(3, sized_field(2, character_map(1 << 20, false, 0)))); },
              fails_with("spiece.model", "a node lies outside"));
  EXPECT_THAT(
      [&] {
        with_fields(sized_field(1, sized_field(1, {'\0', 'a'})));
      },
      fails_with("spiece.model", "a zero byte"));
  std::string nested;
  for (int size = 1; size <= 65; ++size) nested += sized_field(1, sized_field(1, repeated("§", size)) + "\x18\x04");
  EXPECT_THAT([&] { with_fields(nested); }, fails_with("more than 64 user-defined pieces"));
}

TEST_F(TokenizerFiles, SentencePieceTakesALimitedRunOfUnknownCharacters) {
  const Tokenizer tokenizer = with_fields("");
  EXPECT_EQ(tokenizer.encode(repeated("🦊 ", 5000)).ids.size(), 10'001);
  EXPECT_THAT([&] { tokenizer.encode(repeated("🦊", 20'000)); }, fails_with("more than 16384 characters in a row"));
}

TEST_F(TokenizerFiles, LinesMayBeSavedAsOtherSystemsSaveThem) {
  folder_.write("vocab.json", R"({"a": 0, "b": 1, "ab": 2})");
  for (const char* merges : {"\uFEFF#version: 0.2\r\na b\r\n", "#version: 0.2\ra b\r", "\uFEFFa b"}) {
    folder_.write("merges.txt", merges);
    EXPECT_THAT(Tokenizer::load(folder_.path()).encode("ab").ids, ElementsAre(2)) << merges;
  }
  folder_.write("merges.txt", "");
  EXPECT_THAT([&] { Tokenizer::load(folder_.path()); }, fails_with("merges.txt: is empty"));
  folder_.write("vocab.txt", "\uFEFF[PAD]\r\n[UNK]\r\n[CLS]\r\n[SEP]\r\n[MASK]\r\n\r\n");
  const Tokenizer bert = Tokenizer::load(folder_.path());
  EXPECT_EQ(bert.special_ids().pad, 0);
  EXPECT_EQ(bert.size(), 5);
}

}  // namespace
}  // namespace weft
