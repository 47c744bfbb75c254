// A client's socket, with limits on what may be read from it.
#pragma once

#include <httplib.h>

#include <array>
#include <chrono>

namespace weft::serve {

/// httplib's own stream bounds neither a request's head nor the time that a request takes to arrive.
class SocketStream : public httplib::Stream {
 public:
  explicit SocketStream(int socket) : socket_(socket) {}

  /// Reads fail once `bytes` more have been read, or `time` has passed.
  void allow(size_t bytes, std::chrono::seconds time);
  /// Whether input comes within the allowed time, and before the descriptor `interrupt` is readable.
  bool await_input(int interrupt = -1) const;
  /// Sends what was written. It fails if the client has left, or has long taken nothing.
  bool flush();
  /// Ends the output, and briefly drops input: closing with input unread could destroy the response on its way.
  void finish();

  // httplib's interface. Each version has only some of these, so none is marked as an override.
  // NOLINTBEGIN(modernize-use-override)
  ssize_t read(char* data, size_t size);
  ssize_t write(const char* data, size_t size);
  bool is_readable() const { return !unread_.empty(); }
  socket_t socket() const { return socket_; }
  void get_remote_ip_and_port(std::string&, int&) const {}
  void get_local_ip_and_port(std::string&, int&) const {}
  bool is_writable() const { return !broken_; }
  bool wait_writable() const { return !broken_; }
  bool wait_readable() const { return await_input(); }
  time_t duration() const { return 0; }
  // NOLINTEND(modernize-use-override)

 private:
  int socket_;
  std::array<char, 16384> input_{};
  std::string_view unread_;
  size_t allowed_bytes_ = 0;
  std::chrono::steady_clock::time_point deadline_;
  std::string output_;
  bool broken_ = false;
};

}  // namespace weft::serve
