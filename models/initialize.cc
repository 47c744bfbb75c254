// Draws initial weights, in blocks that threads fill independently.
#include <unistd.h>

#include <Eigen/Core>
#include <numbers>

#include "weft/models/binding.h"
#include "weft/runtime/require.h"
#include "weft/runtime/split_mix.h"
#include "weft/runtime/thread_pool.h"

namespace weft {
namespace {

constexpr int64_t block_size = 2048, blocks_per_task = 32;

using Block = Eigen::Array<float, block_size, 1>;

void draw(const Initializer& initializer, uint64_t key, int64_t index, Block& block) {
  const auto size = static_cast<float>(initializer.size);
  if (initializer.kind == Initializer::Kind::constant) {
    block = size;
    return;
  }
  constexpr int64_t half = block_size / 2;
  const auto in_unit_interval = [](uint64_t bits) {
    return static_cast<float>(static_cast<int32_t>(bits & 0xffffff) + 1) * 0x1p-24f;
  };
  for (int64_t i = 0; i < half; ++i) {
    const uint64_t bits = split_mix(key, index * half + i);
    block[i] = in_unit_interval(bits);
    block[half + i] = in_unit_interval(bits >> 32);
  }
  if (initializer.kind == Initializer::Kind::uniform) {
    block = (2 * block - 1) * size;
    return;
  }
  // The Box-Muller transform.
  const Eigen::Array<float, half, 1> radius = (-2 * block.head<half>().log()).sqrt() * size,
                                     angle = 2 * std::numbers::pi_v<float> * block.tail<half>();
  block << radius * angle.cos(), radius * angle.sin();
}

void fill(const Tensor& tensor, const Initializer& initializer, uint64_t key, ThreadPool& pool) {
  const int64_t count = tensor.elements();
  const TensorView flat{tensor.data, tensor.dtype, {count}};
  pool.for_ranges(ceil_div(count, block_size), blocks_per_task, [&](int64_t first, int64_t last) {
    Block block;
    for (int64_t index = first; index < last; ++index) {
      const int64_t begin = index * block_size, end = std::min(begin + block_size, count);
      draw(initializer, key, index, block);
      convert({block.data(), f32, {end - begin}}, flat.slice(0, begin, end));
    }
  });
}

}  // namespace

Tensors initialize(const std::vector<Parameter>& parameters, const RandomWeights& options) {
  require(is_float(options.dtype), "weights cannot be of type {}", options.dtype);
  // Of a tied group, the owner's initializer counts, or else that of the first user.
  std::map<std::string, const Parameter*> wanted;
  for (const Parameter& parameter : parameters)
    if (parameter.tied_to.empty() && !parameter.optional) wanted.emplace(parameter.name, &parameter);
  for (const Parameter& parameter : parameters)
    if (!parameter.tied_to.empty()) wanted.emplace(parameter.tied_to, &parameter);

  constexpr double gibibyte = 1 << 30;
  const double memory = static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  double bytes = 0;
  for (const auto& [name, parameter] : wanted)
    bytes += static_cast<double>(parameter->shape.elements()) * size_of(options.dtype);
  if (bytes > memory)
    throw OutOfMemory(
        fmt::format("the weights need {:.1f} GiB, and this machine has {:.1f}", bytes / gibibyte, memory / gibibyte));

  ThreadPool pool(options.threads);
  Tensors tensors;
  for (const auto& [name, parameter] : wanted) {
    uint64_t key = split_mix(options.seed, 0);
    for (const unsigned char letter : name) key = split_mix(key, letter);
    fill(tensors[name] = Tensor(options.dtype, parameter->shape), parameter->initializer, key, pool);
  }
  return tensors;
}

}  // namespace weft
