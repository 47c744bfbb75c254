// A client's socket, with limits on what may be read from it.
#pragma once

#include <httplib.h>

#include <array>
#include <chrono>

namespace weft::serve {

/// httplib's own stream bounds neither a request's head nor the time that a request takes to arrive.
class SocketStream : public httplib::Stream {
 public:
  SocketStream(int socket, std::chrono::milliseconds patience) : socket_(socket), patience_(patience) {}

  /// Reads fail once `bytes` more have come from the client.
  void allow(size_t bytes) { allowed_bytes_ = bytes; }
  bool has_allowance() const { return allowed_bytes_ > 0; }
  /// Reads fail once the patience has passed, from now.
  void restart_clock() { deadline_ = std::chrono::steady_clock::now() + patience_; }
  /// Whether input comes in time, and before the descriptor `interrupt` is readable. It is false if the input ends.
  bool await_input(int interrupt = -1);
  /// `text` is read next.
  void put_back(std::string text) { replayed_ = put_back_ = std::move(text); }
  /// After a read has failed.
  [[noreturn]] void refuse_as_incomplete() const;
  /// Sends what was written. It fails if the client has left, or has taken nothing for as long as the patience.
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
  bool wait_readable() const { return true; }  // `read` waits.
  time_t duration() const { return 0; }
  // NOLINTEND(modernize-use-override)

 private:
  int socket_;
  std::chrono::milliseconds patience_;
  std::array<char, 16384> input_{};
  std::string put_back_;
  std::string_view unread_, replayed_;  // What is left of those two.
  size_t allowed_bytes_ = 0;
  std::chrono::steady_clock::time_point deadline_;
  std::string output_;
  bool broken_ = false;
};

}  // namespace weft::serve
