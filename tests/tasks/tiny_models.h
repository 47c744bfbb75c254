// The checkpoints of tests/reference/tasks.py, and what the reference libraries make of them.
#pragma once

#include <gmock/gmock.h>

#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "weft/formats/json.h"
#include "weft/weft.h"

namespace weft::testing {

inline std::string tiny(const std::string& name) { return "tests/data/tasks/" + name; }

inline Json expected(const std::string& key) { return read_json(tiny("expected.json")).at(key); }

/// Values of about 1 that agree as two float32 computations do.
inline auto is_near(const std::vector<float>& values, float tolerance = 2e-5f) {
  return ::testing::Pointwise(::testing::FloatNear(tolerance), values);
}

inline std::vector<float> flattened(const Json& rows) {
  std::vector<float> values;
  for (const Json& row : rows) values.insert(values.end(), row.begin(), row.end());
  return values;
}

class TinyModels : public OnEachDevice {
 protected:
  /// In float32 unless `options` says otherwise. `name` is one of the checkpoints, or else an absolute path.
  Model load(const std::string& name, ModelOptions options = {}) const {
    options.device = device();
    options.dtype = options.dtype.value_or(f32);
    return Model::load(name.starts_with('/') ? name : tiny(name), options);
  }

  /// The last one has 300 words.
  const std::vector<std::string> texts = expected("texts");
};

}  // namespace weft::testing
