// The requests of one client, one after another.
#pragma once

#include <atomic>
#include <chrono>

#include "weft/tools/serve/http.h"

namespace weft::serve {

struct ConnectionOptions {
  Handler handler;
  size_t max_body_bytes = 0;
  int drain_event = -1;                ///< A descriptor that becomes readable once `draining` is set.
  std::atomic<bool> draining = false;  ///< No further request is awaited.
  /// For a request to begin, for its head, for its body, and for the client to take more of a response.
  std::chrono::milliseconds patience = std::chrono::seconds(30);
};

/// Answers until the client leaves or falls silent, or the server drains. It stops `client_left` if a write fails.
void converse(int socket, const ConnectionOptions& options, std::stop_source client_left);

}  // namespace weft::serve
