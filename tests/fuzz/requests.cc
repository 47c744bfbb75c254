// What clients send to `weft serve`: the bytes of a connection, or a path, a line break and a body.
#include <charconv>

#include "tests/fuzz/target.h"
#include "tests/tools/conversation.h"
#include "weft/tools/serve/service.h"

namespace weft::fuzzing {
namespace {

constexpr size_t longest_input = 100'000;

const std::array<std::string, 4> good_requests{
    "/v1/embeddings\n"
    R"({"input": ["the cat", [5, 6]]})",
    "/v1/completions\n"
    R"({"model": "gpt2", "prompt": "hi", "temperature": 0, "max_tokens": 2, "logprobs": 0})",
    "/rerank\n"
    R"({"query": "the cat", "texts": ["hi", "a cat"]})",
    "/predict\n"
    R"({"inputs": [["hi"], ["the", "cat"]]})"};

std::string as_http(std::string_view input) {
  if (!input.starts_with('/')) return std::string(input);
  const std::string_view path = input.substr(0, input.find('\n')), body = input.substr(path.size());
  return fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}", path, body.size(), body);
}

/// Removes the text up to `mark`, and that too.
std::string_view take_until(std::string_view& text, std::string_view mark) {
  const size_t end = text.find(mark);
  expect(end != text.npos, "a response has all its parts");
  return std::exchange(text, text.substr(end + mark.size())).substr(0, end);
}

/// Removes as many bytes as `digits` say.
std::string_view take_counted(std::string_view& text, std::string_view digits, int base) {
  size_t size = SIZE_MAX;
  std::from_chars(digits.begin(), digits.end(), size, base);
  expect(size <= text.size(), "a body is as long as it says");
  return std::exchange(text, text.substr(size)).substr(0, size);
}

Json well_formed(std::string_view text) {
  expect(Json::accept(text), "an answer is JSON");
  return Json::parse(text);
}

void check_events(std::string_view events) {
  while (events != "data: [DONE]\n\n") {
    expect(take_until(events, "data: ").empty(), "a stream holds only events");
    const Json event = well_formed(take_until(events, "\n\n"));
    if (!event.contains("error")) continue;
    return expect(events.empty() && event["error"]["type"] != "server_error",
                  "only a wrong request ends a stream early");
  }
}

/// Removes the next response, checks it, and returns its body.
std::string take_response(std::string_view& output, std::string_view method) {
  if (output.starts_with("HTTP/1.1 100 ")) take_until(output, "\r\n\r\n");
  const std::string_view head = take_until(output, "\r\n\r\n");
  const auto has = [&](std::string_view part) { return head.find(part) != head.npos; };
  const bool succeeded = head.starts_with("HTTP/1.1 200 ");
  expect(succeeded || head.starts_with("HTTP/1.1 4"), fmt::format("the server is not to blame: {}", output));
  if (method == "HEAD") return "";

  std::string body;
  if (std::string_view fields = head; has("Content-Length: ")) {
    take_until(fields, "Content-Length: ");
    body = take_counted(output, fields, 10);
  } else if (has("Transfer-Encoding: chunked")) {
    for (std::string_view chunk = "any"; !chunk.empty(); body += chunk) {
      chunk = take_counted(output, take_until(output, "\r\n"), 16);
      expect(take_until(output, "\r\n").empty(), "a chunk is as long as it says");
    }
  } else {
    expect(has("Connection: close"), "a body with no length ends with its connection");
    body = std::exchange(output, {});
  }
  expect(output.empty() || !has("Connection: close"), "nothing follows the last response");
  if (has("text/event-stream")) check_events(body);
  if (has("application/json")) expect(well_formed(body).contains("error") != succeeded, "a refusal says why");
  return body;
}

class Server {
 public:
  Server() {
    for (const std::string& request : good_requests) good_results_.push_back(result_of(request));
  }

  /// The bodies of its responses.
  std::vector<std::string> ask(std::string_view input) {
    std::vector<std::string> methods, bodies;
    const auto handler = [&](const serve::Request& request) {
      methods.push_back(request.method);
      return service_.answer(request);
    };
    const std::string output = testing::converse_with({handler, 4096}, as_http(input));
    std::string_view rest = output;
    for (const std::string& method : methods) bodies.push_back(take_response(rest, method));
    expect(rest.empty(), "each request has one response");
    return bodies;
  }

  void check_health(size_t which) {
    which %= good_requests.size();
    expect(result_of(good_requests[which]) == good_results_[which], "a good request still gets the same answer");
  }

 private:
  static serve::Catalog load() {
    serve::Catalog catalog;
    for (const std::string name : {"embedder", "gpt2", "bart", "classifier", "ranker"})
      catalog.add(name, Model::load("tests/data/tasks/" + name, {.device = "cpu", .threads = 1}));
    return catalog;
  }

  Json result_of(const std::string& request) {
    const Json result = Json::parse(ask(request).at(0));
    expect(!result.contains("error"), "a good request is answered");
    return result.contains("choices") ? result["choices"] : result;
  }

  // A place or a byte that is not given back soon shows.
  serve::Service service_{load(), {.max_requests = 1, .request_memory = 100'000, .limits = {.batch = 6, .tokens = 70}}};
  std::vector<Json> good_results_;
};

}  // namespace

std::vector<std::string> seeds() {
  std::vector<std::string> inputs(good_requests.begin(), good_requests.end());
  for (const char* fields : {R"("input": [5, 6], "dimensions": 2, "encoding_format": "base64", "normalize": false)",
                             R"("input": "é\u0000", "prompt_name": "query", "truncate": false, "model": "bart")"})
    inputs.push_back(fmt::format("/v1/embeddings\n{{{}}}", fields));
  for (const char* model : {"gpt2", "bart"})
    for (const char* fields :
         {R"("prompt": ["a", ""], "n": 2, "temperature": 1e-30, "seed": -1, "stop": ["a", "t c"], "echo": true)",
          R"("prompt": [[5, 6], []], "top_k": 3, "top_p": 0.1e-0, "min_p": 0.5, "min_tokens": 2, "ignore_eos": true)",
          R"("prompt": "hi", "num_beams": 3, "n": 2, "best_of": 2, "repetition_penalty": 1.5e10, "logprobs": 0)",
          R"("prompt": [7], "stream": true, "stream_options": {"include_usage": true}, "repetition_penalty": 1e-10)",
          R"("prompt": "a", "stream": true, "stop": "c", "suffix": "", "logit_bias": {}, "presence_penalty": 0)"})
      inputs.push_back(fmt::format("/v1/completions\n{{\"model\": \"{}\", \"max_tokens\": 3, {}}}", model, fields));
  inputs.emplace_back(
      "/rerank\n"
      R"({"query": "", "texts": ["a"], "raw_scores": true, "return_text": true})");
  inputs.emplace_back(
      "/predict\n"
      R"({"inputs": "a", "truncation_direction": "Right", "model": "ranker"})");

  inputs.push_back(as_http(good_requests[0]) + "\r\nGET /metrics HTTP/1.1\r\nConnection: keep-alive, close\r\n\r\n");
  inputs.emplace_back(
      "HEAD /health?a HTTP/1.1\r\nAuthorization: Bearer a\r\n\r\nGET /v1/models/gpt%32 HTTP/1.0\r\n\r\n");
  inputs.emplace_back(
      "POST /predict HTTP/1.1\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n"
      "a;b\r\n{\"inputs\":\r\n4\r\n\"a\"}\r\n0\r\n\r\nGET /v1/models HTTP/1.1\r\n\r\n");
  inputs.emplace_back(
      "POST /v1/completions HTTP/1.0\r\nContent-Encoding: identity\r\nContent-Length: 58\r\n\r\n"
      R"({"model":"gpt2","prompt":"a","max_tokens":2,"stream":true})");
  return inputs;
}

void try_input(std::string_view input) {
  static Server server;
  try {
    server.ask(input.substr(0, longest_input));
    server.check_health(input.size());
  } catch (const Error& error) {
    expect(false, fmt::format("a refusal becomes a response: {}", error.what()));
  }
}

}  // namespace weft::fuzzing
