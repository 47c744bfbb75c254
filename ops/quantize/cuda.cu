// Coding and decoding on the GPU. Coding holds a row as the norms do, so a norm ahead of it costs no further pass.
#include "weft/ops/norm/held_row.cuh"
#include "weft/ops/quantize/codes.cuh"
#include "weft/ops/quantize/op.h"

namespace weft {
namespace cuda {
namespace {

template <class T>
struct QuantizeArguments {
  NormFormula formula;
  Rows<T> x, scale, shift, normalized;
  CodedRows out;
};

template <class P, class Read>
__device__ void write_int8(const HeldRow<P, Read>& held, const CodedRows& out, int64_t row) {
  uint32_t largest = 0;
  held.for_each([&](int, const P& x) {
    WEFT_UNROLL
    for (int i = 0; i < P::size; ++i) largest = max(largest, int8::magnitude(x[i]));
  });
  const float scale = int8::scale_for(block_reduce(largest, Max()));
  held.for_each([&](int column, const P& x) {
    Pack<uint8_t, P::size>::of([&](int i) { return int8::encode(x[i], scale); }).store(out[row] + column);
  });
  if (threadIdx.x == 0) out.scales[row] = scale;
}

template <class P, class Read>
__device__ void write_fp8(const HeldRow<P, Read>& held, const CodedRows& out, int64_t row) {
  const float scale = fp8::scale_for(sqrtf(held.sum([](const P& x, int i) { return x[i] * x[i]; })));
  const float inverse = fp8::inverse_of(scale);
  held.for_each([&](int column, const P& x) {
    if constexpr (P::size == 1) {
      out[row][column] = fp8::encode(x[0] * inverse);
    } else {
      Pack<uint16_t, P::size / 2>::of([&](int i) {
        return fp8::encode_pair(x[2 * i] * inverse, x[2 * i + 1] * inverse);
      }).store(reinterpret_cast<uint16_t*>(out[row] + column));
    }
  });
  if (threadIdx.x == 0) out.scales[row] = scale;
}

template <class P, bool Normed, class T = typename P::Element>
__global__ void __launch_bounds__(most_threads) quantize(const QuantizeArguments<T> a) {
  const int64_t row = int64_t{gridDim.x - 1 - blockIdx.x} * blockDim.y + threadIdx.y;  // In L2's order, as a norm.
  const int width = a.out.width;
  begin_kernel();
  if (row >= a.out.rows) return;

  const auto read = [&](int column) { return P::load(a.x[row] + column); };
  const HeldRow<P, decltype(read)> held(width, read);
  if constexpr (Normed) {
    const RowStatistics statistics = held.statistics(a.formula);
    const auto normalized = held.map([&](int column, const P& x) {
      return normalize_pack(x, statistics, load_or<P>(a.scale, 0, column, 1), load_or<P>(a.shift, 0, column, 0));
    });
    if (a.normalized) normalized.for_each([&](int column, const P& y) { y.store(a.normalized[row] + column); });
    write_fp8(normalized, a.out, row);
  } else {
    a.out.is_fp8 ? write_fp8(held, a.out, row) : write_int8(held, a.out, row);
  }
}

void launch_quantize(const Operands& operands, const Quantize& op) {
  const auto& in = operands.inputs;
  const TensorView &x = in[Norm::x], normalized = op.keeps_normalized ? operands.outputs[1] : TensorView();
  visit_pack(x.dtype, fits_packs(x.width(), x, in[Norm::scale], in[Norm::shift], normalized), [&]<class P>(P) {
    launch(operands.context, op.norm ? quantize<P, true> : quantize<P, false>,
           grid_for(x.rows(), x.width() / P::size, operands.context),
           QuantizeArguments<typename P::Element>{op.norm ? op.norm->formula : NormFormula(), x, in[Norm::scale],
                                                  in[Norm::shift], normalized, operands.outputs[0]});
  });
}

struct WriteReach {
  CodedRows weight;
  const float* bias;
  fp8::Reach* out;

  __device__ void operator()(int64_t) const { *out = fp8::Reach::of(weight, bias); }
};

template <class T>
struct DecodePack {
  static constexpr int size = pack_bytes / sizeof(T);

  CodedRows coded;
  T* out;

  __device__ void operator()(int64_t pack) const {
    const auto codes = Pack<uint8_t, size>::load(coded.codes + pack * size);
    const float scale = coded.scales[pack * size / coded.width];
    Pack<T, size>::of([&](int i) {
      return scale * (coded.is_fp8 ? fp8::decode(codes.elements[i]) : int8::decode(codes.elements[i]));
    }).store(out + pack * size);
  }
};

}  // namespace
}  // namespace cuda

Kernel Quantize::bind_cuda(const Operands&) const {
  return {[this](const Operands& operands) { cuda::launch_quantize(operands, *this); }};
}

Kernel FindReach::bind_cuda(const Operands&) const {
  return {[](const Operands& operands) {
    cuda::launch_each(operands.context, 1,
                      cuda::WriteReach{operands.inputs[weight], static_cast<const float*>(operands.inputs[bias].data),
                                       static_cast<fp8::Reach*>(operands.outputs[0].data)});
  }};
}

Kernel Dequantize::bind_cuda(const Operands&) const {
  return {[](const Operands& operands) {
    const TensorView& out = operands.outputs[0];
    cuda::visit_float(out.dtype, [&]<class T>(T) {
      cuda::launch_each(operands.context, out.elements() / cuda::DecodePack<T>::size,
                        cuda::DecodePack<T>{operands.inputs[0], static_cast<T*>(out.data)});
    });
  }};
}

Kernel CodeResults::bind_cuda(const Operands&) const {
  return {[](const Operands& operands) {
    cuda::launch_each(operands.context, operands.inputs[results].elements(), Job(operands));
  }};
}

}  // namespace weft
