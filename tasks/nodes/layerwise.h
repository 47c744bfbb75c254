// A graph network over every node of a graph, one layer at a time.
#pragma once

#include "weft/formats/adjacency.h"
#include "weft/graph/program.h"
#include "weft/models/network.h"
#include "weft/models/node_inputs.h"
#include "weft/tasks/requests.h"

namespace weft {

/// The network is cut at each attention. What lies between two cuts, a stage, works on each node by itself, and so runs
/// on batches of nodes and fills tables with a row for each. The next attention reads those tables where they are, so
/// no node is computed twice. Any number of threads may call it.
class LayerwisePass {
 public:
  LayerwisePass(const Network& network, DType dtype, std::shared_ptr<Executor> executor);

  /// f32 [nodes, labels], on the device of `features`. Throws if a logit is not finite.
  Tensor run(const Adjacency& graph, const Tensor& features, ScoreFunction function, int64_t batch_nodes);

 private:
  struct Cut {
    GraphAttentionCall call;
    AttendedNodes resumed;  ///< Inputs of the next stage.
  };
  class Run;

  /// Stage L ends at cut L, and the last with the scores. For a caller who holds the context's lock.
  Program& stage(size_t index, ScoreFunction function);

  std::shared_ptr<Executor> executor_;
  DType dtype_;
  Graph whole_;
  std::vector<Cut> cuts_;
  Variable logits_;
  std::map<std::pair<size_t, ScoreFunction>, Program> stages_;
};

}  // namespace weft
