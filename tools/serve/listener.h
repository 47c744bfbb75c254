// Accepts clients, gives each a thread, and notices when one leaves.
#pragma once

#include <unistd.h>

#include <memory>

#include "weft/tools/serve/http.h"

namespace weft::serve {

/// Further clients wait to be accepted. httplib refuses descriptors from 1,024.
inline constexpr int max_connections = 900;

struct Descriptor {
  explicit Descriptor(int number) : number(number) {}
  ~Descriptor() { close(number); }
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;

  const int number;
};

class Listener {
 public:
  /// Port 0 stands for any that is free. Clients can connect from now on, and wait for `run`.
  Listener(const std::string& host, int port);
  ~Listener();

  int port() const { return port_; }

  /// Serves until `should_stop`, then refuses new clients, and returns when the requests in progress are answered.
  void run(const Handler& handler, size_t max_body_bytes, const std::function<bool()>& should_stop);

 private:
  class Socket;

  std::unique_ptr<Socket> socket_;
  int port_;
};

}  // namespace weft::serve
