// The named workloads of `weft bench`.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weft/tasks/training/batch.h"

namespace weft {
struct ModelOptions;
}

namespace weft::tools {

struct Measurement;

/// A built-in definition at one size, with random weights.
struct ModelShape {
  std::string definition;
  std::string architecture;
  std::map<std::string, std::string> config;
};

/// What one timed call does.
struct Work {
  std::vector<int32_t> lengths;  ///< Of each sequence. For images, only their count matters.
  int new_tokens = 0;            ///< With none, it is a forward pass.
  int beams = 1;
  std::optional<Task> task;  ///< If set, it is a step of training.
  bool changing = false;     ///< Every call draws each length anew, from half to one and a half times as long.
  std::optional<float> temperature, top_p;  ///< With either, or `top_k`, generation samples.
  std::optional<int> top_k;
};

struct Workload {
  std::string name;
  ModelShape model;
  Work work;
  /// In place of those two: a function that sets the work up and times it.
  Measurement (*measure)(const ModelOptions& options, double seconds) = nullptr;

  bool is_for_cpu() const { return name.starts_with("cpu-"); }
};

std::vector<Workload> workloads();

/// One pre-norm encoder block of ViT-H's size.
Measurement measure_block(const ModelOptions& options, double seconds);
/// A graph attention network over all nodes of a graph of Reddit's size, and one step of training on a sample of it.
Measurement measure_gat(const ModelOptions& options, double seconds);
Measurement measure_gat_training(const ModelOptions& options, double seconds);
/// Improved clustered attention on long sequences, with the hashing and the clustering.
Measurement measure_clustered(const ModelOptions& options, double seconds);
/// One of 20 chained group norms with SiLU, of a diffusion model's size.
Measurement measure_group_norm(const ModelOptions& options, double seconds);

}  // namespace weft::tools
