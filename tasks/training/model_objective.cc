// The loss of each task, over a model's network.
#include <algorithm>
#include <cmath>

#include "weft/formats/json.h"
#include "weft/models/node_inputs.h"
#include "weft/ops/ops.h"
#include "weft/tasks/embed.h"
#include "weft/tasks/nodes/feeder.h"
#include "weft/tasks/pass.h"
#include "weft/tasks/training/batch_inputs.h"
#include "weft/tasks/training/objective.h"

namespace weft {
namespace {

/// Scaled cosines [examples, candidates] of each group's first vector with all vectors that are not a first.
Variable similarities(Variable vectors, int64_t group, float factor) {
  std::vector<int32_t> anchors, candidates;
  for (int32_t row = 0; row < vectors.shape()[0].size; ++row) (row % group ? candidates : anchors).push_back(row);
  const Variable directions = unit_norm(vectors);
  const auto rows = [&](const std::vector<int32_t>& chosen) {
    return gather(directions, vectors.graph().constant(Tensor::from(chosen)));
  };
  return linear(scale(rows(anchors), factor), rows(candidates));
}

class ModelObjective : public Objective {
 public:
  ModelObjective(const Context& context, const Network& network, const SentenceTransformer& modules, Task task,
                 DType dtype, TrainOptions options)
      : network_(network),
        facts_(network_.facts()),
        subgraphs_(context, facts_),
        modules_(modules),
        task_(task),
        dtype_(dtype),
        options_(std::move(options)),
        regresses_(task == Task::classification && facts_.labels.size() == 1) {
    if (task == Task::embedding) {
      require(modules_.include_prompt || modules_.default_prompt.empty(),
              "training a model that pools without its prompt is not implemented");
      modules_.include_prompt = true;
    } else if (!facts_.labels.empty()) {
      const std::string usual = regresses_ ? "regression" : "single_label_classification";
      const std::string problem = field_or(network_.config(), "problem_type", usual);
      require(problem == usual, "training a head of {} labels for {} is not implemented", facts_.labels.size(),
              problem);
    }
    for (const char* key : {"encoder_layerdrop", "decoder_layerdrop", "drop_path_rate"})
      require(options_.dropout || field_or(network_.config(), key, 0.0) == 0,
              "the config's {} is not implemented; set `dropout` to train with that rate alone", key);
    require(!regresses_ || options_.label_smoothing_factor == 0, "regression has no labels to smooth");
    require(!facts_.has_crf || options_.label_smoothing_factor == 0, "a CRF's labels cannot be smoothed");
  }

  Graph graph(const Variant& variant) const override {
    Graph graph;
    const bool embeds = task_ == Task::embedding;
    NetworkInputs inputs = add_inputs(graph, with_image_size(facts_, variant.image),
                                      embeds ? Dim(variant.sequences) : symbol("sequences"), dtype_);
    inputs.nodes = &sampled_nodes();
    inputs.training = variant.training;
    inputs.dropout = options_.dropout;
    if (task_ == Task::masked_lm) inputs.head_rows = graph.input("rows", i32, {symbol("labels")});
    const NetworkOutputs outputs = network_.build(graph, dtype_, inputs);

    Variable logits = outputs.logits;
    if (embeds) {
      const Variable vectors = embedding(outputs, inputs.source.sequences, facts_, modules_, {});
      if (variant.exposed) graph.output("embeddings", vectors);
      logits = similarities(vectors, variant.group, options_.similarity_scale);
    }
    if (variant.exposed) graph.output("logits", cast(logits, f32));
    const Variable loss = uses_crf() ? add_path_loss(outputs, variant) : add_loss(logits, variant);
    graph.output(std::string(loss_output), loss);
    if (variant.exposed) graph.output("loss", loss);
    return graph;
  }

  Variant check(const Batch& batch, bool needs_labels) const override {
    require(batch.tensors.empty(), "a model reads the batch's ids or pixels, and not its `tensors`");
    facts_.graph ? subgraphs_.check(batch.subgraph.get()) : validate(inputs_of(batch), facts_);
    const int64_t sequences = facts_.graph ? labelled_rows(batch) : extent_of(inputs_of(batch)).sequences;
    require(sequences > 0, "the batch is empty");
    require(task_ != Task::seq2seq || !batch.target_lengths.empty(), "the batch has no targets");
    require(regresses_ || batch.scores.empty(), "scores are for a classifier with one label");
    std::optional<ImageSize> image = image_size_of(batch.pixels.shape);
    if (image == facts_.image) image.reset();
    if (task_ == Task::embedding) {
      require(batch.group >= 2 && sequences % batch.group == 0 && batch.labels.empty(),
              "embedding needs groups of 2 or more sequences and no labels, but the batch has {} in groups of {}",
              sequences, batch.group);
      return {.sequences = sequences, .group = batch.group, .image = image};
    }
    require(batch.group == 0, "groups are for embedding, not for {}", task_);
    if (needs_labels || task_ == Task::masked_lm || !batch.labels.empty() || !batch.scores.empty()) check_labels(batch);
    return {.image = image};
  }

  void feed(const Batch& batch, float weight, std::vector<Feed>& feeds) override {
    PackedBatch inputs = inputs_of(batch);
    if (facts_.shifted_source_start && batch.target_ids.empty()) shift_source(inputs);
    facts_.graph ? subgraphs_.feed(*batch.subgraph, feeds) : add_feeds(inputs, facts_.type_count > 0, zeros_, feeds);

    choose_labels(batch);
    weights_.resize(labels_.size());
    classes_.resize(labels_.size());
    for (size_t i = 0; i < labels_.size(); ++i) {
      weights_[i] = labels_[i] == ignored_label ? 0 : weight;
      classes_[i] = std::max(labels_[i], 0);
    }
    if (uses_crf()) weights_.assign(batch.lengths.size(), weight);
    feeds.push_back({"weights", view_of(weights_)});
    feeds.push_back({"labels", view_of(uses_crf() ? labels_ : classes_)});
    if (regresses_) feeds.push_back({"scores", batch.scores.empty() ? view_of(weights_) : view_of(batch.scores)});
    if (task_ == Task::masked_lm) feeds.push_back({"rows", view_of(rows_)});
  }

  std::span<const int32_t> labels() const override { return labels_; }

 private:
  bool uses_crf() const { return facts_.has_crf && task_ == Task::token_classification; }

  /// Each sequence has the weight of one label, so that the loss is a mean over the labels here too.
  static Variable add_path_loss(const NetworkOutputs& outputs, const Variant& variant) {
    const Variable logits = outputs.logits;
    const Crf& crf = outputs.crf.value();
    Graph& graph = logits.graph();
    if (!variant.training) graph.output(std::string(predictions_output), crf_decode(logits, crf, outputs.sequences));
    const Variable losses = crf_loss(logits, crf, outputs.sequences, graph.input("labels", i32, {logits.shape()[0]}));
    return sum(losses * graph.input("weights", f32, losses.shape()));
  }

  Variable add_loss(Variable logits, const Variant& variant) const {
    Graph& graph = logits.graph();
    const Dims rows = {logits.shape()[0]};
    const Variable weights = graph.input("weights", f32, rows);
    if (regresses_) {
      const Variable error = reshape(cast(logits, f32), rows) + scale(graph.input("scores", f32, rows), -1);
      return sum(error * error * weights);
    }
    const CrossEntropy result = cross_entropy(logits, graph.input("labels", i32, rows), weights,
                                              variant.training ? options_.label_smoothing_factor : 0);
    if (!variant.training) graph.output(std::string(predictions_output), result.predictions);
    return result.loss;
  }

  int64_t labelled_rows(const Batch& batch) const {
    if (facts_.graph) return batch.subgraph->layers.back().targets();
    const Extent extent = extent_of(inputs_of(batch));
    if (task_ == Task::classification || task_ == Task::image_classification) return extent.sequences;
    return task_ == Task::seq2seq ? extent.target_tokens : extent.tokens;
  }

  void check_labels(const Batch& batch) const {
    const int64_t rows = labelled_rows(batch);
    if (regresses_) {
      require(std::ssize(batch.scores) == rows && batch.labels.empty(),
              "regression needs no labels, and a score for each of {} sequences, but has {}", rows,
              batch.scores.size());
      for (const float score : batch.scores) require(std::isfinite(score), "a score is {}", score);
      return;
    }
    require(std::ssize(batch.labels) == rows, "the batch has {} labels, but {} needs {}", batch.labels.size(), task_,
            rows);
    const int64_t classes = !facts_.labels.empty()   ? std::ssize(facts_.labels)
                            : task_ == Task::seq2seq ? facts_.target_vocabulary_size
                                                     : facts_.vocabulary_size;
    for (const int32_t label : batch.labels)
      if ((label < 0 || label >= classes) && label != ignored_label)
        fail("the label {} is not among the model's, 0 to {}", label, classes - 1);
  }

  /// Sets `labels_` to one for each row of logits.
  void choose_labels(const Batch& batch) {
    labels_.clear();
    if (task_ == Task::embedding) {
      for (int64_t i = 0; i < batch.label_count(); ++i) labels_.push_back(i * (batch.group - 1));
    } else if (task_ == Task::masked_lm) {
      rows_.clear();
      for (int32_t row = 0; row < std::ssize(batch.labels); ++row) {
        if (batch.labels[row] == ignored_label) continue;
        rows_.push_back(row);
        labels_.push_back(batch.labels[row]);
      }
    } else if (batch.labels.empty()) {
      labels_.resize(labelled_rows(batch), batch.scores.empty() ? ignored_label : 0);
    } else {
      labels_ = batch.labels;
    }
  }

  void shift_source(PackedBatch& inputs) {
    shifted_.resize(inputs.ids.size());
    std::ranges::copy(inputs.ids.first(inputs.ids.size() - 1), shifted_.begin() + 1);
    for (int64_t begin = 0; const int32_t length : inputs.lengths)
      shifted_[std::exchange(begin, begin + length)] = *facts_.shifted_source_start;
    inputs.target_ids = shifted_;
    inputs.target_lengths = inputs.lengths;
  }

  const Network network_;
  const Facts& facts_;
  SubgraphFeeder subgraphs_;
  SentenceTransformer modules_;
  Task task_;
  DType dtype_;
  TrainOptions options_;
  bool regresses_;

  // What the latest feeds point to.
  std::vector<int32_t> labels_, classes_, rows_, zeros_, shifted_;
  std::vector<float> weights_;
};

}  // namespace

Head head_for(Task task) {
  switch (task) {
    case Task::causal_lm:
    case Task::seq2seq: return Head::language_model;
    case Task::masked_lm: return Head::masked_lm;
    case Task::classification: return Head::sequence_classifier;
    case Task::token_classification: return Head::token_classifier;
    case Task::image_classification: return Head::image_classifier;
    case Task::node_classification: return Head::node_classifier;
    case Task::embedding: break;
  }
  return Head::none;
}

void require_fit(Task task, const Facts& facts) {
  require(!facts.graph || task == Task::node_classification, "a graph network learns node-classification, not {}",
          task);
  if (task == Task::embedding) return;
  require(facts.head == head_for(task), "{} needs a {} head, but the model's is {}; `starting_model` gives it one",
          task, head_for(task), facts.head);
  const Structure needed = task == Task::seq2seq ? Structure::encoder_decoder : Structure::decoder;
  require(facts.head != Head::language_model || facts.structure == needed, "{} trains a {}, but the model is a {}",
          task, needed, facts.structure);
  require(facts.labels.size() != 1 || task == Task::classification, "{} needs two or more labels", task);
}

std::unique_ptr<Objective> model_objective(const Context& context, const Network& network,
                                           const SentenceTransformer& modules, Task task, DType dtype,
                                           const TrainOptions& options) {
  return std::make_unique<ModelObjective>(context, network, modules, task, dtype, options);
}

}  // namespace weft
