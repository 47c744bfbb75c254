// Drives one libcurl handle, and follows redirects itself in order to decide who sees the token.
#include "weft/formats/http.h"

#include <curl/curl.h>

#include <array>
#include <cctype>
#include <exception>

#include "weft/formats/ascii.h"
#include "weft/formats/environment.h"
#include "weft/runtime/interrupt.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

constexpr int max_redirects = 10;
constexpr long connect_seconds = 15;

/// What libcurl's callbacks work on. An exception waits here, since it must not pass through C.
struct Transfer {
  CURL* curl;
  const HttpRequest& request;
  HttpResponse response;
  std::exception_ptr failure;

  void on_header(std::string_view line) {
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
    if (line.starts_with("HTTP/")) response.headers.clear();  // Those were a proxy's.
    if (const size_t colon = line.find(':'); colon != line.npos)
      response.headers[ascii_lower(line.substr(0, colon))] = trim(line.substr(colon + 1));
  }

  void on_body(std::string_view piece) {
    if (response.succeeded() && request.receive) request.receive(response, piece);
  }

  template <auto handle>
  static size_t callback(char* data, size_t /*always 1*/, size_t size, void* self) {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      (transfer.*handle)({data, size});
      return size;
    } catch (...) {
      transfer.failure = std::current_exception();
      return 0;
    }
  }

  /// Called as bytes arrive, and about once a second while none do.
  static int on_progress(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    std::exception_ptr& failure = static_cast<Transfer*>(self)->failure;
    if (!failure) failure = interruption();
    return failure ? 1 : 0;
  }
};

CURL* make_handle() {
  static const CURLcode initialized = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* curl = initialized == CURLE_OK ? curl_easy_init() : nullptr;
  require(curl, "libcurl could not start");
  return curl;
}

}  // namespace

HttpClient::HttpClient(std::string home, std::string token)
    : home_(std::move(home)), token_(std::move(token)), curl_(make_handle(), curl_easy_cleanup) {}

HttpResponse HttpClient::send(const HttpRequest& request) {
  HttpResponse response = send_once(request.url, request);
  for (int count = 0; !response.redirect.empty() && !(request.suffices && request.suffices(response)); ++count) {
    require(count < max_redirects, "more than {} redirects from {}", max_redirects, request.url);
    HttpResponse next = send_once(response.redirect, request);
    for (const auto& [name, value] : response.headers)
      if (name.starts_with("x-")) next.headers[name] = value;
    response = std::move(next);
  }
  return response;
}

HttpResponse HttpClient::send_once(const std::string& url, const HttpRequest& request) {
  // A redirect's query can hold a signature, which has no place in a message.
  const std::string_view shown = std::string_view(url).substr(0, url.find('?'));
  require(url.starts_with("https://") || url.starts_with("http://"), "{} is not an HTTP address", shown);

  CURL* curl = curl_.get();
  Transfer transfer{curl, request};
  std::array<char, CURL_ERROR_SIZE> cause{};
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(curl, option, value); };
  const auto set_if_given = [&](CURLoption option, const std::string& text) {
    if (!text.empty()) set(option, text.c_str());
  };
  curl_easy_reset(curl);
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_NOBODY, request.receive ? 0L : 1L);
  set(CURLOPT_USERAGENT, "weft/" WEFT_VERSION);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_BUFFERSIZE, 512L * 1024);
  set(CURLOPT_CONNECTTIMEOUT, connect_seconds);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, request.stall_seconds);
  set(CURLOPT_ERRORBUFFER, cause.data());
  set(CURLOPT_HEADERFUNCTION, &Transfer::callback<&Transfer::on_header>);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_WRITEFUNCTION, &Transfer::callback<&Transfer::on_body>);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_XFERINFOFUNCTION, &Transfer::on_progress);
  set(CURLOPT_XFERINFODATA, &transfer);
  set_if_given(CURLOPT_CAINFO, environment({"SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"}));
  set_if_given(CURLOPT_CAPATH, environment({"SSL_CERT_DIR"}));
  if (request.first_byte > 0) set_if_given(CURLOPT_RANGE, fmt::format("{}-", request.first_byte));
  if (!token_.empty() && url.starts_with(home_ + "/")) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, token_.c_str());
  }

  const CURLcode code = curl_easy_perform(curl);
  set(CURLOPT_ERRORBUFFER, static_cast<char*>(nullptr));
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK)
    throw NetworkError(
        fmt::format("cannot fetch {}: {}", shown, trim(cause[0] ? cause.data() : curl_easy_strerror(code))));
  char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect) transfer.response.redirect = redirect;
  return std::move(transfer.response);
}

std::string url_escape(std::string_view text, std::string_view kept) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    const bool plain = (byte < 128 && std::isalnum(byte)) || std::string_view("-._~").find(c) != kept.npos ||
                       kept.find(c) != kept.npos;
    escaped += plain ? std::string(1, c) : fmt::format("%{:02X}", byte);
  }
  return escaped;
}

}  // namespace weft
