// One connection of the server, within this process.
#pragma once

#include <sys/socket.h>

#include <array>
#include <future>

#include "weft/tools/serve/connection.h"
#include "weft/tools/serve/listener.h"

namespace weft::testing {

enum class Client { hangs_up, falls_silent };

/// All that the server writes to a client who sends `bytes`, which must fit a socket's buffer.
inline std::string converse_with(const serve::ConnectionOptions& options, std::string_view bytes,
                                 Client then = Client::hangs_up) {
  std::array<int, 2> ends{};
  require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "there is no socket");
  const serve::Descriptor client(ends[0]), server(ends[1]);
  require(send(client.number, bytes.data(), bytes.size(), MSG_DONTWAIT) == std::ssize(bytes), "too much to send");
  if (then == Client::hangs_up) shutdown(client.number, SHUT_WR);

  std::future<std::string> heard = std::async(std::launch::async, [&] {
    std::string text;
    std::array<char, 4096> part{};
    for (ssize_t count = 0; (count = recv(client.number, part.data(), part.size(), 0)) > 0;)
      text.append(part.data(), count);
    shutdown(client.number, SHUT_WR);
    return text;
  });
  serve::converse(server.number, options, {});
  shutdown(server.number, SHUT_WR);
  return heard.get();
}

}  // namespace weft::testing
