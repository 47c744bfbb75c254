// A request and its response, as the service sees them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "weft/runtime/require.h"

namespace weft::serve {

enum Status {
  ok = 200,
  bad_request = 400,
  unauthorized = 401,
  not_found = 404,
  method_not_allowed = 405,
  request_timeout = 408,
  too_large = 413,
  unsupported_encoding = 415,
  unprocessable = 422,
  too_many_requests = 429,
  head_too_large = 431,
  client_left = 499,  ///< nginx's number.
  internal_error = 500,
  unavailable = 503,
};

/// An Error that knows its status.
struct Refusal : Error {
  Refusal(Status status, const std::string& message) : Error(message), status(status) {}

  Status status;
};

template <class... Args>
void require(bool holds, Status status, fmt::format_string<Args...> message, Args&&... args) {
  if (!holds) throw Refusal(status, fmt::format(message, std::forward<Args>(args)...));
}
using weft::require;

/// Takes the next part of a body, which is not empty.
using Sink = std::function<void(std::string_view)>;

struct Request {
  std::string method, path, authorization;
  std::optional<Refusal> fault;                ///< If its head could not be read.
  std::function<void(const Sink&)> read_body;  ///< At most once. It may throw a Refusal.
  std::stop_token client_left;
};

struct Response {
  std::string body;
  std::string content_type = "application/json";
  Status status = ok;
  std::map<std::string, std::string> headers;
  std::function<void(const Sink&)> stream;  ///< If set, it writes the body, and throws nothing.
  std::shared_ptr<void> kept;               ///< Until the response has been sent.
};

/// Called on many threads. It throws nothing.
using Handler = std::function<Response(const Request&)>;

}  // namespace weft::serve
