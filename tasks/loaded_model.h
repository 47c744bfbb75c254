// What a Model is made of.
#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "weft/tasks/batcher.h"
#include "weft/tasks/generation/generator.h"
#include "weft/tasks/image_batchers.h"
#include "weft/tasks/lazy.h"
#include "weft/tasks/nodes/layerwise.h"
#include "weft/tasks/source.h"
#include "weft/tasks/weights_mutex.h"

namespace weft {

/// Loading maps the weights and no more. The rest is read or compiled when a task first needs it.
class LoadedModel {
 public:
  /// `make_network`, if given, takes the place of `Source::network`.
  LoadedModel(const std::string& name, const ModelOptions& options,
              const std::function<Network(Source&)>& make_network = {});

  const std::string& name() const { return name_; }
  const Context& context() const { return context_; }
  Executor& executor() const { return *executor_; }
  DType dtype() const { return dtype_; }

  // An ensemble answers with its first member's.
  const Source& source() const { return sources_.front(); }
  const Network& network() const { return *members_.front().network; }
  const Facts& facts() const { return facts_; }
  bool is_ensemble() const { return members_.size() > 1; }

  /// Nothing if the model has none.
  const std::optional<Tokenizer>& find_tokenizer();
  const Tokenizer& tokenizer();
  const ImageProcessor& image_processor();
  /// What the checkpoint's classifier applies to its logits.
  ScoreFunction score_function();
  Generator& generator();
  LayerwisePass& layerwise();

  /// The queue of the pass that `key` names. `readout` is used if that pass is new. Images have the size that
  /// the image processor gives them.
  Batcher& batcher(std::string_view key, const ForwardPass::Readout& readout, Padding padding = Padding::none);
  /// Logits are f32; hidden states are of the compute type.
  Batcher& batcher(ModelOutput output, Padding padding = Padding::none);
  /// The same for a caller's own pixels of `size`, by default the trained one; or else for text.
  std::shared_ptr<Batcher> batcher(ModelOutput output, const std::optional<ImageSize>& size);

  /// Lets the weights be replaced from now on, and drops the programs that took them for final.
  void expect_training();
  /// Changes to `adapted`, which has more parameters and the same facts, and drops the programs of the old network.
  void adapt(const Network& adapted);

  /// A request holds it shared from before it takes a batcher or the generator. It comes before the context's lock.
  WeightsMutex weights_mutex;
  std::atomic<bool> has_trainer = false;
  std::atomic<bool> base_was_trained = false;  ///< Its weights, adapters aside, may no longer be the checkpoint's.

 private:
  void drop_programs();
  ForwardPass::Readout readout_of(ModelOutput output) const;
  Batcher make_batcher(const ForwardPass::Readout& readout, Padding padding,
                       const std::optional<ImageSize>& size) const;

  std::string name_;
  int64_t batch_tokens_;
  Context context_;
  std::vector<Source> sources_;
  std::vector<GeneratorParts::Member> members_;
  Facts facts_;
  DType dtype_ = f32;
  std::shared_ptr<Executor> executor_;

  Lazy<std::optional<Tokenizer>> tokenizer_;
  Lazy<ImageProcessor> image_processor_;
  Lazy<ScoreFunction> score_function_;
  Lazy<Generator> generator_;
  Lazy<LayerwisePass> layerwise_;
  std::mutex batchers_mutex_;
  std::map<std::pair<std::string, Padding>, Lazy<Batcher>> batchers_;
  ImageBatchers image_batchers_;
};

}  // namespace weft
