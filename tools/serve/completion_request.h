// What a client asks of /v1/completions.
#pragma once

#include "weft/tools/serve/call.h"

namespace weft::serve {

struct CompletionRequest {
  /// Throws for a parameter that would change the result, but is not implemented.
  explicit CompletionRequest(const Call& call);

  Prompts prompts;
  std::vector<std::string> echoes;  ///< What goes before each prompt's completions.
  GenerateOptions options;
  int choices;  ///< For each prompt.
  bool logprobs, stream, stream_usage = false;
};

}  // namespace weft::serve
