// Buffers both directions, so that a response is one system call.
#include "weft/tools/serve/socket_stream.h"

#include <poll.h>

#include <utility>

namespace weft::serve {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto stall_time = 30s, linger_time = 2s;

/// Whether `events` come on `socket` by `deadline`, and no later than input on `interrupt`.
bool await(int socket, int16_t events, Clock::time_point deadline, int interrupt = -1) {
  std::array<pollfd, 2> watched{{{socket, events}, {interrupt, POLLIN}}};
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left <= 0ms) return false;
    if (poll(watched.data(), watched.size(), left.count()) >= 0 || errno != EINTR) return watched[0].revents != 0;
  }
}

}  // namespace

void SocketStream::allow(size_t bytes, std::chrono::seconds time) {
  allowed_bytes_ = bytes;
  deadline_ = Clock::now() + time;
}

bool SocketStream::await_input(int interrupt) const {
  return !unread_.empty() || await(socket_, POLLIN, deadline_, interrupt);
}

ssize_t SocketStream::read(char* data, size_t size) {
  if (allowed_bytes_ == 0) return -1;
  if (unread_.empty()) {
    if (!flush() || !await_input()) return -1;  // The client may be waiting for "100 Continue".
    const ssize_t count = recv(socket_, input_.data(), input_.size(), MSG_DONTWAIT);
    if (count <= 0) return count;
    unread_ = {input_.data(), static_cast<size_t>(count)};
  }
  const size_t count = unread_.copy(data, std::min(size, allowed_bytes_));
  unread_.remove_prefix(count);
  allowed_bytes_ -= count;
  return count;
}

ssize_t SocketStream::write(const char* data, size_t size) {
  output_.append(data, size);
  return size;
}

bool SocketStream::flush() {
  const std::string output = std::exchange(output_, {});
  for (std::string_view rest = output; !rest.empty() && !broken_;) {
    const ssize_t count = send(socket_, rest.data(), rest.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0)
      rest.remove_prefix(count);
    else
      broken_ = errno != EAGAIN || !await(socket_, POLLOUT, Clock::now() + stall_time);
  }
  return !broken_;
}

void SocketStream::finish() {
  shutdown(socket_, SHUT_WR);
  allow(SIZE_MAX, linger_time);
  for (std::array<char, 4096> dropped{}; read(dropped.data(), dropped.size()) > 0;) continue;
}

}  // namespace weft::serve
