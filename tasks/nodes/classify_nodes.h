// What other tasks and the command need of graph networks.
#pragma once

#include "weft/tasks/model.h"

namespace weft {

/// The plan of one pass over a graph of `nodes` nodes with `degree` neighbours each.
PlanSummary summarize_nodes(LoadedModel& model, int64_t nodes, int64_t degree);

/// The labels of each row of `logits` [rows, labels], as `classify` gives those of a text.
std::vector<Classification> label_rows(const Model& model, const Tensor& logits, const ClassifyOptions& options);

}  // namespace weft
