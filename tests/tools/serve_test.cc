// `weft serve`, as its clients see it. tests/real/test_serve.py adds OpenAI's own client.
#include <future>
#include <random>

#include "tests/tasks/tiny_models.h"
#include "tests/tools/server.h"
#include "weft/formats/safetensors.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;
using Serve = Shell;

const std::string all_models =
    "$M/embedder $M/gpt2 $M/classifier $M/ranker --name embedder --name gpt2 --name classifier --name ranker";

// Its longest completion would take hours.
const std::string long_model =
    "gpt2 --random-weights --config n_layer=1 --config n_embd=8 --config n_head=1 --config vocab_size=99 "
    "--config n_positions=1000000 --max-tokens 1000000";
const Json endless{{"prompt", {1}}, {"max_tokens", 999'000}, {"ignore_eos", true}};

Json with(Json body, const Json& more) {
  body.update(more);
  return body;
}

void expect_error(const Answer& answer, int status, const std::string& cause) {
  EXPECT_EQ(answer.status, status) << cause;
  EXPECT_THAT(answer.json().at("error").dump(), HasSubstr(cause));
}

std::vector<Json> events_of(const std::string& body) {
  EXPECT_THAT(body, ::testing::EndsWith("\n\ndata: [DONE]\n\n"));
  std::vector<Json> events;
  std::istringstream lines(body);
  for (std::string line; std::getline(lines, line);)
    if (line.starts_with("data: {")) events.push_back(parse_json(line.substr(6)));
  return events;
}

TEST_F(Serve, EmbeddingsMatchTheReferenceAndAreCounted) {
  const ServerProcess server(all_models);
  const Json result = server.post("/v1/embeddings", {{"input", expected("texts")}}).json();
  ASSERT_EQ(result["data"].size(), 5);
  for (const Json& item : result["data"]) {
    const int index = item["index"];
    EXPECT_THAT(as<std::vector<float>>(item["embedding"]), is_near(expected("embedder")[index]));
    EXPECT_EQ(item.contains("truncated"), index == 4);
  }
  EXPECT_TRUE(server.reports("weft_input_tokens_total{model=\"embedder\"} " + result["usage"]["total_tokens"].dump()));
  EXPECT_TRUE(server.reports("weft_truncated_inputs_total{model=\"embedder\"} 1"));
  EXPECT_TRUE(server.reports("weft_request_seconds_bucket{path=\"/v1/embeddings\",le=\"+Inf\"} 1"));
  expect_error(server.post("/v1/embeddings", {{"input", expected("texts")}, {"truncate", false}}), 400, "input 4");
}

TEST_F(Serve, PredictTakesATextAPairOrABatch) {
  const ServerProcess server(all_models);
  const auto predict = [&](const char* inputs) { return server.post("/predict", {{"inputs", parse_json(inputs)}}); };
  const Json batch = predict(R"([["hi"], ["hi", "cat"]])").json(), reference = expected("classifier")[0];
  ASSERT_EQ(batch.size(), 2);
  for (const Json& labels : {batch[0], predict(R"("hi")").json(), predict(R"(["hi"])").json()}) {
    for (size_t i = 0; i < reference.size(); ++i) {
      EXPECT_EQ(labels.at(i)["label"], reference[i]["label"]);
      EXPECT_NEAR(labels.at(i)["score"], reference[i]["score"], 2e-5);
    }
  }
  const Json pair = Json::array({expected("texts")[2], expected("texts")[3]});
  const double score = expected("classifier_pair")[0][0]["score"];
  EXPECT_NEAR(server.post("/predict", {{"inputs", pair}}).json()[0]["score"], score, 2e-5);
  EXPECT_NEAR(server.post("/predict", {{"inputs", Json::array({pair})}}).json()[0][0]["score"], score, 2e-5);
  expect_error(predict(R"(["a", "b", "c"])"), 422, "write a batch as");
  EXPECT_EQ(predict("7").json()["error_type"], "validation");
}

TEST_F(Serve, RerankPutsTheBestFirst) {
  const ServerProcess server(all_models);
  const Json texts = expected("texts"), request{{"query", "the cat"}, {"texts", texts}, {"return_text", true}};
  const Json ranks = server.post("/rerank", request).json();
  ASSERT_EQ(ranks.size(), texts.size());
  for (double last = 1; const Json& rank : ranks) {
    const int index = rank["index"];
    EXPECT_NEAR(rank["score"], expected("ranker")[index], 2e-5);
    EXPECT_EQ(rank["text"], texts[index]);
    EXPECT_LE(rank["score"], last);
    last = rank["score"];
  }
  const double logit = server.post("/rerank", with(request, {{"raw_scores", true}})).json()[0]["score"];
  EXPECT_NEAR(1 / (1 + std::exp(-logit)), ranks[0]["score"], 1e-6);
  expect_error(server.post("/rerank", with(request, {{"texts", Json::array()}})), 400, "empty");
  expect_error(server.post("/rerank", with(request, {{"model", "gpt2"}})), 422, "one label");
}

TEST_F(Serve, StreamsJoinToTheWholeCompletions) {
  const ServerProcess server("$M/gpt2 $M/bart --name gpt2 --name bart");
  std::mt19937 random(1);
  for (int trial = 0; trial < 12; ++trial) {
    const int choices = 1 + trial % 3;
    const Json request{{"model", trial % 4 ? "gpt2" : "bart"},
                       {"prompt", {"the cat", "hi"}},
                       {"temperature", 1},
                       {"n", choices},
                       {"seed", random()},
                       {"max_tokens", 1 + random() % 40},
                       {"echo", random() % 2 == 0},
                       {"stop", random() % 2 ? "a" : "zzz"}};
    const Json whole = server.post("/v1/completions", request).json();
    const Json streaming{{"stream", true}, {"stream_options", {{"include_usage", true}}}};
    const std::vector<Json> events = events_of(server.post("/v1/completions", with(request, streaming)).body);
    Json joined;
    for (const Json& event : events) {
      for (Json choice : event["choices"]) {
        Json& sum = joined[choice["index"].get<int>()];
        EXPECT_TRUE(sum["finish_reason"].is_null());
        choice["text"] = sum.value("text", "") + choice["text"].get<std::string>();
        sum = choice;
      }
    }
    EXPECT_EQ(joined.size(), 2 * choices);
    EXPECT_EQ(joined, whole.at("choices")) << request;
    EXPECT_EQ(events.back()["usage"], whole["usage"]);
  }
  const RawClient old(server,
                      "POST /v1/completions HTTP/1.0\r\nContent-Length: 45\r\n\r\n"
                      R"({"model":"gpt2", "prompt":"a", "stream":true})");
  EXPECT_THAT(old.read(), AllOf(HasSubstr("\r\n\r\ndata: {"), ::testing::EndsWith("[DONE]\n\n")));
}

TEST_F(Serve, RefusesWhatItCannotDoAndNamesTheCause) {
  const ServerProcess server(all_models + " --max-batch 3 --max-tokens 100");
  const auto complete = [&](const Json& more) {
    return server.post("/v1/completions", with({{"prompt", "hi"}}, more));
  };
  expect_error(complete({{"model", tiny("bart")}}), 404, "there is no model");
  expect_error(complete({{"model", "embedder"}}), 400, "needs a language model");
  expect_error(complete({{"prompt", nullptr}}), 400, "'prompt' is missing");
  expect_error(complete({{"prompt", {{"image", "cat.png"}}}}), 400, "prompt: expected a string");
  expect_error(complete({{"prompt", {5, 72}}}), 400, "72");
  expect_error(complete({{"prompt", std::vector(64, 5)}, {"stream", true}}), 400, "64 positions");
  expect_error(complete({{"prompt", std::vector(101, 5)}}), 400, "--max-tokens");
  expect_error(complete({{"prompt", std::string(8'000'000, 'a')}}), 400, "8000000 bytes are too many");
  expect_error(complete({{"prompt", expected("texts")[4]}}), 400, "tokens are more than the limit of 100");
  expect_error(server.post("/rerank", {{"query", expected("texts")[4]}, {"texts", {"a"}}}), 422, "--max-tokens");
  expect_error(complete({{"max_tokens", 101}}), 400, "--max-tokens");
  expect_error(complete({{"prompt", Json::array({"a", "b"})}, {"n", 2}}), 400, "--max-batch");
  expect_error(complete({{"top_p", 2}, {"stream", true}}), 400, "top_p");
  expect_error(complete({{"presence_penalty", 1}}), 400, "not implemented");
  expect_error(server.post("/v1/embeddings", {{"input", {"a", "b", "c", "d"}}}), 400, "--max-batch");
  expect_error(server.post("/v1/embeddings", {{"input", "a"}, {"dimensions", 5}}), 400, "from 1 to 4");
  expect_error(server.post("/v1/embeddings", "a"), 400, "expected an object");
  expect_error(server.post("/v1/chat/completions", {}), 404, "/v1/completions");
  expect_error(server.get("/v1/embeddings"), 405, "POST");
  EXPECT_EQ(complete({{"presence_penalty", 0}, {"user", "me"}}).status, 200);
}

TEST_F(Serve, AResultThatIsNotFiniteIsTheServersFailure) {
  for (const char* name : {"embedder", "gpt2", "ranker"}) {
    const std::filesystem::path copy = scratch.path() / name;
    std::filesystem::copy(tiny(name), copy, std::filesystem::copy_options::recursive);
    Tensors weights = read_safetensors(tiny(name) + "/model.safetensors");
    for (auto& [key, values] : weights)
      if (key.ends_with("position_embeddings.weight") || key.ends_with("wpe.weight"))  // Past the warm-up's few.
        (values = values.to(f32)).span<float>()[8 * values.width()] = NAN;
    write_safetensors(copy / "model.safetensors", weights, {}, true);
  }
  const ServerProcess server(fmt::format("{0}/embedder {0}/gpt2 {0}/ranker", scratch.path()));
  const std::string text = "the cat the cat the cat the cat the cat";
  const Json body{{"input", text}, {"prompt", text}, {"query", text}, {"texts", {text}}};
  for (const char* path : {"/v1/embeddings", "/v1/completions", "/rerank"})
    expect_error(server.post(path, body), 500, "not finite");
  EXPECT_THAT(server.post("/v1/completions", with(body, {{"stream", true}})).body, HasSubstr("server_error"));
  EXPECT_THAT(server.log(), HasSubstr("not finite"));
  expect_error(server.post("/v1/embeddings", {{"input", {9999}}}), 400, "9999");
}

TEST_F(Serve, AnInputThatDoesNotFitInMemoryIsNotTheRequestsFault) {
  const ServerProcess server("$M/gpt2 --memory-limit 1MiB");
  const Json body{{"prompt", "the cat"}, {"temperature", 0}, {"max_tokens", 50}};
  expect_error(server.post("/v1/completions", with(body, {{"num_beams", 256}})), 503, "MiB");
  EXPECT_EQ(server.post("/v1/completions", body).status, 200);
}

TEST_F(Serve, ANameWithMarkupStaysText) {
  const ServerProcess server(R"($M/embedder --name '<a> "b"\é')");
  const std::string name = R"(<a> "b"\é)";
  EXPECT_EQ(server.get("/v1/models").json()["data"][0]["id"], name);
  EXPECT_EQ(server.post("/v1/embeddings", {{"input", "hi"}, {"model", name}}).json()["model"], name);
  EXPECT_TRUE(server.reports(R"(weft_inputs_total{model="<a> \"b\"\\é"} 1)"));
}

TEST_F(Serve, AnyValueOfAnyFieldGetsAnAnswerThatIsNoFailure) {
  const ServerProcess server(all_models + " --max-batch 8");
  const Json valid{{"input", "hi"}, {"prompt", "hi"}, {"inputs", "hi"}, {"query", "hi"}, {"texts", {"hi"}}};
  const Json values = parse_json(R"([null, true, 0, -1, 3, 2147483647, 1e300, 1e-300, "", "\u0000", [], [[]], [""],
                                     [-1], [[1], "a"], [["a", 1]], {}, {"a": 1}])");
  const std::map<std::string, std::vector<std::string>> fields{
      {"/v1/embeddings", {"model", "input", "dimensions", "encoding_format", "prompt_name", "normalize", "truncate"}},
      {"/v1/completions",
       {"prompt", "n", "max_tokens", "min_tokens", "num_beams", "temperature", "top_k", "top_p", "seed", "stop", "echo",
        "logprobs", "logit_bias", "best_of", "repetition_penalty", "stream", "stream_options"}},
      {"/predict", {"inputs", "raw_scores", "truncation_direction"}},
      {"/rerank", {"query", "texts", "return_text"}}};
  for (const auto& [path, keys] : fields)
    for (const std::string& key : keys)
      for (const Json& value : values)
        EXPECT_THAT(server.post(path, with(valid, {{key, value}})).status, ::testing::AnyOf(200, 400, 404, 422))
            << path << ' ' << key << ' ' << value;
}

TEST_F(Serve, LimitsBodiesAndHeadsHoweverTheyAreSent) {
  const ServerProcess server("$M/embedder --max-body 1000B");
  const std::string head = "POST /v1/embeddings HTTP/1.1\r\n", chunked = head + "Transfer-Encoding: chunked\r\n\r\n";
  const auto answer = [&](const std::string& bytes) { return RawClient(server, bytes).read("}"); };
  std::string body = R"({"input": "hi"})";
  body.resize(1000, ' ');
  EXPECT_THAT(answer(raw_post("/v1/embeddings", body)), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(answer(chunked + "3e8\r\n" + body + "\r\n0\r\n\r\n"), StartsWith("HTTP/1.1 200"));
  EXPECT_THAT(answer(chunked + "3e9\r\n" + body + " \r\n0\r\n\r\n"), StartsWith("HTTP/1.1 413"));
  EXPECT_THAT(answer(head + "Content-Length: 1001\r\n\r\n"), StartsWith("HTTP/1.1 413"));
  EXPECT_THAT(answer(head + "Content-Encoding: gzip\r\nContent-Length: 5\r\n\r\n"), StartsWith("HTTP/1.1 415"));
  EXPECT_THAT(answer(head + "\r\n"), HasSubstr("not valid JSON"));
  EXPECT_THAT(answer(head + "Long: " + std::string(70'000, 'a')), StartsWith("HTTP/1.1 431"));
  EXPECT_THAT(answer("hello\r\n\r\n"),
              AllOf(StartsWith("HTTP/1.1 400"), HasSubstr(R"({"error": {"message": "expected)")));
  // A body that was not read must not be taken for a request.
  EXPECT_THAT(RawClient(server, raw_post("/nowhere", "GET /health HTTP/1.1\r\n\r\n")).read(),
              AllOf(StartsWith("HTTP/1.1 404"), HasSubstr("Connection: close"), Not(HasSubstr("200 OK"))));
}

TEST_F(Serve, RefusesASmallRequestThatWouldTakeMuchMemory) {
  const ServerProcess server(all_models + " --request-memory 1MB");
  const std::string long_text = std::string(2000, ' ') + "hi";
  const Json echoed{{"prompt", long_text}, {"echo", true}, {"max_tokens", 1}};
  const std::vector<std::string> many(1000, "a");
  EXPECT_EQ(server.post("/v1/completions", with(echoed, {{"n", 2}})).status, 200);
  for (const auto& [path, body] : std::vector<std::pair<std::string, Json>>{
           {"/v1/completions", with(echoed, {{"n", 100}})},
           {"/v1/completions", {{"prompt", "a"}, {"n", 300}, {"max_tokens", 60}}},
           {"/rerank", {{"query", long_text}, {"texts", std::vector<std::string>(100, "a")}}},
           {"/v1/embeddings", {{"input", many}}},
           {"/v1/embeddings", {{"input", std::string(40'000, 'a')}}},
           {"/predict", {{"inputs", "a"}, {"ignored", std::vector(10'000, Json::object())}}}})
    expect_error(server.post(path, body), 413, "--request-memory");
}

TEST_F(Serve, RequestsShareTheirMemoryAndGiveItBack) {
  const ServerProcess server("$M/gpt2 --request-memory 1MB");
  const std::string request =
      raw_post("/v1/completions", Json{{"prompt", "a"}, {"ignored", std::string(100'000, 'a')}}.dump());
  const auto status_of = [](const RawClient& client) { return client.read("\r\n").substr(9, 3); };
  {
    // Each fits alone. Whichever comes second is refused, though neither has sent its last byte.
    const std::string most = request.substr(0, request.size() - 1);
    const RawClient first(server, most), second(server, most);
    ASSERT_TRUE(eventually([&] { return server.get("/metrics").body.find("\"429\"") != std::string::npos; }));
    first.write("}"), second.write("}");
    EXPECT_THAT((std::array{status_of(first), status_of(second)}), ::testing::Contains("429"));
  }
  EXPECT_TRUE(eventually([&] { return status_of(RawClient(server, request)) == "200"; }));
}

TEST_F(Serve, BoundsATextThatItsModelWouldNotCut) {
  const std::filesystem::path copy = scratch.path() / "t5";
  std::filesystem::copy("tests/data/models/t5-encoder", copy);
  std::filesystem::copy(tiny("gpt2/tokenizer.json"), copy);
  const ServerProcess server(fmt::format("{} --max-tokens 100", copy));
  expect_error(server.post("/v1/embeddings", {{"input", expected("texts")[4]}}), 400, "--max-tokens");
}

TEST_F(Serve, AnErrorQuotesLittleOfTheRequest) {
  const ServerProcess server("$M/embedder");
  const Answer answer = server.post("/v1/embeddings", {{"input", "a"}, {"prompt_name", std::string(100'000, 'a')}});
  expect_error(answer, 400, "no prompt named");
  EXPECT_LT(answer.body.size(), 3000);
}

TEST_F(Serve, KeepsConnectionsAndIdleOnesHoldNobodyUp) {
  const ServerProcess server("$M/embedder");
  std::list<RawClient> idle;
  for (int i = 0; i < 100; ++i) idle.emplace_back(server, "");
  const RawClient client(server, "");
  for (int i = 0; i < 20; ++i) client.write(raw_post("/v1/embeddings", R"({"input": "hi"})"));
  for (int i = 0; i < 20; ++i) EXPECT_THAT(client.read("}}"), StartsWith("HTTP/1.1 200"));
}

TEST_F(Serve, AsksForTheKeyEverywhereButAtHealth) {
  const ServerProcess server("$M/embedder --api-key secret");
  EXPECT_EQ(server.get("/health").status, 200);
  expect_error(server.post("/v1/embeddings", {{"input", "hi"}}), 401, "API key");
  for (const char* wrong : {"", "secret", "Bearer secreT", "Bearer secre", "Bearer secret2", "Basic  secret"})
    EXPECT_EQ(server.get("/metrics", {{"Authorization", wrong}}).status, 401) << wrong;
  EXPECT_EQ(server.get("/v1/models", {{"Authorization", "Bearer secret"}}).json()["data"][0]["id"], tiny("embedder"));
}

TEST_F(Serve, ConcurrentClientsGetTheirOwnResults) {
  const ServerProcess server(all_models);
  const Json texts = expected("texts"), reference = expected("embedder");
  const auto client = [&](int number) {
    for (int turn = 0; turn < 5; ++turn) {
      const int index = (number + turn) % 5;
      const Json result = server.post("/v1/embeddings", {{"input", texts[index]}}).json();
      EXPECT_THAT(as<std::vector<float>>(result["data"][0]["embedding"]), is_near(reference[index]));
    }
  };
  std::vector<std::future<void>> clients(64);
  for (int i = 0; i < 64; ++i) clients[i] = std::async(std::launch::async, client, i);
  for (std::future<void>& one : clients) one.get();
}

TEST_F(Serve, ARequestJoinsARunningOneWhichEndsWhenItsClientLeaves) {
  const ServerProcess server(long_model);
  for (int left = 1; const bool stream : {false, true}) {
    {
      const RawClient client(server, raw_post("/v1/completions", with(endless, {{"stream", stream}}).dump()));
      ASSERT_TRUE(server.reports("weft_requests_in_progress 1"));
      const Json result = server.post("/v1/completions", with(endless, {{"max_tokens", 9}})).json();
      EXPECT_EQ(result["usage"]["completion_tokens"], 9);
      EXPECT_TRUE(server.reports("weft_requests_in_progress 1"));
    }
    EXPECT_TRUE(
        server.reports(fmt::format(R"(weft_requests_total{{path="/v1/completions",status="499"}} {})", left++)));
    EXPECT_TRUE(server.reports("weft_requests_in_progress 0"));
  }
}

TEST_F(Serve, ACancelledCompletionDoesNotPassForAWholeOne) {
  const ServerProcess server(long_model);
  for (const bool stream : {false, true}) {
    const RawClient client(server, raw_post("/v1/completions", with(endless, {{"stream", stream}}).dump()));
    client.close_sending_half();
    EXPECT_THAT(client.read(), AllOf(HasSubstr("was cancelled"), Not(HasSubstr("finish_reason"))));
  }
}

TEST_F(Serve, AFullQueueRefusesUntilItHasRoom) {
  const ServerProcess server(long_model + " --max-requests 1");
  const Json brief{{"prompt", {1}}};
  {
    const RawClient client(server, raw_post("/v1/completions", endless.dump()));
    ASSERT_TRUE(server.reports("weft_requests_in_progress 1"));
    expect_error(server.post("/v1/completions", brief), 429, "queue is full");
    EXPECT_EQ(server.get("/health").status, 200);
  }
  ASSERT_TRUE(server.reports("weft_requests_in_progress 0"));
  EXPECT_EQ(server.post("/v1/completions", brief).status, 200);
}

TEST_F(Serve, SigtermLetsRequestsInProgressFinish) {
  ServerProcess server("$M/gpt2");
  {
    const RawClient idle(server, "");
    const std::string request = raw_post("/v1/completions", R"({"prompt": "hi", "stream": true})");
    const RawClient busy(server, request.substr(0, request.size() - 1));
    ASSERT_TRUE(server.reports("weft_requests_in_progress 1"));
    server.signal(SIGTERM);
    EXPECT_EQ(idle.read(), "");
    EXPECT_EQ(server.get("/health").status, 0);
    busy.write("}");
    EXPECT_THAT(busy.read(), AllOf(StartsWith("HTTP/1.1 200"), HasSubstr("Connection: close"), HasSubstr("[DONE]")));
  }
  EXPECT_EQ(server.end(SIGTERM), 0);
}

TEST_F(Serve, ReadsNoFileOnceItHasStarted) {
  const std::filesystem::path copy = scratch.path() / "models";
  std::filesystem::copy(tiny(""), copy, std::filesystem::copy_options::recursive);
  const ServerProcess server(fmt::format("{0}/embedder {0}/gpt2 {0}/classifier {0}/ranker", copy));
  std::filesystem::remove_all(copy);
  const Json body{{"input", "hi"}, {"prompt", "hi"}, {"inputs", "hi"}, {"query", "hi"}, {"texts", {"hi"}}};
  for (const char* path : {"/v1/embeddings", "/v1/completions", "/predict", "/rerank"})
    EXPECT_EQ(server.post(path, body).status, 200) << path;
  EXPECT_EQ(server.post("/v1/embeddings", with(body, {{"model", copy / "gpt2"}})).status, 200);
}

TEST_F(Serve, DoesNotStartWhereItCannotServe) {
  const ServerProcess server("$M/embedder");
  expect_refusal(fmt::format("weft serve $M/embedder --port {}", server.port()), 1, "already in use");
  expect_refusal("weft serve $M/vit --port 0", 1, "does not read text");
  expect_refusal("weft serve $M/bert $M/bert --port 0", 2, "two models are named");
  expect_refusal(R"(weft serve $M/bert --name $'caf\xe9' --port 0)", 2, "no name that a client can write");
  expect_refusal("WEFT_API_KEY= weft serve $M/bert --port 0", 2, "key is empty");
  expect_refusal(R"(weft serve $M/bert --api-key $'a\n' --port 0)", 2, "cannot stand in a header");
}

}  // namespace
}  // namespace weft::testing
