// The base of Weft's own ops, which have a kernel for each back end.
#pragma once

#include "weft/graph/graph.h"

namespace weft {

/// `Self` has `bind_cpu` in its folder's cpu.cc and `bind_cuda` in its cuda.cu, which a CPU-only build leaves out.
/// Its `name` shows every attribute.
template <class Self>
class DeviceOp : public Op {
 public:
  std::string recipe() const final { return name(); }

  Kernel bind(const Operands& operands) const final {
    const auto& self = static_cast<const Self&>(*this);
    if constexpr (WEFT_HAS_CUDA)
      if (operands.context.device().is_cuda()) return self.bind_cuda(operands);
    return self.bind_cpu(operands);
  }
};

}  // namespace weft
