// Finds a checkpoint's dictionaries and subword files. Paths that it records are never followed.
#include <algorithm>

#include "weft/formats/file.h"
#include "weft/formats/folder.h"
#include "weft/formats/model_folder.h"
#include "weft/formats/tokenizer/dictionary.h"
#include "weft/formats/toolkits/checkpoint.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

struct SubwordFile {
  Segmentation kind = Segmentation::none;
  fs::path path;
};

std::optional<Segmentation> segmentation_named(std::string_view method) {
  if (method == "none") return Segmentation::none;
  if (method == "subword_nmt" || method == "fastbpe") return Segmentation::bpe;
  if (method == "sentencepiece") return Segmentation::sentencepiece;
  return std::nullopt;
}

/// By the names that the toolkits' recipes and released models use.
Segmentation kind_of(const fs::path& file) {
  const std::string name = file.filename(), ending = name.substr(name.rfind('.') + 1);
  if (ending == "code" || ending == "codes" || ending == "bpecodes") return Segmentation::bpe;
  return file.extension() == ".model" || file.extension() == ".spm" ? Segmentation::sentencepiece : Segmentation::none;
}

class Finder {
 public:
  Finder(const ToolkitCheckpoint& checkpoint, const DictionaryOptions& options, bool follow_links)
      : checkpoint_(checkpoint), options_(options) {
    require(options.data.empty() || fs::is_directory(options.data, ignored_), "--data: {} is no folder", options.data);
    if (!options.data.empty()) folders_.emplace_back(options.data, follow_links);
    folders_.emplace_back(checkpoint.path.has_parent_path() ? checkpoint.path.parent_path() : ".", follow_links);
  }

  /// `side` is "source" or "target". If there is none, `missing` says so.
  fs::path dictionary(const std::string& side, const std::string& asked, std::string& missing) {
    const std::string language = asked.empty() ? field_or(checkpoint_.settings, side + "_lang", asked) : asked;
    require(language.find('/') == std::string::npos, "{} is no name of a language", excerpt(language));
    const std::string name = fmt::format("dict.{}.txt", language);
    // A folder that the user names must hold it: one that lies beside the checkpoint may be another.
    for (const std::string& each : {name, std::string(asked.empty() ? "dict.txt" : name)})
      if (fs::exists(folders_[0] / each, ignored_)) return folders_[0] / each;
    if (missing.empty())
      missing = language.empty() ? fmt::format("the {0} language is not recorded: name it with --{0}-lang", side)
                                 : fmt::format(
                                       "there is no {} in {}: name its folder with --data, or the language "
                                       "with --{}-lang",
                                       name, folders_[0], side);
    return {};
  }

  void add_segmentation(Dictionaries& dictionaries) {
    const SubwordFile source = source_file();
    dictionaries.source.segmentation = dictionaries.target.segmentation = source.kind;
    dictionaries.source.segmentation_file = source.path;
    if (source.kind != Segmentation::none) dictionaries.target.segmentation_file = target_file(source.path);
  }

 private:
  fs::path find(const fs::path& recorded) {
    if (!stays_inside(recorded.filename())) return {};
    for (const ModelFolder& folder : folders_)
      if (fs::is_regular_file(folder / recorded.filename(), ignored_)) return folder / recorded.filename();
    return {};
  }

  /// The one that --bpe names, or else the checkpoint.
  std::optional<Segmentation> stated_kind() const {
    const std::string& method = options_.bpe.empty() ? checkpoint_.segmentation.method : options_.bpe;
    const std::optional<Segmentation> kind = segmentation_named(method);
    require(kind || options_.bpe.empty(), "--bpe is {}, not subword_nmt, fastbpe, sentencepiece or none",
            excerpt(method));
    require(
        kind || method.empty(),
        "the training text went through {}, which is not implemented: prepare the text yourself and pass --bpe none",
        excerpt(method));
    return kind;
  }

  SubwordFile source_file() {
    const std::optional<Segmentation> stated = stated_kind();
    const auto &codes = options_.bpe_codes, &pieces = options_.sentencepiece_model;
    require(codes.empty() || pieces.empty(), "--bpe-codes and --sentencepiece-model exclude each other");
    if (!codes.empty() || !pieces.empty()) {
      SubwordFile named{codes.empty() ? Segmentation::sentencepiece : Segmentation::bpe,
                        codes.empty() ? pieces : codes};
      require(options_.bpe.empty() || stated == named.kind, "--bpe {} takes no {}", options_.bpe,
              codes.empty() ? "--sentencepiece-model" : "--bpe-codes");
      return named;
    }
    if (stated == Segmentation::none) return {};
    const RecordedSegmentation& recorded = checkpoint_.segmentation;
    if (stated && stated == segmentation_named(recorded.method))
      if (fs::path path = find(recorded.source_file); !path.empty()) return {*stated, path};
    return only_file(stated);
  }

  SubwordFile only_file(std::optional<Segmentation> kind) {
    constexpr std::string_view flags = "--bpe-codes or --sentencepiece-model";
    for (const ModelFolder& folder : folders_) {
      std::vector<std::string> names;
      for (const std::string& name : names_in(folder.path())) {
        const Segmentation own = kind_of(name);
        if (own != Segmentation::none && own == kind.value_or(own) &&
            fs::is_regular_file(folder.path() / name, ignored_))
          names.push_back(name);
      }
      if (names.size() == 1) return {kind_of(names[0]), folder / names[0]};
      require(names.empty(), "{} in {} could each segment the text: name one with {}", fmt::join(names, ", "), folder,
              flags);
    }
    fail(
        "found nothing in {} to segment the text with: name the file with {}, or pass --bpe none if the text is "
        "segmented already",
        fmt::join(folders_, " or "), flags);
  }

  fs::path target_file(const fs::path& source) {
    if (!options_.target_subword_model.empty()) return options_.target_subword_model;
    const RecordedSegmentation& recorded = checkpoint_.segmentation;
    if (recorded.target_file.empty() || recorded.target_file == recorded.source_file) return source;
    fs::path own = find(recorded.target_file);
    require(!own.empty() && own != find(recorded.source_file),
            "the target language was segmented with {}: name that file with --target-subword-model",
            excerpt(recorded.target_file.native()));
    return own;
  }

  const ToolkitCheckpoint& checkpoint_;
  const DictionaryOptions& options_;
  std::vector<ModelFolder> folders_;  // In order of preference.
  std::error_code ignored_;
};

/// Another model's dictionary, or the other kind of subwords, would give fluent nonsense.
void require_fit(const Dictionary& dictionary, size_t rows) {
  const std::vector<std::string> tokens = tokenizing::list_tokens(dictionary);
  const auto* file = std::get_if<fs::path>(&dictionary.tokens);
  const std::string name = file ? file->native() : "its vocabulary";
  require(tokens.size() == rows, "has {} tokens, but {} has {} with the special ones", rows, name, tokens.size());
  if (dictionary.segmentation == Segmentation::none) return;
  const std::string_view mark = dictionary.segmentation == Segmentation::bpe ? "@@" : "▁";
  require(std::ranges::any_of(tokens, [&](const std::string& token) { return token.find(mark) != token.npos; }),
          "{} makes tokens with '{}', and {} has none: name the right file with --bpe-codes or --sentencepiece-model",
          dictionary.segmentation_file, mark, name);
}

}  // namespace

std::optional<Dictionaries> find_dictionaries(const ToolkitCheckpoint& checkpoint, const DictionaryOptions& options,
                                              bool follow_links, const LogCallback& log) {
  return within(checkpoint.path.native(), [&]() -> std::optional<Dictionaries> {
    Finder finder(checkpoint, options, follow_links);
    Dictionaries dictionaries;
    if (checkpoint.dictionaries) {
      require(options.source_lang.empty() && options.target_lang.empty(),
              "holds its own vocabularies, and takes no --source-lang or --target-lang");
      dictionaries = *checkpoint.dictionaries;
    } else {
      std::string missing;
      dictionaries.source.tokens = finder.dictionary("source", options.source_lang, missing);
      dictionaries.target.tokens = finder.dictionary("target", options.target_lang, missing);
      if (!missing.empty()) {
        require(options == DictionaryOptions(), "{}", missing);
        if (log) log(LogLevel::warning, fmt::format("{} takes only token ids, since {}", checkpoint.path, missing));
        return std::nullopt;
      }
    }
    finder.add_segmentation(dictionaries);
    require_fit(dictionaries.source, field<size_t>(checkpoint.settings, "source_size"));
    require_fit(dictionaries.target, field<size_t>(checkpoint.settings, "target_size"));
    return dictionaries;
  });
}

}  // namespace weft
