// A folder with a definition.yaml or a config.json. A model that is small is also run, with random weights.
#include <weft/formats/adjacency.h>
#include <weft/formats/json.h>
#include <weft/models/assembler.h>
#include <weft/models/config.h>
#include <weft/weft.h>

#include "tests/fuzz/splice.h"

namespace weft::fuzzing {
namespace {

namespace fs = std::filesystem;

/// With the files of `samples`, they use every layer. Any line of one may go into another.
constexpr std::array small_definitions = {
    R"(config: {width: 4, sizes: [2, 6], names: {a: up}, rope: {rope_type: yarn, factor: 2}}
let: {twice: 2 * $width, half: "$sizes[0] if not $width < 3 and true else 1"}
defaults: {linear: {init: 0.5}}
layers:
  mlp(size, act=gelu): [linear: {name: $names.a + _x, size: $size // 1}, activation: $act, linear: {name: down, size: $width}]
model:
  - embedding: {name: words, count: 7, size: $width, padding: -1}
  - sinusoids: {count: 9, offset: 1, base: 100, endpoint: true}
  - keep: {as: bias, layers: {distance_buckets: {name: far, count: 4, reach: 3, heads: 2, causal: true}}}
  - attention: {heads: 2, causal: true, query: {rotary: {head_size: 2, count: 9, scaling: $rope}}, key: [], value: [], distance_bias: {use: bias}}
  - repeat: {name: h, times: $half, layers: [residual: [rms_norm: n, mlp: $twice + $index]]}
  - concat: &both [[], scale: 2 ** -$half]
  - add: *both
  - chunk: {part: 1, of: 2}
  - attention: {heads: 1, kind: causal-linear, query: [], key: [], value: []}
heads:
  ForCausalLM: {language_model: [linear: {name: out, size: 7, bias: false, tied: words}]}
)",
    R"(model:
  - features: {name: in, count: 3, size: 12}
  - embedding: {name: types, count: 2, of: type_ids}
  - positions: {name: places, count: 8, stored: batch}
  - attention: {heads: 2, kind: improved-clustered, clusters: 2, top_k: 2, bits: 7, iterations: 2}
  - multiply: [[], constant: {values: [1, 2, 3, 4]}]
  - layer_scale: {name: gain, init: 2}
  - bias: {name: shift, stored: row}
  - layer_norm: {name: norm, eps: 0.1}
  - dropout: 0.5
heads:
  ForTokenClassification: {token_classifier: [linear: {name: tags, size: 3}, crf: crf]}
)",
    R"(model:
  - patches: {name: cut, image: [4, 6], patch: 2, channels: 1, size: 4}
  - class_token: {name: first, count: 2}
  - positions: {name: where}
heads:
  ForImageClassification: {image_classifier: [pool_patches, linear: {name: labels, size: 2}]}
)",
    R"(model:
  - node_features: 3
  - graph_attention: {name: near, size: 2, heads: 2, residual: identity}
  - average_heads: 2
heads:
  ForNodeClassification: {node_classifier: [graph_attention: {name: last, size: 2, concat: false, self_loops: false}]}
)",
    R"(encoder:
  - embedding: {name: source, count: 5, size: 2}
  - positions: {name: order, count: 9, offset: 2, skip: 1}
decoder:
  - embedding: {name: target, count: 6, size: 2}
  - attention: {heads: 1, cross: true, query: [], key: {linear: k}, value: []}
heads:
  ForConditionalGeneration, Other: {language_model: [linear: {name: next, size: 6}]}
  ForSequenceClassification: {shifted_source_start: 2, closing_id: 1, sequence_classifier: [pool: last]}
)"};

constexpr std::array samples = {"models/bart-sequence",     "models/bert-token",  "models/dinov2-odd-gated",
                                "models/distilbert-masked", "models/fsmt-odd",    "models/gpt2-odd",
                                "models/internvit-odd-rms", "models/llama-odd",   "models/marian-odd",
                                "models/mpnet-sequence",    "models/pre-norm",    "models/qwen2-yarn",
                                "models/roberta-masked",    "models/t5-odd-flan", "models/vit-odd",
                                "vision/convolutional",     "vision/internvl"};

/// Assembles the model, which takes no memory for weights.
bool is_small(const fs::path& folder) {
  const Json stored = exists(folder / "config.json") ? read_json(folder / "config.json") : Json::object();
  const fs::path own = folder / "definition.yaml";
  Blueprint blueprint{exists(own) ? Definition::read(own, folder)
                                  : Definition::built_in(field<std::string>(stored, "model_type"))};
  const Definition& definition = blueprint.definition;
  blueprint.variables = std::make_shared<Json>(resolve_variables(definition, merge_config(definition, stored, {})));
  const auto architectures = field_or(stored, "architectures", std::vector<std::string>());
  blueprint.head = choose_head(definition, architectures.empty() ? "" : architectures[0], false);
  blueprint.has_decoder = true;
  const Survey found = survey(blueprint);
  const Facts& facts = found.facts;
  double values = facts.graph ? static_cast<double>(facts.graph->features) : 0;
  if (facts.image) values += 10 * static_cast<double>(facts.image->channels * facts.image->height * facts.image->width);
  for (const Parameter& parameter : found.parameters) values += 1000 + static_cast<double>(parameter.shape.elements());
  return values < 2e5;
}

template <class Value>
Tensor filled(const Shape& shape, Value value) {
  return Tensor::from(std::vector(shape.elements(), value)).reshape(shape);
}

void run(const Model& model) {
  const Facts& facts = model.facts();
  if (facts.graph) {
    const std::vector<int32_t> sources = {0, 1, 2}, targets = {1, 2, 1};
    const Tensor scores =
        model.classify_nodes(Adjacency::from_edges(4, sources, targets), filled({4, facts.graph->features}, 1.0f));
    return expect(scores.shape == Shape{4, std::ssize(facts.labels)}, "each node has a score for each label");
  }
  if (const auto& image = facts.image) {
    for (const int64_t more : {0, 2})
      model.forward({{"pixel_values", filled({2, image->channels, image->height + more, image->width}, 0.5f)}});
    return;
  }
  if (facts.feature_count) {
    const Input input{.features = std::vector(3, std::vector(facts.feature_count, 0.5f))};
    if (facts.labels.empty())
      model.embed({input});
    else
      model.classify({input});
    return;
  }
  const auto last = static_cast<int32_t>(facts.vocabulary_size - 1);
  Tensors inputs = {{"input_ids", filled({2, 3}, facts.closing_id.value_or(last))}};
  if (facts.structure == Structure::encoder_decoder && !facts.shifted_source_start)
    inputs["decoder_input_ids"] = filled({2, 2}, static_cast<int32_t>(facts.target_vocabulary_size - 1));
  expect(model.forward(inputs).begin()->second.shape[0] == 2, "each sequence has a result");
  if (facts.head == Head::language_model) model.generate({Prompt{.ids = std::vector{last, 0}}}, {.max_new_tokens = 2});
}

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> seeds;
  for (const char* text : small_definitions) {
    seeds.push_back(pack("definition.yaml", text) + pack("config.json", R"({"decoder_start_token_id": 0})"));
    seeds.push_back(pack("definition.yaml", "extends: base.yaml\nconfig: {width: 2}\nsupports: {a: [1, 2]}\n") +
                    pack("base.yaml", text));
  }
  for (const char* sample : samples) {
    const fs::path folder = fs::path("tests/data") / sample;
    const Json config = read_json(folder / "config.json");
    const std::string packed = pack("config.json", config.dump(0));
    const auto built_in = built_in_texts().find(field_or<std::string>(config, "model_type", ""));
    const bool has_own = built_in == built_in_texts().end() || exists(folder / "definition.yaml");
    seeds.push_back(packed + pack("definition.yaml",
                                  has_own ? content_of(folder / "definition.yaml") : std::string(built_in->second)));
    if (!has_own) seeds.push_back(packed);
  }
  return seeds;
}

void try_input(std::string_view input) {
  const fs::path& folder = unpack(input);
  if (!is_small(folder)) return;
  run(Model::load(folder, {.device = "cpu", .threads = 1, .random_weights = true, .memory_limit = 4 << 20}));
}

}  // namespace weft::fuzzing

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* bytes, size_t size, size_t max_size, unsigned seed) {
  return weft::fuzzing::splice(bytes, size, max_size, seed);
}
