// Attention's gradient on the GPU: the tiled kernels, or the notes on each softmax and then the general kernels.
#include <bit>

#include "weft/ops/attention/tiled_gradient.cuh"
#include "weft/ops/cuda/reduce.cuh"

namespace weft {
namespace cuda {
namespace {

constexpr int block_threads = 128, columns_per_lane = 4;

/// A team of lanes owns one softmax.
template <class P, class T = typename P::Element>
__global__ void take_notes(const GradientOperands<T> a, int team_size) {
  begin_kernel();
  const int64_t thread = int64_t{blockIdx.x} * blockDim.x + threadIdx.x;
  const int softmax = thread / team_size, query = softmax / a.heads.count, head = softmax % a.heads.count;
  float baseline = 0;
  for (int i = thread % team_size * P::size; i < a.heads.size && query < a.rows; i += team_size * P::size) {
    const P out = P::load(a.out[query] + a.query_column(head) + i),
            g = P::load(a.out_gradient[query] + a.query_column(head) + i);
    WEFT_UNROLL
    for (int j = 0; j < P::size; ++j) baseline += out[j] * g[j];
  }
  baseline = warp_reduce(baseline, Sum(), team_size);
  if (thread % team_size == 0 && query < a.rows) a.note(query, head) = {log2_e * a.log_masses[softmax], baseline};
}

/// For any type and head size. A warp owns some columns of one head of one query, or of one key and value, and goes
/// through all that it meets.
template <class T, bool OwnsKeys>
__global__ void find_row_gradients(const GradientOperands<T> a) {
  begin_kernel();
  const int heads_met = OwnsKeys ? a.heads.group : 1, own_heads = a.heads.count / heads_met, size = a.heads.size;
  const int64_t warp = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) / warp_size;
  const int row = warp / own_heads, first_head = warp % own_heads * heads_met, lane = threadIdx.x % warp_size;
  const Tiling& tiling = OwnsKeys ? a.key_tiling : a.query_tiling;
  if (row >= tiling.rows()) return;
  const Pairing pairing = a.pairing(tiling.sequence_of(row));
  const Mask mask = a.mask();
  const auto for_each_column = [&](auto body) {
    WEFT_UNROLL
    for (int c = 0; c < columns_per_lane; ++c)
      if (const int column = (blockIdx.y * columns_per_lane + c) * warp_size + lane; column < size) body(c, column);
  };

  float of_own[columns_per_lane] = {}, of_values[columns_per_lane] = {};
  const int end = OwnsKeys ? pairing.queries.end : pairing.end_key(row);
  for (int head = first_head; head < first_head + heads_met; ++head)
    for (int other = OwnsKeys ? pairing.first_query(row) : pairing.keys.begin; other < end; ++other) {
      const int query = OwnsKeys ? other : row, key = OwnsKeys ? row : other, distance = key - pairing.place(query);
      const T *q = a.queries[query] + a.query_column(head), *g = a.out_gradient[query] + a.query_column(head);
      const T *k = a.keys[key] + a.key_column(head), *v = a.values[key] + a.key_column(head);
      float score = 0, pull = 0;
      for (int i = lane; i < size; i += warp_size)
        score += float(q[i]) * float(k[i]), pull += float(g[i]) * float(v[i]);
      const SoftmaxNote note = a.note(query, head);
      const float weight =
          exp2f(log2_e * (warp_reduce(score, Sum()) * a.heads.scale + a.bias(head, distance)) - note.log_mass);
      const float kept = mask ? mask(a.softmax_index(query, head), key) : 1;
      const float slope = weight * (kept * warp_reduce(pull, Sum()) - note.baseline);
      for_each_column([&](int c, int column) {
        of_own[c] += slope * float((OwnsKeys ? q : k)[column]);
        if (OwnsKeys) of_values[c] += weight * kept * float(g[column]);
      });
      if (!OwnsKeys && a.of_biases && blockIdx.y == 0 && lane == 0) a.add_to_bias(head, distance, slope);
    }

  const int head_column = OwnsKeys ? a.key_column(first_head) : a.query_column(first_head);
  for_each_column([&](int c, int column) {
    (OwnsKeys ? a.of_keys : a.of_queries)[row][head_column + column] = static_cast<T>(of_own[c] * a.heads.scale);
    if (OwnsKeys) a.of_values[row][head_column + column] = static_cast<T>(of_values[c]);
  });
}

template <class T>
struct FinishBias {
  GradientOperands<T> a;

  __device__ void operator()(int64_t index) const { a.finish_bias(index); }
};

template <class P, class T = typename P::Element>
void find_gradients_by_row(const GradientOperands<T>& a, const Context& context) {
  const auto grid = [](int64_t threads, int64_t parts = 1) {
    return Grid{{ceil_div(threads, block_threads), parts}, block_threads};
  };
  const int64_t softmaxes = int64_t{a.rows} * a.heads.count;
  const int team_size = std::min<int>(std::bit_ceil<unsigned>(a.heads.size / P::size), warp_size);
  launch(context, take_notes<P>, grid(softmaxes * team_size), a, team_size);
  const int64_t parts = ceil_div(a.heads.size, columns_per_lane * warp_size);
  const int64_t key_heads = int64_t{a.key_tiling.rows()} * a.heads.count / a.heads.group;
  launch(context, find_row_gradients<T, true>, grid(key_heads * warp_size, parts), a);
  launch(context, find_row_gradients<T, false>, grid(softmaxes * warp_size, parts), a);
}

bool moves_packs(const AttentionGradient& op, const Operands& operands) {
  const auto &in = operands.inputs, &of = operands.outputs;
  return fits_packs(op.heads.size, in[0], in[1], in[2], in[op.out], in[op.out_gradient], of[0], of[1], of[2]);
}

bool suits_tiles(const AttentionGradient& op, const Operands& operands) {
  return operands.inputs[0].dtype != f32 && moves_packs(op, operands) &&
         tiled::has_kernels(operands.context, op.heads.size);
}

Kernel bind(const AttentionGradient& op, const Operands& bound, bool sums_rows) {
  const GradientOperands<float> sizes(bound, op);
  const bool tiles = suits_tiles(op, bound), wide = moves_packs(op, bound);
  const auto run = [=, &op](const Operands& operands) {
    visit_pack(operands.inputs[0].dtype, wide, [&]<class P>(P) {
      const GradientOperands<typename P::Element> a(operands, op);
      operands.context.fill(a.bias_sums, std::byte{0}, a.bias_count * sizeof(int64_t));
      if constexpr (P::size == tiled::pack)
        if (tiles)
          tiled::find_gradients(operands, a,
                                sums_rows ? reinterpret_cast<float*>(operands.scratch + a.scratch_bytes()) : nullptr);
      if (!tiles) find_gradients_by_row<P>(a, operands.context);
      if (a.of_biases) launch_each(operands.context, a.bias_count, FinishBias<typename P::Element>{a});
    });
  };
  return {run, sizes.scratch_bytes() + (sums_rows ? tiled::count_column_sums(sizes) * sizeof(float) : 0)};
}

}  // namespace

std::optional<Kernel> bind_with_row_sums(const AttentionGradient& op, const Operands& operands) {
  return suits_tiles(op, operands) ? std::optional(bind(op, operands, true)) : std::nullopt;
}

}  // namespace cuda

Kernel AttentionGradient::bind_cuda(const Operands& operands) const { return cuda::bind(*this, operands, false); }

}  // namespace weft
