// The kernels for products. A tile of the result stays in registers for the whole depth of its block: at each step, it
// loads some vectors of the strip and multiplies them by one element from each of its rows.
#include "weft/runtime/simd.h"

#include <algorithm>

#include "weft/ops/matmul/kernels.h"
#include "weft/runtime/convert_kernels.h"

namespace weft::cpu {
namespace {

using namespace simd;

constexpr int64_t cache_line = 64;
constexpr int into_l2 = 2;  // The locality of a prefetch.
constexpr int strip_vectors = strip_width / lanes;

/// Spreads the fetching of some memory evenly over the steps of a block, so that it hides behind the arithmetic.
class Prefetcher {
 public:
  Prefetcher(std::span<const std::byte> memory, int64_t steps, const void* at_hand)
      : next_(reinterpret_cast<uintptr_t>(memory.empty() ? at_hand : memory.data())),
        stride_((std::ssize(memory) + steps - 1) / steps) {}

  void step() {
    fetch(0);
    if (stride_ > cache_line) fetch(1);
    if (stride_ > 2 * cache_line) fetch(2), fetch(3);
    next_ += stride_;
  }

 private:
  void fetch(int line) const {
    __builtin_prefetch(reinterpret_cast<void*>(next_ + line * cache_line), 0, into_l2);  // NOLINT(*-no-int-to-ptr)
  }

  uintptr_t next_;
  int64_t stride_;
};

template <class T>
struct FloatProduct {
  static constexpr int height = tile_height, depth_per_step = 1;
  /// Attention's blocks are often narrow. Those of 16-bit weights seldom are.
  static constexpr bool has_narrow_tiles = std::is_same_v<T, float>;

  Strided left;

  template <int Height, int Width>
  void sum(Floats (&sums)[Height][Width], const ProductBlock& block, int64_t row, int64_t column,
           Prefetcher& ahead) const {
    const int64_t row_step = left.row_step, depth_step = left.column_step;
    const float* x = static_cast<const float*>(left.data) + row * row_step;
    const T* strip = static_cast<const T*>(block.strip) + column;
    for (const T* end = strip + block.depth * strip_width; strip != end; strip += strip_width, x += depth_step) {
      ahead.step();
      Floats weights[Width];
      WEFT_EACH (j, Width) weights[j] = load(strip + j * lanes);
      WEFT_EACH (i, Height) {
        const Floats factor = x[i * row_step];
        WEFT_EACH (j, Width) sums[i][j] = multiply_add(factor, weights[j], sums[i][j]);
      }
    }
  }
};

Words broadcast_word(const void* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof word);
  return hn::Set(words, word);
}

/// Whether this machine multiplies bytes with the vectors of this build.
bool has_vnni() {
  return instruction_set() == (lanes == 16 ? InstructionSet::avx512_vnni : InstructionSet::avx2_vnni) && lanes >= 8;
}

/// Dot products of four steps in each word, by the instruction for bytes.
struct ByteDots {
  [[maybe_unused]] static constexpr int height = tile_height;
  static constexpr int byte_of_step[4] = {0, 1, 2, 3};  ///< Within a word of weights.

  Words quads;

  static ByteDots of_weights(Words weights) { return {weights}; }
  static ByteDots of_run(const CodedRun& run, int64_t first) { return {broadcast_word(run.codes + first)}; }

  /// In assembly, so that one build serves the CPUs with and without it.
  static Words add(Words sums, [[maybe_unused]] ByteDots weights, [[maybe_unused]] ByteDots x) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(weights.quads.raw), "v"(x.quads.raw));
#elif HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums.raw) : "x"(weights.quads.raw), "x"(x.quads.raw));
#endif
    return sums;
  }
};

/// The same from two dot products of 16-bit pairs. The even bytes of a word widen to one pair, and the odd to the
/// other.
struct PairDots {
  static constexpr int height = 4;
  static constexpr int byte_of_step[4] = {0, 2, 1, 3};

  Words first, second;

  static PairDots of_weights(Words weights) {
    const hn::Repartition<uint16_t, Tag> pairs;
    return {hn::And(weights, hn::Set(words, 0x00ff00ff)),
            hn::BitCast(words, hn::ShiftRight<8>(hn::BitCast(pairs, weights)))};
  }
  static PairDots of_run(const CodedRun& run, int64_t first) {
    return {broadcast_word(run.wide_codes + first), broadcast_word(run.wide_codes + first + 2)};
  }

  static Words add(Words sums, PairDots weights, PairDots x) {
    return hn::Add(sums, hn::Add(dots_of_pairs(weights.first, x.first), dots_of_pairs(weights.second, x.second)));
  }
};

/// The registers hold the integer sums of one run, and the float sums of the tile wait in the L1 cache.
template <class Dots>
struct CodedProduct {
  static constexpr int height = Dots::height, depth_per_step = 4;
  static constexpr bool has_narrow_tiles = false;

  const CodedRun* left;
  int64_t stride;
  const float* scales;

  template <int Height, int Width>
  void sum(Floats (&sums)[Height][Width], const ProductBlock& block, int64_t row, int64_t column,
           Prefetcher& ahead) const {
    const int32_t* strip = static_cast<const int32_t*>(block.strip) + column;
    const CodedRun* run = left + row * stride;
    for (int64_t steps_left = block.depth / depth_per_step; steps_left > 0; ++run) {
      const int64_t steps = std::min(steps_left, CodedRun::length / depth_per_step);
      steps_left -= steps;
      Words dots[Height][Width];
      WEFT_EACH (i, Height)
        WEFT_EACH (j, Width) dots[i][j] = hn::Set(words, run[i * stride].offset);
#pragma GCC unroll 1
      for (int64_t step = 0; step < steps; ++step, strip += strip_width) {
        ahead.step();
        Dots weights[Width];
        WEFT_EACH (j, Width) weights[j] = Dots::of_weights(hn::LoadU(words, strip + j * lanes));
        WEFT_EACH (i, Height) {
          const Dots x = Dots::of_run(run[i * stride], step * depth_per_step);
          WEFT_EACH (j, Width) dots[i][j] = Dots::add(dots[i][j], weights[j], x);
        }
      }
      asm volatile("" : : "r"(sums) : "memory");  // Or the compiler spills the integers in their place.
      WEFT_EACH (i, Height)
        WEFT_EACH (j, Width) {
          sums[i][j] = multiply_add(hn::ConvertTo(tag, dots[i][j]), run[i * stride].scale, sums[i][j]);
        }
    }
    WEFT_EACH (i, Height)
      WEFT_EACH (j, Width) sums[i][j] = sums[i][j] * load(scales + column + j * lanes);
  }
};

/// Asks for what the end of a tile reads and writes.
[[gnu::always_inline]] inline void prefetch_tile(const ProductBlock& block, int64_t row, int64_t height, int64_t column,
                                                 int64_t width) {
  const bool adds_other = block.addend && block.addend != block.out;
  for (int64_t i = row; i < row + height; ++i)
    for (int64_t j = column; j < std::min(column + width, block.columns); j += cache_line / sizeof(float)) {
      __builtin_prefetch(block.out + i * block.out_stride + j, 1, into_l2);
      if (adds_other) __builtin_prefetch(block.addend + i * block.addend_stride + j, 0, into_l2);
    }
}

/// The end of a tile that juts out of its block.
[[gnu::noinline]] void finish_row(const ProductBlock& block, const float* sums, int64_t row, int64_t column) {
  for_vectors(block.columns - column, [&](auto at) {
    Floats sum = at.load(sums);
    if (block.bias) sum += at.load(block.bias + column);
    if (block.addend) sum += at.load(block.addend + row * block.addend_stride + column);
    at.store(sum, block.out + row * block.out_stride + column);
  });
}

template <int Height, int Width, class Product>
[[gnu::noinline, gnu::flatten]] void multiply_tile(const Product& given, const ProductBlock& block, int64_t row,
                                                   int64_t column, Prefetcher& prefetcher) {
  const Product product = given;
  Prefetcher ahead = prefetcher;
  prefetch_tile(block, row, Height, column, Width * lanes);
  Floats sums[Height][Width];
  WEFT_EACH (i, Height)
    WEFT_EACH (j, Width) sums[i][j] = 0;
  product.sum(sums, block, row, column, ahead);
  prefetcher = ahead;

  if (column + Width * lanes > block.columns) {
    float tile[Height][Width * lanes];
    WEFT_EACH (i, Height)
      WEFT_EACH (j, Width) store(sums[i][j], tile[i] + j * lanes);
    for (int i = 0; i < Height; ++i) finish_row(block, tile[i], row + i, column);
    return;
  }
  const auto add = [&](const float* terms, int64_t stride) {
    WEFT_EACH (i, Height)
      WEFT_EACH (j, Width) sums[i][j] += load(terms + i * stride + j * lanes);
  };
  if (block.bias) add(block.bias + column, 0);
  if (block.addend) add(block.addend + row * block.addend_stride + column, block.addend_stride);
  const int64_t stride = block.out_stride;
  float* out = block.out + row * stride + column;
  WEFT_EACH (i, Height)
    WEFT_EACH (j, Width) store(sums[i][j], out + i * stride + j * lanes);
}

/// The vectors across a tile of `height` rows, whose sums take no more registers than those of a full one.
template <class Product>
constexpr int tile_width(int height) {
  int width = strip_vectors;
  while (height * width > Product::height * registers / 8) width /= 2;
  return std::min(width, registers / 2);
}

template <int Height, int Width, class Product>
void multiply_across(const Product& product, const ProductBlock& block, int64_t row, int64_t column,
                     Prefetcher& ahead) {
  for (; column < block.columns; column += Width * lanes) {
    if constexpr (Product::has_narrow_tiles && Width * lanes > 16)
      if (2 * (block.columns - column) <= Width * lanes)
        return multiply_across<Height, Width / 2>(product, block, row, column, ahead);
    multiply_tile<Height, Width>(product, block, row, column, ahead);
  }
}

template <class Product, int Height = Product::height>
void multiply_rows(const Product& product, const ProductBlock& block, int64_t row, int64_t height, Prefetcher& ahead) {
  if constexpr (Height > 1)
    if (height < Height) return multiply_rows<Product, Height - 1>(product, block, row, height, ahead);
  multiply_across<Height, tile_width<Product>(Height)>(product, block, row, 0, ahead);
}

/// The tiles are of even heights: a low one at the end would wait for its loads.
template <class Product>
void multiply_block(const Product& product, const ProductBlock& block) {
  const int64_t tiles = (block.rows + Product::height - 1) / Product::height;
  const int64_t low = block.rows / tiles, taller = block.rows % tiles;
  const int64_t passes = tiles * (strip_vectors / tile_width<Product>(low));
  Prefetcher ahead(block.upcoming, passes * block.depth / Product::depth_per_step, block.strip);
  for (int64_t tile = 0; tile < tiles; ++tile)
    multiply_rows(product, block, tile * low + std::min(tile, taller), low + (tile < taller), ahead);
}

void multiply(const ProductBlock& block, const Strided& left, DType strip_type) {
  visit_float(strip_type, [&]<class T>(T) { multiply_block(FloatProduct<T>{left}, block); });
}

void multiply_codes(const ProductBlock& block, const CodedRun* left, int64_t stride, const float* scales) {
  using Best = std::conditional_t<(lanes >= 8), ByteDots, PairDots>;
  if (has_vnni()) return multiply_block(CodedProduct<Best>{left, stride, scales}, block);
  multiply_block(CodedProduct<PairDots>{left, stride, scales}, block);
}

/// Orders floats by magnitude with NaN above all, so that a NaN reaches the scale, and by that the results.
Words magnitude(Floats x) { return hn::BitCast(words, hn::Abs(x.raw)); }
Floats scale_for(Words magnitude) { return Floats(hn::BitCast(tag, magnitude)) / 127; }

Words encode(Floats x, Floats scale) {
  const Floats code = choose(0 < scale, x / scale, 0);
  return hn::NearestInt(hn::Min(max(code, -127).raw, Floats(127).raw));
}

template <class Code>
void code_run(const float* values, Code* codes, CodedRun& run) {
  constexpr int vectors = CodedRun::length / lanes;
  const hn::Rebind<Code, Tag> narrow;
  Words largest = hn::Zero(words), sum = hn::Zero(words);
  WEFT_EACH (j, vectors) largest = hn::Max(largest, magnitude(load(values + j * lanes)));
  const Floats scale = scale_for(hn::MaxOfLanes(words, largest));
  WEFT_EACH (j, vectors) {
    const Words some = encode(load(values + j * lanes), scale);
    hn::StoreU(hn::DemoteTo(narrow, some), narrow, codes + j * lanes);
    sum = hn::Add(sum, some);
  }
  run.scale = hn::GetLane(scale.raw);
  run.offset = -128 * hn::GetLane(hn::SumOfLanes(words, sum));
}

[[gnu::flatten]] void code_row(const float* row, int64_t width, CodedRun* run) {
  const bool bytes = has_vnni();
  float padded[CodedRun::length];
  for (; width > 0; width -= CodedRun::length, row += CodedRun::length, ++run) {
    if (width < CodedRun::length) std::fill(std::copy_n(row, width, padded), std::end(padded), 0.f);
    const float* values = width < CodedRun::length ? padded : row;
    bytes ? code_run(values, run->codes, *run) : code_run(values, run->wide_codes, *run);
  }
}

template <class T>
void transpose_four(const T* from, int64_t from_stride, float* to, int64_t stride) {
  const hn::Full128<float> four;
  const auto zip = [&](auto a, auto b) {
    return std::pair(hn::InterleaveLower(a, b), hn::InterleaveUpper(four, a, b));
  };
  const auto [ac_low, ac_high] = zip(load_wide(four, from), load_wide(four, from + 2 * from_stride));
  const auto [bd_low, bd_high] = zip(load_wide(four, from + from_stride), load_wide(four, from + 3 * from_stride));
  const auto [first, second] = zip(ac_low, bd_low);
  const auto [third, fourth] = zip(ac_high, bd_high);
  hn::StoreU(first, four, to), hn::StoreU(second, four, to + stride);
  hn::StoreU(third, four, to + 2 * stride), hn::StoreU(fourth, four, to + 3 * stride);
}

/// It goes in squares whose sides are cache lines.
template <class T>
void transpose(const T* from, int64_t from_stride, int64_t rows, int64_t columns, float* to, int64_t stride) {
  constexpr int64_t side = 16;
  const int64_t even_rows = rows & -4, even_columns = columns & -4;
  for (int64_t left = 0; left < even_columns; left += side)
    for (int64_t top = 0; top < even_rows; top += side)
      for (int64_t column = left; column < std::min(left + side, even_columns); column += 4)
        for (int64_t row = top; row < std::min(top + side, even_rows); row += 4)
          transpose_four(from + column * from_stride + row, from_stride, to + row * stride + column, stride);

  for (int64_t column = rows == even_rows ? even_columns : 0; column < columns; ++column)
    for (int64_t row = column < even_columns ? even_rows : 0; row < rows; ++row) {
      if constexpr (std::is_same_v<T, float>)
        std::memcpy(to + row * stride + column, from + column * from_stride + row, sizeof(float));
      else
        to[row * stride + column] = hn::GetLane(Rest{row, 1}.load(from + column * from_stride).raw);
    }
}

void copy(const Strided& from, int64_t rows, int64_t columns, float* to, int64_t stride) {
  visit_float(from.dtype, [=]<class T>(T) {
    const T* data = static_cast<const T*>(from.data);
    if (from.column_step != 1) return transpose(data, from.column_step, rows, columns, to, stride);
    for (int64_t row = 0; row < rows; ++row) {
      const T* source = data + row * from.row_step;
      // The hardware does not see short rows coming that lie pages apart.
      constexpr int64_t rows_ahead = 8;
      for (int64_t column = 0; row + rows_ahead < rows && column < columns; column += cache_line / sizeof(T))
        __builtin_prefetch(source + rows_ahead * from.row_step + column);
      for_vectors(columns, [source, target = to + row * stride](auto at) { at.store(at.load(source), target); });
    }
  });
}

/// Calls `body(part, first, count)` with each part of a strip's depth, in floats.
template <class Body>
void for_parts(const Strided& right, int64_t depth, int64_t features, const Body& body) {
  constexpr int64_t most = 64;
  alignas(cache_line) float part[most * strip_width] = {};
  for (int64_t first = 0; first < depth; first += most) {
    const int64_t count = std::min(most, depth - first);
    copy(right.from(first, 0), count, features, part, strip_width);
    body(part, first, count);
  }
}

void pack_codes(const Strided& right, int64_t depth, int64_t features, int32_t* quads) {
  Words largest[strip_vectors];
  for (Words& vector : largest) vector = hn::Zero(words);
  for_parts(right, depth, features, [&](const float* part, int64_t, int64_t count) {
    for (int64_t i = 0; i < count * strip_vectors; ++i)
      largest[i % strip_vectors] = hn::Max(largest[i % strip_vectors], magnitude(load(part + i * lanes)));
  });
  auto* scales = reinterpret_cast<float*>(quads + depth / 4 * strip_width);
  for (int j = 0; j < strip_vectors; ++j) store(scale_for(largest[j]), scales + j * lanes);

  const int* byte_of_step = has_vnni() ? ByteDots::byte_of_step : PairDots::byte_of_step;
  for_parts(right, depth, features, [&](const float* part, int64_t first, int64_t count) {
    for (int64_t step = 0; step < count; step += 4)
      for (int64_t column = 0; column < strip_width; column += lanes) {
        Words bytes = hn::Zero(words);
        for (int i = 0; i < 4; ++i) {
          const Words codes = encode(load(part + (step + i) * strip_width + column), load(scales + column));
          bytes = hn::Or(bytes, hn::ShiftLeftSame(hn::Add(codes, hn::Set(words, 128)), 8 * byte_of_step[i]));
        }
        hn::StoreU(bytes, words, quads + (first + step) / 4 * strip_width + column);
      }
  });
}

void pack(const Strided& right, int64_t depth, int64_t features, DType type, void* strip) {
  if (type == DType::i8) return pack_codes(right, depth, features, static_cast<int32_t*>(strip));
  if (type == f32) {
    if (features < strip_width) std::fill_n(static_cast<float*>(strip), depth * strip_width, 0.f);
    return copy(right, depth, features, static_cast<float*>(strip), strip_width);
  }
  for_parts(right, depth, features, [&](const float* part, int64_t first, int64_t count) {
    dispatched<ConvertKernels>().convert(part, f32, static_cast<uint16_t*>(strip) + first * strip_width, type,
                                         count * strip_width);
  });
}

}  // namespace

const ProductKernels ProductKernels::WEFT_SIMD_BUILD{cpu::copy, cpu::pack, cpu::multiply, cpu::code_row,
                                                     cpu::multiply_codes};

}  // namespace weft::cpu
