// The state and the arena that programs share, and the accounting of memory.
#include "weft/graph/executor.h"

#include <algorithm>

#include "weft/runtime/host_memory.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

bool grows_with(const Type& type, std::string_view symbol) {
  return !type.shape.empty() && type.shape[0].symbol == symbol;
}

}  // namespace

Executor::Executor(Context context, Weights weights, ExecutorOptions options)
    : context_(std::move(context)), weights_(std::move(weights)), options_(options), arena_(context_.device()) {}

Executor::~Executor() = default;

Tensor Executor::zeros(DType dtype, const Shape& shape) const {
  Tensor tensor(dtype, shape, context_.device());
  context_.fill(tensor.data, std::byte{0}, tensor.bytes());
  return tensor;
}

void Executor::declare_state(Variable variable) {
  const Type& type = variable.type();
  if (const auto known = state_.find(variable.name()); known != state_.end()) {
    require(known->second.type == type, "state '{}' is declared as both {} and {}", variable.name(), known->second.type,
            type);
    return;
  }
  if (!type.shape.fixed()) reserved_.emplace(type.shape[0].symbol, 1);
  const Shape shape = type.shape.resolve(reserved_);
  require_room(shape.elements() * size_of(type.dtype));
  state_.emplace(variable.name(), State{type, zeros(type.dtype, shape)});
}

const Tensor& Executor::state(const std::string& name) const {
  const auto found = state_.find(name);
  require(found != state_.end(), "there is no state named '{}'", name);
  return found->second.tensor;
}

void Executor::drop_state(const std::string& name) {
  context_.wait();
  ++epoch_;
  state_.erase(name);
}

void Executor::reserve(const std::string& symbol, int64_t count) {
  if (count <= reserved(symbol)) return;
  const size_t growth = (count - reserved(symbol)) * bytes_per(symbol);
  require_room(growth - std::min(growth, arena_.size()));
  ++epoch_;
  // The arena holds nothing that lasts, and the next plan takes what it needs. So one large run keeps no state out.
  if (count * bytes_per(symbol) > available_bytes()) {
    context_.wait();
    arena_.resize(0);
  }
  // One at a time, so that only one old tensor is ever held beside the new ones.
  for (auto& [name, state] : state_) {
    if (!grows_with(state.type, symbol)) continue;
    const Shape shape = state.type.shape.resolve({{symbol, count}});
    if (shape[0] <= state.tensor.shape[0]) continue;  // It grew in an attempt that failed later on.
    const Tensor grown = zeros(state.type.dtype, shape);
    context_.copy(state.tensor, grown.slice(0, 0, state.tensor.shape[0]));
    context_.wait();
    state.tensor = grown;
  }
  reserved_[symbol] = count;
}

int64_t Executor::reserved(std::string_view symbol) const {
  const auto found = reserved_.find(symbol);
  return found == reserved_.end() ? 1 : found->second;
}

size_t Executor::bytes_per(std::string_view symbol) const {
  size_t bytes = 0;
  for (const auto& [name, state] : state_)
    if (grows_with(state.type, symbol))
      bytes += state.tensor.bytes() / state.tensor.shape[0] * state.type.shape[0].size;
  return bytes;
}

void Executor::grow_arena(size_t bytes) {
  if (bytes <= arena_.size()) return;
  require_room(bytes - arena_.size());
  context_.wait();
  ++epoch_;
  arena_.resize(bytes);
}

MemoryUse Executor::memory() const {
  MemoryUse use{.weights = weights_.form_bytes(), .arena = arena_.size()};
  for (const auto& [name, state] : state_) use.state += state.tensor.bytes();
  return use;
}

size_t Executor::available_bytes() const {
  const Device device = context_.device();
  const size_t free = device.is_cuda() ? cuda::free_bytes(device) : available_host_bytes();
  const size_t limit = options_.memory_limit;
  return limit ? std::min(free, limit - std::min(limit, memory().total())) : free;
}

void Executor::require_room(size_t bytes) const {
  if (options_.memory_limit == 0) return;
  const size_t needed = memory().total() + bytes;
  if (needed <= options_.memory_limit) return;
  constexpr double mebibyte = 1 << 20;
  throw OutOfMemory(fmt::format("this needs at least {:.1f} MiB, but the memory limit is {:.1f} MiB", needed / mebibyte,
                                options_.memory_limit / mebibyte));
}

}  // namespace weft
