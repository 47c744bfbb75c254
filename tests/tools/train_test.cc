// `weft train`, from a job file to its folder.
#include <cmath>
#include <random>

#include "tests/support/devices.h"
#include "tests/tools/shell.h"
#include "weft/tasks/training/job_curve.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr std::string_view tiny_gpt =
    "version: 1\nmodel_type: gpt2\nextends: gpt2\nconfig: {n_positions: 64, n_embd: 32, n_layer: 1, n_head: 2}\n";
constexpr std::string_view text_job =
    "model: gpt.yaml\ntask: causal-lm\ntrain_data: text.txt\noutput_dir: out\n"
    "block_size: 16\nbatch_size: 4\nlearning_rate: 1e-2\n";

class Train : public Shell {
 protected:
  Train() {
    constexpr std::array words{"the ", "cat ", "sat ", "on ", "a ", "mat.\n"};
    std::mt19937 random(1);
    std::string text;
    while (text.size() < 1500) text += words[random() % words.size()];
    scratch.write("text.txt", text);
    scratch.write("gpt.yaml", tiny_gpt);
    scratch.write("job.yaml", text_job);
  }

  Finished succeed(const std::string& script) const {
    Finished finished = run("set -e\n" + script);
    EXPECT_EQ(finished.status, 0) << script << '\n' << finished.log;
    return finished;
  }

  /// A job logs what it reads before it can know some faults, so the error is only the last line.
  void expect_failure(const std::string& script, const std::string& cause, int status = 1) const {
    expect_refusal(script + " --log-level warning", status, cause);
  }

  std::string read(const fs::path& name) const { return std::string(MappedFile(scratch.path() / name).bytes()); }
  bool has(const fs::path& name) const { return fs::exists(scratch.path() / name); }
};

TEST_F(Train, LearnsLogsAndEndsWithAModelThatRuns) {
  const Finished job = succeed(
      "mkdir elsewhere; cd elsewhere; weft train ../job.yaml --json --max-steps 45 --logging-first-step "
      "--validation-split-percentage 10 --eval-steps 20 --save-steps 10 --save-total-limit 2");
  ASSERT_EQ(job.lines().size(), 6);
  EXPECT_EQ(job.out, read("out/metrics.jsonl"));
  EXPECT_EQ(job.json(0)["step"], 1);
  EXPECT_EQ(job.json(0)["learning_rate"], 0.01);
  EXPECT_NEAR(job.json(0)["loss"], std::log(260), 0.15);
  EXPECT_FALSE(job.json(1).contains("eval_loss"));
  const Json last = job.json(5);
  EXPECT_EQ(last["step"], 45);
  EXPECT_LT(last["eval_loss"], 2.5);
  EXPECT_GT(last["eval_accuracy"], 0.3);
  EXPECT_NEAR(last["eval_perplexity"], std::exp(last["eval_loss"].get<double>()), 1e-3);
  EXPECT_EQ(succeed("ls -Ad out/checkpoint-*").out, "out/checkpoint-40\nout/checkpoint-45\n");
  EXPECT_THAT(read("out/loss.svg"), HasSubstr("evaluation"));
  succeed("cmp out/model.safetensors out/checkpoint-45/model.safetensors; weft score out 'the cat'");
}

TEST_F(Train, LoggedLossIsTheMeanSinceTheLastLogAndRunTakesTheJob) {
  scratch.write("each.yaml", std::string(text_job) + "max_steps: 2\nlogging_steps: 1\njson: yes\n");
  const Finished each = succeed("weft run each.yaml"),
                 both = succeed("weft train each.yaml --logging-steps 2 --overwrite");
  EXPECT_FLOAT_EQ(both.json()["loss"], (each.json(0)["loss"].get<float>() + each.json(1)["loss"].get<float>()) / 2);
}

TEST_F(Train, MistakesInTheJobNameTheirLine) {
  const auto with = [&](const std::string& more, const std::string& cause) {
    scratch.write("bad.yaml", std::string(text_job) + more);
    expect_refusal("weft train bad.yaml", 2, cause);
  };
  with("warmup_step: 3", "bad.yaml:8: train has no option 'warmup_step'; did you mean 'warmup_steps'?");
  with("max_length: 2\nmax_seq_length: 2", "bad.yaml:9: 'max_seq_length' is already set at bad.yaml:8");
  with("per_device_train_batch_size: 2", "in all or per device, not both");
  with("lora:\n  r: 2\n  lora_alpa: 3",
       "bad.yaml:10: train has no option 'lora.lora_alpa'; did you mean 'lora.lora_alpha'?");
  with("lora: yes", "bad.yaml:8: lora: expected a map");
  with("train_data: {source: a, target: b}", "bad.yaml:8: the key 'train_data' is repeated");
  with("eval_data: {source: a}", "eval_data needs both");
  with("config: {n_layer: 1, n_layer: 2}", "'n_layer' is repeated");
  with("weight_decay: -1", "bad.yaml:8: weight_decay: expected 0 or more");
  with("command: embed", "weft run");
  expect_refusal("echo 'model: gpt.yaml' >a.yaml; weft train a.yaml", 2, "no 'task'");
  expect_refusal("weft train job.yaml --max-steps 0", 2, "--max-steps");
  expect_failure("weft train job.yaml --block-size 65", "the model has 64 positions");
  expect_failure("weft train job.yaml --train-data none.txt", "none.txt");
  EXPECT_FALSE(has("out"));
}

TEST_F(Train, AJobThatWouldNeverEndIsRefused) {
  const auto refuses = [&](const std::string& job, const std::string& cause) {
    scratch.write("bad.yaml", job);
    expect_refusal("weft run bad.yaml", 2, cause);
  };
  for (const char* job : {",", "{a: 1},"}) refuses(job, "bad.yaml:1: the document has ended, but more follows");
  refuses("a: 1\n---\nb: 2", "bad.yaml:2: the document has ended, but more follows");
  refuses("a: " + std::string(5000, '['), "bad.yaml:1: a key must be text");
  refuses("[a, b]", "bad.yaml: a job is one map");
  refuses(fmt::format("a: &a {0}{1}\nb: {0}*a{1}", std::string(30, '['), std::string(30, ']')),
          "nest more than 40 deep");
  refuses("a: " + std::string(5000, '[') + std::string(5000, ']'), "values nest more than 40 deep");
  refuses("a: 1\nconfig: &a {b: *a}", "bad.yaml:2: an alias cannot stand within its own value");
  refuses(
      fmt::format("texts: [&a {}, {}]", std::string(50'000, 'x'), fmt::join(std::vector<std::string>(100, "*a"), ", ")),
      "with its aliases, the file has more than 1048576 bytes");
}

TEST_F(Train, OptionsReplaceTheListsAndFilesOfAJobWhosePathsMayStartAtHome) {
  scratch.write("a.csv", "text,label\na,good\nb,bad\n");
  scratch.write("other.yaml",
                "{task: classification, labels: [x, y], train_data: {source: a, target: b}, output_dir: ~/out}");
  succeed("HOME=$PWD/home weft train other.yaml --model $M/bert --labels good --labels bad --train-data a.csv");
  EXPECT_EQ(parse_json(read("home/out/config.json"))["id2label"].dump(), R"({"0":"good","1":"bad"})");
}

TEST_F(Train, AJobThatOverwritesResumesWithItsConfigAsAnOption) {
  scratch.write("job.yaml",
                fmt::format("{}max_steps: 2\noverwrite_output_dir: true\nconfig: {{n_layer: 2}}", text_job));
  succeed("weft train job.yaml");
  EXPECT_EQ(succeed("weft train job.yaml --json --resume --config n_layer=2").out, "");
  expect_failure("weft train job.yaml --resume --config n_layer=3", "config.n_layer has changed from '2' to '3'");
}

TEST_F(Train, AJobMayEndItsLinesWithCrAndQuoteItsNumbers) {
  std::string job = fmt::format("{}max_steps: '1'\nconfig:\n  n_layer: '2'\n", text_job);
  std::ranges::replace(job, '\n', '\r');
  scratch.write("job.yaml", job);
  succeed("weft train job.yaml");
  EXPECT_EQ(parse_json(read("out/config.json"))["n_layer"], 2);
}

TEST_F(Train, AnOptionWinsOverAnotherKeyForTheSameThing) {
  scratch.write("job.yaml", fmt::format("{}max_steps: 2\nwarmup_steps: 1\nlogging_steps: 1", text_job));
  const Finished job = succeed("weft train job.yaml --json --num-train-epochs 1 --warmup-ratio 1");
  const size_t steps = job.lines().size();
  EXPECT_EQ(job.json(steps - 1)["epoch"], 1);
  EXPECT_NEAR(job.json(1)["learning_rate"], 0.01 / steps, 1e-9);
}

TEST_F(Train, ARankerIsNotGivenClassesUnasked) {
  scratch.write("pairs.csv", "text,text_pair,label\na,b,0\nb,a,1\n");
  scratch.write("job.yaml", "{task: classification, train_data: pairs.csv, output_dir: out, max_steps: 1}");
  expect_failure("weft train job.yaml --model $M/ranker", "problem_type: regression");
  succeed("weft train job.yaml --model $M/ranker --labels 0 --labels 1");
}

TEST_F(Train, NumbersInLabelsMayHaveASignOrADecimalComma) {
  const auto train_on = [&](const std::string& table, const std::string& type) {
    scratch.write("a.csv", table);
    return "weft train job.yaml --overwrite --json --max-steps 1 --task classification --model $M/bert "
           "--train-data a.csv --problem-type " +
           type;
  };
  const std::string with_points = succeed(train_on("text,label\na,0.5\nb,+1.250\n", "regression")).out;
  EXPECT_EQ(succeed(train_on("text;label\na;0,5\nb;1,250\n", "regression")).out, with_points);
  expect_failure(train_on("text;label\na;5\nb;1,250\n", "regression"), "a.csv:3: 1,250 may be thousands");
  succeed(train_on("text,label\na,+1\nb,-1\n", "single_label_classification"));
  EXPECT_EQ(parse_json(read("out/config.json"))["id2label"].dump(), R"({"0":"-1","1":"+1"})");
  expect_failure(train_on("text,label\na,01\nb,1\n", "single_label_classification"), "'1' is nearly '01'");
}

TEST_F(Train, ImagesMayLieAnywhereUnlessAFolderConfinesThem) {
  succeed(fmt::format("mkdir set; cp {0} set/in.png; cp {0} out.png; ln -s ../out.png set/link.png",
                      fs::absolute("tests/data/images/rgb.png")));
  scratch.write("set/a.csv", fmt::format("image,label\nin.png,a\n{0}/set/in.png,b\n../out.png,a\n{0}/out.png,a\n"
                                         "link.png,b\n../absent.png,b\n",
                                         scratch.path()));
  const auto answers = [&](const std::string& arguments) {
    std::string marks;
    for (const std::string& line : run("weft classify $M/vit --json " + arguments).lines())
      marks += line.find("leads out of set") != line.npos ? 'o' : parse_json(line).contains("error") ? 'e' : '.';
    return marks;
  };
  EXPECT_EQ(answers("--input set/a.csv"), ".....e");
  EXPECT_EQ(answers("--input set/a.csv --images-within set"), "..oooo");
  EXPECT_EQ(answers("--input <(ls set/in.png out.png) --images-within set"), "o.");
  expect_failure(
      "weft train job.yaml --task image-classification --model $M/vit --train-data set/a.csv "
      "--images-within set",
      "set/a.csv:4: set/../out.png: leads out of set");
}

TEST_F(Train, ADamagedCheckpointIsRefusedBeforeTheFirstStep) {
  const std::string job = "weft train job.yaml --lr-scheduler-type constant --max-steps ";
  succeed(job + "1; cp -r out whole");
  expect_failure(
      R"(sed -i 's/"epoch": 0/"epoch": 9223372036854775807/' out/checkpoint-1/job_state.json; )" + job + "2 --resume",
      "job_state.json: its counts do not fit step 1");
  expect_failure("echo '{' >>whole/checkpoint-1/metrics.jsonl; " + job + "2 --resume --output-dir whole",
                 "checkpoint-1/metrics.jsonl: not valid JSON");
}

TEST_F(Train, EveryTaskLearnsItsData) {
  scratch.write("pairs.jsonl", R"({"text": "the cat", "target": "a mat"})"
                               "\n"
                               R"({"text": "a dog", "target": "the end"})");
  scratch.write("labels.csv", "Review;Stars\nthe cat;10\na dog;2.0\n");
  scratch.write("scores.tsv", "text\ttext_pair\tlabel\nthe cat\ta\t0.5\na dog\tthe\t-1\n");
  scratch.write("tags.jsonl", R"({"tokens": ["the", "cat"], "ner_tags": ["O", "B-PET"]})");
  succeed(fmt::format("mkdir -p images/{{cat,dog}}; cp {0}/rgb.png images/cat; cp {0}/l.jpg images/dog",
                      fs::absolute("tests/data/images")));
  scratch.write("any.yaml",
                "output_dir: out\noverwrite: true\njson: true\nmax_steps: 30\nlearning_rate: 3e-3\n"
                "dropout: 0\nlogging_first_step: true\n");
  const std::map<std::string, std::string> jobs{
      {"causal-lm --model $M/gpt2 --train-data pairs.jsonl --lora.r 4 --learning-rate 3e-2", ""},
      {"masked-lm --model $M/bert --train-data text.txt --block-size 16", ""},
      {"seq2seq --model $M/bart --train-data pairs.jsonl", ""},
      {"classification --model $M/bert --train-data labels.csv --columns text=review --columns label=stars",
       R"({"0":"2","1":"10"})"},
      {"classification --model $M/bert --train-data scores.tsv --problem-type regression", R"({"0":"score"})"},
      {"token-classification --model $M/bert --train-data tags.jsonl", R"({"0":"B-PET","1":"O"})"},
      {"image-classification --model $M/vit --train-data images", R"({"0":"cat","1":"dog"})"},
      {"embedding --model $M/embedder --train-data pairs.jsonl", ""}};
  for (const auto& [arguments, labels] : jobs) {
    const Finished job = succeed("weft train any.yaml --task " + arguments);
    ASSERT_EQ(job.lines().size(), 4) << arguments;
    EXPECT_LT(job.json(3)["loss"], 0.9 * job.json(0)["loss"].get<double>()) << arguments;
    if (labels.empty()) continue;
    EXPECT_EQ(parse_json(read("out/config.json"))["id2label"].dump(), labels);
  }
}

TEST_F(Train, SaysWhatItCutsAndSkipsAndWhereARecordIsBad) {
  scratch.write("a.jsonl", R"({"text": "a"}
{"text": " "}
{"text": "far longer than the sixteen bytes of a block"}
{"ids": [1, 9999]}
{"text": 3}
)");
  expect_failure("weft train job.yaml --train-data a.jsonl", "a.jsonl:5: text: expected a string");
  expect_failure("head -4 a.jsonl >b.jsonl; weft train job.yaml --train-data b.jsonl", "b.jsonl:4: the id 9999");
  expect_failure(
      R"(echo '{"ids": [9999]}' >c.jsonl; weft train job.yaml --train-data c.jsonl --task masked-lm --model $M/bert)",
      "c.jsonl:1: the id 9999");
  EXPECT_THAT(succeed("weft train job.yaml --train-data a.jsonl --skip-bad-records").log,
              AllOf(HasSubstr("cut 1 of 5 examples to the longest allowed; the first is a.jsonl:3"),
                    HasSubstr("skipped 1 of 5 examples with nothing to learn from; the first is a.jsonl:2"),
                    HasSubstr("skipped 2 of 5 examples as bad"), HasSubstr("for 3 steps, with 2 examples")));

  const std::string classify = "weft train job.yaml --overwrite --task classification --model $M/bert --train-data ";
  scratch.write("a.csv", "text,label\na,good\nb,bad\n");
  scratch.write("b.csv", "text,label\na,good\nb,godd\n");
  expect_failure(classify + "a.csv --eval-data b.csv",
                 "b.csv:3: 'godd' is not one of the 2 labels; did you mean 'good'?");
  expect_failure("printf 'text,label\\na,1\\nb,0.5' >c.csv; " + classify + "c.csv",
                 "c.csv:3: the label 0.5 is a fraction");
  expect_failure("printf 'text,label\\na,1\\nb,n/a' >c.csv; " + classify + "c.csv",
                 "c.csv:3: the label 'n/a' is among numbers");
  expect_failure("printf 'text,label\\na,Good.\\nb,good' >c.csv; " + classify + "c.csv",
                 "c.csv:3: the label 'good' is nearly 'Good.' of c.csv:2");
  expect_failure("printf 'text,kind\\na,1' >c.csv; " + classify + "c.csv", "c.csv:2: the record has no 'label'");
}

TEST_F(Train, KeepsAHeadThatWasMadeForTheLabels) {
  const Json names = read_json("tests/data/tasks/classifier/config.json")["id2label"];
  scratch.write("a.csv", fmt::format("text,label\na,{}\n", as<std::string>(names["1"])));
  succeed("weft train job.yaml --task classification --model $M/classifier --train-data a.csv --learning-rate 0");
  EXPECT_EQ(succeed("weft classify out a --json").out, succeed("weft classify $M/classifier a --json").out);
}

TEST_F(Train, ARankerThatLearnsRegressionScoresOnTheScaleOfItsLabels) {
  scratch.write("a.csv", "text,label\na,3\n");
  for (const std::string lora : {"", " --lora.r 2"}) {
    succeed(
        "weft train job.yaml --task classification --problem-type regression --model $M/ranker --train-data a.csv "
        "--dropout 0 --max-steps 150 --learning-rate 5e-2 --overwrite" +
        lora);
    EXPECT_NEAR(succeed("weft classify out a --json").json(0)["labels"][0]["score"].get<double>(), 3, 0.1) << lora;
  }
}

TEST_F(Train, AdaptersOfANewMaskedHeadLoadAndCanBeMergedLater) {
  const std::string job = "weft train job.yaml --task masked-lm --max-steps 2 --eval-data text.txt --json ";
  const Finished first = succeed(job + "--model $M/bert --lora.r 2");
  const Finished second = succeed(job + "--model out --output-dir merged --learning-rate 0 --merge-adapters");
  EXPECT_EQ(second.json(0)["eval_loss"], first.json(0)["eval_loss"]);
  EXPECT_TRUE(has("merged/model.safetensors"));
  expect_failure("weft train job.yaml --output-dir other --merge-adapters", "needs lora");
}

TEST_F(Train, RefusesAContrastWithNothing) {
  scratch.write("pairs.csv", "anchor,positive\na,b\nc,d\n");
  expect_failure("weft train job.yaml --task embedding --model $M/embedder --train-data pairs.csv --batch-size 1",
                 "nothing is learned");
}

TEST_F(Train, OverwriteRemovesOnlyWhatAJobWrote) {
  succeed(
      "weft train job.yaml --max-steps 2 --save-steps 1; echo mine >out/notes.txt; cp -r out/checkpoint-1 "
      "out/checkpoint-1-best");
  expect_failure("weft train job.yaml", "out: exists already");
  expect_failure("weft train job.yaml --overwrite --model out", "the job reads this");
  expect_failure("weft train job.yaml --overwrite --model adapter --base-model out", "the job reads this");
  expect_failure("ln -s out/checkpoint-1 link; weft train job.yaml --overwrite --model link", "the job reads this");
  expect_failure("weft train job.yaml --overwrite --train-data none.txt", "none.txt");
  expect_failure("flock out weft train job.yaml --resume", "another job");
  EXPECT_TRUE(has("out/checkpoint-2") && has("out/model.safetensors"));
  succeed("weft train job.yaml --max-steps 1 --overwrite");
  EXPECT_TRUE(has("out/notes.txt") && has("out/checkpoint-1-best/model.safetensors"));
  EXPECT_FALSE(has("out/checkpoint-2"));
  expect_failure("cp -r $M/gpt2 other; weft train job.yaml --overwrite --output-dir other",
                 "no training job wrote this");
  succeed("diff -r $M/gpt2 other");
}

TEST_F(Train, AFolderNamedLikeTheModelsTypeIsNotTakenForTheModel) {
  scratch.write("typed.yaml",
                "model: gpt2\nrandom_weights: true\nconfig: {n_positions: 64, n_embd: 32, n_layer: 1, n_head: 2}\n"
                "task: causal-lm\ntrain_data: text.txt\noutput_dir: gpt2\nblock_size: 16\nmax_steps: 2\n");
  succeed("weft train typed.yaml; cp gpt2/model.safetensors first; weft train typed.yaml --resume");
  succeed(
      "mkdir elsewhere; cd elsewhere; weft train ../typed.yaml --overwrite; cmp ../first ../gpt2/model.safetensors");
}

TEST_F(Train, ResumeRefusesWhatWouldChangeTheNumbers) {
  succeed("weft train job.yaml --max-steps 2");
  const std::string resume = "weft train job.yaml --resume --max-steps ";
  expect_failure(resume + "3", "max_steps has changed from '2' to '3'");
  expect_failure(resume + "2 --batch-size 5", "batch_size has changed");
  expect_failure(resume + "2 --config resid_pdrop=0", "config.resid_pdrop has changed");
  expect_failure("sed '1s/./X/' text.txt >other.txt; " + resume + "2 --train-data other.txt", "train_data has changed");
  succeed("sed 's/$/\\r/' text.txt >other.txt; " + resume + "2 --train-data other.txt --logging-steps 3 --threads 1");
  expect_failure("sed -i 's/\"version\": 1/\"version\": 2/' out/checkpoint-2/job_state.json; " + resume + "2",
                 "has version 2");
}

TEST_F(Train, ALossThatIsNotFiniteKeepsTheLastGoodCheckpoint) {
  const Finished job =
      run("weft train job.yaml --learning-rate 1e15 --warmup-steps 1 --max-steps 20 --save-steps 1 --save-total-limit "
          "1 --weight-decay 1e15");
  EXPECT_EQ(job.status, 1);
  EXPECT_THAT(job.log, AllOf(HasSubstr("finite"), HasSubstr("the last checkpoint is out/checkpoint-")));
  EXPECT_FALSE(has("out/config.json"));
  succeed("weft score $(ls -d out/checkpoint-* | head -1) cat");
}

TEST_F(Train, GoesOnWhenItsOutputIsClosed) {
  succeed("weft train job.yaml --max-steps 30 --logging-steps 1 | true; test -f out/checkpoint-30/config.json");
}

TEST(LossCurve, ATitleStaysText) {
  const std::string svg = loss_curve("<script>&\x01\xff{}é", R"({"step": 1, "loss": 0})");
  EXPECT_THAT(svg, AllOf(HasSubstr("&#60;script&#62;&#38;  {}é"), Not(HasSubstr("nan")), Not(HasSubstr("evaluation"))));
}

/// With dropout, accumulation, batches of uneven size, several epochs, and logs that straddle checkpoints.
class Resume : public Train, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    if (const std::string obstacle = GetParam() == "cuda" ? cuda::obstacle(Device::cuda()) : ""; !obstacle.empty())
      GTEST_SKIP() << obstacle;
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    setting_ = visible ? fmt::format("export CUDA_VISIBLE_DEVICES='{}'\n", visible) : "unset CUDA_VISIBLE_DEVICES\n";
    scratch.write(
        "job.yaml",
        fmt::format("model: gpt.yaml\ntask: causal-lm\ntrain_data: text.txt\nline_by_line: true\noutput_dir: out\n"
                    "batch_tokens: 100\ngradient_accumulation_steps: 2\nlearning_rate: 1e-2\nmax_steps: 40\n"
                    "validation_split_percentage: 20\neval_steps: 7\nlogging_steps: 3\nsave_steps: 2\n"
                    "save_total_limit: 2\nthreads: 1\ndevice: {}\n",
                    GetParam()));
  }

  /// `script` may call `interrupt SIGNAL CONDITION OPTION...`, which resumes the job, signals it once the condition
  /// holds, and prints its exit status.
  std::string on_device(const std::string& script) const {
    return succeed(setting_ + R"(
interrupt() {
  weft train job.yaml --resume "${@:3}" >/dev/null &
  until eval "$2" || ! kill -0 $! 2>/dev/null; do :; done
  kill -$1 $! 2>/dev/null || true
  wait $! && echo 0 || echo $?
}
)" + script)
        .out;
  }

  void expect_to_end_as_if_unbroken(const std::string& options = "") const {
    on_device(fmt::format(
        "weft train job.yaml --output-dir whole {0}; weft train job.yaml --resume {0}; diff -r whole out >&2",
        options));
  }

 private:
  std::string setting_;
};

TEST_P(Resume, KilledAtAnyMomentAJobEndsWithTheSameBits) {
  on_device(R"(
interrupt KILL '[ -d out ]'
interrupt KILL '[ -e out/.weft-*.tmp/config.json ]'
interrupt KILL 'grep -q "step.: 15," out/metrics.jsonl'
interrupt KILL '[ -d out/checkpoint-22 -a -e out/.weft-*.tmp/trainer_state.safetensors ]'
for checkpoint in out/checkpoint-*; do weft score $checkpoint cat --device cpu; done
interrupt KILL '[ -d out/checkpoint-40 ]'
interrupt KILL '[ -e out/model.safetensors ]')");
  expect_to_end_as_if_unbroken();
}

// A limit on the size of files kills the job inside a write, with no race: first of the weights, then of the moments.
TEST_P(Resume, KilledWhileSavingAJobEndsWithTheSameBits) {
  EXPECT_EQ(on_device(R"(
weft train job.yaml --lr-scheduler-type constant --max-steps 14 >/dev/null
for kibibytes in 50 150; do (ulimit -c 0 -f $kibibytes; kill -l $(interrupt KILL false --lr-scheduler-type constant)); done
ls -d out/checkpoint-*)"),
            "XFSZ\nXFSZ\nout/checkpoint-12\nout/checkpoint-14\n");
  expect_to_end_as_if_unbroken("--lr-scheduler-type constant");
}

TEST_P(Resume, SignalsSaveFirst) {
  const std::string options =
      " --lora.r 2 --lr-scheduler-type constant --save-steps 0 --save-total-limit 1 --max-steps ";
  std::istringstream printed(on_device(fmt::format(R"(
interrupt INT '[ -s out/metrics.jsonl ]' {0} 1000000
ls out | sed -n s/checkpoint-//p
logged=$(wc -l <out/metrics.jsonl)
interrupt TERM '(($(wc -l <out/metrics.jsonl) > logged + 2))' {0} 1000000
ls out | sed -n s/checkpoint-//p)",
                                                   options)));
  int interrupted = 0, first_step = 0, terminated = 0, second_step = 0;
  printed >> interrupted >> first_step >> terminated >> second_step;
  EXPECT_EQ(interrupted, 130);
  EXPECT_GE(first_step, 3);
  EXPECT_EQ(terminated, 143);
  EXPECT_GT(second_step, first_step);
  expect_to_end_as_if_unbroken(options + std::to_string(second_step + 5));
}

WEFT_ON_EACH_DEVICE(Resume);

}  // namespace
}  // namespace weft::testing
