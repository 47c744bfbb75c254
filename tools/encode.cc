// `weft embed`, `weft classify` and `weft rerank`.
#include "weft/formats/npy.h"
#include "weft/tasks/choices.h"
#include "weft/tasks/nodes/classify_nodes.h"
#include "weft/tools/console.h"
#include "weft/tools/record_command.h"

namespace weft::tools {
namespace {

class EncoderCommand : public RecordCommand {
 protected:
  using RecordCommand::RecordCommand;

  size_t open() override {
    const bool on_gpu = loaded_.emplace(load()).context().device().is_cuda();
    // Several batches, so that reading overlaps running; but on the CPU few enough that answers keep coming.
    return model().replicas() * (on_gpu ? 16384 : 256) / (model().facts().image ? 8 : 1);
  }

  const Model& model() const { return loaded_.value(); }

  void add_max_length(int64_t& target) {
    add_count("--max-length", target, "The most tokens of an input; by default the model's limit");
  }

  void add_score_function(std::optional<ScoreFunction>& target) {
    add("--function-to-apply", "softmax|sigmoid|none", "What turns logits into scores; by default the checkpoint's",
        [&target](std::string_view text) { target = parse_score_function(text); });
  }

 private:
  std::optional<Model> loaded_;
};

class Embed : public EncoderCommand {
 public:
  Embed()
      : EncoderCommand("embed", "Prints a vector for each text or image",
                       "  weft embed sentence-transformers/all-MiniLM-L6-v2 \"A first text\" \"A second\"\n"
                       "  weft embed sentence-transformers/all-MiniLM-L6-v2 --input texts.txt --json\n"
                       "  weft embed google/vit-base-patch16-224 cat.jpg --normalize") {
    add_model();
    add_inputs("Texts, or image files");
    add_images_within();
    add_text_pair();
    add("--pooling", "mean|cls|max|last", "By default the model's own; or else mean for text, and cls for images",
        [&](std::string_view text) { options_.pooling = parse_pooling(text); });
    add("--normalize", options_.normalize, "Scales vectors to unit length; =false turns the model's own setting off");
    add("--prompt", options_.prompt, "Goes before each text");
    add("--prompt-name", options_.prompt_name, "One of the model's own prompts, such as query");
    add_max_length(options_.max_length);
    add_model_options();
  }

 private:
  std::vector<Answer> answer(std::span<Record> records) override {
    // On a GPU, printing the numbers takes about as long as finding them.
    std::vector<Answer> answers;
    for (Embedding& result : model().embed_each(to_inputs(records, model().facts()), options_)) {
      Answer& answer = answers.emplace_back(Answer{.error = result.error, .truncated = result.truncated});
      answer.write_line = [this, result = std::move(result)] {
        return line_for(
            result, [&] { return fmt::to_string(fmt::join(result.values, " ")); },
            [&](JsonLine& json) { json.add("embedding", result.values); });
      };
      if (!answer.error.empty()) answer.write_line = nullptr;
    }
    return answers;
  }

  EmbedOptions options_;
};

class Classify : public EncoderCommand {
 public:
  Classify()
      : EncoderCommand("classify", "Prints the labels of texts, pairs, tokens, images or nodes",
                       "  weft classify distilbert/distilbert-base-uncased-finetuned-sst-2-english \"A fine film\"\n"
                       "  weft classify dslim/bert-base-NER \"Ada lives in London\" --group-entities\n"
                       "  weft classify google/vit-base-patch16-224 cat.jpg --top-k 5 --json\n"
                       "  weft classify my-gat --graph edges.csv --features features.npy") {
    add_model();
    add_inputs("Texts, or image files");
    add_images_within();
    add_text_pair();
    add("--top-k", options_.top_k, "Labels to print, or 0 for all; by default 1, but in JSON all of a text or image");
    add_score_function(options_.function_to_apply);
    add("--logits", logits_, "Adds the raw logits to the JSON, in the order of the model's labels");
    add("--group-entities", options_.group_entities, "Joins tokens into entities by their B- and I- labels");
    add("--truncate", options_.truncate, "Cuts a long text whose tokens are labelled, in place of refusing it");
    add_max_length(options_.max_length);
    group("Graph");
    add_file("--graph", graph_, "Labels every node of these edges, a line each: .npy, .npz or CSV");
    add_file("--features", features_, "A row for each node; by default in the graph's .npz");
    add("--undirected", undirected_, "Each edge goes both ways");
    add_count("--batch-nodes", batch_nodes_, "How many nodes go through a layer together");
    add_model_options();
  }

  int run() override {
    if (graph_.empty()) {
      require_usage(features_.empty() && !undirected_ && !batch_nodes_,
                    "--features, --undirected and --batch-nodes need --graph");
      return EncoderCommand::run();
    }
    require_usage(!has_inputs(), "give a --graph or other inputs, not both");
    require_usage(!features_.empty() || may_hold_several_arrays(graph_), "--graph needs --features");
    open();
    const int threads = model_options_.threads;
    const Tensor features = read_node_features(features_.empty() ? graph_ : features_, threads);
    print_nodes(model().classify_nodes(read_graph(graph_, features.shape[0], undirected_, threads), features,
                                       {ScoreFunction::none, batch_nodes_}));
    return 0;
  }

 private:
  size_t open() override {
    require_usage(json_ || !logits_, "--logits needs --json; without it, --function-to-apply none prints logits");
    if (!json_ && !options_.top_k) options_.top_k = 1;
    return EncoderCommand::open();
  }

  static std::string_view text_of(const Span& span, std::string_view text) {
    return text.substr(span.begin, span.end - span.begin);
  }

  static std::string plain(const Classification& result, std::string_view text) {
    std::vector<std::string> fields;
    for (const Label& label : result.labels) {
      if (label.token && label.label == "O") continue;
      if (label.token) fields.push_back(label.span ? escape(text_of(*label.span, text)) : std::to_string(*label.token));
      fields.push_back(fmt::format("{}\t{:.6g}", escape(label.label), label.score));
    }
    return fmt::to_string(fmt::join(fields, "\t"));
  }

  void fill(const Classification& result, std::string_view text, JsonLine& json) const {
    const std::vector<uint32_t> places = character_places(text);
    std::vector<JsonLine> labels;
    for (const Label& label : result.labels) {
      JsonLine& entry = labels.emplace_back().add("label", label.label).add("score", label.score);
      if (label.token) entry.add("index", *label.token);
      if (const auto& span = label.span)
        entry.add("text", text_of(*span, text)).add("start", places[span->begin]).add("end", places[span->end]);
    }
    json.add("labels", labels);
    if (logits_) json.add("logits", result.logits);
  }

  std::vector<Answer> answer(std::span<Record> records) override {
    const Inputs inputs = to_inputs(records, model().facts());
    const auto results = model().classify(inputs, options_);
    return format(
        model().context().pool(), results, [&](size_t i) { return plain(results[i], inputs[i].text); },
        [&](size_t i, JsonLine& json) { fill(results[i], inputs[i].text, json); });
  }

  void print_nodes(const Tensor& logits) const {
    constexpr int64_t nodes_at_once = 8192;
    for (int64_t begin = 0; begin < logits.rows(); begin += nodes_at_once) {
      const int64_t end = std::min(begin + nodes_at_once, logits.rows());
      const auto results = label_rows(model(), logits.slice(0, begin, end), options_);
      const std::vector<Answer> answers = format(
          model().context().pool(), results, [&](size_t i) { return plain(results[i], ""); },
          [&](size_t i, JsonLine& json) { fill(results[i], "", json.add("node", begin + static_cast<int64_t>(i))); });
      std::string lines;
      for (const Answer& answer : answers) lines += answer.line + '\n';
      print(lines);
    }
  }

  ClassifyOptions options_;
  bool logits_ = false, undirected_ = false;
  std::filesystem::path graph_, features_;
  int64_t batch_nodes_ = 0;
};

class Rerank : public EncoderCommand {
 public:
  Rerank()
      : EncoderCommand("rerank", "Prints how well each text answers a query, by a cross-encoder",
                       "  weft rerank cross-encoder/ms-marco-MiniLM-L6-v2 \"Who wrote Emma?\" \"Jane Austen did\"\n"
                       "  weft rerank cross-encoder/ms-marco-MiniLM-L6-v2 \"Who wrote Emma?\" --input passages.txt") {
    add_model();
    add("query", query_, "What the texts should answer").required = true;
    add_inputs("Texts; their scores keep this order");
    add_score_function(options_.function_to_apply);
    add_max_length(options_.max_length);
    add_model_options();
  }

 private:
  std::vector<Answer> answer(std::span<Record> records) override {
    const auto results = model().rerank(query_, to_inputs(records, model().facts()), options_);
    return format(
        model().context().pool(), results, [&](size_t i) { return fmt::to_string(results[i].score); },
        [&](size_t i, JsonLine& json) { json.add("score", results[i].score); });
  }

  std::string query_;
  RerankOptions options_;
};

}  // namespace

std::unique_ptr<Command> make_embed() { return std::make_unique<Embed>(); }
std::unique_ptr<Command> make_classify() { return std::make_unique<Classify>(); }
std::unique_ptr<Command> make_rerank() { return std::make_unique<Rerank>(); }

}  // namespace weft::tools
