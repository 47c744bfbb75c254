// One forward pass of a network over packed batches.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "weft/graph/program.h"
#include "weft/models/network.h"
#include "weft/tasks/requests.h"

namespace weft {

/// Throws unless a network with these facts can read the batch. The GPU checks nothing.
void validate(const PackedBatch& batch, const Facts& facts);

/// How much a batch, or one input, holds.
struct Extent {
  int64_t sequences = 0, tokens = 0, target_tokens = 0;
};

Extent extent_of(const PackedBatch& batch);

/// Nothing unless the shape is that of a batch of images.
std::optional<ImageSize> image_size_of(const Shape& pixels);
/// The facts to declare inputs by, for images of `size` if there is one.
Facts with_image_size(Facts facts, const std::optional<ImageSize>& size);

/// Declares what a network with these facts reads of a batch. Pixels of a 16-bit type are rounded by the host's
/// threads, and take half the time on the bus.
NetworkInputs add_inputs(Graph& graph, const Facts& facts, const Dim& sequences, DType pixel_type = f32);
/// Appends the values of those inputs. `zeros` stands in for type ids that the batch lacks.
void add_feeds(const PackedBatch& batch, bool with_type_ids, std::vector<int32_t>& zeros, std::vector<Feed>& feeds);

/// What some passes read beside a batch, for each sequence.
struct Margins {
  std::span<const int32_t> skipped;  ///< Leading tokens that `ForwardPass::skipping` leaves out.
  std::span<const int32_t> padding;  ///< Positions before its first token, under `Padding::left`.
};

enum class Padding { none, left };

/// A compiled program with one output, and the knowledge of how to feed it.
class ForwardPass {
 public:
  /// Makes the output, [rows, width], from the network's. `source` holds the sequences of its text, if it reads any.
  using Readout = std::function<Variable(const NetworkOutputs& outputs, const Sequences& source)>;

  /// `facts` are the network's, but for the size of the images that this pass reads.
  ForwardPass(const Network& network, const Facts& facts, DType dtype, std::shared_ptr<Executor> executor,
              const Readout& readout, Padding padding);

  /// For a readout: the sequences without their skipped tokens.
  static Sequences skipping(const Sequences& sequences);

  /// Queues a valid batch, for a caller who holds the context's lock. The result is on the device, and lasts until the
  /// executor's next launch.
  TensorView launch(const PackedBatch& batch, const Margins& margins = {});

  PlanSummary summarize(const Extent& extent);

  const Context& context() const { return program_.executor().context(); }
  DType dtype() const { return output_.dtype; }
  int64_t width() const { return output_.shape.width(); }
  /// The rows of the output.
  int64_t rows(const Extent& extent) const;
  /// The rows of the hidden states, which is what costs time and memory.
  int64_t tokens(const Extent& extent) const;

 private:
  Graph& build(Graph&& graph, const Network& network, const Facts& facts, DType dtype, const Readout& readout);

  Padding padding_;
  Type output_;
  int64_t tokens_per_image_ = 0;
  bool reads_type_ids_ = false, reads_spans_ = false;
  Program program_;

  // Kept between launches, under the context's lock.
  std::vector<Feed> feeds_;
  std::vector<int32_t> zeros_, spans_, positions_;
};

}  // namespace weft
