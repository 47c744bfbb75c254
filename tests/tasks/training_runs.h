// The runs of tests/reference/training.py, and ways to compare weights.
#pragma once

#include <algorithm>
#include <cmath>

#include "tests/support/scratch.h"
#include "tests/tasks/tiny_models.h"

namespace weft::testing {

inline std::string checkpoint(const std::string& name) { return "tests/data/models/" + name; }

class ReferenceRun {
 public:
  explicit ReferenceRun(const std::string& name)
      : folder("tests/data/training/" + name), tensors_(read_safetensors(folder + "/run.safetensors")) {}

  /// The batch of step `step`, counted from 0.
  Batch batch(int step) const {
    const std::string prefix = std::to_string(step % 3) + ".";
    const auto ints = [&](const char* name) {
      return tensors_.contains(prefix + name) ? tensors_.at(prefix + name).values<int32_t>() : std::vector<int32_t>();
    };
    Batch batch{ints("ids"), ints("lengths"), ints("type_ids"), ints("target_ids"), ints("target_lengths")};
    if (batch.ids.empty()) batch.pixels = tensors_.at(prefix + "pixels").to(f32);
    batch.labels = ints("labels");
    if (batch.labels.empty()) batch.group = 3;
    return batch;
  }

  std::vector<float> curve(const std::string& name) const { return tensors_.at(name).values<float>(); }

  const std::string folder;

 private:
  Tensors tensors_;
};

/// Each of `actual` is within `tolerance` of the largest magnitude in its counterpart.
inline void expect_close(const Tensors& actual, const Tensors& expected, float tolerance) {
  constexpr float noise = 1e-6f;  // For a gradient that is zero but for rounding, as a key bias's is.
  ASSERT_FALSE(actual.empty());
  for (const auto& [name, tensor] : actual) {
    const std::vector<float> values = tensor.values<float>(), wanted = expected.at(name).values<float>();
    ASSERT_EQ(values.size(), wanted.size()) << name;
    float largest = 0, error = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      largest = std::max(largest, std::abs(wanted[i]));
      error = std::isfinite(values[i]) ? std::max(error, std::abs(values[i] - wanted[i])) : INFINITY;
    }
    EXPECT_LE(error, tolerance * largest + noise) << name;
  }
}

inline bool same_bits(const Tensors& first, const Tensors& second) {
  return std::ranges::equal(first, second, [](const auto& a, const auto& b) {
    return a.first == b.first && a.second.template values<float>() == b.second.template values<float>();
  });
}

class TrainingTest : public TinyModels {
 protected:
  ModelOptions here(DType dtype = f32) const { return {.device = device(), .dtype = dtype}; }
  Model open(const std::string& path, DType dtype = f32) const { return Model::load(path, here(dtype)); }
  std::string path(const std::string& name) const { return scratch.path() / name; }

  Scratch scratch;
};

}  // namespace weft::testing
