// Where each parameter that learns lies in the flat buffers.
#pragma once

#include "weft/ops/training/learner.h"

namespace weft {

/// Those that decay come first, and those that a rewrite has stacked, such as Q, K and V, lie side by side.
class FlatLayout {
 public:
  struct Part {
    int64_t offset;
    Shape shape;
  };

  /// For the parameters of `graph` that are not constant.
  FlatLayout(const Graph& graph, const std::function<bool(Variable)>& decays);

  const std::map<std::string, Part>& parts() const { return parts_; }
  int64_t size() const { return size_; }
  int64_t decaying() const { return decaying_; }
  /// The type in which graphs read the parameters.
  DType dtype() const { return dtype_; }

  /// Replaces these parameters in `graph`, and stacks of them, by views of `flat`. Returns each view with its offset.
  std::vector<std::pair<Variable, int64_t>> attach(Graph& graph, Variable flat) const;

 private:
  /// The offset of `parameters` if they lie one after another.
  std::optional<int64_t> offset_of(const std::vector<Variable>& parameters) const;

  std::map<std::string, Part> parts_;
  int64_t size_ = 0, decaying_ = 0;
  DType dtype_ = f32;
};

}  // namespace weft
