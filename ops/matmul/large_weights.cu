// Divides a product by large weights among blocks. The limits come from timing whole steps on an H100.
#include <bit>

#include "weft/ops/matmul/large_weights.cuh"

namespace weft::cuda {
namespace large_weights {
namespace {

template <class T>
void run(const Operands& operands, const ProductFormula& formula) {
  const TensorView &x = operands.inputs[Matmul::x], &weight = operands.inputs[Matmul::weight];
  const int rows = x.rows(), height = round_up(rows, 8);
  // Short tiles need a long ring, which goes on filling while a tile is finished. Deep ones are faster in two blocks.
  const int resident = x.width() <= 1024 ? 1 : 2, places = resident * operands.context.gpu().processors;
  const int tiles = ceil_div(weight.rows(), 2 * half_features), depth_tiles = ceil_div(x.width(), tile_columns);
  const int parts = std::bit_floor<unsigned>(std::clamp(std::min(places / tiles, depth_tiles / 2), 1, groups));
  // As few blocks as need no more turns than all that fit on the GPU would.
  const int blocks = ceil_div(tiles, ceil_div(tiles, places)) * parts;

  const int x_bytes = height / 8 * sizeof(Tile<8>), stage_bytes = x_bytes + sizeof(Weights);
  const int mailed = parts > 1 || operands.inputs[Matmul::residual].data ? mail_bytes(rows) : 0;
  const int other_bytes = mailed + sizeof(Barriers);
  const int stages = std::clamp(((resident == 1 ? 200 << 10 : 112 << 10) - other_bytes) / stage_bytes, 3, most_stages);
  launch(operands.context, multiply_large<T>, {blocks, threads, size_t(stages * stage_bytes + other_bytes), parts, 100},
         Arguments<T>{tile_map(x, height),
                      tile_map(weight, half_features),
                      {operands, formula.activation},
                      tiles,
                      depth_tiles,
                      parts,
                      stages,
                      x_bytes,
                      mailed,
                      formula.gated,
                      parameters_settled(operands)});
}

}  // namespace
}  // namespace large_weights

bool has_large_weights(const Operands& operands) {
  const TensorView &out = operands.outputs[0], &residual = operands.inputs[Matmul::residual];
  return capability(operands.context) == 90 && out.rows() > 8 && out.rows() <= large_weights::most_rows &&
         operands.inputs[Matmul::weight].elements() >= 6'000'000 && fits_packs(out.width(), residual);
}

Kernel bind_large_weights(const ProductFormula& formula) {
  return {[=](const Operands& operands) {
    visit_half(operands.inputs[Matmul::x].dtype, [&]<class T>(T) { large_weights::run<T>(operands, formula); });
  }};
}

}  // namespace weft::cuda
