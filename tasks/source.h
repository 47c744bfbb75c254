// Where a model comes from: a checkpoint, or a definition alone.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "weft/formats/image_processor.h"
#include "weft/formats/sentence_transformer.h"
#include "weft/formats/tokenizer/tokenizer.h"
#include "weft/models/network.h"
#include "weft/tasks/generation/options.h"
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

  /// Random weights are drawn in `dtype`; a checkpoint's stay as they are.
  Network network(DType dtype) const;
  std::optional<Tokenizer> tokenizer() const;
  ImageProcessor image_processor() const;
  GenerateOptions generation_defaults() const;
  /// One of its files, if it has it.
  std::optional<std::filesystem::path> find(const std::string& file) const;

 private:
  std::string subfolder() const { return modules_ ? modules_->subfolder : ""; }

  std::string name_;
  ModelOptions options_;
  std::optional<Repository> repository_;  // Absent for random weights, and for a `.pt` file.
  std::shared_ptr<const ToolkitCheckpoint> toolkit_;
  std::optional<SentenceTransformer> modules_;
};

}  // namespace weft
