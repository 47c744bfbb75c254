// Lets a program on the CPU read matrices as their checkpoint holds them, in any float type and at any address. An
// embedding then stays in its mapped file, and a 16-bit weight is packed in 16 bits even for float32 arithmetic.
#pragma once

#include "weft/graph/graph.h"
#include "weft/graph/weights.h"

namespace weft {

/// A contiguous matrix, converted to `dtype`. Rewrites take `values` from it, so that it is seldom made as a whole.
/// Its input is the first element alone, since only an op with constant inputs is folded.
struct StoredMatrix : Op {
  StoredMatrix(Tensor values, DType dtype) : values(std::move(values)), dtype(dtype) {}

  std::string name() const override { return "stored"; }
  std::string recipe() const override;
  std::vector<Type> infer(std::span<const Variable>) const override { return {{dtype, values.shape}}; }
  Kernel bind(const Operands& operands) const override;

  Tensor values;
  DType dtype;
};

/// The first rewrite, if the weights are final: each matrix that loading would copy becomes a StoredMatrix.
void expose_stored_weights(Graph& graph, const Weights& weights);

/// The op that makes `variable`, if it is that.
const StoredMatrix* as_stored(Variable variable);

/// The same values in 16 bits, if `matrix` only widens and arranges such stored ones; otherwise itself.
Variable narrowest(Variable matrix);

}  // namespace weft
