// Lets one op's kernel be made of the kernels of others.
#pragma once

#include <memory>

#include "weft/graph/op.h"

namespace weft {

/// An op that is bound to views of its caller's operands or scratch.
class Nested {
 public:
  /// As for any op that is being bound, the views' pointers tell only their alignment.
  Nested(std::shared_ptr<const Op> op, const Context& context, std::vector<TensorView> inputs,
         std::vector<TensorView> outputs, std::vector<bool> settled = {})
      : op_(std::move(op)), operands_{context, std::move(inputs), std::move(outputs), std::move(settled)} {
    operands_.settled.resize(operands_.inputs.size());
    kernel_ = op_->bind(operands_);
  }

  size_t scratch_bytes() const { return kernel_.scratch_bytes; }

  /// Takes the address of each operand. Absent inputs at the end may be left out.
  void run(std::initializer_list<void*> inputs, std::initializer_list<void*> outputs, std::byte* scratch) {
    for (auto view = operands_.inputs.begin(); void* data : inputs) (view++)->data = data;
    for (size_t i = 0; i < operands_.outputs.size(); ++i) operands_.outputs[i].data = outputs.begin()[i];
    operands_.scratch = scratch;
    kernel_.run(operands_);
  }

 private:
  std::shared_ptr<const Op> op_;
  Operands operands_;
  Kernel kernel_;
};

}  // namespace weft
