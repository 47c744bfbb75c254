// Small files that would take much memory or time, and large ones that must still be read.
#include "tests/support/errors.h"
#include "tests/support/scratch.h"
#include "tests/support/zip.h"
#include "weft/formats/checkpoint.h"
#include "weft/formats/json.h"
#include "weft/formats/sentence_transformer.h"
#include "weft/formats/torch_file.h"
#include "weft/formats/zip.h"
#include "weft/models/name_map.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

class FileLimits : public ::testing::Test {
 protected:
  TorchFile torch_file(const std::string& pickle, const std::string& storage = "1", bool deflated = false) const {
    return TorchFile(scratch.write("a.pt", zip_of({{"a/data.pkl", pickle + "."}, {"a/data/k", storage}}, deflated)));
  }

  /// Pickles `size` bytes that are all the first of the storage. `size` is pickled already.
  static std::string expanded(const std::string& size) {
    return "ctorch._utils\n_rebuild_tensor\n((U\7storagectorch\nByteStorage\nU\1kU\3cpuK\1tQK\0"s + size +
           "\x85K\0\x85tR"s;
  }

  const Scratch scratch;
  const Tensor one = Tensor::from(std::vector{1.f});
};

TEST_F(FileLimits, JsonHasABoundedNumberOfValues) {
  std::string list = "[";
  list.append(10'000'000, ',');
  EXPECT_THAT([&] { parse_json(list); }, fails_with("more than 10000000 values"));
  fs::resize_file(scratch.write("a.json", ""), (256 << 20) + 1);
  EXPECT_THAT([&] { read_json(scratch.path() / "a.json"); }, fails_with("a.json", "256 MiB"));
}

TEST_F(FileLimits, APickleCannotReserveFarPlacesInItsMemo) {
  EXPECT_THAT([&] { torch_file("Nr\xff\xff\xff\xff"); }, fails_with("before its turn"));
  EXPECT_EQ(torch_file("K\7q\1"s + "0h\1").json(), 7);
  EXPECT_THAT([&] { torch_file("K\7q\1h\0"s); }, fails_with("never stored"));
}

TEST_F(FileLimits, PickledBytesBecomeValidText) { EXPECT_EQ(torch_file("C\2a\xff").json().dump(), "\"a\uFFFD\""); }

TEST_F(FileLimits, StridesAndTiesCannotMultiplyAFile) {
  EXPECT_EQ(torch_file("}U\1a" + expanded("K\3") + "s").tensors().at("a").values<int>(), std::vector<int>(3, '1'));
  EXPECT_THAT([&] { torch_file("}U\1a" + expanded("J\0\0\0\x40"s) + "s").tensors(); }, fails_with("100 times"));
  const std::string once = "}U\1a" + expanded("J\0\0\0\1"s) + "q\0s"s;
  EXPECT_EQ(torch_file(once).tensors().size(), 1);
  EXPECT_THAT([&] { torch_file(once + "U\1bh\0s"s).tensors(); }, fails_with("a.pt", "100 times"));
}

TEST_F(FileLimits, CompressionCannotMultiplyAFile) {
  EXPECT_EQ(torch_file("K\7", std::string(1 << 20, '\0'), true).json(), 7);
  EXPECT_THAT([&] { torch_file("N", std::string(20 << 20, '\0'), true); }, fails_with("a.pt", "100 times"));
}

TEST_F(FileLimits, AnInflatedEntryTakesOnlyItsOwnSize) {
  const std::string archive = zip_of({{"a", "text"}}, true);
  ZipEntry entry = read_zip(archive).at("a");
  EXPECT_EQ(entry.inflate(), "text");
  EXPECT_LT(entry.inflate().capacity(), 100);
  for (const uint64_t size : {uint64_t{3}, uint64_t{5}, UINT64_MAX}) {
    entry.size = size;
    EXPECT_THAT([&] { entry.inflate(); }, fails_with("damaged"));
  }
}

TEST_F(FileLimits, TensorsAreCountedAndTheirNamesMeasured) {
  std::string pickle = "}U\1aq\0"s + expanded("K\1") + "q\1s";
  for (int i = 0; i < 100'000; ++i) pickle += "h\0h\1s"s;
  EXPECT_THAT([&] { torch_file(pickle).tensors(); }, fails_with("more than 100000 tensors"));

  const fs::path path = scratch.path() / "a.safetensors";
  write_safetensors(path, {{std::string(1000, 'a'), one}});
  EXPECT_EQ(read_safetensors(path).size(), 1);
  EXPECT_THAT([&] { write_safetensors(path, {{std::string(1001, 'a'), one}}, {}, true); }, fails_with("1000 bytes"));
}

TEST_F(FileLimits, AShardIsMappedOnceUnderAllItsNames) {
  write_safetensors(scratch.path() / "s.safetensors", {{"a", one}, {"b", one}});
  const auto read_with = [&](const Json& shards) {
    scratch.write("model.safetensors.index.json", Json{{"weight_map", shards}}.dump());
    return read_checkpoint(scratch.path());
  };
  const Tensors tensors = read_with({{"a", "s.safetensors"}, {"b", "./s.safetensors"}});
  EXPECT_EQ(static_cast<float*>(tensors.at("a").data) + 1, tensors.at("b").data);

  Json many;
  for (int i = 0; i <= 10'000; ++i) many[std::to_string(i)] = std::to_string(i);
  EXPECT_THAT([&] { read_with(many); }, fails_with("more than 10000 shards"));
}

TEST_F(FileLimits, RulesCannotGrowANameWithoutEnd) {
  const Rename longer{"a", {"a." + std::string(100, 'b')}};
  EXPECT_THAT([&] { rename({{"a", one}}, {.renames = std::vector(10, longer)}); }, fails_with("1000 bytes"));
  EXPECT_THAT([&] { rename({}, {.renames = std::vector(201, longer)}); }, fails_with("200 rules"));
}

TEST_F(FileLimits, ModulesAreCounted) {
  scratch.write("modules.json", Json(std::vector(101, 0)).dump());
  EXPECT_THAT([&] { read_sentence_transformer(Repository(scratch.path())); }, fails_with("more than 100 modules"));
}

}  // namespace
}  // namespace weft::testing
