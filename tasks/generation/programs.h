// The graphs of generation. They meet in the executor's state.
#pragma once

#include <map>

#include "weft/tasks/generation/feeder.h"
#include "weft/tasks/generation/request.h"

namespace weft::generation {

// The symbols that size the state. Index 0 of each belongs to spare rows.
inline constexpr std::string_view slots_symbol = "cache_slots";      ///< The decoder's own keys and values.
inline constexpr std::string_view sources_symbol = "cache_sources";  ///< Those of the encoder's output.
inline constexpr std::string_view cells_symbol = "search_cells";
inline constexpr std::string_view sums_symbol = "cache_sums";  ///< The running sums of linear attention.

/// What the encoder reads, or else the prompts without their last tokens.
struct PrefillInputs {
  std::vector<int32_t> ids, lengths;
  std::vector<int32_t> targets;   ///< For each token, the row of the cache that gets its keys and values.
  std::vector<int32_t> sum_rows;  ///< For each prompt, the row that gets its running sums.
};

struct RowSpan {
  int32_t begin = 0, end = 0;
};

/// One row of `running_attention`'s `rows`.
struct SumTurn {
  int32_t written = 0, read = 0;
};

struct StepInputs {
  // For each row.
  std::vector<Place> places;
  std::vector<int32_t> positions, token_cells, row_requests;
  std::vector<SumTurn> sum_rows;
  // For each request.
  std::vector<SearchRequest> requests;
  std::vector<int32_t> beams;
  std::vector<RowSpan> sources;

  void clear();
};

/// Calls only queue work, and need the context's lock.
class Programs {
 public:
  Programs(const Ensemble& model, const std::shared_ptr<Executor>& executor);

  void write(const CellWrites& writes);
  void prefill(const PrefillInputs& inputs);
  /// Returns a SearchRecord for each row, on the device.
  const TensorView& step(const StepInputs& inputs);

  /// Enough for a step of `rows` and a prefill of `tokens`.
  size_t arena_bytes(int64_t rows, int64_t tokens);

 private:
  Program write_, prefill_, step_;
  Feeder write_feeder_, prefill_feeder_, step_feeder_;
  std::map<int64_t, size_t> prefill_arenas_, step_arenas_;  // By size, in powers of two.
};

}  // namespace weft::generation
