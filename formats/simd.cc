// The innermost loop of resampling.
#include "weft/runtime/simd.h"

#include "weft/formats/resample_kernels.h"

namespace weft {
namespace {

using namespace simd;

void blend_rows(const uint8_t* rows, const int16_t* weights, int count, int fraction_bits, uint8_t* out) {
  constexpr int vectors = ResampleKernels::lanes / lanes;
  const hn::Rebind<uint8_t, Tag> bytes;
  Words sums[vectors];
  WEFT_EACH (j, vectors) sums[j] = hn::Set(words, 1 << (fraction_bits - 1));
  for (int i = 0; i < count; ++i, rows += ResampleKernels::lanes) {
    // As pairs, the upper half of each pixel's word is zero. That is cheaper than a product of words.
    const Words weight = hn::Set(words, weights[i]);
    WEFT_EACH (j, vectors)
      sums[j] = hn::Add(sums[j], dots_of_pairs(hn::PromoteTo(words, hn::LoadU(bytes, rows + j * lanes)), weight));
  }
  WEFT_EACH (j, vectors)
    hn::StoreU(hn::DemoteTo(bytes, hn::ShiftRightSame(sums[j], fraction_bits)), bytes, out + j * lanes);
}

}  // namespace

const ResampleKernels ResampleKernels::WEFT_SIMD_BUILD{blend_rows};

}  // namespace weft
