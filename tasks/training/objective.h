// What a Trainer minimizes: graphs with a loss, and the way to feed them a batch.
#pragma once

#include <compare>
#include <memory>

#include "weft/formats/sentence_transformer.h"
#include "weft/graph/program.h"
#include "weft/models/network.h"
#include "weft/tasks/training/options.h"

namespace weft {

/// The head that a task trains.
Head head_for(Task task);
/// Throws unless a network with these facts can learn the task.
void require_fit(Task task, const Facts& facts);

/// Which of an objective's graphs is meant.
struct Variant {
  bool training = true;              ///< With dropout and label smoothing.
  bool exposed = false;              ///< With the logits as an output, which then must be held whole.
  int64_t sequences = 2, group = 2;  ///< Of a graph whose shape depends on them.
  std::optional<ImageSize> image;    ///< By default the size that the model was trained on.

  auto operator<=>(const Variant&) const = default;  // NOLINT(modernize-use-nullptr): it misreads the `0`.
};

class Objective {
 public:
  /// Every graph's scalar output: the sum of its terms, each times the weight that `feed` is given.
  static constexpr std::string_view loss_output = "weighted loss";
  /// i32: for each of `labels()`, the class that the model chose.
  static constexpr std::string_view predictions_output = "predicted labels";

  Objective() = default;
  Objective(const Objective&) = delete;
  Objective& operator=(const Objective&) = delete;
  virtual ~Objective() = default;

  virtual Graph graph(const Variant& variant) const = 0;
  /// Throws unless its graphs can read the batch, and returns the variant that does.
  virtual Variant check(const Batch& batch, bool needs_labels) const = 0;
  /// Appends the inputs for a batch that has passed `check`. They last as long as it does, or until the next call.
  virtual void feed(const Batch& batch, float weight, std::vector<Feed>& feeds) = 0;
  /// Those of the batch that was fed last, ignored ones included.
  virtual std::span<const int32_t> labels() const { return {}; }
};

std::unique_ptr<Objective> model_objective(const Context& context, const Network& network,
                                           const SentenceTransformer& modules, Task task, DType dtype,
                                           const TrainOptions& options);
std::unique_ptr<Objective> graph_objective(const Graph& graph);

/// The graph's output of that name.
Variable output_named(const Graph& graph, std::string_view name);

}  // namespace weft
