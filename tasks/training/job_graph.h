// The graph of a job that classifies nodes, and its labelled nodes as examples.
#pragma once

#include "weft/formats/adjacency.h"
#include "weft/tasks/training/job_examples.h"

namespace weft {

class JobGraph {
 public:
  /// Reads the graph and the features; and the labels, if the splits are arrays and so have none of their own.
  JobGraph(const TrainingJob& job, const JobObserver& observer);

  int64_t feature_count() const { return features_.width(); }
  /// How many classes the array of labels has; 0 without one.
  int64_t classes() const;
  /// What a resume must find unchanged, by the key that sets it.
  const std::map<std::string, std::string>& recipe() const { return recipe_; }

  /// Puts the features where the model can gather them. It comes before `examples`.
  void place_features(const Model& model);
  /// The nodes in `records`, or else in the array of `source`. Their batches come with a sample of their neighbours.
  std::unique_ptr<Examples> examples(const DataSource& source, std::unique_ptr<Examples> records,
                                     const Model& model) const;

 private:
  const TrainingJob& job_;
  Tensor features_;
  Adjacency graph_;
  std::vector<int32_t> labels_;
  std::map<std::string, std::string> recipe_;
};

/// Throws unless the job has the keys of a graph exactly if its task reads one.
void require_graph_keys(const TrainingJob& job);

}  // namespace weft
