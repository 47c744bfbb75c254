// Runs one graph in every way that Weft can, against the reference.
#pragma once

#include "tests/random/graphs.h"

namespace weft::testing {

/// Compares runs with and without rewrites, with tuned and general kernels, in an arena full of NaN and in separate
/// allocations, for the first time and again. The gradients come from `gradients`, and from a Learner.
/// Returns false for a graph whose values leave the range of their types, which shows nothing.
bool compare_all_ways(const RandomGraph& drawn, const Context& tuned, const Context& general);

}  // namespace weft::testing
