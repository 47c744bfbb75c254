// The command on a machine that fails it: a full disk, closed streams, files that change, and libraries that are
// absent.
#include "tests/support/shortage.h"
#include "tests/tasks/tiny_models.h"
#include "tests/tools/server.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class Faults : public Shell {
 protected:
  Faults() {
    write_safetensors(scratch.path() / "ids", {{"input_ids", Tensor::from(std::vector<int32_t>(60, 5), {3, 20})}});
    scratch.write("text.txt", std::string(400, 'a'));
    scratch.write("gpt.yaml",
                  "version: 1\nmodel_type: gpt2\nextends: gpt2\n"
                  "config: {n_positions: 64, n_embd: 32, n_layer: 1, n_head: 2}\n");
    scratch.write("job.yaml",
                  "model: gpt.yaml\ntask: causal-lm\ntrain_data: text.txt\noutput_dir: out\nblock_size: 16\n"
                  "lr_scheduler_type: constant\nmax_steps: 2\nsave_steps: 2\nlogging_steps: 1\nthreads: 1\n");
  }

  /// Goes before a command whose files may not grow beyond a size.
  static std::string with_room_for(int kibibytes) { return fmt::format("trap '' XFSZ; ulimit -f {}; ", kibibytes); }

  const std::vector<std::string> printing{"--version",
                                          "embed --help",
                                          "embed $M/bert hi",
                                          "embed $M/bert --input text.txt",
                                          "classify $M/classifier hi",
                                          "rerank $M/ranker hi cat",
                                          "generate $M/gpt2 hi --max-new-tokens 3",
                                          "score $M/gpt2 hi",
                                          "tokenize $M/bert hi",
                                          "inspect $M/bert",
                                          "bench $M/bert --batch 1 --length 4",
                                          "train job.yaml --overwrite --log-level warning"};
};

TEST_F(Faults, EveryCommandIsQuietWhenItsReaderHasGone) {
  for (const std::string& command : printing) {
    const Finished finished = run("exec 3> >(:); wait $!; weft " + command + " >&3");
    EXPECT_EQ(finished.status, 0) << command;
    EXPECT_THAT(finished.log, Not(HasSubstr("error"))) << command;
  }
}

TEST_F(Faults, EveryCommandFailsWhenItsOutputIsFull) {
  for (const std::string& command : printing) {
    const Finished finished = run("weft " + command + " >/dev/full");
    EXPECT_EQ(finished.status, 1) << command;
    EXPECT_THAT(finished.log, HasSubstr("cannot write to standard output: No space left")) << command;
  }
}

TEST_F(Faults, NoFileTakesThePlaceOfAClosedStream) {
  expect_refusal("weft embed $M/bert --input - <&-", 1, "standard input: cannot read");
  const Finished job = run("weft train job.yaml --json; weft train job.yaml --json --output-dir mute <&- >&- 2>&-");
  EXPECT_EQ(job.status, 1);
  EXPECT_EQ(run("cat mute/metrics.jsonl").out, job.lines().at(0) + '\n');
}

TEST_F(Faults, AFullDiskLeavesTheOldFileAndNoOther) {
  const std::map<std::string, std::string> writers{{"logits", "forward $M/bert --inputs ids --outputs"},
                                                   {"graph.dot", "inspect $M/bert --draw-graph"},
                                                   {"memory.svg", "inspect $M/bert --draw-memory"},
                                                   {"trace.json", "embed $M/bert hi --trace"}};
  for (const auto& [file, command] : writers) {
    scratch.write("disk/" + file, "old");
    expect_refusal(with_room_for(1) + fmt::format("weft {} disk/{} --overwrite >/dev/null", command, file), 1,
                   fmt::format("error: disk/{}: cannot write: File too large", file));
    EXPECT_EQ(run("ls -A disk; cat disk/*; rm -r disk").out, file + "\nold");
  }
}

// The first limit stops the weights, and the second the optimizer's state.
TEST_F(Faults, AJobThatFillsTheDiskKeepsWhatItHadAndResumes) {
  ASSERT_EQ(run("weft train job.yaml; cp -r out before; weft train job.yaml --max-steps 4 --output-dir whole").status,
            0);
  for (const int kibibytes : {50, 150}) {
    expect_refusal(
        with_room_for(kibibytes) + "weft train job.yaml --max-steps 4 --resume --log-level warning >/dev/null", 1,
        "cannot write: File too large; the last checkpoint is out/checkpoint-2");
    EXPECT_EQ(run("diff -r -x metrics.jsonl -x loss.svg before out").out, "");
  }
  expect_refusal(with_room_for(50) + "weft train job.yaml --resume --log-level warning", 1, "cannot write");
  EXPECT_EQ(run("diff -r -x loss.svg before out").out, "");
  EXPECT_EQ(run("weft train job.yaml --max-steps 4 --resume >/dev/null && diff -r whole out").status, 0);
}

TEST_F(Faults, ACheckpointThatIsCutShortWhileInUseIsAnErrorThatNamesIt) {
  expect_refusal(R"(cp -r $M/bert model; mkfifo texts; weft embed model --input texts >vectors & exec 3>texts
echo hi >&3; until [ -s vectors ]; do sleep 0.01; done
: >model/model.safetensors; echo hi >&3; exec 3>&-; wait $!)",
                 1, "model/model.safetensors: was cut short while in use");
}

TEST_F(Faults, ControlCharactersOfAFileReachTheTerminalOnlySpelledOut) {
  std::filesystem::copy(tiny("bert"), scratch.path() / "model");
  Tensors weights = read_safetensors(tiny("bert/model.safetensors"));
  weights["a\n\x1b[2J\x7f\u009b\u00a9"] = Tensor::from(std::vector<float>(1));
  write_safetensors(scratch.path() / "model/model.safetensors", weights, {}, true);
  expect_refusal("weft embed model hi", 1, "'a\\n\\x1b[2J\\x7f\\u009b\u00a9'");
}

TEST_F(Faults, NoLibraryIsTakenFromTheCurrentFolder) {
  const Finished finished =
      run("LD_LIBRARY_PATH=${LD_LIBRARY_PATH%:}; touch libstdc++.so.6 libyaml-cpp.so.0.{7,8}; weft --version");
  EXPECT_EQ(finished.status, 0) << finished.log;
}

TEST_F(Faults, MemoryThatRunsOutWithinAJsonDocumentIsAnError) {
  WEFT_SKIP_IF_SANITIZED();
  std::string zeros;
  for (int i = 0; i < 5'000'000; ++i) zeros += "0,";
  scratch.write("model/config.json", R"({"model_type": "bert", "zeros": [)" + zeros + "0]}");
  expect_refusal("ulimit -v 200000; weft inspect model --threads 1 --device cpu", 1, "out of host memory");
}

TEST(ServerShortOfMemory, RefusesAndThenAnswersRightly) {
  WEFT_SKIP_IF_SANITIZED();
  ServerProcess server("$M/bert");
  const Json request{{"input", "hi"}};
  {
    const HostShortage shortage(0, server.id());
    EXPECT_NE(server.post("/v1/embeddings", request).status, 200);  // There is no room for a connection's thread.
  }
  const Json right = server.post("/v1/embeddings", request).json();
  const std::string large = Json{{"input", std::vector<std::string>(2000, std::string(4000, 'a'))}}.dump();
  const RawClient client(server, raw_post("/v1/embeddings", request.dump()));
  client.read("}}");
  {
    const HostShortage shortage(0, server.id());
    client.write(raw_post("/v1/embeddings", large));
    client.read("\r\n");
  }
  EXPECT_EQ(server.post("/v1/embeddings", request).json()["data"], right["data"]) << server.log();
}

class AbsentLibrary : public Faults {
 protected:
  /// Goes before a command that sees the GPUs, but whose loader meets an empty file in place of `library`.
  std::string without(const std::string& library) const {
    for (const char* version : {"1", "2", "9", "12", "13"})
      scratch.write(fmt::format("{0}/{0}.so.{1}", library, version), "");
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    return (visible ? fmt::format("CUDA_VISIBLE_DEVICES='{}'; ", visible) : "unset CUDA_VISIBLE_DEVICES; ") +
           fmt::format("LD_LIBRARY_PATH=$PWD/{}:$LD_LIBRARY_PATH ", library);
  }
};

TEST_F(AbsentLibrary, TheDriverLeavesTheCpu) {
  expect_refusal(without("libcuda") + "weft embed $M/bert hi --device cuda", 1, "cannot use cuda:0: ");
  const Finished automatic = run(without("libcuda") + "weft embed $M/bert hi");
  EXPECT_EQ(automatic.out, run("weft embed $M/bert hi --device cpu").out);
  if (!cuda::obstacle(Device::cuda()).empty()) return;
  EXPECT_THAT(automatic.log, AllOf(HasSubstr("running on the CPU"), HasSubstr("libcuda.so.1")));
}

TEST_F(AbsentLibrary, AnyOtherIsAnErrorThatNamesIt) {
  if (const std::string obstacle = cuda::obstacle(Device::cuda()); !obstacle.empty()) GTEST_SKIP() << obstacle;
  const Tensors block = read_safetensors("tests/data/vision/block.safetensors");
  write_safetensors(scratch.path() / "image", {{"x", block.at("x")}, {"time", block.at("time")}});
  expect_refusal(without("libcublasLt") + "weft embed $M/bert hi --dtype f32", 1, "libcublasLt.so");
  expect_refusal(without("libcudnn") + "weft forward $M/../engines/version-1.weft --inputs image --outputs made", 1,
                 "libcudnn.so");
  expect_refusal(without("libnccl") + "WEFT_FORCE_NCCL=1 weft train job.yaml --log-level warning", 1, "nccl");
}

}  // namespace
}  // namespace weft::testing
