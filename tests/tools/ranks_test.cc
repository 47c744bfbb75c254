// `weft train` under mpirun, on this machine, against the same job in one process.
#include <random>

#include "tests/tools/shell.h"

namespace weft::testing {
namespace {

using ::testing::HasSubstr;

class RanksOfAJob : public Shell {
 protected:
  void SetUp() override {
    if (run("command -v mpirun && pkg-config ompi-c").status != 0) GTEST_SKIP() << "Open MPI is not installed";
    // Targets of 1 to 12 words give each rank another count of labels. An epoch's last batch has one example, so there
    // some ranks have none.
    constexpr std::array words{"the ", "cat ", "sat ", "on ", "a ", "mat "};
    std::mt19937 random(1);
    const auto text = [&](size_t most) {
      std::string text;
      for (size_t left = 1 + random() % most; left > 0; --left) text += words[random() % words.size()];
      return text;
    };
    std::string records;
    for (int i = 0; i < 21; ++i) records += Json{{"text", text(3)}, {"target", text(i % 3 ? 2 : 12)}}.dump() + '\n';
    scratch.write("data.jsonl", records);
    scratch.write("gpt.yaml",
                  "version: 1\nmodel_type: gpt2\nextends: gpt2\nconfig: {n_positions: 96, n_embd: 32, n_layer: 2, "
                  "n_head: 2}\n");
    scratch.write("job.yaml",
                  "model: gpt.yaml\ntask: causal-lm\ntrain_data: data.jsonl\neval_data: data.jsonl\nbatch_size: 5\n"
                  "output_dir: out\nlearning_rate: 3e-3\nlr_scheduler_type: constant\ndropout: 0\nmax_steps: 12\n"
                  "logging_steps: 1\njson: true\n");
  }

  /// The ranks talk through shared memory, and to mpirun over the loopback device.
  static std::string mpirun(int ranks) {
    return fmt::format(
        "mpirun --allow-run-as-root --host localhost:{0} -n {0} --bind-to none --mca pml ob1 --mca btl self,vader "
        "--mca oob_tcp_if_include lo --mca mpi_yield_when_idle 1 ",
        ranks);
  }

  Finished train(int ranks, const std::string& options) const {
    Finished job = run((ranks > 1 ? mpirun(ranks) : "") + "weft train job.yaml " + options);
    EXPECT_EQ(job.status, 0) << options << '\n' << job.log;
    return job;
  }

  /// Starts a long job on two ranks, sends `signal` to the second once there is a checkpoint, and waits for the end.
  Finished signal_a_rank(const std::string& signal, const std::string& options) const {
    return run(mpirun(2) +
               "bash -c 'echo $$ >rank$OMPI_COMM_WORLD_RANK; exec weft train job.yaml --max-steps 1000000 " + options +
               "' &\nuntil [ -d out/checkpoint-5 ] || ! kill -0 $!; do sleep 0.01; done; kill -" + signal +
               " $(cat rank1); wait $!");
  }

  int last_checkpoint() const { return std::stoi(run("ls out | sed -n 's/checkpoint-//p' | sort -n | tail -1").out); }

  static void expect_same_log(const Finished& job, const Finished& alone) {
    ASSERT_EQ(job.lines().size(), alone.lines().size());
    ASSERT_FALSE(job.out.empty());
    for (size_t line = 0; line < job.lines().size(); ++line) {
      const Json found = job.json(line), wanted = alone.json(line);
      for (const auto& entry : wanted.items()) {
        const double value = entry.value();
        EXPECT_NEAR(found.at(entry.key()), value, 1e-4 * value) << entry.key() << " in line " << line;
      }
    }
  }
};

TEST_F(RanksOfAJob, GiveTheLossesOfOneProcess) {
  for (const std::string options :
       {"", "--gradient-accumulation-steps 2 --gradient-checkpointing",
        "--task embedding --model $M/embedder --gradient-accumulation-steps 2 --optim sgd"}) {
    const Finished alone = train(1, "--overwrite " + options);
    for (const int ranks : {2, 3}) {
      SCOPED_TRACE(fmt::format("{} ranks {}", ranks, options));
      const Finished job = train(ranks, "--overwrite " + options);
      expect_same_log(job, alone);
      EXPECT_THAT(job.log, HasSubstr(fmt::format("{} ranks share each batch", ranks)));
      EXPECT_EQ(run("cat out/metrics.jsonl").out, job.out);
    }
  }
}

TEST_F(RanksOfAJob, KilledOneEndsTheJobWhichResumesOnOtherRanks) {
  constexpr int timed_out = 124;
  const Finished killed = signal_a_rank("KILL", "--save-steps 5");
  ASSERT_THAT(killed.status, ::testing::Not(::testing::AnyOf(0, timed_out))) << killed.log;
  const std::string length = fmt::format("--max-steps {} ", last_checkpoint() + 5);
  EXPECT_EQ(train(3, length + "--resume").lines().size(), 5);
  expect_same_log(run("cat out/metrics.jsonl"), train(1, length + "--output-dir alone"));
}

TEST_F(RanksOfAJob, SignalToOneStopsAllAndTheyResumeWithTheSameBits) {
  const Finished stopped = signal_a_rank("TERM", "--save-steps 5 --dropout 0.1");
  ASSERT_EQ(stopped.status, 143) << stopped.log;
  EXPECT_EQ(last_checkpoint(), stopped.lines().size());
  const std::string options = fmt::format("--max-steps {} --dropout 0.1 ", last_checkpoint() + 7);
  train(2, options + "--resume");
  train(2, options + "--output-dir through");
  EXPECT_EQ(run("cmp {out,through}/model.safetensors && cmp {out,through}/metrics.jsonl").status, 0);
}

TEST_F(RanksOfAJob, EndWithTheCauseOfAFailure) {
  const auto expect_failure = [&](const std::string& script, const std::string& cause) {
    const Finished job = run(script);
    EXPECT_EQ(job.status, 1) << script;
    EXPECT_THAT(job.log, HasSubstr(cause)) << script;
  };
  expect_failure(mpirun(3) + "weft train job.yaml --learning-rate 1e14 --weight-decay 1e14", "must be finite");
  expect_failure(mpirun(2) + "weft train job.yaml", "exists already");
  expect_failure(mpirun(2) + "bash -c 'weft train job.yaml --overwrite --weight-decay $OMPI_COMM_WORLD_RANK'",
                 "rank 1 has '1' as its weight_decay, but rank 0 has '0'");
  run("cp data.jsonl 0.jsonl; head -9 data.jsonl >1.jsonl");
  expect_failure(mpirun(2) + "bash -c 'weft train job.yaml --overwrite --eval-data $OMPI_COMM_WORLD_RANK.jsonl'",
                 "as its eval_data, but rank 0 has '21 examples");
  expect_failure(mpirun(2) + "bash -c 'weft train job.yaml --overwrite --max-steps 1$OMPI_COMM_WORLD_RANK'",
                 "rank 1 has '11' as its max_steps");
  expect_failure("weft train job.yaml --overwrite --device cpu,cpu", "mpirun -n 2");
  // As under a launcher that is not Open MPI's: it must not train alone.
  expect_failure("PMI_SIZE=2 OMPI_MCA_ess_singleton_isolated=1 OMPI_MCA_pml=ob1 OMPI_MCA_btl=self weft train job.yaml",
                 "2 processes were started, but Open MPI has found 1");
}

TEST_F(RanksOfAJob, BatchSizePerDeviceCountsForEach) {
  run("sed -i /batch_size/d job.yaml");
  expect_same_log(train(2, "--per-device-train-batch-size 3"), train(1, "--batch-size 6 --output-dir alone"));
}

}  // namespace
}  // namespace weft::testing
