// Has httplib parse each request and frame its response.
#include "weft/tools/serve/connection.h"

#include <climits>

#include "weft/tools/serve/socket_stream.h"

namespace weft::serve {
namespace {

using namespace std::chrono_literals;

constexpr auto idle_time = 30s, arrival_time = 30s;
constexpr size_t max_head_bytes = 64 << 10;

bool is_chunked(const httplib::Request& request) { return request.has_header("Transfer-Encoding"); }

uint64_t stated_length(const httplib::Request& request) {
  return std::strtoull(request.get_header_value("Content-Length").c_str(), nullptr, 10);
}

/// A server of its own, since httplib does not tell a handler which connection it serves.
class Connection : public httplib::Server {
 public:
  Connection(int socket, const ConnectionOptions& options, std::stop_source client_left)
      : options_(options), client_left_(std::move(client_left)), stream_(socket) {
    svr_sock_ = socket;  // Without one, httplib takes the server for stopped, and cuts streams short.
    set_keep_alive_timeout(idle_time.count());
    set_keep_alive_max_count(INT_MAX);
    Post(".*",
         [this](const httplib::Request& request, httplib::Response& response, const httplib::ContentReader& body) {
           answer(request, response, [&] { return read_body(request, body); });
         });
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (request.method == "POST") return HandlerResponse::Unhandled;
      answer(request, response, {});
      return HandlerResponse::Handled;
    });
    set_post_routing_handler([this](const httplib::Request&, httplib::Response& response) {
      reusable_ &= !options_.draining;
      if (reusable_) return;
      response.headers.erase("Keep-Alive"), response.headers.erase("Connection");
      response.set_header("Connection", "close");
    });
  }

  void run() {
    for (bool last = false; !last;) {
      stream_.allow(max_head_bytes, idle_time);
      if (!stream_.await_input(options_.drain_event)) return;
      stream_.allow(max_head_bytes, arrival_time);
      reusable_ = false;
      const bool answered = process(*this, last, [this](httplib::Request& request) { accept_head(request); });
      last |= !stream_.flush() || !answered || !reusable_;
    }
    stream_.finish();
  }

 private:
  /// Later versions of httplib also take the addresses of both ends.
  static bool process(auto& self, bool& last, const std::function<void(httplib::Request&)>& on_head) {
    if constexpr (requires { self.process_request(self.stream_, false, last, on_head); })
      return self.process_request(self.stream_, false, last, on_head);
    else
      return self.process_request(self.stream_, "", 0, "", 0, false, last, on_head);
  }

  void accept_head(httplib::Request& request) {
    // httplib would parse forms, cut ranges, and compress, which takes longer than a small model does.
    request.headers.erase("Content-Type"), request.headers.erase("Accept-Encoding");
    request.ranges.clear();
    if (!is_chunked(request) && !request.has_header("Content-Length")) request.set_header("Content-Length", "0");
    reusable_ = !is_chunked(request) && stated_length(request) == 0;
    stream_.allow(2 * options_.max_body_bytes + max_head_bytes, arrival_time);  // With room for the chunks' frames.
  }

  // httplib's own limit would let a chunked body through.
  std::string read_body(const httplib::Request& request, const httplib::ContentReader& reader) {
    const size_t limit = options_.max_body_bytes;
    require(!request.has_header("Content-Encoding"), unsupported_encoding, "the body must not be compressed");
    std::string body;
    bool fits = stated_length(request) <= limit;
    reusable_ =
        fits && reader([&](const char* data, size_t size) { return fits = body.append(data, size).size() <= limit; });
    require(fits, too_large, "the body is larger than the limit of {} bytes (--max-body)", limit);
    require(reusable_, bad_request, "the body did not arrive whole within {} seconds", arrival_time.count());
    return body;
  }

  void answer(const httplib::Request& request, httplib::Response& out, std::function<std::string()> read_body) {
    Response response = options_.handler({request.method, request.path, request.get_header_value("Authorization"),
                                          std::move(read_body), client_left_.get_token()});
    out.status = response.status;
    for (const auto& [name, value] : response.headers) out.set_header(name, value);
    if (!response.stream) return out.set_content(response.body, response.content_type);

    const auto provide = [this, stream = std::move(response.stream)](size_t, httplib::DataSink& sink) {
      stream([&](std::string_view part) {
        if (!sink.write(part.data(), part.size()) || !stream_.flush()) client_left_.request_stop();
      });
      sink.done();
      return true;
    };
    if (request.version != "HTTP/1.0") return out.set_chunked_content_provider(response.content_type, provide);
    reusable_ = false;  // With no chunks, closing marks the end.
    out.set_content_provider(response.content_type, provide);
  }

  const ConnectionOptions& options_;
  std::stop_source client_left_;
  SocketStream stream_;
  bool reusable_ = false;  // Whether the request was read to its end, so that another can follow.
};

}  // namespace

void converse(int socket, const ConnectionOptions& options, std::stop_source client_left) {
  Connection(socket, options, std::move(client_left)).run();
}

}  // namespace weft::serve
