// JSON, atomic writes, safetensors, PyTorch files, shards, and sentence-transformers settings.
#include "weft/formats/checkpoint.h"

#include <random>

#include "tests/support/errors.h"
#include "tests/support/scratch.h"
#include "weft/formats/file.h"
#include "weft/formats/json.h"
#include "weft/formats/mapped_file.h"
#include "weft/formats/sentence_transformer.h"
#include "weft/formats/torch_file.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using ::testing::ElementsAre;

fs::path fixture(const std::string& name) { return "tests/data/files/" + name; }
std::string content(const fs::path& path) { return std::string(MappedFile(path).bytes()); }

void expect_same(const Tensors& actual, const Tensors& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, tensor] : expected) {
    EXPECT_EQ(actual.at(name).dtype, tensor.dtype) << name;
    EXPECT_EQ(actual.at(name).shape, tensor.shape) << name;
    EXPECT_EQ(actual.at(name).values<double>(), tensor.values<double>()) << name;
  }
}

std::string safetensors(const std::string& header, const std::string& data = "") {
  const uint64_t size = header.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + header + data;
}

/// Has `read` try the file cut short and with bytes changed. It may succeed or throw an Error; nothing else may happen.
void expect_damage_is_survived(const fs::path& path, const std::function<void(const fs::path&)>& read) {
  const Scratch scratch;
  const std::string whole = content(path);
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    const fs::path cut = scratch.write("cut", whole.substr(0, random() % whole.size()));
    EXPECT_THAT([&] { read(cut); }, fails_with(cut.native()));
    std::string changed = whole;
    changed[random() % changed.size()] = static_cast<char>(random());
    try {
      read(scratch.write("changed", changed));
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::HasSubstr("changed"));
    }
  }
}

TEST(Json, ErrorsNameFileAndPlace) {
  const Scratch scratch;
  EXPECT_THAT([&] { read_json(scratch.write("a.json", "{\n\"a\": ,}")); }, fails_with("a.json", "line 2"));
  EXPECT_THAT([&] { read_json(scratch.path() / "b.json"); }, fails_with("b.json", "No such file"));
  EXPECT_THAT([&] { read_json(scratch.path()); }, fails_with("is a folder"));
  EXPECT_THAT([] { parse_json(std::string(100'000, '[')); }, fails_with("nested more than 100"));
  EXPECT_THAT([] { parse_json("1e999"); }, fails_with("overflow"));
}

TEST(Json, TakesPythonsNonFiniteNumbersOutsideStringsOnly) {
  const Json values = parse_json(R"([NaN, -Infinity, "\"NaN"])");
  EXPECT_TRUE(values[0].is_null());
  EXPECT_LT(values[1].get<double>(), -1e308);
  EXPECT_EQ(values[2], "\"NaN");
}

TEST(Json, FieldsAreTypeChecked) {
  const Json config = parse_json(R"({"size": 3000000000, "list": [1, 2.5], "none": null})");
  EXPECT_EQ(field<int64_t>(config, "size"), 3'000'000'000);
  EXPECT_EQ(field_or(config, "none", 7), 7);
  EXPECT_THAT([&] { field<int>(config, "size"); }, fails_with("size", "out of range"));
  EXPECT_THAT([&] { field<std::vector<int>>(config, "list"); }, fails_with("list", "an integer", "2.5"));
  EXPECT_THAT([&] { field<int>(config, "absent"); }, fails_with("'absent' is missing"));
}

TEST(AtomicWrite, LeavesTheOldFileUnlessItSucceeds) {
  const Scratch scratch;
  const fs::path path = scratch.write("out", "old");
  const MappedFile mapped(path);
  EXPECT_THAT([&] { write_atomically(path, false, "new"); }, fails_with("out", "exists already"));
  const auto break_off = [](const File& file) {
    file.write("half");
    fail("broke off");
  };
  EXPECT_THAT([&] { write_atomically(path, true, break_off); }, fails_with("broke off"));
  EXPECT_EQ(content(path), "old");
  write_atomically(path, true, "new");
  EXPECT_EQ(content(path), "new");
  EXPECT_EQ(mapped.bytes(), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path()), {}), 1);
  EXPECT_THAT([&] { write_atomically(scratch.path() / "no/out", false, ""); }, fails_with("no/out", "No such file"));
}

TEST(FileName, WithAZeroByteStandsForNoOtherFile) {
  const Scratch scratch;
  const std::filesystem::path longer = scratch.write("a", "old").native() + std::string("\0b", 2);
  EXPECT_THAT([&] { MappedFile{longer}; }, fails_with("zero byte"));
  EXPECT_THAT([&] { write_atomically(longer, true, "new"); }, fails_with("zero byte"));
}

TEST(Safetensors, WritesWhatItReads) {
  const Scratch scratch;
  Metadata metadata;
  Tensors tensors = read_safetensors(fixture("expected.safetensors"), &metadata);
  EXPECT_EQ(metadata, (Metadata{{"format", "pt"}}));
  EXPECT_THAT(tensors.at("scalar").values<float>(), ElementsAre(2.5));
  EXPECT_EQ(tensors.at("empty").shape, (Shape{0, 3}));
  tensors["strided"] = tensors.at("shared").transpose(0, 1);
  write_safetensors(scratch.path() / "copy", tensors, {{"a", "b"}});
  const Tensors copy = read_safetensors(scratch.path() / "copy", &metadata);
  expect_same(copy, tensors);
  EXPECT_EQ(metadata, (Metadata{{"a", "b"}}));
  for (const auto& [name, tensor] : copy)
    EXPECT_EQ(reinterpret_cast<uintptr_t>(tensor.data) % size_of(tensor.dtype), 0);
}

TEST(Safetensors, ReadsUnalignedDataBeyondTwoAndFourGiB) {
  const Scratch scratch;
  for (const int64_t filler : {(int64_t{1} << 31) + 1, (int64_t{1} << 32) + 1}) {
    const Json header = {{"filler", {{"dtype", "U8"}, {"shape", {filler}}, {"data_offsets", {0, filler}}}},
                         {"last", {{"dtype", "F32"}, {"shape", {1}}, {"data_offsets", {filler, filler + 4}}}}};
    const fs::path path = scratch.write("big", safetensors(header.dump()));
    fs::resize_file(path, fs::file_size(path) + filler);
    std::ofstream(path, std::ios::app) << "\0\0\xc0\x3f"s;
    const Tensor last = read_safetensors(path).at("last");
    EXPECT_THAT(last.values<float>(), ElementsAre(1.5));
  }
}

TEST(Safetensors, RefusesMalformedFiles) {
  const auto entry = [](const char* name, const char* type, const char* shape, const char* offsets) {
    return fmt::format(R"("{}": {{"dtype": "{}", "shape": {}, "data_offsets": {}}})", name, type, shape, offsets);
  };
  const auto file = [](const std::string& entries) { return safetensors("{" + entries + "}", "12345678"); };
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"", "cut short"},
      {"<!DOCTYPE html>", "not a safetensors file"},
      {"version https://git-lfs.github.com/spec/v1", "git lfs pull"},
      {safetensors("[]"), "expected an object"},
      {file(R"("__metadata__": {"a": 1})"), "expected a string"},
      {file(R"("a": 1)"), "tensor 'a'"},
      {file(entry("a", "F8_E4M3", "[8]", "[0, 8]")), "F8_E4M3"},
      {file(entry("a", "F32", "[-2]", "[0, 8]")), "negative"},
      {file(entry("a", "F32", "[4294967296, 4294967296]", "[0, 0]")), "too large"},
      {file(entry("a", "F32", "[2]", "[8, 0]")), "a start and an end"},
      {file(entry("a", "F32", "[2]", "[-8, 0]")), "out of range"},
      {file(entry("a", "F32", "[3]", "[0, 8]")), "takes 12 bytes"},
      {file(entry("a", "F32", "[3]", "[0, 12]")), "cut short"},
      {file(entry("a", "F32", "[1]", "[4, 8]")), "gap"},
      {file(entry("a", "F32", "[1]", "[0, 4]")), "4 bytes follow"},
      {file(entry("a", "F32", "[2]", "[0, 8]") + "," + entry("b", "F32", "[1]", "[4, 8]")), "overlaps"},
  };
  const Scratch scratch;
  for (const auto& test : cases)
    EXPECT_THAT([&] { read_safetensors(scratch.write("bad", test.first)); }, fails_with("bad: ", test.second));
  expect_damage_is_survived(fixture("expected.safetensors"), [](const fs::path& path) { read_safetensors(path); });
}

TEST(TorchFile, EveryFormatAndProtocolGivesTheSameContent) {
  const Json expected = parse_json(R"({
    "args": {"__class__": "argparse.Namespace", "__state__":
      {"arch": "transformer", "layers": 6, "dropout": 0.1, "share": true, "path": null, "betas": [0.9, 0.98]}},
    "cfg": {"__class__": "__main__.Node", "__state__": {"parent": null, "content":
      {"child": {"__class__": "__main__.Node", "__state__": {"parent": null, "content": {}}}}}},
    "numbers": [255, 65535, -1, 1099511627776, -9223372036854775808, 1180591620717411303424],
    "vocab": {"stoi": {"é": 1}, "freqs": {"a": 2, "b": 1}, "special": ["<s>"], "itos": {"0": "<s>"}},
    "call": {"__class__": "posix.getcwd", "__args__": ["argument"]},
    "nothing": null})");
  for (const char* name : {"zip2", "zip3", "zip4", "zip5", "zip64", "deflated", "legacy2", "legacy4"}) {
    SCOPED_TRACE(name);
    const TorchFile file(fixture(name + ".pt"s));
    expect_same(file.tensors({"model"}), read_safetensors(fixture("expected.safetensors")));
    Json all = file.json();
    EXPECT_EQ(all["model"]["weight"]["__class__"], "torch.Tensor");
    all.erase("model");
    EXPECT_EQ(all, expected);
    EXPECT_EQ(file.json({"args", "layers"}), 6);
    EXPECT_TRUE(file.json({"cfg", "content", "child"})["__state__"]["parent"].is_null());
    EXPECT_TRUE(file.contains({"args"}));
    EXPECT_FALSE(file.contains({"nothing"}) || file.contains({"args", "absent"}));
  }
}

TEST(TorchFile, TensorsShareTheirStorageAndOutliveTheFile) {
  const Tensors tensors = TorchFile(fixture("state_dict.bin")).tensors();
  EXPECT_EQ(tensors.at("transposed").data, tensors.at("shared").data);
  EXPECT_EQ(tensors.at("window").data, static_cast<float*>(tensors.at("shared").data) + 8);
  EXPECT_THAT(tensors.at("scalar").values<float>(), ElementsAre(2.5));
}

TEST(TorchFile, SaysWhatItCannotRead) {
  EXPECT_THAT([] { TorchFile(fixture("sparse.pt")).tensors(); },
              fails_with("sparse.pt", "tensor 'sparse'", "not supported"));
  EXPECT_THAT([] { TorchFile(fixture("zip2.pt")).tensors({"args"}); }, fails_with("argparse.Namespace"));
  EXPECT_THAT([] { TorchFile(fixture("zip2.pt")).json({"args", "x"}); }, fails_with("no entry 'args.x'"));
  EXPECT_THAT([] { TorchFile{fixture("expected.safetensors")}; }, fails_with("not a file that torch.save wrote"));
}

TEST(TorchFile, SurvivesDamage) {
  for (const char* name : {"zip4.pt", "zip64.pt", "deflated.pt", "legacy2.pt"}) {
    expect_damage_is_survived(fixture(name), [](const fs::path& path) {
      const TorchFile file(path);
      file.json();
      for (const auto& [key, tensor] : file.tensors({"model"}))
        if (tensor.elements() < 100'000) tensor.values<double>();
    });
  }
}

TEST(TorchFile, BoundsNestingSharingAndViews) {
  const Scratch scratch;
  const auto legacy = [&](const std::string& pickle, const std::string& storages = "].") {
    return TorchFile(
        scratch.write("a.pt", "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.N." + pickle + storages));
  };
  EXPECT_THAT([&] { legacy("N" + std::string(200'000, '\x85') + ".").json(); }, fails_with("nested more than"));
  std::string doubling = "N";  // Each step makes a pair of the value before it.
  for (int step = 0; step < 60; ++step) doubling += "2\x86";
  EXPECT_THAT([&] { legacy(doubling + ".").json(); }, fails_with("repeats its values"));
  EXPECT_EQ(legacy("]2a.").json(), parse_json("[null]"));

  const auto two_of_three_bytes = [&](char offset, char stride) {
    const std::string storage = "(U\7storagectorch\nByteStorage\nU\1kU\3cpuK\3NtQ";
    return legacy("}U\1tctorch._utils\n_rebuild_tensor\n(" + storage + "K" + offset + "K\2\x85K" + stride + "\x85tRs.",
                  "]U\1ka.\3\0\0\0\0\0\0\0\7\10\11"s)
        .tensors()
        .at("t")
        .values<int>();
  };
  EXPECT_THAT(two_of_three_bytes(0, 2), ElementsAre(7, 9));
  EXPECT_THAT([&] { two_of_three_bytes(1, 2); }, fails_with("does not fit its storage"));
}

TEST(Checkpoint, PrefersSafetensorsAndFallsBackToPyTorch) {
  const Scratch scratch;
  EXPECT_THAT([&] { read_checkpoint(scratch.path()); }, fails_with("has no model.safetensors or pytorch_model.bin"));
  fs::copy(fixture("state_dict.bin"), scratch.path() / "pytorch_model.bin");
  expect_same(read_checkpoint(scratch.path()), read_safetensors(fixture("expected.safetensors")));
  write_safetensors(scratch.path() / "model.safetensors", {{"a", Tensor::from(std::vector{1.0F})}});
  EXPECT_EQ(read_checkpoint(scratch.path()).size(), 1);
}

TEST(Checkpoint, JoinsShardsAndNamesAFaultyOne) {
  const Scratch scratch;
  const auto read_with = [&](const std::string& shard, const char* index = "model.safetensors.index.json") {
    scratch.write("m/"s + index, Json{{"weight_map", {{"a", "1.safetensors"}, {"bias", shard}}}}.dump());
    return read_checkpoint(scratch.path() / "m");
  };
  scratch.write("m/2.bin", content(fixture("state_dict.bin")));
  const fs::path outside = scratch.write("2.safetensors", content(fixture("expected.safetensors")));
  write_safetensors(scratch.path() / "m/1.safetensors", {{"a", Tensor::from(std::vector{1.0F})}});
  const Tensors tensors = read_with("2.bin", "pytorch_model.bin.index.json");
  EXPECT_TRUE(tensors.contains("a") && tensors.contains("bias"));

  EXPECT_THAT([&] { read_with("2.safetensors"); }, fails_with("has no 2.safetensors"));
  scratch.write("m/2.safetensors", content(outside).substr(0, fs::file_size(outside) - 1));
  EXPECT_THAT([&] { read_with("2.safetensors"); }, fails_with("2.safetensors", "cut short"));
  EXPECT_THAT([&] { read_with("1.safetensors"); }, fails_with("1.safetensors lacks tensor 'bias'"));
  EXPECT_THAT([&] { read_with("../2.safetensors"); }, fails_with("leads out"));
  EXPECT_THAT([&] { read_with(outside); }, fails_with("leads out"));
}

using Pooling = SentenceTransformer::Pooling;

TEST(SentenceTransformer, ReadsWhatTheLibrarySaves) {
  const SentenceTransformer model = read_sentence_transformer(Repository(fixture("sentence_transformer"))).value();
  EXPECT_THAT(model.pooling, ElementsAre(Pooling::mean, Pooling::cls));
  ASSERT_EQ(model.dense.size(), 2);
  EXPECT_EQ(model.dense[0].weight.shape, (Shape{4, 8}));
  EXPECT_EQ(model.dense[0].weight.values<float>()[31], 31);
  EXPECT_EQ(model.dense[0].activation, "tanh");
  EXPECT_EQ(model.dense[1].activation, "identity");
  EXPECT_TRUE(model.dense[0].bias && !model.dense[1].bias && model.normalize && !model.include_prompt);
  EXPECT_EQ(model.default_prompt, "query: ");
  EXPECT_EQ(model.truncate_dim, 2);
}

TEST(SentenceTransformer, ReadsOldSettingsAndRefusesUnknownOnes) {
  const Scratch scratch;
  const auto read = [&] { return read_sentence_transformer(Repository(scratch.path())); };
  EXPECT_FALSE(read());
  const std::string transformer = R"([{"path": "0_T", "type": "sentence_transformers.models.Transformer"},)";
  scratch.write("modules.json", transformer + R"({"path": "1_P", "type": "sentence_transformers.models.Pooling"}])");
  scratch.write("0_T/sentence_roberta_config.json", R"({"max_seq_length": 75, "do_lower_case": true})");
  scratch.write(
      "1_P/config.json",
      R"({"pooling_mode_lasttoken": true, "pooling_mode_max_tokens": true, "pooling_mode_cls_token": false})");
  const SentenceTransformer model = read().value();
  EXPECT_THAT(model.pooling, ElementsAre(Pooling::max, Pooling::last_token));
  EXPECT_EQ(model.subfolder, "0_T");
  EXPECT_EQ(model.max_seq_length, 75);
  EXPECT_TRUE(model.do_lower_case && !model.normalize);

  scratch.write("1_P/config.json", R"({"pooling_mode_weightedmean_tokens": true})");
  EXPECT_THAT(read, fails_with("1_P/config.json", "weightedmean"));
  scratch.write("modules.json", transformer + R"({"path": "1_P", "type": "sentence_transformers.models.LSTM"}])");
  EXPECT_THAT(read, fails_with("modules.json", "LSTM"));
  scratch.write("modules.json", transformer + R"({"path": "../x", "type": "sentence_transformers.models.Pooling"}])");
  EXPECT_THAT(read, fails_with("leads out"));
}

}  // namespace
}  // namespace weft::testing
