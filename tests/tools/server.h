// Runs `weft serve` on a free port of this machine, and talks to it.
#pragma once

#include <httplib.h>
#include <spawn.h>

#include "tests/tools/shell.h"

namespace weft::testing {

/// Whether `holds` comes true within half a minute.
inline bool eventually(const std::function<bool()>& holds) {
  for (int turn = 0; turn < 6000; ++turn, std::this_thread::sleep_for(std::chrono::milliseconds(5)))
    if (holds()) return true;
  return false;
}

struct Answer {
  int status = 0;
  std::string body;

  Json json() const { return parse_json(body); }
};

class ServerProcess {
 public:
  /// `arguments` are read by the shell, for which `$M` is the folder of the tiny checkpoints.
  explicit ServerProcess(const std::string& arguments) {
    const auto command = std::filesystem::read_symlink("/proc/self/exe").parent_path() / "weft";
    const std::string script =
        fmt::format("M=tests/data/tasks; HF_HUB_OFFLINE=1 exec '{}' serve {} --port 0 --device cpu --threads 1 2>'{}'",
                    command, arguments, scratch_.write("log", ""));
    const std::array<const char*, 4> words{"sh", "-c", script.c_str()};
    require(posix_spawnp(&id_, "sh", nullptr, nullptr, const_cast<char**>(words.data()), environ) == 0, "no shell");
    eventually([&] { return log().find('\n') != std::string::npos; });
    if (std::sscanf(log().c_str(), "weft: info: listening on http://127.0.0.1:%d", &port_) == 1) return;
    end(SIGKILL);
    fail("the server did not start: {}", log());
  }

  ~ServerProcess() { end(SIGKILL); }
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;

  pid_t id() const { return id_; }
  int port() const { return port_; }
  std::string log() const { return (std::stringstream() << std::ifstream(scratch_.path() / "log").rdbuf()).str(); }
  void signal(int number) const { kill(id_, number); }

  /// Returns the status that `waitpid` gives.
  int end(int number) {
    int status = -1;
    if (id_ > 0) signal(number), waitpid(std::exchange(id_, 0), &status, 0);
    return status;
  }

  Answer get(const std::string& path, const httplib::Headers& headers = {}) const {
    return answer(client().Get(path, headers));
  }

  Answer post(const std::string& path, const Json& body) const {
    return answer(client().Post(path, body.dump(), "application/json"));
  }

  bool reports(const std::string& metric) const {
    return eventually([&] { return get("/metrics").body.find('\n' + metric + '\n') != std::string::npos; });
  }

 private:
  httplib::Client client() const {
    httplib::Client client("127.0.0.1", port_);
    client.set_read_timeout(60);
    return client;
  }

  static Answer answer(const httplib::Result& result) {
    return result ? Answer{result->status, result->body} : Answer();
  }

  Scratch scratch_;
  pid_t id_ = 0;
  int port_ = 0;
};

/// A connection on which a test writes the bytes itself.
class RawClient {
 public:
  RawClient(const ServerProcess& server, std::string_view first_bytes) {
    const sockaddr_in address{AF_INET, htons(server.port()), {htonl(INADDR_LOOPBACK)}};
    const timeval patience{20};
    setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    EXPECT_EQ(connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address), 0);
    write(first_bytes);
  }

  ~RawClient() { close(socket_); }
  RawClient(const RawClient&) = delete;
  RawClient& operator=(const RawClient&) = delete;

  void write(std::string_view bytes) const { send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL); }
  void close_sending_half() const { shutdown(socket_, SHUT_WR); }

  /// Reads up to `mark`, or with none, until the server closes.
  std::string read(std::string_view mark = "") const {
    std::string text;
    for (char byte = 0; (mark.empty() || !text.ends_with(mark)) && recv(socket_, &byte, 1, 0) == 1;) text += byte;
    return text;
  }

 private:
  int socket_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
};

inline std::string raw_post(std::string_view path, std::string_view body) {
  return fmt::format("POST {} HTTP/1.1\r\nContent-Length: {}\r\n\r\n{}", path, body.size(), body);
}

}  // namespace weft::testing
