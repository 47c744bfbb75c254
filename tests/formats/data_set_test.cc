// Training data: records with labels, aligned files, image folders, token streams, and their order.
#include <numeric>
#include <random>

#include "tests/support/errors.h"
#include "tests/support/npy.h"
#include "tests/support/scratch.h"
#include "weft/formats/data_order.h"
#include "weft/formats/record_set.h"
#include "weft/formats/token_stream.h"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<Record> read_all(const DataSource& source, const RecordSchema& schema = {}) {
  const RecordSet set(source, schema, [](const Record&) {});
  std::vector<Record> records(set.size());
  for (int64_t i = set.size(); i-- > 0;) records[i] = set.at(i);
  return records;
}

TEST(RecordSet, KeepsEveryFieldThatTheSchemaNames) {
  const Scratch scratch;
  const RecordSchema schema{
      {{"text", {"text", "source"}}, {"ids"}, {"target_ids"}, {"label"}, {"words"}, {"labels"}, {"negatives"}}};
  const auto records =
      read_all({scratch.write("a.jsonl", R"({"source": "wiki", "Text": "é\u0000", "label": 3, "negatives": "no"}

{"source": "b", "label": " good ", "ids": [1], "target_ids": [2, 3], "negatives": ["x", "y"]}
{"words": ["New", "York"], "labels": ["B-LOC", 4]}
{"text": "c", "label": [1, 0]}
)")},
               schema);
  ASSERT_EQ(records.size(), 4);
  EXPECT_EQ(records[0].text, std::string("é\0", 3));
  EXPECT_EQ(records[0].label, "3");
  EXPECT_THAT(records[0].negatives, ElementsAre("no"));
  EXPECT_EQ(records[1].line, 3);
  EXPECT_EQ(records[1].text, "b");
  EXPECT_EQ(records[1].label, "good");
  EXPECT_EQ(records[1].target_ids, (std::vector{2, 3}));
  EXPECT_THAT(records[2].words, ElementsAre("New", "York"));
  EXPECT_THAT(records[2].labels, ElementsAre("B-LOC", "4"));
  EXPECT_THAT(records[3].error, HasSubstr("a.jsonl:5: label: expected a name or a number"));
}

TEST(RecordSet, TablesHoldListsAndMustHoldRequiredFields) {
  const Scratch scratch;
  const RecordSchema schema{{{"words", {"My Tokens"}}, {"labels", {"tags"}, true}}};
  const auto records =
      read_all({scratch.write("a.tsv", "my_tokens\ttags\nNew York\t[1, 2]\n[\"a b\"]\tO\nc\t\n")}, schema);
  ASSERT_EQ(records.size(), 3);
  EXPECT_THAT(records[0].words, ElementsAre("New", "York"));
  EXPECT_THAT(records[0].labels, ElementsAre("1", "2"));
  EXPECT_THAT(records[1].words, ElementsAre("a b"));
  EXPECT_THAT(records[2].error, HasSubstr("a.tsv:4: the record has no 'tags'"));
}

TEST(RecordSet, BracketsEncloseLabelsButAreWords) {
  const Scratch scratch;
  std::string many;
  for (int i = 0; i <= 1'000'000; ++i) many += "a ";
  const auto records =
      read_all({scratch.write("a.tsv", "words\tlabels\n[ a ]\t[0 1 2]\n[1] , b\t[7]\n" + many + "\t0")},
               {{{"words"}, {"labels"}}});
  ASSERT_EQ(records.size(), 3);
  EXPECT_THAT(records[0].words, ElementsAre("[", "a", "]"));
  EXPECT_THAT(records[0].labels, ElementsAre("0", "1", "2"));
  EXPECT_THAT(records[1].words, ElementsAre("[1]", ",", "b"));
  EXPECT_THAT(records[1].labels, ElementsAre("7"));
  EXPECT_THAT(records[2].error, HasSubstr("a.tsv:4: words: a list may have up to 1000000 items"));
}

TEST(RecordSet, ANodeThatMayBeThousandsIsRefused) {
  const Scratch scratch;
  const auto records = read_all({scratch.write("a.csv", "node\n17.0\n17.000\n")}, {{{"node"}}});
  EXPECT_EQ(records.at(0).ids, std::vector{17});
  EXPECT_THAT(records.at(1).error, HasSubstr("a.csv:3: node: expected a plain whole number"));
}

TEST(RecordSet, AlignedFilesMustBeEquallyLong) {
  const Scratch scratch;
  const auto english = scratch.write("a.en", "one\r\n\r\nthree"),
             german = scratch.write("a.de", "eins\nzwei\ndr\xff\n");
  const auto records = read_all({english, german});
  ASSERT_EQ(records.size(), 3);
  EXPECT_EQ(records[0].text, "one");
  EXPECT_EQ(records[1].target, "zwei");
  EXPECT_THAT(records[2].error, HasSubstr("a.de:3: "));
  EXPECT_THAT(
      [&] {
        read_all({english, scratch.write("b.de", "eins\n")});
      },
      fails_with("a.en has 3 lines", "b.de has 1"));
  EXPECT_EQ(read_all({english, scratch.write("c.de", "eins\nzwei\ndrei\n\n \n")}).size(), 3);
}

TEST(RecordSet, SubfoldersAreTheLabelsOfImages) {
  const Scratch scratch;
  for (const char* name : {"dog/b.JPG", "dog/a.png", "dog/._a.png", "dog/Thumbs.db", "cat/more/c.jpeg", ".git/d.png",
                           "notes.txt", "stray.png"})
    scratch.write(name, "");
  const auto records = read_all({scratch.path()});
  ASSERT_EQ(records.size(), 4);
  EXPECT_EQ(records[0].label, "cat");
  EXPECT_EQ(records[1].image, scratch.path() / "dog/a.png");
  EXPECT_EQ(records[2].label, "dog");
  EXPECT_THAT(records[3].error, HasSubstr("stray.png: has no label"));
}

TEST(TokenStream, ReadsBareIdsAndThoseBehindAHeader) {
  const Scratch scratch;
  const std::string ids = bytes_of<uint16_t>({7, 50256, 9});
  std::vector<int32_t> header{20240520, 1, 3};
  header.resize(256);
  for (const std::string& content :
       {ids, bytes_of(header) + ids, npy_header("<i8", "(3,)") + bytes_of<int64_t>({7, 50256, 9})}) {
    const TokenStream stream(scratch.write("a.bin", content), 2);
    EXPECT_EQ(stream.size(), 3);
    EXPECT_THAT(stream.read(1, 2), ElementsAre(50256, 9));
  }
  const auto opening = [&](const std::string& content) {
    return [&, content] { TokenStream(scratch.write("b.bin", content), 2); };
  };
  EXPECT_THAT(opening("odd"), fails_with("b.bin", "whole ids"));
  EXPECT_THAT(opening(bytes_of(header) + "ab"), fails_with("promises 3 ids, but it holds 1"));
  EXPECT_THAT(opening(npy_header("<f4", "(1,)") + "abcd"), fails_with("integers"));
  EXPECT_THAT(opening(npy_header("<u2", "(1, 2)") + "abcd"), fails_with("one dimension"));
  EXPECT_THAT(opening(bytes_of(std::vector<int32_t>(20, 5))), fails_with("token_dtype"));
}

TEST(TokenStream, WhatIsNoIdDoesNotPassForOne) {
  const Scratch scratch;
  const auto signed_ids = scratch.write("a.npy", npy_header("<i2", "(2,)") + bytes_of<int16_t>({7, -100}));
  EXPECT_THAT(TokenStream(signed_ids, 2).read(0, 2), ElementsAre(7, -100));
  EXPECT_THAT([&] { TokenStream(scratch.write("a.bin", "version https://git-lfs."), 2); }, fails_with("Git LFS"));
  EXPECT_THAT([] { TokenStream("tests/data/files/zip2.pt", 2); }, fails_with("zip2.pt", "numpy.save"));
  EXPECT_THAT([&] { TokenStream(signed_ids, 16); }, fails_with("not 16"));
}

TEST(TokenStream, TextInPiecesGivesTheIdsOfTheWhole) {
  const Scratch scratch;
  const Tokenizer tokenizer = Tokenizer::load("tests/data/tokenizers/qwen2");
  constexpr std::array parts{"the", " cat", ".", " ", "\n", "\n", "é"};
  std::mt19937 random(1);
  std::string text;
  while (text.size() < 900'000) text += parts[random() % parts.size()];
  text += '\n';
  ThreadPool pool(2);
  int pieces = 1;
  const TokenStream stream(scratch.write("a.txt", text), tokenizer, pool, [&](int64_t) { ++pieces; });
  EXPECT_GT(pieces, 2);
  EXPECT_TRUE(stream.read(0, stream.size()) == tokenizer.encode(text, {.add_special_tokens = false}).ids);
}

TEST(DataOrder, EachEpochTakesEveryExampleOnceAndAnyPositionResumes) {
  std::mt19937 random(2);
  for (int trial = 0; trial < 200; ++trial) {
    const auto below = [&](int limit) { return static_cast<int64_t>(random() % limit); };
    std::vector<int32_t> tokens(1 + below(40));
    for (int32_t& count : tokens) count = 1 + below(12);
    const OrderOptions options{below(6), below(2) * (8 + below(30)), 1 + below(3), below(2) == 1, false, random()};
    DataOrder order(tokens, options);
    std::vector<int> uses(tokens.size());
    int64_t steps = 0;
    for (DataPosition position; position.epoch < 3; ++steps) {
      const StepExamples step = order.step_at(position);
      ASSERT_EQ(step.batches, DataOrder(tokens, options).step_at(position).batches);
      for (const auto& batch : step.batches) {
        int64_t sum = 0;
        for (const int64_t example : batch) {
          ASSERT_EQ(uses[example]++, position.epoch);
          sum += tokens[example];
        }
        EXPECT_TRUE(!options.batch_size || std::ssize(batch) <= options.batch_size);
        EXPECT_TRUE(!options.batch_tokens || sum <= options.batch_tokens || batch.size() == 1);
      }
      position = step.after;
    }
    EXPECT_THAT(uses, ::testing::Each(3));
    EXPECT_EQ(order.steps_in(3), steps);
  }
}

TEST(DataOrder, ShufflesBySeedAndEpochAndCanDropTheLastBatch) {
  const std::vector<int32_t> tokens(20);  // Images have none.
  const auto first = [&](uint64_t seed, int64_t epoch) {
    return DataOrder(tokens, {.batch_size = 8, .shuffle = true, .seed = seed}).step_at({epoch}).batches;
  };
  EXPECT_NE(first(1, 0), first(2, 0));
  EXPECT_NE(first(1, 0), first(1, 1));
  EXPECT_THAT(DataOrder(tokens, {.batch_size = 8}).step_at({0, 16}).batches, ElementsAre(ElementsAre(16, 17, 18, 19)));
  EXPECT_EQ(DataOrder(tokens, {.batch_size = 8}).steps_in(1.5), 5);
  EXPECT_EQ(DataOrder(tokens, {.batch_size = 8, .drop_last = true}).steps_in(1), 2);
  EXPECT_EQ(DataOrder(tokens, {.batch_size = 30, .drop_last = true}).steps_in(1), 1);
  DataOrder dropping(tokens, {.batch_size = 8, .drop_last = true});
  EXPECT_THAT([&] { dropping.step_at({0, 16}); }, fails_with("no batch starts at example 16"));
}

}  // namespace
}  // namespace weft::testing
