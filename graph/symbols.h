// The symbols of one program: their values in a run, and the capacities that plans are made for.
#pragma once

#include "weft/graph/plan.h"

namespace weft {

/// The smallest capacity of a bucket that holds `count`. At most an eighth is spare, and less of large ones.
int64_t bucket_capacity(int64_t count);

class Symbols {
 public:
  explicit Symbols(const Work& work);

  /// Forgets the values of the last run.
  void clear();
  /// Checks that `shape` fits `input`, and takes the values of its symbols.
  void match(Variable input, const Shape& shape);
  void set(const SymbolValues& values);
  /// Cuts `view`, which holds `variable` at its capacity or at an earlier size, to the rows of this run.
  void cut_to_live(Variable variable, TensorView& view);

  /// The capacity of each symbol in this run, which is the key of its plan.
  const std::vector<int64_t>& capacities();
  SymbolValues named_capacities() const;

 private:
  struct Symbol {
    std::string name;
    bool exact = false;  // Spare elements would mix with real ones, as in an inner dimension or a sum.
    int64_t weight = 0;  // The elements that each unit of it adds to the graph: a measure of work.
    int64_t value = -1;
  };

  Symbol* find(std::string_view name);

  std::vector<Symbol> symbols_;
  std::vector<int64_t> capacities_;
};

}  // namespace weft
