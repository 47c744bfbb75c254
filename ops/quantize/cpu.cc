// Coding and decoding on the CPU, which runs the GPU's arithmetic so that its accuracy can be measured anywhere.
#include <algorithm>

#include "weft/memory/buffer.h"
#include "weft/ops/cpu/arrays.h"
#include "weft/ops/cpu/widen.h"
#include "weft/ops/quantize/op.h"

namespace weft {
namespace {

template <class Body>
void for_each_row(const Context& context, const CodedRows& coded, const Body& body) {
  context.pool().for_ranges(coded.rows, cpu::rows_per_task(coded.width), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) body(row);
  });
}

void encode(const Operands& operands) {
  const Rows<float> x = operands.inputs[Norm::x];
  const CodedRows out = operands.outputs[0];
  for_each_row(operands.context, out, [&](int64_t row) {
    const std::span<const float> values(x[row], out.width);
    float& scale = out.scales[row];
    if (out.is_fp8) {
      scale = fp8::scale_for(std::sqrt(cpu::array(values.data(), out.width).square().sum()));
      std::ranges::transform(values, out[row], [scale](float value) { return fp8::encode(value / scale); });
    } else {
      scale = int8::scale_for(int8::magnitude(std::ranges::max(values, {}, int8::magnitude)));
      std::ranges::transform(values, out[row], [scale](float value) { return int8::encode(value, scale); });
    }
  });
}

void decode(const Operands& operands) {
  const CodedRows coded = operands.inputs[0];
  const Rows<float> out = operands.outputs[0];
  float values[256];
  for (int code = 0; code < std::ssize(values); ++code)
    values[code] = (coded.is_fp8 ? fp8::decode : int8::decode)(code);
  for_each_row(operands.context, coded, [&](int64_t row) {
    std::transform(coded[row], coded[row + 1], out[row],
                   [&, scale = coded.scales[row]](uint8_t code) { return values[code] * scale; });
  });
}

}  // namespace

Kernel Quantize::bind_cpu(const Operands& bound) const {
  if (!norm) return cpu::widened(bound, encode);
  const auto& in = bound.inputs;
  const TensorView normalized{in[Norm::x].data, in[Norm::x].dtype, in[Norm::x].shape};
  Nested first(std::make_shared<Norm>(*norm), bound.context, {in[Norm::x], in[Norm::scale], in[Norm::shift], {}},
               {normalized});
  Nested second(std::make_shared<Quantize>(codes), bound.context, {normalized}, {bound.outputs[0]});
  const size_t passed_bytes = keeps_normalized ? 0 : round_up(normalized.bytes(), buffer_alignment);
  const auto run = [=, this](const Operands& o) mutable {
    void* passed = keeps_normalized ? o.outputs[1].data : o.scratch;
    first.run({o.inputs[Norm::x].data, o.inputs[Norm::scale].data, o.inputs[Norm::shift].data}, {passed},
              o.scratch + passed_bytes);
    second.run({passed}, {o.outputs[0].data}, o.scratch + passed_bytes);
  };
  return {run, passed_bytes + std::max(first.scratch_bytes(), second.scratch_bytes())};
}

Kernel FindReach::bind_cpu(const Operands&) const {
  return {[](const Operands& operands) {
    *static_cast<fp8::Reach*>(operands.outputs[0].data) =
        fp8::Reach::of(operands.inputs[weight], static_cast<const float*>(operands.inputs[bias].data));
  }};
}

Kernel Dequantize::bind_cpu(const Operands& bound) const { return cpu::widened(bound, decode); }

Kernel CodeResults::bind_cpu(const Operands&) const {
  return {[](const Operands& operands) {
    const Job job(operands);
    for_each_row(operands.context, job.out, [&](int64_t row) {
      for (int64_t column = 0; column < job.out.width; ++column) job(row * job.out.width + column);
    });
  }};
}

}  // namespace weft
