// The exceptions that Weft throws.
#pragma once

#include <stdexcept>

namespace weft {

/// Any failure. The message is one line that names the file, place and cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// Memory ran out, or would pass the caller's limit. The object that threw stays usable.
class OutOfMemory : public Error {
 public:
  using Error::Error;
};

}  // namespace weft
