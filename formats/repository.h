// The files of a model, from a local folder or from the Hugging Face hub.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "weft/formats/model_folder.h"
#include "weft/runtime/log.h"

namespace weft {

struct HubOptions {
  std::string revision = "main";  ///< A branch, a tag or a commit hash.
  bool local_files_only = false;  ///< Never use the network. HF_HUB_OFFLINE=1 does the same.
  bool refresh = false;           ///< Ask the hub where `revision` points now, even if the cache has an answer.
  bool follow_links = false;      ///< Let the symbolic links of a local folder lead out of it.
  LogCallback log;
  ProgressCallback progress;
};

class HubSnapshot;

/// Hands out a model's files by name, all from one folder. A hub model's are downloaded when first asked for; what the
/// cache knows costs no network round trip. Safe to use from several threads.
class Repository {
 public:
  /// `model` is a folder, or else a hub id such as "openai-community/gpt2".
  explicit Repository(std::string model, HubOptions options = {});

  /// What the constructor was given.
  const std::string& name() const { return name_; }

  /// The path of a file such as "config.json" or "1_Pooling/config.json", or nothing if the model has none. A name or a
  /// link that leads out of the folder is an error.
  std::optional<std::filesystem::path> find(const std::string& file) const;
  /// The same, for a file that must be there.
  std::filesystem::path file(const std::string& file) const;

  /// The local folder or hub snapshot. It holds at least the files that were found so far.
  const std::filesystem::path& folder() const { return folder_.path(); }
  /// The same or a part of it, for code that makes paths of its own.
  ModelFolder subfolder(const std::string& name) const { return folder_.subfolder(name); }

  /// Whether `find` would answer with a path, and without the network.
  bool is_on_disk(const std::string& file) const;

  /// Throws the error for a model that lacks `what`.
  [[noreturn]] void fail_missing(const std::string& what) const;

 private:
  std::string name_;
  std::shared_ptr<HubSnapshot> hub_;  // Null for a local folder.
  ModelFolder folder_;
};

}  // namespace weft
