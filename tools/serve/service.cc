// Routes requests, and turns failures into the errors of the two APIs.
#include "weft/tools/serve/service.h"

#include <openssl/crypto.h>

#include <algorithm>
#include <chrono>

#include "weft/formats/ascii.h"
#include "weft/formats/markup.h"
#include "weft/tools/console.h"
#include "weft/tools/json_line.h"

namespace weft::serve {
namespace {

using tools::JsonLine;
using Clock = std::chrono::steady_clock;

constexpr std::string_view models_path = "/v1/models", one_model_path = "/v1/models/";
/// A message may quote the client.
constexpr size_t max_message_characters = 1000;

/// The path under which a request is counted.
std::string_view known_path(std::string_view path) {
  if (const Task* task = find_task(path)) return task->path;
  if (path.starts_with(one_model_path)) return models_path;
  for (const std::string_view known : std::array<std::string_view, 3>{models_path, "/health", "/metrics"})
    if (path == known) return known;
  return "other";
}

bool bears_key(std::string_view authorization, std::string_view key) {
  constexpr std::string_view scheme = "bearer ";
  return authorization.size() == scheme.size() + key.size() &&
         ascii_lower(authorization.substr(0, scheme.size())) == scheme &&
         CRYPTO_memcmp(&authorization[scheme.size()], key.data(), key.size()) == 0;
}

Json read_json_body(const Request& request, MemoryBudget::Share& memory) {
  const auto opens_value = [](char byte) { return byte == ',' || byte == ':' || byte == '[' || byte == '{'; };
  std::string text;
  request.read_body([&](std::string_view part) {
    memory.reserve(part.size(), cost::text_byte);
    text += part;
  });
  memory.reserve(std::ranges::count_if(text, opens_value), cost::json_value);
  return parse_json(text);
}

std::string openai_error(Status status, std::string_view message) {
  JsonLine error;
  error.add("message", message).add("param", nullptr).add("code", nullptr);
  const bool overloaded = status == too_many_requests;
  error.add("type", status >= internal_error ? "server_error"
                    : overloaded             ? "rate_limit_error"
                                             : "invalid_request_error");
  return JsonLine().add("error", error).text();
}

std::string classifier_error(Status status, std::string_view message) {
  const char* const type = status == too_many_requests ? "overloaded"
                           : status == unavailable     ? "unhealthy"
                           : status == internal_error  ? "backend"
                                                       : "validation";
  return JsonLine().add("error", message).add("error_type", type).text();
}

}  // namespace

/// One request, from its head to the end of its work. It then gives up its place, and is counted.
class Service::Visit {
 public:
  Visit(Service& service, const Request& request)
      : memory(std::make_shared<MemoryBudget::Share>(service.memory_)),
        service_(service),
        path_(known_path(request.path)),
        client_left_(request.client_left) {}
  Visit(const Visit&) = delete;
  Visit& operator=(const Visit&) = delete;

  ~Visit() {
    const double seconds = std::chrono::duration<double>(Clock::now() - start_).count();
    service_.metrics_.record(path_, status_, seconds, usage);
    service_.in_progress_ -= has_place_;
    tools::log(LogLevel::debug, fmt::format("{} {} in {:.1f} ms", path_, static_cast<int>(status_), seconds * 1e3));
  }

  void take_place() {
    const int limit = service_.options_.max_requests;
    has_place_ = true;
    require(++service_.in_progress_ <= limit, too_many_requests, "the queue is full, at {} requests", limit);
  }

  /// The response of `work`, or else its failure in the form of the path's API.
  Response attempt(const std::function<Response()>& work) try {
    Response response = blaming_the_device(work);
    if (client_left_.stop_requested()) status_ = client_left;
    return response;
  } catch (const Refusal& refusal) {
    return refuse(refusal.status, refusal.what());
  } catch (const OutOfMemory& error) {
    return refuse(unavailable, error.what());
  } catch (const std::bad_alloc&) {
    return refuse(unavailable, "the host is out of memory");
  } catch (const Error& error) {
    return refuse(is_openai() ? bad_request : unprocessable, error.what());
  } catch (const std::exception& error) {
    return refuse(internal_error, error.what());
  }

  const std::shared_ptr<MemoryBudget::Share> memory;
  Usage usage;
  std::optional<Call> call;

 private:
  bool is_openai() const { return path_ != "/rerank" && path_ != "/predict"; }

  /// Whatever failed, a lost device is the cause to report.
  Response blaming_the_device(const std::function<Response()>& work) const try { return work(); } catch (const Error&) {
    if (call) service_.catalog_.require_health();
    throw;
  }

  Response refuse(Status status, std::string_view cause) {
    const std::string message = printable(cause, max_message_characters);
    status_ = client_left_.stop_requested() ? client_left : status;
    if (status >= internal_error) tools::log_error(fmt::format("{}: {}", path_, message));
    Response response{is_openai() ? openai_error(status, message) : classifier_error(status, message)};
    response.status = status;
    if (status == unauthorized) response.headers["WWW-Authenticate"] = "Bearer";
    if (status == too_many_requests) response.headers["Retry-After"] = "1";
    if (status == method_not_allowed) response.headers["Allow"] = find_task(path_) ? "POST" : "GET, HEAD";
    return response;
  }

  Service& service_;
  std::string_view path_;
  std::stop_token client_left_;
  Clock::time_point start_ = Clock::now();
  Status status_ = ok;
  bool has_place_ = false;
};

Response Service::answer(const Request& request) {
  const auto visit = std::make_shared<Visit>(*this, request);
  Response response = visit->attempt([&] { return route(request, *visit); });
  if (!response.stream) {
    // A client that is slow to take its response holds that memory, but no place in the queue.
    visit->call.reset();
    visit->memory->settle(response.body.size());
    response.kept = visit->memory;
    return response;
  }
  response.stream = [visit, stream = std::move(response.stream)](const Sink& send) {
    const Response end = visit->attempt([&] { return stream(send), Response(); });
    if (end.status != ok) send("data: " + end.body + "\n\n");
  };
  return response;
}

Response Service::route(const Request& request, Visit& visit) {
  if (request.fault) throw Refusal(*request.fault);
  const std::string_view path = request.path;
  require(options_.api_key.empty() || path == "/health" || bears_key(request.authorization, options_.api_key),
          unauthorized, "the API key is missing or wrong: send the header 'Authorization: Bearer KEY'");
  require(known_path(path) != "other", not_found,
          "there is no such path, only /v1/embeddings, /v1/completions, /v1/models, /rerank, /predict, /health and "
          "/metrics");
  if (const Task* task = find_task(path)) {
    require(request.method == "POST", method_not_allowed, "{} takes POST", path);
    return run(*task, request, visit);
  }

  require(request.method == "GET" || request.method == "HEAD", method_not_allowed, "{} takes GET", known_path(path));
  if (path == "/metrics") return {metrics_.text(in_progress_), "text/plain; version=0.0.4; charset=utf-8"};
  if (path == "/health") return catalog_.require_health(), Response{JsonLine().add("status", "ok").text()};
  return {catalog_.describe(path == models_path ? std::nullopt : std::optional(path.substr(one_model_path.size())))};
}

Response Service::run(const Task& task, const Request& request, Visit& visit) {
  visit.take_place();
  Json body = read_json_body(request, *visit.memory);
  const ServedModel& served = catalog_.choose(task, optional_field<std::string>(body, "model"));
  visit.usage.model = served.name;
  return task.run(visit.call.emplace(
      Call{std::move(body), served.model, options_.limits, request.client_left, *visit.memory, visit.usage}));
}

}  // namespace weft::serve
