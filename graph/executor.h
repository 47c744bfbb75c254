// Runs graphs on one device, in memory that they share.
#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>

#include "weft/graph/graph.h"
#include "weft/graph/quantization.h"
#include "weft/graph/weights.h"
#include "weft/memory/arena.h"

namespace weft {

class Profile;

struct ExecutorOptions {
  size_t memory_limit = 0;  ///< Bytes of weights, state and arena together; 0 for what the device has.
  bool rewrites = true;     ///< Whether `compile` fuses ops. Results are the same within rounding.
  ArenaMode arena = ArenaMode::shared;
  Quantization quantize = Quantization::none;
  std::shared_ptr<Profile> profile;  ///< If set, kernels run one at a time, and it gets the time of each.
};

struct MemoryUse {
  size_t weights = 0, state = 0, arena = 0;  ///< Bytes.

  size_t total() const { return weights + state + arena; }
};

/// Owns what the programs of one model share: the weights, the state and the arena. Calls need the context's lock.
class Executor {
 public:
  explicit Executor(Context context, Weights weights = {}, ExecutorOptions options = {});
  ~Executor();
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;

  const Context& context() const { return context_; }
  const ExecutorOptions& options() const { return options_; }
  Weights& weights() { return weights_; }

  /// Gives a state variable its memory, if it has none yet. Programs do so for their own.
  void declare_state(Variable variable);
  bool has_state(const std::string& name) const { return state_.contains(name); }
  const Tensor& state(const std::string& name) const;
  /// Lets go of its memory. The programs that use it can run no more.
  void drop_state(const std::string& name);

  /// Grows all state whose first dimension is `symbol` to at least `count`, keeping its values. Plans are made anew
  /// after that, so grow in large steps. If it throws OutOfMemory, the old count still holds.
  void reserve(const std::string& symbol, int64_t count);
  /// The count that state has room for. It starts at 1.
  int64_t reserved(std::string_view symbol) const;
  /// The bytes that each further unit of `symbol` costs, in the state of the programs compiled so far.
  size_t bytes_per(std::string_view symbol) const;

  MemoryUse memory() const;
  /// The bytes that may still be taken, by the limit and by the device.
  size_t available_bytes() const;
  /// Throws OutOfMemory if `bytes` more would pass the limit.
  void require_room(size_t bytes) const;

 private:
  friend class Program;

  struct State {
    Type type;
    Tensor tensor;
  };

  Tensor zeros(DType dtype, const Shape& shape) const;
  void grow_arena(size_t bytes);

  Context context_;
  Weights weights_;
  ExecutorOptions options_;
  std::map<std::string, State> state_;
  SymbolValues reserved_;
  Arena arena_;
  int64_t epoch_ = 0;  // Raised when memory moves, which outdates the addresses in every plan.
};

}  // namespace weft
