// Checkpoints of fairseq and OpenNMT-py, against what those packages made of them: see
// tests/reference/toy_translation.py.
#include <fstream>

#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"
#include "weft/formats/mapped_file.h"
#include "weft/formats/toolkits/checkpoint.h"
#include "weft/formats/toolkits/readers.h"
#include "weft/models/network.h"
#include "weft/tasks/generation/generator.h"
#include "weft/tasks/model.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;
using Ids = std::vector<int32_t>;

constexpr float tolerance = 1e-3;

fs::path fixture(const fs::path& name) { return "tests/data/toolkits" / name; }

std::vector<Json> read_cases(const std::string& package) {
  std::ifstream file(fixture(package + ".jsonl"));
  std::vector<Json> cases;
  for (std::string line; std::getline(file, line);) cases.push_back(parse_json(line));
  EXPECT_FALSE(cases.empty());
  return cases;
}

std::string model_of(const Json& example) {
  const std::string name = example["model"];
  const size_t colon = name.find(':');
  return fixture(name.substr(0, colon)).string() +
         (colon == name.npos ? "" : ":" + fixture(name.substr(colon + 1)).string());
}

void expect_scores(const std::vector<Score>& scores, const Json& expected) {
  for (size_t i = 0; i < scores.size(); ++i) {
    ASSERT_EQ(scores[i].ids, field<Ids>(expected[i], "ids")) << scores[i].error;
    if (const auto sum = optional_field<double>(expected[i], "logprob")) {
      EXPECT_NEAR(scores[i].logprob, *sum, tolerance);
    } else {
      EXPECT_THAT(scores[i].logprobs, ::testing::Pointwise(::testing::FloatNear(tolerance),
                                                           field<std::vector<float>>(expected[i], "logprobs")));
    }
  }
}

void expect_translations(const Generation& result, const Json& expected) {
  ASSERT_EQ(result.error, "");
  ASSERT_EQ(1 + result.alternatives.size(), expected.size());
  for (size_t rank = 0; rank < expected.size(); ++rank) {
    const Hypothesis& hypothesis = rank == 0 ? result : result.alternatives[rank - 1];
    EXPECT_EQ(hypothesis.ids, field<Ids>(expected[rank], "ids")) << "rank " << rank;
    EXPECT_EQ(hypothesis.text, field<std::string>(expected[rank], "text"));
    EXPECT_NEAR(hypothesis.score, field<float>(expected[rank], "score"), tolerance);
  }
}

/// The toolkits saw one sentence at a time. Here, sentences of 1 to 13 words share a batch.
void expect_case(const Model& model, const Json& example) {
  SCOPED_TRACE(example["model"].dump() + " " + example.value("options", Json("scores")).dump());
  Prompts prompts;
  for (const Json& input : example["inputs"]) {
    prompts.push_back({.text = input["text"], .target = optional_field<std::string>(input, "target")});
    EXPECT_EQ(model.tokenize(prompts.back().text), field<Ids>(input, "ids"));
  }
  if (!example.contains("options")) return expect_scores(model.score(prompts), example["outputs"]);
  const std::vector<Generation> results = model.generate(prompts, parse_generation_config(example["options"]));
  for (size_t i = 0; i < results.size(); ++i) {
    SCOPED_TRACE(prompts[i].text);
    expect_translations(results[i], example["outputs"][i]);
  }
}

class Toolkits : public OnEachDevice {
 protected:
  Model load(const std::string& name) const {
    return Model::load(name, {.device = device(), .dtype = f32, .threads = 1});
  }

  void expect_package(const std::string& package, bool ensembles = false) const {
    std::map<std::string, Model> models;
    for (const Json& example : read_cases(package)) {
      const std::string name = model_of(example);
      if ((name.find(':') != name.npos) != ensembles) continue;
      if (!models.contains(name)) models.emplace(name, load(name));
      expect_case(models.at(name), example);
    }
    EXPECT_FALSE(models.empty());
  }
};

TEST_P(Toolkits, UnevenSentencesGiveFairseqsOutput) { expect_package("fairseq-0.12.2"); }
TEST_P(Toolkits, TwoModelsGiveFairseqsEnsembleOutput) { expect_package("fairseq-0.12.2", true); }
TEST_P(Toolkits, OlderFairseqAndLightSeqFilesGiveFairseqsOutput) { expect_package("fairseq-0.10.2"); }
TEST_P(Toolkits, OpenNmtModelsGiveItsTranslatorsOutput) { expect_package("opennmt-3.5.1"); }
TEST_P(Toolkits, TwoOpenNmtModelsAverageTheirLogits) { expect_package("opennmt-3.5.1", true); }
TEST_P(Toolkits, OlderOpenNmtModelsKeepTheirOwnDefaults) { expect_package("opennmt-2.3.0"); }

TEST_P(Toolkits, SavedFoldersKeepTheTokenizerAndTheRules) {
  for (const char* package : {"fairseq-0.12.2", "fairseq-0.10.2", "opennmt-3.5.1", "opennmt-2.3.0"})
    for (const Json& example : read_cases(package)) {
      if (example.value("options", Json()) != Json::object() || model_of(example).find(':') != std::string::npos)
        continue;
      const Scratch scratch;
      load(model_of(example)).save(scratch.path() / "saved");
      expect_case(load(scratch.path() / "saved"), example);
    }
}

WEFT_ON_EACH_DEVICE(Toolkits);

/// A folder into which a test puts some of a model's files.
class ToolkitFiles : public ::testing::Test {
 protected:
  std::string put(const fs::path& file, const fs::path& as = {}) const {
    return scratch_.write(as.empty() ? file.filename() : as, MappedFile(fixture(file)).bytes());
  }

  std::string put_with_dictionaries(const fs::path& checkpoint) const {
    for (const char* name : {"dict.en.txt", "dict.de.txt"}) put(checkpoint.parent_path() / name);
    return put(checkpoint);
  }

  static Ids tokenize(const std::string& model, const DictionaryOptions& options = {},
                      const std::string& text = sentence) {
    return Model::load_tokenizer(model, {.dictionaries = options}).encode(text).ids;
  }

  static auto tokenizing(const std::string& model, const DictionaryOptions& options = {}) {
    return [=] { tokenize(model, options); };
  }

  static constexpr const char* sentence = "the cat sees a dog";
  const Json first_ = read_cases("fairseq-0.12.2").front();
  const Ids ids_ = field<Ids>(first_["inputs"][0], "ids");
  Scratch scratch_;
};

TEST_F(ToolkitFiles, FlagsNameFilesThatLieElsewhere) {
  const std::string model = put("fairseq-bpe/post.pt");
  EXPECT_EQ(tokenize(model, {.data = fixture("fairseq-bpe")}), ids_);
  put("fairseq-bpe/dict.en.txt", "data/dict.eng.txt");
  put("fairseq-bpe/dict.de.txt", "data/dict.deu.txt");
  DictionaryOptions options{.data = scratch_.path() / "data", .bpe_codes = put("fairseq-bpe/bpecodes", "merges")};
  EXPECT_THAT(tokenizing(model, options), fails_with("post.pt", "no dict.en.txt", "--data", "--source-lang"));
  options.source_lang = "eng", options.target_lang = "deu";
  EXPECT_EQ(tokenize(model, options), ids_);
  std::swap(options.source_lang, options.target_lang);
  EXPECT_THAT(tokenizing(model, options), fails_with("tokens, but", "dict.deu.txt has"));
  EXPECT_THAT(tokenizing(model, {.data = "no/such"}), fails_with("--data: no/such is no folder"));
  EXPECT_THAT(tokenizing(model, {.source_lang = "en/../x"}), fails_with("no name of a language"));
}

TEST_F(ToolkitFiles, SegmentationIsNeverGuessed) {
  const std::string model = put_with_dictionaries("fairseq-bpe/post.pt");
  EXPECT_THAT(tokenizing(model), fails_with("found nothing", "--bpe-codes", "--sentencepiece-model", "--bpe none"));
  EXPECT_EQ(tokenize(model, {.bpe = "none"}, "the cat sees a do@@ g"), ids_);

  const std::string pieces = put("fairseq-spm/sentencepiece.bpe.model");
  EXPECT_THAT(tokenizing(model), fails_with("sentencepiece.bpe.model makes tokens with", "dict.en.txt has none"));
  const std::string codes = put("fairseq-bpe/bpecodes", "code");
  EXPECT_THAT(tokenizing(model), fails_with("code, sentencepiece.bpe.model", "name one with --bpe-codes"));
  EXPECT_EQ(tokenize(model, {.bpe = "subword_nmt"}), ids_);
  EXPECT_EQ(tokenize(model, {.bpe_codes = codes}), ids_);

  EXPECT_THAT(tokenizing(model, {.bpe_codes = codes, .sentencepiece_model = pieces}), fails_with("exclude each other"));
  EXPECT_THAT(tokenizing(model, {.bpe = "none", .bpe_codes = codes}), fails_with("--bpe none takes no --bpe-codes"));
  EXPECT_THAT(tokenizing(model, {.bpe = "gpt2"}), fails_with("--bpe is \"gpt2\""));
  EXPECT_THAT(tokenizing(model, {.bpe_codes = "absent"}), fails_with("absent"));
}

TEST_F(ToolkitFiles, OpenNmtNeedsTheSubwordModelOfEachLanguage) {
  const std::string model = put("opennmt-spm/plain.pt");
  const Ids expected = field<Ids>(read_cases("opennmt-3.5.1").front()["inputs"][0], "ids");
  DictionaryOptions options{.sentencepiece_model = fixture("opennmt-spm/source.model")};
  EXPECT_THAT(tokenizing(model, options), fails_with("target.model", "--target-subword-model"));
  options.target_subword_model = fixture("opennmt-spm/target.model");
  EXPECT_EQ(tokenize(model, options), expected);
}

TEST_F(ToolkitFiles, RecordedPathsAreNotFollowedAndUnknownMethodsAreRefused) {
  ToolkitCheckpoint checkpoint = read_toolkit_checkpoint(put_with_dictionaries("fairseq-bpe/post.pt"));
  const fs::path elsewhere = fs::absolute(fixture("fairseq-bpe/bpecodes"));
  checkpoint.segmentation = {"subword_nmt", elsewhere, elsewhere};
  EXPECT_THAT([&] { find_dictionaries(checkpoint, {}, false, {}); }, fails_with("found nothing"));
  checkpoint.segmentation = {"gpt2"};
  EXPECT_THAT([&] { find_dictionaries(checkpoint, {}, false, {}); }, fails_with("\"gpt2\"", "--bpe none"));
  EXPECT_TRUE(find_dictionaries(checkpoint, {.bpe = "none"}, false, {}));
}

TEST_F(ToolkitFiles, CheckpointAloneTakesIdsAndSaysWhatIsMissing) {
  std::string said;
  const Model model = Model::load(put("fairseq-bpe/post.pt"),
                                  {.device = "cpu", .log = [&](LogLevel, std::string_view line) { said += line; }});
  EXPECT_EQ(model.generate({Prompt{.ids = ids_}})[0].ids, field<Ids>(first_["outputs"][0][0], "ids"));
  EXPECT_THAT(said, ::testing::AllOf(::testing::HasSubstr("dict.en.txt"), ::testing::HasSubstr("--data")));
}

TEST_F(ToolkitFiles, OtherFilesAreRefusedByName) {
  const auto loading = [](const std::string& name, const DictionaryOptions& options = {}) {
    return [=] { Model::load(name, {.device = "cpu", .dictionaries = options}).generate({"the cat"}); };
  };
  EXPECT_THAT(loading("no/such.pt"), fails_with("no/such.pt", "No such file"));
  EXPECT_THAT(loading(put("../files/state_dict.bin", "plain.pt")), fails_with("plain.pt", "no checkpoint of fairseq"));
  const MappedFile whole(fixture("fairseq-bpe/post.pt"));
  EXPECT_THAT(loading(scratch_.write("cut.pt", whole.bytes().substr(0, 50'000))), fails_with("cut.pt"));
  EXPECT_THAT(loading("tests/data/models/bart", {.bpe = "none"}), fails_with("only a .pt file"));
  EXPECT_THAT(loading(model_of({{"model", "fairseq-bpe/post.pt:fairseq-spm/shared.pt"}})), fails_with("vocabular"));
}

TEST(ToolkitSettings, ThoseThatChangeTheMathsAndAreLackingAreErrors) {
  const auto translating = [](const char* file, const char* key, const Json& value) {
    return [=] {
      ToolkitCheckpoint checkpoint = read_toolkit_checkpoint(fixture(file));
      checkpoint.settings[key] = value;
      Network::translate("transformer", checkpoint.format, checkpoint.settings, checkpoint.tensors);
    };
  };
  const std::vector<std::tuple<const char*, const char*, Json>> refused = {
      {"fairseq-bpe/post.pt", "cross_self_attention", true},
      {"fairseq-bpe/post.pt", "no_token_positional_embeddings", true},
      {"fairseq-bpe/post.pt", "activation_fn", "relu_squared"},
      {"fairseq-bpe/post.pt", "adaptive_softmax_cutoff", "10,20"},
      {"fairseq-bpe/post.pt", "task", "translation_multi_simple_epoch"},
      {"fairseq-bpe/lightseq.pt", "enable_quant", true},
      {"fairseq-bpe/lightseq.pt", "cross_self_attention", true},
      {"opennmt-spm/plain.pt", "max_relative_positions", -1},
      {"opennmt-spm/plain.pt", "pos_ffn_activation_fn", "silu"},
      {"opennmt-spm/plain.pt", "generator_function", "sparsemax"}};
  for (const auto& [file, key, value] : refused)
    EXPECT_THAT(translating(file, key, value), fails_with(key, "implemented"));
  EXPECT_THAT(translating("fairseq-bpe/post.pt", "decoder_layers", 1), fails_with("no place for", "decoder.layers.1"));
}

TEST(LightSeq, FlatTensorsFitWithOrWithoutTheirClippingRanges) {
  const ToolkitCheckpoint checkpoint = read_toolkit_checkpoint(fixture("fairseq-bpe/lightseq.pt"));
  Tensors packed = TorchFile(checkpoint.path).tensors({"model"});
  for (const auto& [key, size] : {std::pair("encoder_ffn_embed_dim", 39), std::pair("decoder_layers", 3)}) {
    Json settings = checkpoint.settings;
    settings[key] = size;
    EXPECT_THAT([&] { toolkits::unpack_lightseq(packed, settings); }, fails_with("layers.0.para", "the model's sizes"));
  }

  // The layout of version 2, where the second layer of the decoder shows how long the first one's own part is.
  const int64_t own = packed["decoder.layers.1.para"].elements() - 24;
  const auto remove = [&](const std::string& name, int64_t begin, int64_t count) {
    std::vector<float> values = packed[name].values<float>();
    values.erase(values.begin() + begin, values.begin() + begin + count);
    packed[name] = Tensor::from(values);
  };
  for (const std::string layer : {"0", "1"}) {
    remove("decoder.layers." + layer + ".para", own, 24);
    remove("encoder.layers." + layer + ".para", packed["encoder.layers." + layer + ".para"].elements() - 12, 12);
  }
  for (const std::string scope : {"encoder.embed_tokens", "decoder.embed_tokens"}) {
    packed.erase(scope + ".para");
    packed[scope + ".embeddings"] = checkpoint.tensors.at(scope + ".weight");
  }
  const Tensors unpacked = toolkits::unpack_lightseq(packed, checkpoint.settings);
  for (const auto& [name, values] : checkpoint.tensors)
    EXPECT_EQ(unpacked.at(name).values<float>(), values.values<float>()) << name;
}

}  // namespace
}  // namespace weft::testing
