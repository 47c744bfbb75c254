// Chooses the tiles for a product of up to a few hundred rows. The limits come from timing whole steps on an H100.
#include "weft/ops/matmul/some_rows.cuh"

namespace weft::cuda {
namespace some_rows {
namespace {

constexpr int shallow = 8, deep = 12;  // Tiles of the depth in one block. The deep ones take nearly all registers.

struct Choice {
  int tiles, height;
  Grid grid;  // But for the size of its shared memory.
};

template <class T, class Memory>
void run(const Operands& operands, const ProductFormula& formula, Grid grid) {
  const TensorView &x = operands.inputs[Matmul::x], &weight = operands.inputs[Matmul::weight];
  grid.shared_bytes = Memory::bytes(grid.cluster);
  launch(operands.context, multiply<T, Memory>, grid,
         Arguments<T>{tile_map(x, Memory::height),
                      tile_map(weight, features),
                      {operands, formula.activation},
                      {operands, formula.norm},
                      int(x.width()),
                      grid.cluster,
                      int(ceil_div(weight.rows(), features)),
                      parameters_settled(operands)});
}

template <int Tiles, int Height, bool Normed>
Kernel bind_tiles(const ProductFormula& formula, const Grid& grid) {
  return {[=](const Operands& operands) {
    visit_half(operands.inputs[Matmul::x].dtype,
               [&]<class T>(T) { run<T, Shared<Tiles, Height, Normed>>(operands, formula, grid); });
  }};
}

template <int Tiles, bool Normed>
std::optional<Kernel> bind_height(const ProductFormula& formula, const Choice& choice) {
  if (choice.height == 16) return bind_tiles<Tiles, 16, Normed>(formula, choice.grid);
  if (choice.height == 32) return bind_tiles<Tiles, 32, Normed>(formula, choice.grid);
  // With a norm, every block would measure so many rows that a kernel for the norm is faster.
  if constexpr (!Normed || Tiles == shallow)
    if (!Normed || choice.grid.cluster == 1) return bind_tiles<Tiles, 64, Normed>(formula, choice.grid);
  return std::nullopt;
}

/// The lowest tiles of which all run at once.
std::optional<Choice> choose(const Operands& operands, Activation activation) {
  const int64_t rows = operands.outputs[0].rows(), processors = operands.context.gpu().processors;
  const int64_t depth_tiles = ceil_div(operands.inputs[Matmul::x].width(), tile_columns);
  const bool is_deep =
      depth_tiles > shallow * largest_cluster || round_up(depth_tiles, deep) <= round_up(depth_tiles, shallow);
  const int tiles = is_deep ? deep : shallow;
  const int64_t parts = ceil_div(depth_tiles, tiles), across = ceil_div(operands.outputs[0].width(), features);
  if (parts > largest_cluster) return std::nullopt;

  // Deep blocks leave a quarter of the processors to the next kernel, which would have no room beside them. Two blocks
  // on a processor beat cuBLASLt if they are small, if the rows are few, or if it would need a kernel for the GELU.
  const bool small = !is_deep && parts == 1 && rows <= 512;
  const int64_t apart = is_deep && rows > 32 ? processors * 3 / 4 : processors;
  const int64_t two_each = 2 * processors;
  const int64_t crowded = small || rows <= 256 || activation == Activation::gelu ? two_each : 0;
  const std::pair<int, int64_t> heights_and_limits[] = {{16, rows <= 16 ? two_each : apart},
                                                        {32, is_deep && rows > 32 ? apart : two_each},
                                                        {64, crowded ? crowded : apart}};
  // In a step of 32 rows, fewer clusters leave more processors to the attention that soon follows.
  const bool takes_both_halves = is_deep && parts > 2 && rows > 16 && rows <= 32 && parts * across <= processors;
  for (const auto& [height, most_blocks] : heights_and_limits) {
    int64_t blocks = parts * across * ceil_div(rows, height);
    if (blocks > most_blocks || (takes_both_halves && height == 16)) continue;
    // Two large blocks on one processor would hold up the step. Idle blocks take the places where the next kernel's
    // would crowd, and for the largest, a smaller share of L1 leaves no room for a second.
    const bool alone = is_deep && (rows > 64 || takes_both_halves) && blocks <= processors;
    const int64_t places = parts > 2 ? processors / 16 * 16 : processors;  // Larger clusters cannot use them all.
    if (is_deep && rows > 32) blocks = std::max(blocks, places / parts * parts);
    return Choice{tiles, height, {blocks, warpgroup_size, 0, int(parts), alone ? 50 : 100}};
  }
  return std::nullopt;
}

}  // namespace
}  // namespace some_rows

std::optional<Kernel> bind_some_rows(const Operands& operands, const ProductFormula& formula) {
  using namespace some_rows;
  if (capability(operands.context) != 90 || formula.gated || operands.outputs[0].width() % 2 != 0 ||
      !rows_aligned(operands.inputs[Matmul::residual]))
    return std::nullopt;
  const std::optional<Choice> choice = choose(operands, formula.activation);
  if (!choice) return std::nullopt;
  if (choice->tiles == deep)
    return (formula.norm ? bind_height<deep, true> : bind_height<deep, false>)(formula, *choice);
  return (formula.norm ? bind_height<shallow, true> : bind_height<shallow, false>)(formula, *choice);
}

}  // namespace weft::cuda
