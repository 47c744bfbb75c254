// Engines through the command, and the examples that write them.
#include "tests/tasks/training_runs.h"
#include "tests/tools/shell.h"

namespace weft::testing {
namespace {

class EngineCommand : public Shell {};

TEST_F(EngineCommand, ForwardRunsAnEngineOfAnyNameAndRefusesOneThatIsCut) {
  const Tensors block = read_safetensors("tests/data/vision/block.safetensors");
  write_safetensors(scratch.path() / "in", {{"x", block.at("x")}, {"time", block.at("time")}});
  ASSERT_EQ(run("cp $M/../engines/version-1.weft block; weft forward block --inputs in --outputs out").status, 0);
  expect_close(read_safetensors(scratch.path() / "out"), block, 2e-5f);
  expect_refusal("weft forward block --inputs in --outputs block --overwrite", 1, "never written over");
  expect_refusal("head -c 9000 block > part; weft forward part --inputs in --outputs more", 1, "cut short");
  expect_refusal("weft embed block text", 1, "only `forward`");
}

TEST_F(EngineCommand, InspectPlansAnEngineAtTheSizesGiven) {
  const Json plan = run("weft inspect $M/../engines/version-1.weft --batch 3 --length 5 --json").json();
  EXPECT_EQ(plan["model_type"], "engine");
  EXPECT_EQ(plan["steps"].back()["shape"], Json({3, 8, 5, 5}));
}

TEST_F(EngineCommand, ExamplesPrintWhatTheySay) {
  EXPECT_EQ(run("example_resnet_block").out, "[2, 128, 16, 16]\n[2, 128, 24, 24]\n");
  EXPECT_EQ(run("example_own_op").out, "0.346574\n10\n0.5\n1\n");
  expect_refusal("weft forward softplus.weft --inputs softplus.weft --outputs out", 1, "'example.softplus' is unknown");
}

}  // namespace
}  // namespace weft::testing
