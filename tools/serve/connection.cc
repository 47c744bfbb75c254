// Has httplib parse each request and frame its response.
#include "weft/tools/serve/connection.h"

#include <climits>
#include <utility>

#include "weft/tools/serve/screen.h"

namespace weft::serve {
namespace {

bool is_chunked(const httplib::Request& request) { return request.has_header("Transfer-Encoding"); }

uint64_t stated_length(const httplib::Request& request) {
  return std::strtoull(request.get_header_value("Content-Length").c_str(), nullptr, 10);
}

/// A server of its own, since httplib does not tell a handler which connection it serves.
class Connection : public httplib::Server {
 public:
  Connection(int socket, const ConnectionOptions& options, std::stop_source client_left)
      : options_(options), client_left_(std::move(client_left)), stream_(socket, options.patience) {
    svr_sock_ = socket;  // Without one, httplib takes the server for stopped, and cuts streams short.
    set_keep_alive_timeout(std::chrono::ceil<std::chrono::seconds>(options.patience).count());
    set_keep_alive_max_count(INT_MAX);
    Post("/", [this](const httplib::Request& request, httplib::Response& response, const httplib::ContentReader& body) {
      answer(request, response, [&](const Sink& receive) { read_body(request, body, receive); });
    });
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (request.method == "POST") return HandlerResponse::Unhandled;
      answer(request, response, {});
      return HandlerResponse::Handled;
    });
    set_error_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (fault_) answer(request, response, {});  // It refused the first line.
    });
    set_post_routing_handler([this](const httplib::Request&, httplib::Response& response) {
      reusable_ &= !options_.draining && !head_.closes;
      if (reusable_) return;
      response.headers.erase("Keep-Alive"), response.headers.erase("Connection");
      response.set_header("Connection", "close");
    });
  }

  void run() {
    for (bool last = false; !last;) {
      stream_.restart_clock();
      if (!stream_.await_input(options_.drain_event)) return;
      screen();
      const bool answered = process(*this, last, [this](httplib::Request& request) { accept_head(request); });
      last |= !stream_.flush() || !answered || !reusable_;
      kept_.reset();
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

  void screen() {
    reusable_ = false;
    path_.clear();
    stream_.allow(max_head_bytes), stream_.restart_clock();
    try {
      head_ = screen_head(stream_);
      fault_ = Refusal(bad_request, "expected a first line such as 'GET /health HTTP/1.1', of at most 8 KiB");
    } catch (const Refusal& refusal) {
      head_ = {.text = "\r\n"};  // httplib refuses this in its turn.
      fault_ = refusal;
    }
    stream_.put_back(std::move(head_.text));
  }

  void accept_head(httplib::Request& request) {
    fault_.reset();
    path_ = std::exchange(request.path, "/");  // httplib routes by a regex, which would recurse for each byte.
    reusable_ = !is_chunked(request) && stated_length(request) == 0;
  }

  // httplib's own limit would let a chunked body through.
  void read_body(const httplib::Request& request, const httplib::ContentReader& reader, const Sink& receive) {
    const auto require_room = [limit = options_.max_body_bytes](uint64_t size) {
      require(size <= limit, too_large, "the body is larger than the limit of {} bytes (--max-body)", limit);
    };
    require(!head_.compressed, unsupported_encoding, "the body must not be compressed");
    require_room(stated_length(request));
    if (head_.expects_continue) {
      constexpr std::string_view go_on = "HTTP/1.1 100 Continue\r\n\r\n";
      stream_.write(go_on.data(), go_on.size()), stream_.flush();
    }

    stream_.allow(max_head_bytes), stream_.restart_clock();
    size_t received = 0;
    const bool is_whole = reader([&](const char* data, size_t size) {
      require_room(received += size);
      receive({data, size});
      stream_.allow(max_head_bytes);  // Which bounds the frames between two chunks.
      return true;
    });
    if (!is_whole) stream_.refuse_as_incomplete();
    reusable_ = !is_chunked(request);  // httplib takes a chunk that is longer than it says for the body's end.
  }

  void answer(const httplib::Request& request, httplib::Response& out, std::function<void(const Sink&)> read_body) {
    Response response = options_.handler(
        {request.method, path_, head_.authorization, fault_, std::move(read_body), client_left_.get_token()});
    kept_ = std::move(response.kept);
    out.status = response.status;
    for (const auto& [name, value] : response.headers) out.set_header(name, value);
    if (!response.stream) {
      out.body = std::move(response.body);
      return out.set_header("Content-Type", response.content_type);
    }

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

  // Of the request in hand.
  ScreenedHead head_;
  std::string path_;
  std::optional<Refusal> fault_;  // Until httplib has accepted its head.
  std::shared_ptr<void> kept_;
  bool reusable_ = false;  // Whether it was read to its end, so that another can follow.
};

}  // namespace

void converse(int socket, const ConnectionOptions& options, std::stop_source client_left) {
  Connection(socket, options, std::move(client_left)).run();
}

}  // namespace weft::serve
