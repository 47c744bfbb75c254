// What any graph should give, and how far rounding can take a result from that.
#pragma once

#include <gtest/gtest.h>

#include "weft/formats/safetensors.h"
#include "weft/graph/graph.h"

namespace weft::testing {

/// Runs a graph node by node on the CPU's general kernels: in float32, at the live sizes, each value in memory of its
/// own, with no rewrite and no plan.
///
/// How much a graph magnifies rounding depends on the graph, so the bound is measured. Further runs move every value by
/// up to twice the rounding error of its type, and a result may be twice as far off as the farthest of those runs.
class Reference {
 public:
  /// `graph` must outlive it.
  Reference(const Graph& graph, Tensors weights, Tensors inputs);

  /// Whether all values stay well within their types.
  bool is_in_range() const { return is_in_range_; }
  const Tensor& operator[](const std::string& output) const { return exact_.at(output); }

  ::testing::AssertionResult admits(const std::string& output, const Tensor& found);

 private:
  struct Distance {
    double length = 0, largest = 0;  // Of all differences, and of one.
  };

  static Distance distance(const Tensor& found, const Tensor& expected);
  /// Runs 2k - 1 and 2k move each value in opposite directions, so that one of them crosses any kink nearby.
  Tensors evaluate(int run);

  const Graph& graph_;
  Tensors weights_, inputs_, exact_;
  bool is_in_range_ = true;
  int runs_ = 0;
  std::map<std::string, Distance> spreads_;
};

/// A line for each node.
std::string listing(const Graph& graph);

}  // namespace weft::testing
