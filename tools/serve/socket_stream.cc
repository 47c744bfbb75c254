// Buffers both directions, so that a response is one system call.
#include "weft/tools/serve/socket_stream.h"

#include <poll.h>

#include <utility>

#include "weft/tools/serve/http.h"

namespace weft::serve {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto linger_time = 2s;

/// Whether `events` come on `socket` by `deadline`, and no later than input on `interrupt`.
bool await(int socket, int16_t events, Clock::time_point deadline, int interrupt = -1) {
  std::array<pollfd, 2> watched{{{socket, events}, {interrupt, POLLIN}}};
  for (;;) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
    if (left <= 0ms) return false;
    if (poll(watched.data(), watched.size(), left.count()) >= 0 || errno != EINTR) return watched[0].revents != 0;
  }
}

size_t take(std::string_view& source, char* data, size_t size) {
  const size_t count = source.copy(data, size);
  source.remove_prefix(count);
  return count;
}

}  // namespace

bool SocketStream::await_input(int interrupt) {
  if (unread_.empty() && await(socket_, POLLIN, deadline_, interrupt)) {
    const ssize_t count = recv(socket_, input_.data(), input_.size(), MSG_DONTWAIT);
    if (count > 0) unread_ = {input_.data(), static_cast<size_t>(count)};
  }
  return !unread_.empty();
}

void SocketStream::refuse_as_incomplete() const {
  require(Clock::now() < deadline_, request_timeout, "the request did not arrive within {:g} seconds",
          std::chrono::duration<double>(patience_).count());
  throw Refusal(bad_request, "the request is cut short, or its chunks are malformed");
}

ssize_t SocketStream::read(char* data, size_t size) {
  if (!replayed_.empty()) return take(replayed_, data, size);
  if (!has_allowance() || !await_input()) return -1;
  const size_t count = take(unread_, data, std::min(size, allowed_bytes_));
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
      broken_ = errno != EAGAIN || !await(socket_, POLLOUT, Clock::now() + patience_);
  }
  return !broken_;
}

void SocketStream::finish() {
  shutdown(socket_, SHUT_WR);
  deadline_ = Clock::now() + linger_time;
  while (await_input()) unread_ = {};
}

}  // namespace weft::serve
