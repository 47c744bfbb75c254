// Input files as people save them, and input that arrives slowly.
#include "weft/formats/records.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <random>

#include "tests/support/errors.h"
#include "tests/support/scratch.h"
#include "weft/formats/file.h"
#include "weft/formats/line_reader.h"
#include "weft/formats/table.h"

namespace weft::testing {
namespace {

using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::vector<Record> records(const std::string& name, const std::string& content) {
  const Scratch scratch;
  RecordReader reader(scratch.write(name, content));
  std::vector<Record> all;
  while (auto record = reader.next()) all.push_back(*record);
  return all;
}

/// Each record's text, or its error.
std::vector<std::string> texts(const std::string& name, const std::string& content) {
  std::vector<std::string> all;
  for (const Record& record : records(name, content)) all.push_back(record.text.value_or(record.error));
  return all;
}

auto error(const std::string& place, const std::string& cause) {
  return AllOf(HasSubstr(place + ": "), HasSubstr(cause));
}

TEST(Records, EveryTextLineIsARecord) {
  for (const char* content : {"a\n\n b", "a\n\n b\n",
                              "\xef\xbb\xbf"
                              "a\r\n\r\n b\r\n",
                              "a\r\r b\r"})
    EXPECT_THAT(texts("a.txt", content), ElementsAre("a", "", " b"));
  EXPECT_THAT(texts("a.txt", "a\rb\nc\n"), ElementsAre("a\rb", "c"));
  EXPECT_THAT(texts("a.txt", ""), ElementsAre());
  EXPECT_THAT(texts("a.txt", "caf\xe9\nok"), ElementsAre(error("a.txt:1", "byte 4 (0xe9) is not valid UTF-8"), "ok"));
}

TEST(Records, JsonLinesHaveTypedFields) {
  const auto all = records("in/a.JSONL", R"({"text": "a", "text_pair": "b", "target": "c", "other": 1}

{"ids": [1, 2]}
{"Image": "cat.png"})");
  ASSERT_EQ(all.size(), 3);
  EXPECT_TRUE(all[0].text == "a" && all[0].text_pair == "b" && all[0].target == "c");
  EXPECT_EQ(all[1].line, 3);
  EXPECT_EQ(all[1].ids, (std::vector{1, 2}));
  EXPECT_THAT(all[2].image.value_or("").native(), ::testing::EndsWith("/in/cat.png"));
}

TEST(Records, ABadJsonLineFailsAlone) {
  EXPECT_THAT(
      texts("a.jsonl", "{\"text\": 1}\n{\"txt\": \"a\"}\n{\"text\"\n{\"ids\": [1e3]}\n3\n{\"text\": \"ok\"}"),
      ElementsAre(error(":1", "text: expected a string"), error(":2", "no 'text'"), error(":3", "not valid JSON"),
                  error(":4", "ids: expected an integer"), error(":5", "one JSON object"), "ok"));
}

TEST(Records, WithoutAnExtensionTheFirstLineDecides) {
  EXPECT_THAT(texts("pipe", R"({"text": "a"})"), ElementsAre("a"));
  EXPECT_THAT(texts("pipe", "{a}"), ElementsAre("{a}"));
  EXPECT_THAT(texts("a.txt", R"({"text": "a"})"), ElementsAre(R"({"text": "a"})"));
}

TEST(Records, TablesAsPeopleSaveThemGiveTheSameRecords) {
  for (const char* content : {
           "id,text\n1,\"a, \"\"b\"\"\nc\"\n2,d\n",
           "\xef\xbb\xbfid,text\r\n1,\"a, \"\"b\"\"\r\nc\"\r\n2,d",
           "id,text\r1,\"a, \"\"b\"\"\nc\"\r2,d\r",
           "id, text\n1, \"a, \"\"b\"\"\nc\"\n2, d\n",
           "sep=;\n\"ID\"; Text \n1; \"a, \"\"b\"\"\nc\"\n2;d\n",
           "My \"table,,\n\nid\tTEXT\t\n\t\t\n1\t\"a, \"\"b\"\"\nc\"\t\n\n2\td\n\n",
       })
    EXPECT_THAT(texts("a.csv", content), ElementsAre("a, \"b\"\nc", "d")) << content;
  EXPECT_THAT(texts("a.csv", "text\n\"\"\n\na"), ElementsAre("", "a"));
  EXPECT_THAT(texts("a.tsv", "text\tn\n\"Hi\", I said\t1\n\"open\t2\nlast\t3"),
              ElementsAre("\"Hi\", I said", "\"open", "last"));

  const auto all = records("a.csv", "text,Text Pair,ids\na,b,\n,,\"[1, 2]\"");
  ASSERT_EQ(all.size(), 2);
  EXPECT_TRUE(all[0].text_pair == "b" && !all[0].ids && !all[1].text && !all[1].text_pair);
  EXPECT_EQ(all[1].ids, (std::vector{1, 2}));
}

TEST(Records, ABadRowFailsAlone) {
  EXPECT_THAT(texts("a.csv", "n,text\n1,a,b\n2\n3,\"a\"b\n4,\"open\n5,ok\n"),
              ElementsAre(error(":2", "3 cells"), error(":3", "1 cells"), error(":4", "closing quote"),
                          error(":5", "never closed"), "ok"));
}

TEST(Records, AnUnusableFileIsOneErrorThatNamesTheCause) {
  EXPECT_THAT([] { records("a.csv", "\xff\xfet\0e\0"s); }, fails_with("a.csv", "UTF-16"));
  EXPECT_THAT([] { records("a.txt", "t\0e\0"s); }, fails_with("a.txt", "UTF-16"));
  EXPECT_THAT([] { records("a.csv", "sentence,n\na,1"); }, fails_with("a.csv", "no header"));
  EXPECT_THAT([] { records("a.csv", "text,Text\na,b"); }, fails_with("a.csv:1", "two columns"));
  EXPECT_THAT([] { records("a.json", "[\n{\"text\": \"a\"}\n]"); }, fails_with("a.json:1", "JSON Lines"));
  EXPECT_THAT([] { records("a.txt", std::string(max_line_bytes + 1, 'a')); }, fails_with("a.txt:1", "64 MiB"));
  EXPECT_THAT([] { RecordReader("tests").next(); }, fails_with("tests", "Is a directory"));
  EXPECT_THAT([] { RecordReader("absent.txt"); }, fails_with("absent.txt", "No such file"));
}

TEST(Records, TooManyColumnsAreRefused) {
  const std::string wide = std::string(max_columns, ',') + "a\n";
  EXPECT_THAT(texts("a.csv", "text\n" + wide + "ok"), ElementsAre(error(":2", "more than 1000000 cells"), "ok"));
  EXPECT_THAT([&] { records("a.csv", wide); }, fails_with("a.csv:1", "more than 1000000 columns"));
}

TEST(Records, RowsThatEachSwallowTheNextEndTheFile) {
  std::string table = "text" + std::string(500, ',') + '\n';
  for (int row = 0; row < 1000; ++row) table += "a\",\"\n";
  EXPECT_THAT([&] { records("a.csv", table); }, fails_with("a.csv:", "quotes are out of place"));
}

TEST(Records, FeaturesMustFitAFloat) {
  EXPECT_THAT(texts("a.jsonl", R"({"features": [[1], [1e60]]})"), ElementsAre(error(":1", "row 2 has a number")));
}

TEST(Records, RandomQuotedCellsComeBackUnchanged) {
  std::mt19937 random(1);
  std::vector<std::string> expected(20'000);  // Enough to span several reads.
  std::string table = "n,text\r\n";
  for (std::string& text : expected) {
    table += "1,\"";
    for (int count = random() % 12; count > 0; --count) {
      text += "a ,;\t\"\n"[random() % 7];
      table.append(text.back() == '"' ? 2 : 1, text.back());
    }
    table += "\"\r\n";
  }
  EXPECT_EQ(texts("a.csv", table), expected);
}

TEST(Records, APipeYieldsEachRecordAsItArrives) {
  const Scratch scratch;
  const auto path = scratch.path() / "pipe";
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  std::optional<File> writer(std::in_place, path, O_RDWR);
  RecordReader reader(path, RecordFormat::csv);
  EXPECT_FALSE(reader.ready());
  writer->write("text\r\n\"a\r\n");
  EXPECT_FALSE(reader.ready());
  writer->write("b\"\r");
  ASSERT_TRUE(reader.ready());
  EXPECT_EQ(reader.next().value_or(Record{}).text, "a\nb");
  writer->write("\nc");
  EXPECT_FALSE(reader.ready());
  writer.reset();
  EXPECT_EQ(reader.next().value_or(Record{}).line, 4);
  EXPECT_TRUE(reader.ready());
  EXPECT_FALSE(reader.next());
}

}  // namespace
}  // namespace weft::testing
