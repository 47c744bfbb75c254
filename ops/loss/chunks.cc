// The kernel of cross-entropy, on either device: for each chunk of rows, the logits, their losses, and while the
// logits' gradient lies in their place, its products with the projection and the inputs.
#include "weft/memory/buffer.h"
#include "weft/ops/elementwise/op.h"
#include "weft/ops/loss/op.h"
#include "weft/ops/matmul/op.h"
#include "weft/ops/reduce/op.h"

namespace weft {
namespace {

/// Enough rows that the products run at full speed, and that the sums over chunks cost little.
int64_t rows_per_chunk(int64_t rows, int64_t row_bytes, Device device) {
  constexpr int64_t tile = 128;
  const int64_t most_rows = std::max(tile, (device.is_cuda() ? 400 << 20 : 32 << 20) / row_bytes);
  return std::min(rows, round_up(ceil_div(rows, ceil_div(rows, most_rows)), tile));
}

void* row_of(const TensorView& view, int64_t row) {
  return static_cast<std::byte*>(view.data) + row * view.strides[0] * size_of(view.dtype);
}

class ChunkedLoss {
 public:
  ChunkedLoss(const Operands& operands, const Loss& op) {
    const TensorView &x = operands.inputs[Loss::x], &projection = operands.inputs[Loss::projection];
    const int64_t rows = x.shape[0], classes = projection.data ? projection.shape[0] : x.width();
    const int64_t stride = round_up(classes, Matmul(f32).row_alignment());
    const int64_t step = projection.data ? rows_per_chunk(rows, stride * size_of(x.dtype), x.device) : rows;
    // Scratch is as aligned as any output.
    const auto in_scratch = [&](DType dtype, Shape shape) {
      return TensorView{operands.outputs[0].data, dtype, std::move(shape), x.device};
    };
    logits_at_ = take(rows * sizeof(float));
    bias_part_at_ = take(projection.data ? step * stride * size_of(x.dtype) : 0);
    nested_at_ = take(classes * sizeof(float));

    for (int64_t first = 0; first < rows; first += step) {
      const int64_t count = std::min(step, rows - first);
      const auto part = [&](const TensorView& view) { return view.slice(0, first, first + count); };
      const TensorView logits = projection.data ? in_scratch(x.dtype, {count, stride}).slice(1, 0, classes) : x;
      std::vector<TensorView> results{in_scratch(f32, {count}), part(operands.outputs[Loss::predictions])};
      if (op.last_output >= Loss::of_x) results.push_back(projection.data ? logits : operands.outputs[Loss::of_x]);

      const Context& context = operands.context;
      Chunk& chunk = chunks_.emplace_back(Chunk{first});
      add(chunk.losses, {std::make_shared<RowLosses>(op.smoothing),
                         context,
                         {logits, part(operands.inputs[Loss::labels]), part(operands.inputs[Loss::weights])},
                         results});
      if (!projection.data) continue;
      const auto matmul = std::make_shared<Matmul>(x.dtype);
      add(chunk.logits, {matmul, context, {part(x), projection, operands.inputs[Loss::bias], {}}, {logits}});
      if (op.last_output < Loss::of_x) continue;
      add(chunk.of_x,
          {matmul, context, {logits, projection.transpose(0, 1), {}, {}}, {part(operands.outputs[Loss::of_x])}});
      if (op.last_output < Loss::of_projection) continue;
      const TensorView& sum = operands.outputs[Loss::of_projection];
      add(chunk.of_projection, bind_outer_product(context, logits, part(x), first ? sum : TensorView(), sum));
      if (op.last_output < Loss::of_bias) continue;
      const TensorView& vector = operands.outputs[Loss::of_bias];
      add(chunk.of_bias, {std::make_shared<SumRows>(f32), context, {logits}, {vector}});
      if (first)
        add(chunk.add_bias, {std::make_shared<Elementwise>(Elementwise::Formula{.combine = Combine::add}),
                             context,
                             {vector, vector},
                             {vector}});
    }
    add(total_,
        {std::make_shared<SumRows>(f32), operands.context, {in_scratch(f32, {rows, 1})}, {in_scratch(f32, {1})}});
  }

  size_t scratch_bytes() const { return nested_at_ + nested_bytes_; }

  void operator()(const Operands& operands) {
    const auto &in = operands.inputs, &out = operands.outputs;
    const auto output = [&](size_t index, int64_t row = 0) {
      return index < out.size() ? row_of(out[index], row) : nullptr;
    };
    std::byte *scratch = operands.scratch + nested_at_, *bias_part = operands.scratch + bias_part_at_;
    void *projection = in[Loss::projection].data, *of_projection = output(Loss::of_projection),
         *of_bias = output(Loss::of_bias);
    for (Chunk& chunk : chunks_) {
      const int64_t row = chunk.first;
      void *x = row_of(in[Loss::x], row), *logits = projection ? operands.scratch + logits_at_ : x;
      if (chunk.logits) chunk.logits->run({x, projection, in[Loss::bias].data}, {logits}, scratch);
      chunk.losses->run({logits, row_of(in[Loss::labels], row), row_of(in[Loss::weights], row)},
                        {operands.scratch + row * sizeof(float), output(Loss::predictions, row),
                         projection ? logits : output(Loss::of_x)},
                        scratch);
      if (chunk.of_x) chunk.of_x->run({logits, projection}, {output(Loss::of_x, row)}, scratch);
      if (chunk.of_projection)
        chunk.of_projection->run({logits, x, nullptr, row ? of_projection : nullptr}, {of_projection}, scratch);
      if (chunk.of_bias) chunk.of_bias->run({logits}, {row ? bias_part : of_bias}, scratch);
      if (chunk.add_bias) chunk.add_bias->run({of_bias, bias_part}, {of_bias}, scratch);
    }
    total_->run({operands.scratch}, {out[Loss::loss].data}, scratch);
  }

 private:
  struct Chunk {
    int64_t first;
    std::optional<Nested> logits, losses, of_x, of_projection, of_bias, add_bias;
  };

  /// Takes `bytes` of scratch, and returns where the next part starts.
  size_t take(size_t bytes) { return taken_ += round_up(bytes, buffer_alignment); }

  void add(std::optional<Nested>& place, Nested kernel) {
    nested_bytes_ = std::max(nested_bytes_, place.emplace(std::move(kernel)).scratch_bytes());
  }

  std::vector<Chunk> chunks_;
  std::optional<Nested> total_;
  // Scratch holds each row's loss, a chunk of logits, one chunk's part of the bias's gradient, and the kernels' own.
  size_t taken_ = 0, logits_at_, bias_part_at_, nested_at_, nested_bytes_ = 0;
};

}  // namespace

Kernel Loss::bind(const Operands& operands) const {
  const ChunkedLoss chunks(operands, *this);
  return {chunks, chunks.scratch_bytes()};
}

}  // namespace weft
