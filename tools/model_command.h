// A subcommand that loads a model, and the options that all of those share.
#pragma once

#include "weft/graph/profile.h"
#include "weft/tools/command.h"
#include "weft/weft.h"

namespace weft::tools {

/// Reads a size such as "4GiB".
size_t parse_bytes(std::string_view text);

class ModelCommand : public Command {
 protected:
  using Command::Command;

  /// Adds the positional MODEL.
  void add_model();
  /// Adds the options that say how a model is found and run. They come last in the help.
  void add_model_options();

  /// `model` with each of its members found beside the job file, if it is there.
  std::string locate(const std::string& model) const;
  ModelOptions model_options() const;
  Model load() const { return Model::load(locate(model_), model_options()); }

  bool is_profiled() const { return prints_profile_ || !trace_.empty(); }
  /// Writing checks this too, but only after all the work. An empty path passes.
  void require_writable(const std::filesystem::path& path) const;

  std::string model_;
  ModelOptions model_options_;
  std::optional<uint64_t> seed_;
  bool overwrite_ = false;

 private:
  void add_profile_options();
  void add_dictionary_options();
  void report() const final;

  bool prints_profile_ = false;
  std::filesystem::path trace_;
  std::shared_ptr<Profile> profile_ = std::make_shared<Profile>();
};

}  // namespace weft::tools
