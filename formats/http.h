// HTTP requests through libcurl.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "weft/runtime/error.h"

namespace weft {

/// The server could not be reached, or the transfer broke off.
class NetworkError : public Error {
 public:
  using Error::Error;
};

struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  ///< By lower-case name.
  std::string redirect;                        ///< The absolute URL that a redirect names.

  bool succeeded() const { return status / 100 == 2; }
  /// Empty if it was not sent.
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

struct HttpRequest {
  std::string url;
  int64_t first_byte = 0;   ///< Asks for the body from here on. A server may send all of it, with status 200.
  long stall_seconds = 60;  ///< How long to bear silence.
  /// Receives the body of a successful response, piece by piece. Without it, only headers are asked for.
  std::function<void(const HttpResponse&, std::string_view piece)> receive;
  /// Whether a redirect is answer enough, and so is not followed.
  std::function<bool(const HttpResponse&)> suffices;
};

/// Keeps its connections open between requests. Follows the usual proxy and certificate variables.
class HttpClient {
 public:
  /// `token` goes only to URLs under `home`, wherever redirects lead.
  HttpClient(std::string home, std::string token);

  /// The last response, with the `x-` headers of the redirects before it.
  HttpResponse send(const HttpRequest& request);

 private:
  HttpResponse send_once(const std::string& url, const HttpRequest& request);

  std::string home_, token_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

/// Percent-encodes everything but letters, digits, "-._~" and the characters of `kept`.
std::string url_escape(std::string_view text, std::string_view kept = "");

}  // namespace weft
