// Conversions among the float types, a vector at a time.
#include "weft/runtime/simd.h"

#include "weft/runtime/convert_kernels.h"

namespace weft {
namespace {

void convert_floats(const void* from, DType from_type, void* to, DType to_type, int64_t count) {
  simd::visit_float(from_type, [=]<class From>(From) {
    simd::visit_float(to_type, [=]<class To>(To) {
      simd::for_vectors(count, [source = static_cast<const From*>(from), target = static_cast<To*>(to)](auto at) {
        at.store(at.load(source), target);
      });
    });
  });
}

}  // namespace

const ConvertKernels ConvertKernels::WEFT_SIMD_BUILD{convert_floats};

}  // namespace weft
