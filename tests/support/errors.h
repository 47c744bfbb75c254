// Assertions about the messages of errors.
#pragma once

#include <gmock/gmock.h>

#include "weft/runtime/error.h"

namespace weft::testing {

/// Matches a callable that throws an Error whose message holds every one of `parts`.
template <class... Parts>
auto fails_with(const Parts&... parts) {
  return ::testing::ThrowsMessage<Error>(::testing::AllOf(::testing::HasSubstr(parts)...));
}

}  // namespace weft::testing
