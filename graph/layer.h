// A named part of a network.
#pragma once

#include <string>

#include "weft/graph/graph.h"

namespace weft {

/// A scope that declares parameters and adds ops. Its path among the layers that call it is the prefix of its
/// parameters' names, and of its errors. It holds no values and no device, so one layer serves any number of graphs.
class Layer {
 public:
  explicit Layer(std::string name) : name_(std::move(name)) {}
  virtual ~Layer() = default;

  Variable operator()(Variable x) const {
    return x.graph().scoped(name_, [&] { return forward(x); });
  }

 protected:
  virtual Variable forward(Variable x) const = 0;

 private:
  std::string name_;
};

}  // namespace weft
