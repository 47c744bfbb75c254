// The language of definitions: what it computes, and how it reports mistakes.
#include "weft/models/definition.h"

#include <random>

#include "tests/models/forward.h"
#include "tests/support/errors.h"
#include "tests/support/scratch.h"
#include "weft/formats/json.h"
#include "weft/formats/mapped_file.h"
#include "weft/models/assembler.h"
#include "weft/models/config.h"
#include "weft/models/layers/layers.h"

namespace weft::testing {
namespace {

Json value_of(std::string_view text) {
  const Json variables = parse_json(R"({"n": 6, "none": null, "zero": 0, "no": false, "map": {"a-b": [3, 4]}})");
  return Expression(text).evaluate([&](const std::string& name) { return variables.at(name); });
}

TEST(Expression, ComputesAsPythonWould) {
  const std::vector<std::pair<std::string, Json>> cases = {{"1 + 2 * $n - 3", 10},
                                                           {"$n - 2 - 1", 3},
                                                           {"$n / 4", 1.5},
                                                           {"$n // 2 * 5", 15},
                                                           {"2 ** 3 ** 2", 512},
                                                           {"-2 ** 2", -4},
                                                           {"4 ** -0.5 * 3", 1.5},
                                                           {"(1+$n)*1e-1 > 0.6", true},
                                                           {"not $no and $n <= 6", true},
                                                           {"not $n == 6", false},
                                                           {"$n if $no else a.b if $n != 5 else 0", "a.b"},
                                                           {"order if $no", nullptr},
                                                           {"$none or $no or $n", 6},
                                                           {"$zero or 1", 0},
                                                           {"$map['a-b'][1]", 4},
                                                           {"$map.c.d or notable", "notable"},
                                                           {"a + .b + '-c'", "a.b-c"},
                                                           {"1 / $zero if $no else 2", 2}};
  for (const auto& [text, expected] : cases) EXPECT_EQ(value_of(text), expected) << text;
  EXPECT_TRUE(value_of("$n / 2").is_number_integer());
}

TEST(Expression, SaysWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases = {{"$n +", "expected a value at the end"},
                                                                  {"($n", "expected ')'"},
                                                                  {"$n $n", "expected an operator"},
                                                                  {"$", "expected a name"},
                                                                  {"'a", "closing quote"},
                                                                  {"$n * n", "expected a number"},
                                                                  {"1 if $n", "true or false"},
                                                                  {"$n / $zero", "not finite"},
                                                                  {"$n // 4", "6 is not a multiple of 4"},
                                                                  {std::string(9999, '('), "at most 500"}};
  for (const auto& entry : cases) EXPECT_THAT([&] { value_of(entry.first); }, fails_with(entry.second)) << entry.first;
}

class Definitions : public ::testing::Test {
 protected:
  Network make(const std::string& text) const { return Network::random(scratch_.write("my.yaml", text)); }

  /// A model whose second layer, on line 3, is the first of `rest`.
  static std::string after_embedding(const std::string& rest) {
    return "model:\n  - embedding: {name: words, count: 11, size: 8}\n" + rest;
  }

  const Tensors batch_ = {{"ids", Tensor::from(std::vector<int32_t>{3, 1, 4, 1, 5})},
                          {"lengths", Tensor::from(std::vector<int32_t>{2, 3})}};
  Scratch scratch_;
};

TEST_F(Definitions, BuiltInsHaveTheSizesOfTheirPapersOrOfTransformersDefaults) {
  const auto parameter_count = [](const std::string& model_type) {
    Blueprint blueprint{.definition = Definition::built_in(model_type), .has_decoder = true};
    const Json config = merge_config(blueprint.definition, Json::object(), {});
    blueprint.variables = std::make_shared<Json>(resolve_variables(blueprint.definition, config));
    std::map<std::string, int64_t> sizes;
    for (const Parameter& parameter : survey(blueprint).parameters)
      sizes[parameter.tied_to.empty() ? parameter.name : parameter.tied_to] = parameter.shape.elements();
    int64_t total = 0;
    for (const auto& [name, size] : sizes) total += size;
    return total;
  };
  // From tests/reference/model_sizes.py.
  const Json expected = read_json("tests/data/model_sizes.json");
  for (const std::string& model_type : built_in_definitions())
    EXPECT_EQ(parameter_count(model_type), expected.at(model_type)) << model_type;
}

TEST_F(Definitions, CompositesTakeArgumentsDefaultsAndConditions) {
  const Network network = make(after_embedding(R"(
  - repeat: {name: h, times: $depth, layers: [widen: $index + 1]}
  - widen: {name: last, by: 2, bias: true}
  - linear: {name: never, if: $depth > 2}
config: {depth: 2, unit: 4}
let: {unit: 2 * $unit}
layers:
  widen(by, bias=false): {linear: {size: $by * $unit, bias: $bias}}
)"));
  std::vector<std::string> described;
  for (const Parameter& parameter : network.parameters())
    described.push_back(fmt::format("{} {}", parameter.name, fmt::join(parameter.shape, "x")));
  EXPECT_THAT(described, ::testing::ElementsAre("words.weight 11x8", "h.0.weight 8x8", "h.1.weight 16x8",
                                                "last.weight 16x16", "last.bias 16"));
  EXPECT_EQ(network.facts().model_type, "my");
}

TEST_F(Definitions, NamedValuesAndBranchesComputeWhatTheySay) {
  const std::vector<float> x = forward(make(after_embedding("")), batch_);
  std::vector<float> expected;
  for (const float value : x) expected.push_back(3 * value * std::tanh(3 * value) + value);
  const Network network = make(after_embedding(R"(
  - keep: first
  - residual: [scale: 2, dropout: 0.5]
  - multiply: [[], activation: tanh, scale: {by: 0, if: false}]
  - add: [[], use: first]
)"));
  EXPECT_LE(relative_error(forward(network, batch_), expected), 1e-6);
}

TEST_F(Definitions, InterleavedSinusoidsAreThoseOfThePaper) {
  const auto output =
      forward(make(after_embedding("  - scale: 0\n  - sinusoids: {count: 3, interleaved: true}")), batch_);
  for (int pair = 0; pair < 4; ++pair) {
    EXPECT_NEAR(output[4 * 8 + 2 * pair], std::sin(2 / std::pow(10, pair)), 1e-6);
    EXPECT_NEAR(output[4 * 8 + 2 * pair + 1], std::cos(2 / std::pow(10, pair)), 1e-6);
  }
}

TEST_F(Definitions, ExtendFilesBesideThem) {
  scratch_.write("base.yaml",
                 after_embedding("  - top\nconfig: {a: 3, b: 4}\nlayers: {top: {linear: {name: top, size: 2}}}"));
  const Network network =
      make("extends: base.yaml\nconfig: {b: 5}\nlayers:\n  top(c=1): {linear: {name: top, size: $a * $b * $c}}");
  EXPECT_EQ(network.facts().width, 15);
}

TEST_F(Definitions, MistakesAreReportedWithFileLineAndSpelling) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"  - liner: a", "my.yaml:3: there is no layer 'liner'; did you mean 'linear'?"},
      {"  - linear:\n      name: a\n      sise: 3", "my.yaml:5: linear has no key 'sise'; did you mean 'size'?"},
      {"  - linear: {name: a, if: false, size: $widht}\nconfig: {width: 3}",
       "my.yaml:3: $widht is not defined; did you mean 'width'?"},
      {"  - linear: {size: 1, size: 2}", "my.yaml:3: the key 'size' is repeated"},
      {"  - linear:\n    size: 2", "my.yaml:3: expected one layer"},
      {"  - linear: {name: a, size: 2.5}", "my.yaml:3: a: linear: size: expected an integer"},
      {"  - linear: {name: a, stored: inout}", "did you mean 'in_out'?"},
      {"  - linear: {size: 3 * * $a}", "my.yaml:3: 3 * * $a: expected a value"},
      {"  - repeat:\n      name: h\n      times: 2\n      layers:\n        - residual: [linear: {size: 3}]",
       "my.yaml:7: h.0: add:"},
      {"  - attention: {heads: 2}", "rows of 8 are not queries"},
      {"  - attention: {heads: 2, cross: true}", "belongs in a decoder"},
      {"  - use: frist", "nothing is kept as 'frist'"},
      {"  - dropout: 1.5", "below 1"},
      {"  - linear: {name: a, size: 5, tied: words}", "'words.weight' is declared as both"},
      {"  - top\nlayers: {top(a): []}", "my.yaml:3: top needs 'a'"},
      {"  - top\nlayers: {top: top}", "does one use itself?"},
      {"  - repeat: {times: 999, layers: {repeat: {times: 999, layers: dropout}}}", "more than 100000 layers"},
      {"  - &loop [*loop]", "cannot stand within its own value"},
      {"  - " + std::string(50, '[') + std::string(50, ']'), "nest more than 40 deep"},
      {"---\nconfig: {a: 1}", "my.yaml:3: the document has ended"},
      {"config: {<<: {a: 1}}", "the merge key << is not supported"},
      {"  - linear: caf\xE9", "my.yaml:3: the text is not valid UTF-8"},
      {"  - linear\n  - linear", "my.yaml:4: 'weight' is a parameter of the layer at"},
      {"  - linear: {name: a, size: 11, tied: b}\n  - linear: {name: c, size: 8}\n  - linear: {name: b, size: 11, "
       "tied: words}",
       "'a.weight' is tied to 'b.weight', which is itself tied"},
      {"  - pool: mean", "not a row for each token"},
      {"  - features: {name: real, count: 2, size: 8}", "one kind of input"},
      {"  - scale: 1e300", "scale: by is 1e+300, beyond float32"},
      {"  - layer_norm: {name: a, eps: 1e-300}", "above 0 as a float32"},
      {"  - rotary: {head_size: 8, count: 9, scaling: {type: linear, factor: 1e-300}}", "not finite"},
      {"  - repeat: {times: 60, layers: {concat: [[], []]}}", "a size may be at most 2147483647"},
      {"  - [", "my.yaml:"},
      {"modle: []", "my.yaml:3: a definition has no key 'modle'; did you mean 'model'?"},
      {"version: 2", "reads version 1"},
      {"let: {a: $b, b: $a}", "$a depends on itself"},
      {"defaults: {layer_norm: {esp: 1}}", "my.yaml:3: layer_norm has no key 'esp'"},
      {"decoder: []", "either a 'model', or"},
      {"extends: my.yaml", "more than 32 deep"},
      {"extends: ../my.yaml", "a file in the same folder"},
      {"heads: {A: {sequence_classifier: [linear: a]}}", "a sequence_classifier gives logits of shape"},
      {"  - linear: {name: a, size: 24}\n  - attention: 2\nheads: {A: {language_model: []}}", "`causal: true`"},
  };
  for (const auto& entry : cases)
    EXPECT_THAT([&] { make(after_embedding(entry.first)); }, fails_with(entry.second)) << entry.first;
  EXPECT_THAT([&] { make("model: [linear: a]"); }, fails_with("linear has no input"));
  EXPECT_THAT([&] { make("model: [constant: {values: [[1]]}]"); }, fails_with("not a row for each token"));
  EXPECT_THAT([&] { make(","); }, fails_with("my.yaml:1"));
  EXPECT_THAT([&] { make(""); }, fails_with("my.yaml"));
}

TEST_F(Definitions, AliasesCannotMultiplyWithoutBound) {
  std::string text = "config:\n  a0: &a0 [1, 1]\n";
  for (int i = 1; i < 30; ++i) text += fmt::format("  a{0}: &a{0} [*a{1}, *a{1}]\n", i, i - 1);
  EXPECT_THAT([&] { make(text); }, fails_with("more than 20000 values"));
}

TEST_F(Definitions, ValuesCannotMultiplyWithoutBound) {
  const auto listed = [](std::string_view item, int count) {
    return fmt::format("[{}]", fmt::join(std::vector(count, item), ", "));
  };
  const std::string word(1000, 'a'), words = listed(word, 100);
  std::string names;
  for (int i = 0; i < 99; ++i) names += fmt::format("h{}, ", i);
  const std::string cases[] = {
      fmt::format("  - {}\ndefaults: {{constant: {{values: {}}}}}", listed("constant", 99), words),
      fmt::format("heads: {{'{}last': {{masked_lm: {}}}}}", names, words),
      fmt::format("  - grow: {}\nlayers:\n  grow(x): {{grow: {{x: {}}}}}", word, listed("$x", 50)),
      fmt::format("let: {{a: {}, b: {}}}", words, listed("$a", 2000))};
  for (const std::string& text : cases)
    EXPECT_THAT([&] { make(after_embedding(text)); }, fails_with("my.yaml:", "with each use of one counted"));
  EXPECT_THAT([&] { make(after_embedding("  - nest: 1\nlayers:\n  nest(x): {nest: {x: [[[$x]]]}}")); },
              fails_with("nested more than 100 deep"));
}

TEST_F(Definitions, TakeYamlsOtherSpellingsOfValues) {
  const Network network = make(after_embedding(
      "  - linear: {name: a, size: +3, bias: $bias or FALSE}\n  - linear: {name: b, if: True}\nconfig: {bias: False}"));
  EXPECT_EQ(network.parameters().size(), 4);
  EXPECT_EQ(network.facts().width, 3);
}

TEST_F(Definitions, NothingReachesAcrossAGraphLayer) {
  for (const std::string layer : {"residual: [hop]", "add: [[], hop]", "concat: [hop, []]"})
    EXPECT_THAT(
        [&] { make("layers: {hop: {graph_attention: {name: a, size: 4}}}\nmodel: [node_features: 4, " + layer + "]"); },
        fails_with("my.yaml:2:", "cannot reach across `graph_attention`"));
}

TEST_F(Definitions, DamagedOnesLoadOrFailWithOneLine) {
  const NetworkOptions small = {
      .config = {{"vocab_size", "9"}, {"d_model", "8"}, {"d_kv", "2"}, {"d_ff", "8"}, {"num_layers", "1"}}};
  const std::string_view original = built_in_texts().at("t5"), symbols = "$:-[]{},'(). \n0a*&";
  std::mt19937 random(1);
  int failures = 0;
  for (int trial = 0; trial < 200; ++trial) {
    std::string text(original);
    text.replace(random() % text.size(), random() % 3, 1, symbols[random() % symbols.size()]);
    try {
      Network::random(scratch_.write("damaged.yaml", text), small, {.threads = 1});
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), ::testing::Not(::testing::HasSubstr("\n")));
      ++failures;
    }
  }
  EXPECT_GT(failures, 100);
}

TEST_F(Definitions, ManualNamesEveryLayerAndArgumentAndItsExampleRuns) {
  const std::string manual(MappedFile("docs/definitions.md").bytes());
  for (const LayerType& type : layer_types()) {
    const size_t start = manual.find("\n| `" + type.name + "` |");
    ASSERT_NE(start, std::string::npos) << type.name;
    const std::string row = manual.substr(start, manual.find('\n', start + 1) - start);
    for (const auto& keys : {type.arguments, type.branches})
      for (const std::string& key : keys) EXPECT_THAT(row, ::testing::HasSubstr("`" + key + "`"));
  }
  const size_t start = manual.find("```yaml\n") + 8;
  const Network network = make(manual.substr(start, manual.find("```", start) - start));
  EXPECT_EQ(network.facts().structure, Structure::decoder);
  EXPECT_EQ(forward(network, batch_).size(), 5 * 256);
}

}  // namespace
}  // namespace weft::testing
