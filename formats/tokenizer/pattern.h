// A string or a regular expression to search for.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weft/formats/tokenizer/tokenizer.h"

namespace weft::tokenizing {

/// Cheap to copy, and safe to share between threads.
class Pattern {
 public:
  /// `text` may not be empty.
  static Pattern literal(std::string_view text);

  /// `expression` is in the dialect of Oniguruma, for which tokenizer files are written.
  static Pattern regex(std::string_view expression);

  /// Replaces `matches` by the matches in `text`, which must be valid UTF-8. They do not overlap, but may be empty.
  void find_all(std::string_view text, std::vector<Span>& matches) const;

 private:
  struct Program;

  std::string literal_;
  std::shared_ptr<const Program> program_;
};

}  // namespace weft::tokenizing
