// Adds an adapter beside its layer for training, and within the layer's weight for inference.
#include "weft/models/adapters.h"

#include <cmath>

#include "weft/models/assembler.h"
#include "weft/ops/dropout/dropout.h"
#include "weft/ops/ops.h"

namespace weft {

float Adapters::scale() const { return alpha / (stabilized ? std::sqrt(rank) : rank); }

Variable Adapters::merge(Variable weight, Variable down_weight, Variable up_weight) const {
  return weight + weft::scale(matmul(up_weight, down_weight), scale());
}

Variable adapted_linear(Assembly& assembly, Variable x, Variable weight, Variable bias) {
  const Adapters& adapters = assembly.adapters();
  if (!adapters.layers.contains(assembly.path())) return linear(x, weight, bias);

  // As in PEFT: PyTorch's initializer for a linear layer, and zeros, so that a new adapter changes nothing.
  const int64_t out = weight.shape()[0].size, in = weight.width();
  const Variable down =
      assembly.parameter({Adapters::down, {adapters.rank, in}, {Initializer::Kind::uniform, 1 / std::sqrt(in)}});
  const Variable up = assembly.parameter({Adapters::up, {out, adapters.rank}});
  if (!assembly.inputs.training) return linear(x, adapters.merge(weight, down, up), bias);

  const Variable narrow = linear(dropout(x, assembly.inputs.dropout_rate(adapters.dropout)), down);
  const Variable plain = linear(x, weight, bias);
  return plain + linear(scale(narrow, adapters.scale()), up);
}

}  // namespace weft
