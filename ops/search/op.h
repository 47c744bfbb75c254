// The op of the search.
#pragma once

#include "weft/ops/device_op.h"
#include "weft/ops/search/team.h"

namespace weft {

struct Search : DeviceOp<Search> {
  enum Input { logits, cells, places, requests, row_requests };
  enum Output { records, next_cells };

  std::string name() const override { return "search"; }
  std::vector<Type> infer(std::span<const Variable> inputs) const override {
    return {{i32, inputs[logits].shape().with_width(words_of<SearchRecord>)}, inputs[cells].type()};
  }
  Layout accepts(int input) const override { return input == logits ? Layout::rows : Layout::contiguous; }
  std::optional<int> updates(int output) const override {
    return output == next_cells ? std::optional<int>(cells) : std::nullopt;
  }
  Kernel bind_cpu(const Operands& operands) const;
  Kernel bind_cuda(const Operands& operands) const;

  static size_t scratch_bytes(const Operands& operands);
  static searching::Step step_of(const Operands& operands);
};

}  // namespace weft
