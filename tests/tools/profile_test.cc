// Profiles, traces, and the pictures of `weft inspect`.
#include "weft/graph/profile.h"

#include "tests/tasks/tiny_models.h"
#include "tests/tools/shell.h"

namespace weft::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class Profiling : public TinyModels {
 protected:
  /// Of the ops whose names hold `name`.
  Cost total(std::string_view name) const {
    Cost cost;
    for (const Profile::Site& site : profile->sites())
      if (site.op.find(name) != std::string::npos) cost.flops += site.cost.flops, cost.bytes += site.cost.bytes;
    return cost;
  }

  std::shared_ptr<Profile> profile = std::make_shared<Profile>();
};

WEFT_ON_EACH_DEVICE(Profiling);

TEST_P(Profiling, CountsAProductsFlopsAndBytes) {
  Graph graph;
  graph.output("y",
               linear(graph.input("x", f32, {3, 8}), graph.constant(Tensor::from(std::vector(512, 1.f), {64, 8}))));
  Program program = compile(graph, Context(device()), {}, {.profile = profile});
  for (int run = 0; run < 3; ++run)
    EXPECT_EQ(program.run({{"x", Tensor::from(std::vector(24, 2.f), {3, 8})}})["y"].values<float>()[14], 16);
  EXPECT_EQ(total("matmul").flops, 3 * (2 * 3 * 8 * 64));
  EXPECT_EQ(total("matmul").bytes, 3 * sizeof(float) * (3 * 8 + 64 * 8 + 3 * 64));
  for (const Profile::Run& run : profile->runs()) EXPECT_GT(run.seconds, 0);
}

TEST_P(Profiling, CountsThePairsThatAttentionSeesAndChangesNoResult) {
  const Prompts prompts{Prompt{.ids = std::vector(9, 5)}, Prompt{.ids = std::vector(4, 6)}};
  const GenerateOptions options{.max_new_tokens = 3, .eos_token_id = std::vector<int32_t>()};
  const std::vector<Generation> results = load("gpt2", {.profile = profile}).generate(prompts, options);
  EXPECT_EQ(results[0].logprobs, load("gpt2").generate(prompts, options)[0].logprobs);
  // Of a prompt, the last of the two layers makes only keys and values. A pair costs two products of width 8.
  const int prompt_pairs = 8 * 9 / 2 + 3 * 4 / 2, step_pairs = (9 + 10 + 11) + (4 + 5 + 6);
  EXPECT_EQ(total("attention").flops, (prompt_pairs + 2 * step_pairs) * 2 * 2 * 8);
}

using Pictures = Shell;

TEST_F(Pictures, ProfileGoesToTheLogAndTheTraceToItsFile) {
  const Finished profiled = run("weft embed $M/bert hi --profile --trace t.json");
  EXPECT_EQ(profiled.out, run("weft embed $M/bert hi").out);
  EXPECT_THAT(profiled.log, ContainsRegex(R"(%( +[0-9.]+){4} +matmul \+ gelu +encoder.layer.\*.intermediate.dense)"));
  const Json events = read_json(scratch.path() / "t.json")["traceEvents"];
  ASSERT_GT(events.size(), 10);
  for (size_t i = 2; i < events.size(); ++i)
    EXPECT_GE(events[i]["ts"], as<double>(events[i - 1]["ts"]) + as<double>(events[i - 1]["dur"]) - 0.01);
  expect_refusal("weft embed $M/bert hi --trace t.json", 1, "--overwrite");
  EXPECT_EQ(run("weft inspect $M/bert --trace t.json --overwrite").status, 0);
}

TEST_F(Pictures, DrawRepeatedLayersOnceAndKeepNamesAsText) {
  const Finished drawn = run(R"(weft inspect gpt2 --random-weights --config n_embd=12 --draw-graph g.dot > /dev/null
    cp -r $M/bert '<a>"&'; weft inspect '<a>"&' --draw-graph b.dot --draw-memory b.svg > /dev/null; cat g.dot b.dot b.svg)");
  EXPECT_THAT(drawn.out, ContainsRegex(R"(label="h.[01]\\nto 1[01]: 1[0-2] times")"));
  EXPECT_THAT(drawn.out, Not(HasSubstr("h.5")));
  EXPECT_THAT(drawn.out, HasSubstr(R"(label="<a>\"&amp;, 1 x 128 tokens)"));
  EXPECT_THAT(drawn.out, HasSubstr(R"(>&#60;a&#62;"&#38;, 1 x 128 tokens)"));
  expect_refusal("weft inspect $M/bert --draw-memory b.svg", 1, "--overwrite");
  expect_refusal("weft inspect $M/bert --draw-graph b.png", 2, "should end in .dot");
}

TEST_F(Pictures, AreUtf8WhateverTheNameOfTheModel) {
  const Finished drawn = run(R"(name=$'caf\xe9\x01é\xe2\x82'; cp -r $M/bert "$name"
    weft inspect "$name" --draw-graph b.dot --draw-memory b.svg > /dev/null; cat b.dot b.svg)");
  EXPECT_THAT(drawn.out, HasSubstr("label=\"caf  é , 1 x"));
  EXPECT_THAT(drawn.out, HasSubstr(">caf  é , 1 x"));
}

TEST_P(Profiling, RegionsThatLiveTogetherShareNoByteAndHoldEveryOperand) {
  for (const char* name : {"bert", "bart", "gpt2", "vit"}) {
    const PlanSummary plan = load(name).summarize(3, 20);
    for (const PlanSummary::Region& a : plan.regions)
      for (const PlanSummary::Region& b : plan.regions)
        EXPECT_TRUE(&a == &b || a.last < b.first || b.last < a.first || a.offset + a.bytes <= b.offset ||
                    b.offset + b.bytes <= a.offset);
    for (int step = 0; step < std::ssize(plan.steps); ++step) {
      for (const PlanSummary::Operand& input : plan.steps[step].inputs) {
        ASSERT_EQ(input.region.has_value(), input.role != Role::parameter);
        if (!input.region) continue;
        const PlanSummary::Region& region = plan.regions[*input.region];
        EXPECT_TRUE(region.first <= step && step <= region.last);
      }
    }
  }
}

}  // namespace
}  // namespace weft::testing
