// What a Model is made of when its name is an engine file.
#pragma once

#include "weft/formats/safetensors.h"
#include "weft/graph/program.h"
#include "weft/tasks/model_options.h"

namespace weft {

/// Whether `name` ends in `.weft` and is no folder, or is a file that starts as an engine does.
bool is_engine_file(const std::string& name);

class LoadedEngine {
 public:
  LoadedEngine(const std::string& name, const ModelOptions& options);

  /// Throws if an output is not finite.
  Tensors forward(const Tensors& inputs);
  /// The plan when each symbol that starts an input's shape is `batch`, and each other one `length`.
  PlanSummary summarize(int64_t batch, int64_t length);

  Program& program() { return program_; }
  /// Of the first input of floats, or else of the first parameter of floats.
  DType dtype() const;

 private:
  Program program_;
};

}  // namespace weft
