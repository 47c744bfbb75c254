// The `weft` command, from its arguments to its output and exit status.
#include "tests/tasks/tiny_models.h"
#include "tests/tools/shell.h"

namespace weft::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;

using Command = Shell;

TEST_F(Command, EveryCommandHasHelpWithAnExample) {
  for (const std::string name : {"embed", "classify", "rerank", "generate", "score", "tokenize", "forward", "train",
                                 "run", "inspect", "bench", "serve"}) {
    const Finished help = run("weft " + name + " --help");
    EXPECT_EQ(help.status, 0);
    EXPECT_THAT(help.out, HasSubstr("Examples:\n  weft " + name));
  }
  EXPECT_EQ(run("weft").status, 2);
}

TEST_F(Command, WrongUsageIsOneLineAndStatusTwo) {
  expect_refusal("weft embd $M/bert hi", 2, "did you mean 'embed'");
  expect_refusal("weft embed", 2, "model is required");
  expect_refusal("weft embed $M/bert", 2, "no input");
  expect_refusal("weft embed $M/bert hi --input -", 2, "not both");
  expect_refusal("weft embed $M/bert hi --jsno", 2, "did you mean '--json'");
  expect_refusal("weft embed $M/bert hi --device gpu", 2, "--device");
  expect_refusal("weft embed $M/bert hi --dtype i32", 2, "--dtype");
  expect_refusal("weft embed $M/bert hi --threads -1", 2, "--threads");
  expect_refusal("weft embed $M/bert hi --max-length 1x", 2, "--max-length: expected a whole number");
  expect_refusal("weft embed $M/bert hi --memory-limit 4", 2, "MiB");
  expect_refusal("weft generate $M/gpt2 hi --temperature nan", 2, "--temperature");
  expect_refusal("weft generate $M/gpt2 hi --top-p 2", 2, "top_p must be at most 1");
  expect_refusal("weft generate $M/gpt2 hi --do-sample False", 2, "write --do-sample=false");
  expect_refusal("weft inspect $M/bert extra", 2, "'extra'");
  expect_refusal("weft bench bert-644", 2, "did you mean 'bert-64'");
  expect_refusal("weft bench bert-1 --batch 2", 2, "sizes of its own");
}

TEST_F(Command, FailureIsOneLineAndStatusOne) {
  expect_refusal("weft embed ./nowhere hi", 1, "nowhere");
  expect_refusal("weft embed $M/bert --input nothing.txt", 1, "nothing.txt");
  expect_refusal("weft embed $M/bert hi --device cuda", 1, "cuda");
  expect_refusal("weft classify $M/bert hi", 1, "no classifier");
  expect_refusal("weft generate $M/bert hi --top-p 2", 1, "does not predict");
  expect_refusal("weft embed https://example.org/a/b hi", 1, "by its id");
  expect_refusal("weft classify $M/vit cat.png", 1, "cat.png");
  expect_refusal("weft embed $M/bert hi >/dev/full", 1, "standard output");
  expect_refusal("cp -r $M/bert cut; truncate -s 5000 cut/model.safetensors; weft embed cut hi", 1,
                 "model.safetensors");
}

TEST_F(Command, EmbedPrintsVectorsAndCountsWhatItCut) {
  scratch.write("texts.txt", fmt::format("{}\n", fmt::join(expected("texts").get<std::vector<std::string>>(), "\n")));
  const Finished embedded = run("weft embed $M/embedder --input texts.txt --json");
  ASSERT_EQ(embedded.lines().size(), 5);
  for (size_t i = 0; i < 5; ++i) {
    EXPECT_THAT(embedded.json(i)["embedding"].get<std::vector<float>>(), is_near(expected("embedder")[i]));
    EXPECT_EQ(embedded.json(i).contains("truncated"), i == 4);
  }
  EXPECT_THAT(embedded.log, HasSubstr("1 of 5"));
  EXPECT_THAT(run("weft embed $M/embedder hi").out, MatchesRegex("([-.0-9e]+[ \n]){4}"));
}

TEST_F(Command, ArgumentsThatLookLikeSyntaxAreTexts) {
  EXPECT_THAT(run("weft tokenize $M/bert --tokens '[MASK]' '[a,b]' '' ++ %% run -5 -- --json").lines(),
              ElementsAre("[CLS] [MASK] [SEP]", "[CLS] [UNK] a , b [UNK] [SEP]", "[CLS] [SEP]",
                          "[CLS] [UNK] [UNK] [SEP]", "[CLS] [UNK] [UNK] [SEP]", "[CLS] r ##u ##n [SEP]",
                          "[CLS] [UNK] [UNK] [SEP]", "[CLS] [UNK] [UNK] j ##s ##o ##n [SEP]"));
}

TEST_F(Command, TokenizeReadsNoWeights) {
  EXPECT_EQ(run("mkdir words; cp $M/bert/tok* words; weft tokenize words hi --json").out, "{\"ids\": [2, 5, 3]}\n");
  EXPECT_EQ(run("weft tokenize words hi --add-special-tokens=false").out, "5\n");
  EXPECT_EQ(run("weft tokenize words 'ř hi' --json --offsets").json()["offsets"][2], Json({2, 4}));
}

TEST_F(Command, ClassifyGivesOffsetsInCharacters) {
  const std::string text = expected("texts")[3];
  const Json entities = run("weft classify $M/tagger --json --group-entities '" + text + "'").json()["labels"];
  ASSERT_EQ(entities.size(), expected("entities").size());
  for (size_t i = 0; i < entities.size(); ++i)
    for (const char* key : {"start", "end"}) EXPECT_EQ(entities[i][key], expected("entities")[i][key]);
  const std::string best = expected("classifier")[0][0]["label"];
  EXPECT_THAT(run("weft classify $M/classifier hi").out, MatchesRegex(best + "\t0\\.[0-9]+\n"));
}

TEST_F(Command, RerankKeepsTheOrder) {
  const Finished ranked = run("weft rerank $M/ranker 'the cat' hi '' --json");
  for (size_t i = 0; i < 2; ++i) EXPECT_NEAR(ranked.json(i)["score"], expected("ranker")[i], 1e-5);
}

TEST_F(Command, GenerateGivesOneAnswerStreamedInJsonAndFromAJob) {
  const std::string generate =
      "weft generate $M/gpt2 'The cat sat on the mat.' --max-new-tokens 8 --num-beams 3 --no-repeat-ngram-size 1 "
      "--suppress-tokens 0,1,4";
  const Json result = run(generate + " --json").json();
  EXPECT_EQ(result["ids"], expected("beams"));
  EXPECT_EQ(run(generate).out, result["text"].get<std::string>() + '\n');
  scratch.write("job.yaml",
                "{command: generate, model: gpt2, texts: The cat sat on the mat., max_new_tokens: 8, num_beams: 3,\n"
                " no_repeat_ngram_size: 1, suppress_tokens: [0, 1, 4], json: true}");
  EXPECT_EQ(run("cp -r $M/gpt2 .; weft run job.yaml").json(), result);
}

TEST_F(Command, EnsembleOfTwinsAgreesWithOne) {
  const std::string options = " hi --max-new-tokens 6 --json";
  EXPECT_EQ(run("weft generate $M/gpt2:$M/gpt2" + options).json()["ids"],
            run("weft generate $M/gpt2" + options).json()["ids"]);
  expect_refusal("cp -r $M/gpt2 other; sed -i s/london/paris/ other/tokenizer.json; weft generate $M/gpt2:other hi", 1,
                 "different vocabularies");
}

TEST_F(Command, DrawnSeedIsReportedAndRepeatsTheSample) {
  const std::string sample = "weft generate $M/gpt2 hi --temperature 2 --min-new-tokens 20 --max-new-tokens 20 ";
  const Finished first = run(sample);
  ASSERT_THAT(first.log, HasSubstr("--seed"));
  const Finished again = run(sample + first.log.substr(first.log.find("--seed")));
  EXPECT_EQ(again.out, first.out);
  EXPECT_EQ(again.log, "");
}

TEST_F(Command, GeneratedLineBreaksStayOnTheirInputsLine) {
  const Finished finished = run(R"(cp -r $M/gpt2 .; sed -i 's/"london"/"a\\nb"/' gpt2/tokenizer.json
    printf 'hi\n\ncat\n' | weft generate gpt2 --input - --max-new-tokens 1 --forced-eos-token-id 16)");
  EXPECT_THAT(finished.lines(), ElementsAre(HasSubstr("a\\nb"), HasSubstr("a\\nb"), HasSubstr("a\\nb")));
}

TEST_F(Command, ScoreGivesThePerplexity) {
  const Json score = run("weft score $M/gpt2 'The cat sat on the mat.' --json").json();
  EXPECT_EQ(score["tokens"], 8);
  EXPECT_NEAR(score["perplexity"], expected("perplexity"), 1e-3);
}

TEST_F(Command, BadRecordKeepsItsLineAndTheRestGoOn) {
  scratch.write("in.jsonl", "{\"ids\": [9999]}\n{\"text\": 1\n{\"text\": \"hi\"}\n");
  const Finished json = run("weft embed $M/bert --input in.jsonl --json");
  EXPECT_EQ(json.status, 1);
  EXPECT_THAT(json.json(0)["error"].get<std::string>(), HasSubstr("in.jsonl:1: token id 9999"));
  EXPECT_THAT(json.json(1)["error"].get<std::string>(), HasSubstr("in.jsonl:2"));
  EXPECT_THAT(json.json(2)["embedding"].get<std::vector<float>>(), is_near(expected("mean")[0]));
  EXPECT_THAT(run("weft embed $M/bert --input in.jsonl").lines(), ElementsAre("", "", HasSubstr(" ")));
}

TEST_F(Command, NoPartOfARecordIsDroppedInSilence) {
  const auto log = [&](const char* record, const char* command) {
    return run(fmt::format("echo '{}' | weft {} --input -", record, command)).log;
  };
  EXPECT_THAT(log(R"({"prompt": "hi"})", "generate $M/gpt2"), HasSubstr("error: standard input:1"));
  EXPECT_THAT(log(R"({"ids": [2, 3], "text_pair": "hi"})", "classify $M/classifier"),
              HasSubstr("cannot take a text_pair"));
  EXPECT_THAT(log(R"({"ids": [2, 3]})", "rerank $M/ranker query"), HasSubstr("no query or prompt"));
}

TEST_F(Command, PositionsThatSkipATokenCannotGenerate) {
  scratch.write("skips.yaml", "extends: gpt2\ndefaults: {positions: {offset: 1, skip: 0}}");
  expect_refusal("weft generate $M/gpt2 hi --definition skips.yaml", 1, "'skip' needs whole sequences");
}

TEST_F(Command, InspectTakesADefinitionAlone) {
  scratch.write("small.yaml", "extends: gpt2\nconfig: {n_embd: 12, n_layer: 1, vocab_size: 5}");
  EXPECT_THAT(run("weft inspect small.yaml").out, HasSubstr("wte.weight"));
}

TEST_F(Command, AnswersALineBeforeTheNextArrives) {
  const Finished talk = run(R"(coproc weft tokenize $M/bert --input -
    for text in hi cat; do echo $text >&${COPROC[1]}; read -t 20 ids <&${COPROC[0]}; echo $ids; done)");
  EXPECT_THAT(talk.lines(), ElementsAre("2 5 3", "2 6 3"));
}

TEST_F(Command, EndlessInputStopsQuietlyWhenOutputCloses) {
  const Finished finished = run("yes hi 2>/dev/null | weft embed $M/bert --input - | head -n 2; exit ${PIPESTATUS[1]}");
  EXPECT_EQ(finished.status, 0);
  EXPECT_EQ(finished.lines().size(), 2);
  EXPECT_EQ(finished.log, "");
}

TEST_F(Command, ForwardWritesTensorsAndKeepsAnExistingFile) {
  Tensors inputs = read_safetensors(tiny("gpt2/forward.safetensors"));
  const auto reference = inputs.extract("logits");
  write_safetensors(scratch.path() / "in.safetensors", inputs);
  const std::string forward = "weft forward $M/gpt2 --inputs in.safetensors --outputs out.safetensors";
  ASSERT_EQ(run(forward).status, 0);
  EXPECT_THAT(read_safetensors(scratch.path() / "out.safetensors").at("logits").values<float>(),
              is_near(reference.mapped().values<float>()));
  expect_refusal(forward, 1, "--overwrite");
  EXPECT_EQ(run(forward + " --overwrite").status, 0);
}

TEST_F(Command, ForwardNeverWritesOverTheWeights) {
  write_safetensors(scratch.path() / "ids", {{"input_ids", Tensor::from(std::vector{5, 6}, {1, 2})}});
  expect_refusal("cp -r $M/gpt2 own; weft forward own --inputs ids --outputs own/model.safetensors --overwrite", 1,
                 "never written over");
  EXPECT_EQ(run("cmp {own,$M/gpt2}/model.safetensors").status, 0);
}

TEST_F(Command, SourceOfT5IsCutAtItsTokenizersLimit) {
  const std::string copy =
      fmt::format("cp -r {} t5; cp $M/gpt2/tokenizer* t5; ", std::filesystem::absolute("tests/data/models/t5"));
  const Finished cut =
      run(copy + R"sh(weft generate t5 "$(printf 'cat %.0s' {1..600})" --max-new-tokens 1 --truncate --json)sh");
  EXPECT_TRUE(cut.json().contains("truncated")) << cut.log;
}

TEST_F(Command, JobGivesWhatItsCommandLineDoes) {
  scratch.write("jobs/texts.txt", "hi\ncat\n");
  scratch.write("jobs/job.yaml",
                "command: embed\nmodel: bert\ninput: texts.txt\njson: yes\npooling: max\nmax_length: 9\n"
                "config: {layer_norm_eps: 0.5}\n");
  const Finished job = run("cp -r $M/bert jobs; weft run jobs/job.yaml");
  EXPECT_EQ(job.lines().size(), 2) << job.log;
  EXPECT_EQ(job.out, run("weft embed $M/bert hi cat --json --pooling max --config layer_norm_eps=0.5").out);
}

TEST_F(Command, JobErrorsNameTheLine) {
  const auto refuse = [&](const std::string& job, const std::string& cause) {
    scratch.write("job.yaml", job);
    expect_refusal("weft run job.yaml", 2, cause);
  };
  refuse("command: embed\nmodel: m\nmax_lenght: 3\n",
         "job.yaml:3: embed has no option 'max_lenght'; did you mean 'max_length'");
  refuse("command: embed\nmax_length: 3\nmax-length: 4\n", "job.yaml:3: 'max-length' is already set at job.yaml:2");
  refuse("command: embed\ncommand: score\n", "job.yaml:2: the key 'command' is repeated");
  refuse("command: embed\nthreads: many\n", "job.yaml:2: threads: expected a whole number");
  refuse("command: embed\nmodel:\n", "job.yaml:2: model: the value is missing");
  refuse("command: embed\ntexts: [a]\n", "'model' is missing");
  refuse("command: embd\n", "job.yaml:1: a job cannot run 'embd'; did you mean 'embed'");
  refuse("model: m\n", "'command' is missing");
  refuse("command: [embed\n", "job.yaml:2");
  refuse("", "one map");
}

TEST_F(Command, InspectShowsLayersKernelsAndMemory) {
  const Finished shown = run("weft inspect $M/bert");
  for (const char* part : {"encoder.layer.*.attention.self.query.weight", "matmul", "peak of live bytes"})
    EXPECT_THAT(shown.out, HasSubstr(part));
  const Json plan = run("weft inspect $M/bert --batch 4 --json").json();
  EXPECT_GE(plan["arena_bytes"], plan["peak_live_bytes"]);
  EXPECT_GE(plan["peak_live_bytes"], 4 * 128 * 16 * sizeof(float));
}

TEST_F(Command, InspectShowsNoControlCharacterOfAFile) {
  const Finished shown =
      run(R"(cp -r $M/bert own; sed -i 's/"BertModel"/"Bert\\u001bModel"/' own/config.json; weft inspect own)");
  EXPECT_THAT(shown.out, ::testing::StartsWith("Bert Model")) << shown.log;
}

TEST_F(Command, BenchTimesAnyModel) {
  const Finished timed = run("weft bench $M/bert $M/vit $M/bart $M/tagger --batch 2 --seconds 0 --json");
  ASSERT_EQ(timed.lines().size(), 4) << timed.log;
  EXPECT_THAT(timed.json(1)["workload"].get<std::string>(), HasSubstr("vit"));
  EXPECT_GT(timed.json()["ms"], 0);
  EXPECT_EQ(timed.json()["peak_mib"], 1);
  EXPECT_EQ(run("weft bench $M/gpt2 $M/bart --length 4 --new-tokens 9 --num-beams 2 --seconds 0").lines().size(), 2);
  const Finished swept = run("weft bench $M/bert --batch 1,3 --length 4,9 --changing --seconds 0 --json");
  ASSERT_EQ(swept.lines().size(), 4) << swept.log;
  EXPECT_THAT(swept.json(2)["workload"].get<std::string>(), HasSubstr("bert 1x9"));
  EXPECT_EQ(run("weft bench $M/gpt2 --length 8 --new-tokens 3 --top-p 0.9 --changing --seconds 0").status, 0);
  expect_refusal("weft bench $M/gpt2 --batch 2000000", 2, "may be at most");
  expect_refusal("weft bench $M/gpt2 --batch 1,0", 2, "from 1 up");
  expect_refusal("weft bench $M/gpt2 --length 60 --new-tokens 9", 1, "of 9 new tokens");
  EXPECT_EQ(run("weft bench cpu-minilm-1 --seconds 0 --json").json()["calls"], 3);
}

}  // namespace
}  // namespace weft::testing
