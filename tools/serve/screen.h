// Stands between a request's head and httplib, which takes a length of "5x" or "%35", skips lines that a proxy in front
// would heed, decodes an API key as if it were a URL, and matches ranges with a regex that recurses for each byte.
#pragma once

#include "weft/tools/serve/http.h"
#include "weft/tools/serve/socket_stream.h"

namespace weft::serve {

inline constexpr size_t max_head_bytes = 64 << 10;

struct ScreenedHead {
  std::string text;  ///< For httplib: the first line, and the one field that says where the body ends.
  std::string authorization;
  bool compressed = false, expects_continue = false, closes = false;
};

/// Throws a Refusal for a head that is late or long, or that leaves the end of its request in doubt.
ScreenedHead screen_head(SocketStream& stream);

}  // namespace weft::serve
