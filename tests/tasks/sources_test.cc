// What a model's folder can make Weft read, and what Weft needs of one.
#include <sys/stat.h>

#include "tests/support/scratch.h"
#include "tests/tasks/tiny_models.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;

class Sources : public ::testing::Test {
 protected:
  void copy(const fs::path& original) const {
    fs::remove_all(folder);
    fs::copy(original, folder, fs::copy_options::recursive);
  }

  /// Moves a part of the model to `target`, and leaves a link in its place.
  void move(const fs::path& name, const fs::path& target) const {
    fs::create_directories(target.parent_path());
    fs::remove_all(target);
    fs::rename(folder / name, target);
    fs::create_symlink(target.lexically_relative((folder / name).parent_path()), folder / name);
  }

  void move_out(const fs::path& name) const { move(name, scratch.path() / "elsewhere" / name.filename()); }

  /// Reads every file that the model has.
  void use(const fs::path& name, bool follow_links = false) const {
    const Model model = Model::load(name, {.device = "cpu", .threads = 1, .follow_links = follow_links});
    model.has_tokenizer();
    fs::remove_all(saved);
    model.save(saved);
  }

  void expect_only_followed_if_allowed(const fs::path& model, const std::string& link) const {
    EXPECT_THAT([&] { use(model); }, fails_with(link, "leads out", "--follow-links"));
    EXPECT_NO_THROW(use(model, true)) << link;
  }

  const Scratch scratch;
  fs::path folder = scratch.path() / "model", saved = scratch.path() / "saved";
};

constexpr std::array embedder_parts = {
    "config.json",  "model.safetensors",         "tokenizer.json",           "tokenizer_config.json",
    "modules.json", "sentence_bert_config.json", "2_Dense/model.safetensors"};

TEST_F(Sources, NoFileOrFolderOfAModelMayBeALinkThatLeadsOut) {
  std::vector<std::string> parts(embedder_parts.begin(), embedder_parts.end());
  parts.insert(parts.end(), {"1_Pooling", "chat_template.jinja"});
  for (const std::string& part : parts) {
    copy(tiny("embedder"));
    scratch.write("model/chat_template.jinja", "private");
    move_out(part);
    expect_only_followed_if_allowed(folder, part);
  }
}

TEST_F(Sources, NorMayAShardOrWhatADefinitionExtends) {
  copy(tiny("bert"));
  fs::rename(folder / "model.safetensors", folder / "shard.safetensors");
  const std::string name = read_safetensors(folder / "shard.safetensors").begin()->first;
  scratch.write("model/model.safetensors.index.json", Json{{"weight_map", {{name, "shard.safetensors"}}}}.dump());
  move_out("shard.safetensors");
  expect_only_followed_if_allowed(folder, "shard.safetensors");

  copy(tiny("bert"));
  const fs::path definition = scratch.write("model/definition.yaml", "extends: parent.yaml");
  scratch.write("model/parent.yaml", "extends: bert");
  move_out("parent.yaml");
  expect_only_followed_if_allowed(folder, "parent.yaml");
  EXPECT_THAT([&] { Model::load(tiny("bert"), {.definition = definition}); }, fails_with("parent.yaml", "leads out"));
  Model::load(tiny("bert"), {.device = "cpu", .definition = definition, .follow_links = true});
}

TEST_F(Sources, NorMayTheBaseOfAnAdapter) {
  copy("tests/data/training/gpt2-lora/adapter");
  fs::copy("tests/data/models/gpt2", folder / "base");
  move_out("base");
  expect_only_followed_if_allowed(folder, "base");
}

TEST_F(Sources, NorMayWhatLiesBesideAFairseqCheckpoint) {
  for (const char* part : {"dict.de.txt", "bpecodes"}) {
    copy("tests/data/toolkits/fairseq-bpe");
    move_out(part);
    expect_only_followed_if_allowed(folder / "args.pt", part);
  }
}

TEST_F(Sources, ATokenizerAloneIsHeldToItsFolderToo) {
  copy(tiny("bert"));
  move_out("tokenizer.json");
  EXPECT_THAT([&] { Tokenizer::load(folder); }, fails_with("tokenizer.json", "leads out"));
  EXPECT_GT(Tokenizer::load({folder, true}).size(), 0);
}

TEST_F(Sources, LinksMayLeadToTheFolderAndWithinItButNotIntoGit) {
  copy(tiny("bert"));
  move("model.safetensors", folder / "store/weights");
  fs::create_directory_symlink(folder, scratch.path() / "latest");
  use(scratch.path() / "latest");
  move("tokenizer.json", folder / ".git/config");
  expect_only_followed_if_allowed(folder, "tokenizer.json");
}

TEST_F(Sources, ASnapshotMayLeadToTheBlobsOfItsCacheAndNoFurther) {
  const fs::path cache = scratch.path() / "hub", blobs = cache / "models--a--b/blobs";
  folder = cache / "models--a--b/snapshots/0123";
  fs::create_directories(folder);
  copy(tiny("embedder"));
  for (int i = 0; const char* part : embedder_parts) move(part, blobs / std::to_string(i++));
  move("../../blobs/1", cache / "blobs/ab/shared");
  use(folder);
  move("../../blobs/2", cache / "token");
  expect_only_followed_if_allowed(folder, "tokenizer.json");
}

TEST_F(Sources, AnyFolderMayLeadToTheBlobsOfTheHubCache) {
  const fs::path cache = scratch.path() / "hub";
  copy(tiny("bert"));
  move("config.json", cache / "models--a--b/blobs/0");
  expect_only_followed_if_allowed(folder, "config.json");
  setenv("HF_HUB_CACHE", cache.c_str(), 1);
  EXPECT_NO_THROW(use(folder));
  unsetenv("HF_HUB_CACHE");
}

TEST_F(Sources, BlobsThatAreALinkThemselvesDoNotCount) {
  folder = scratch.path() / "models--a/snapshots/0123";
  fs::create_directories(folder);
  copy(tiny("bert"));
  move("config.json", scratch.path() / "models--a/blobs/0");
  move_out("../../blobs");
  expect_only_followed_if_allowed(folder, "config.json");
}

TEST_F(Sources, APipeInPlaceOfAFileIsRefusedAtOnce) {
  const auto expect_refused = [&](const fs::path& original, const char* part, const fs::path& model) {
    copy(original);
    fs::remove(folder / part);
    ASSERT_EQ(mkfifo((folder / part).c_str(), 0600), 0);
    EXPECT_THAT([&] { use(model); }, fails_with(part, "not a regular file"));
  };
  for (const char* part : embedder_parts) expect_refused(tiny("embedder"), part, folder);
  expect_refused(tiny("gpt2"), "definition.yaml", folder);
  expect_refused("tests/data/toolkits/fairseq-bpe", "dict.en.txt", folder / "args.pt");
  for (const char* part : {"a.pt", "a.weft"}) expect_refused(tiny("bert"), part, folder / part);
}

TEST_F(Sources, RandomWeightsNeedOnlyTheRestOfACheckpoint) {
  copy(tiny("embedder"));
  fs::remove(folder / "model.safetensors");
  const auto embed = [](const Model& model) { return model.embed({"a text"}).values<float>(); };
  const auto drawn = [&](uint64_t seed) {
    return Model::load(folder, {.device = "cpu", .random_weights = true, .seed = seed});
  };
  EXPECT_EQ(embed(drawn(1)).size(), embed(Model::load(tiny("embedder"), {.device = "cpu"})).size());
  EXPECT_NE(embed(drawn(1)), embed(drawn(2)));
  drawn(1).save(saved);
  EXPECT_EQ(embed(Model::load(saved, {.device = "cpu"})), embed(drawn(1)));
}

TEST_F(Sources, TrainingFromScratchKeepsAFoldersTokenizerUnlessGivenAnother) {
  const auto size_with = [&](const std::string& tokenizer) {
    fs::remove_all(saved);
    starting_model(tiny("gpt2"), {.tokenizer = tokenizer}, {.device = "cpu", .random_weights = true}).save(saved);
    const Model model = Model::load(saved, {.device = "cpu"});
    EXPECT_EQ(model.facts().vocabulary_size, model.tokenizer().size());
    return model.tokenizer().size();
  };
  EXPECT_EQ(size_with(""), Tokenizer::load(tiny("gpt2")).size());
  EXPECT_EQ(size_with("bytes"), 260);
}

}  // namespace
}  // namespace weft::testing
