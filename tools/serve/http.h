// A request and its response, as the service sees them.
#pragma once

#include <functional>
#include <map>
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
  too_large = 413,
  unsupported_encoding = 415,
  unprocessable = 422,
  too_many_requests = 429,
  client_left = 499,  ///< nginx's number, which only the metrics and the log show.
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

struct Request {
  std::string method, path, authorization;
  std::function<std::string()> read_body;  ///< Of a POST, once. Throws a Refusal past the limit.
  std::stop_token client_left;
};

/// Writes a part of a response to the client at once.
using Send = std::function<void(std::string_view)>;

struct Response {
  std::string body;
  std::string content_type = "application/json";
  Status status = ok;
  std::map<std::string, std::string> headers;
  std::function<void(const Send&)> stream;  ///< If set, it writes the body, and throws nothing.
};

/// Called on many threads. It throws nothing.
using Handler = std::function<Response(const Request&)>;

}  // namespace weft::serve
