// The operands and the maths of attention's gradient, on the host and on the device.
//
// With p a key's weight, m its dropout mask and g the output's gradient, a score's gradient is p (m g.v - g.out).
#pragma once

#include <atomic>

#include "weft/ops/attention/operands.h"

namespace weft {

/// What the gradient needs to know of one softmax.
struct alignas(8) SoftmaxNote {
  float log_mass;  ///< In base 2.
  float baseline;  ///< g.out
};

template <class T>
struct GradientOperands : PackedOperands<T> {
  /// Many threads add to the bias's gradient. They do so in fixed point, where the order does not matter.
  static constexpr float bias_unit = 0x1p-42f;

  Rows<T> out_gradient, of_queries, of_keys, of_values;
  Rows<float> of_biases;  ///< Null if it is not wanted.
  int bias_count;
  // In scratch.
  int64_t* bias_sums;
  SoftmaxNote* notes;

  GradientOperands(const Operands& operands, const AttentionGradient& op)
      : PackedOperands<T>(operands, op),
        out_gradient(operands.inputs[op.out_gradient]),
        of_queries(operands.outputs[AttentionInput::queries]),
        of_keys(operands.outputs[AttentionInput::keys]),
        of_values(operands.outputs[AttentionInput::values]),
        of_biases(op.of_bias ? operands.outputs[AttentionInput::distance_bias] : Rows<float>()),
        bias_count(op.of_bias ? operands.outputs[AttentionInput::distance_bias].elements() : 0),
        bias_sums(reinterpret_cast<int64_t*>(operands.scratch)),
        notes(reinterpret_cast<SoftmaxNote*>(bias_sums + bias_count)) {
    this->out = operands.inputs[op.out];
    this->log_masses = static_cast<float*>(operands.inputs[op.log_masses].data);
  }

  size_t scratch_bytes() const {
    return bias_count * sizeof(int64_t) + sizeof(SoftmaxNote) * this->rows * this->heads.count;
  }

  WEFT_HOST_DEVICE SoftmaxNote& note(int query, int head) const { return notes[head * this->rows + query]; }

  WEFT_HOST_DEVICE void add_to_bias(int head, int distance, float slope) const {
    int64_t& sum = bias_sums[this->bias_index(head, distance)];
    const int64_t units = llrintf(slope * (1 / bias_unit));
#ifdef __CUDA_ARCH__
    atomicAdd(reinterpret_cast<unsigned long long*>(&sum), units);
#else
    std::atomic_ref(sum).fetch_add(units, std::memory_order_relaxed);
#endif
  }

  WEFT_HOST_DEVICE void finish_bias(int64_t index) const {
    of_biases[index / this->heads.count][index % this->heads.count] = bias_sums[index] * bias_unit;
  }
};

namespace cuda {
/// The kernel that also sums the rows of the first three outputs, into three further ones, if the operands suit it.
std::optional<Kernel> bind_with_row_sums(const AttentionGradient& op, const Operands& operands);
}  // namespace cuda

}  // namespace weft
