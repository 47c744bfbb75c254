// Where a model comes from: a checkpoint, or a definition alone.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "weft/formats/folder.h"
#include "weft/formats/image_processor.h"
#include "weft/formats/sentence_transformer.h"
#include "weft/formats/tokenizer/tokenizer.h"
#include "weft/models/peft.h"
#include "weft/tasks/generation/defaults.h"
#include "weft/tasks/model_options.h"

namespace weft {

struct ToolkitCheckpoint;

/// Reads, and if need be downloads, each part of a model only when it is asked for.
class Source {
 public:
  Source(std::string name, const ModelOptions& options);

  /// One source, or one for each member of an ensemble `A:B`.
  static std::vector<Source> open_all(const std::string& names, const ModelOptions& options);

  const std::string& name() const { return name_; }
  const std::optional<SentenceTransformer>& modules() const { return modules_; }

  /// Random weights are drawn in `dtype`; a checkpoint's stay as they are. The model's options complete `choices`.
  Network network(DType dtype, NetworkOptions choices = {}) const;
  std::optional<Tokenizer> tokenizer() const;
  ImageProcessor image_processor() const;
  GenerationDefaults generation_defaults() const;
  /// One of its files, if it has it.
  std::optional<std::filesystem::path> find(const std::string& file) const;
  /// Where those lie within its folder.
  std::string subfolder() const { return modules_ ? modules_->subfolder : ""; }

  /// Gives a definition what a checkpoint would have beside its weights, such as a tokenizer.json.
  void add_files(Files files) { added_files_.merge(files); }
  /// What a saved copy needs beside its network's files.
  Files files() const;
  Files tokenizer_files() const;
  /// The hub id or absolute folder from which a load with no options gives this model's base, if there is one.
  std::optional<AdapterBase> origin() const;
  std::vector<std::filesystem::path> paths_in_use() const;

  /// Where a folder of adapters keeps a base that the hub does not have.
  static constexpr const char* base_subfolder = "base";

 private:
  std::optional<Dictionaries> dictionaries(const LogCallback& log) const;
  ModelFolder folder() const { return repository_.value().subfolder(subfolder()); }
  /// The special tokens that the user has set in the config. They replace those that the checkpoint generates with.
  Json given_tokens() const;
  bool has_added_tokenizer() const;
  /// The repository's files, but for those of its network and its tokenizer.
  Files settings_files() const;
  /// Takes the repository as one of adapters, and opens the model that they go on.
  void open_base(HubOptions hub);

  std::string name_;
  ModelOptions options_;
  std::optional<Repository> repository_;  // Absent for a definition, and for a `.pt` file.
  std::shared_ptr<const ToolkitCheckpoint> toolkit_;
  std::optional<Repository> adapter_;
  std::optional<SentenceTransformer> modules_;
  Files added_files_;
};

bool is_definition_file(const std::filesystem::path& name);

}  // namespace weft
