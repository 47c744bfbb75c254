// A model, loaded and ready for requests.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "weft/formats/safetensors.h"
#include "weft/graph/executor.h"
#include "weft/graph/plan_summary.h"
#include "weft/models/facts.h"
#include "weft/tasks/generation/options.h"
#include "weft/tasks/model_options.h"
#include "weft/tasks/requests.h"
#include "weft/tasks/save_options.h"

namespace weft {

class Adjacency;
class LoadedEngine;
class LoadedModel;
class Replicas;

using Prompts = ListOf<Prompt>;

/// A handle: copies share everything. Any number of threads may call it, and their requests then share batches.
/// Results are in the order of the inputs. What no input could satisfy throws; an input that fails alone has an `error`
/// in its result.
class Model {
 public:
  /// `name` is a hub id, a checkpoint folder, a `.pt` file of fairseq or OpenNMT-py, or `A:B` for an ensemble; with
  /// `random_weights`, a definition. It may also be an engine file, which has `forward` and no task.
  static Model load(const std::string& name, const ModelOptions& options = {});
  /// Reads only the tokenizer of such a model, and downloads no weights.
  static Tokenizer load_tokenizer(const std::string& name, const ModelOptions& options = {});

  /// f32 [inputs, width], on the host. It throws if any input fails, and logs how many were cut.
  Tensor embed(const Inputs& inputs, const EmbedOptions& options = {}) const;
  std::vector<Embedding> embed_each(const Inputs& inputs, const EmbedOptions& options = {}) const;

  std::vector<Classification> classify(const Inputs& inputs, const ClassifyOptions& options = {}) const;

  /// f32 scores [nodes, labels] for every node of `graph`, from `features` [nodes, width] and all of its neighbours.
  /// Either may be on the host or on the model's device. The scores are where the features are.
  Tensor classify_nodes(const Adjacency& graph, const Tensor& features, const NodeOptions& options = {}) const;

  /// How well each text answers `query`, by a cross-encoder. Inputs with `ids` hold the whole pair.
  std::vector<Relevance> rerank(const std::string& query, const Inputs& texts, const RerankOptions& options = {}) const;

  std::vector<Generation> generate(const Prompts& prompts, const GenerateOptions& options = {}) const;
  std::vector<Score> score(const Prompts& prompts, const ScoreOptions& options = {}) const;

  std::vector<int32_t> tokenize(std::string_view text) const { return tokenizer().encode(text).ids; }
  /// Read on first use. Throws if the model has none.
  const Tokenizer& tokenizer() const;
  bool has_tokenizer() const;

  /// Takes transformers' `input_ids`, `attention_mask`, `token_type_ids`, `decoder_input_ids`, `decoder_attention_mask`
  /// and `pixel_values`. Returns f32 `logits`, or `last_hidden_state` if there is no head, with
  /// zeros at masked positions. An engine takes the inputs of its graph, and returns its outputs.
  Tensors forward(const Tensors& inputs) const;

  /// Queues one batch as it is, and a copy of its `output` to the caller's memory: of `output_shape`, on the
  /// model's device, of any float type. The values are there after `wait`, and are not checked for being finite.
  void launch(const PackedBatch& batch, ModelOutput output, const TensorView& into) const;
  /// [tokens, width], or [sequences, labels] for the logits of a sequence or an image.
  Shape output_shape(const PackedBatch& batch, ModelOutput output) const;
  void wait() const { context().wait(); }

  const Facts& facts() const;
  const Context& context() const;
  DType dtype() const;
  /// How many devices it was loaded on. They share out requests; `context`, `launch` and `memory` are the first one's.
  int replicas() const;
  /// The parameters by name, as the checkpoint holds them; or, once trained, views of the Trainer's own.
  Tensors parameters() const;
  MemoryUse memory() const;
  /// The kernels and the memory plan of `forward` on `sequences` of `length` tokens, or on that many images.
  PlanSummary summarize(int64_t sequences, int64_t length) const;

  /// Writes a folder, whole or not at all, that `load` reads: the weights in f32, the definition, the config, the
  /// tokenizer and every other setting. transformers reads it too if it has the same model. Adapters are saved as PEFT
  /// saves them.
  void save(const std::filesystem::path& folder, const SaveOptions& options = {}) const;

  // For Weft's own tasks.
  explicit Model(std::shared_ptr<LoadedModel> loaded) : loaded_(std::move(loaded)) {}
  /// Throws for an engine.
  const std::shared_ptr<LoadedModel>& loaded() const;
  /// Null unless it is one.
  const std::shared_ptr<LoadedEngine>& engine() const { return engine_; }

 private:
  std::shared_ptr<LoadedModel> loaded_;
  std::shared_ptr<Replicas> replicas_;  // Null on one device.
  std::shared_ptr<LoadedEngine> engine_;
};

}  // namespace weft
