// A subcommand that loads a model, and the options that all of those share.
#pragma once

#include "weft/tools/command.h"
#include "weft/weft.h"

namespace weft::tools {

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

  std::string model_;
  ModelOptions model_options_;
  std::optional<uint64_t> seed_;

 private:
  void add_dictionary_options();
};

}  // namespace weft::tools
