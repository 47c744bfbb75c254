// Text on its way through a tokenizer, which remembers where each of its bytes came from.
#pragma once

#include <algorithm>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "weft/formats/tokenizer/tokenizer.h"
#include "weft/runtime/require.h"

namespace weft::tokenizing {

inline Span span_of(size_t begin, size_t end) { return {static_cast<uint32_t>(begin), static_cast<uint32_t>(end)}; }
inline std::string_view slice(std::string_view text, Span span) {
  return {text.data() + span.begin, span.end - span.begin};
}

/// How many times as long the stages may make a text. NFKD, space markers and byte symbols together reach 28.
inline constexpr size_t max_growth = 32;

/// Always valid UTF-8.
struct Text {
  std::string bytes;
  std::vector<Span> origins;  ///< For each byte, its character in the caller's text. Empty if nobody needs to know.
  /// The most bytes that it may grow to. A short text has room for a prefix.
  size_t limit = std::min<size_t>(max_growth * (bytes.size() + 8), std::numeric_limits<uint32_t>::max());

  size_t size() const { return bytes.size(); }

  Span origin(Span span) const {
    const uint32_t begin = span.begin < size() ? origins[span.begin].begin : origins.back().end;
    return {begin, span.begin < span.end ? origins[span.end - 1].end : begin};
  }
};

/// Builds a new text from parts of an old one.
class Rewriter {
 public:
  explicit Rewriter(const Text& source)
      : source_(source), tracked_(!source.origins.empty()), result_{.limit = source.limit} {}

  size_t size() const { return result_.size(); }
  void reserve(size_t size) { result_.bytes.reserve(size); }

  void copy(size_t begin, size_t end) {
    result_.bytes.append(source_.bytes.data() + begin, end - begin);
    if (tracked_)
      result_.origins.insert(result_.origins.end(), source_.origins.begin() + begin, source_.origins.begin() + end);
  }

  /// Adds `bytes`, which come from where the source's byte `at` came from.
  void add(std::string_view bytes, size_t at) {
    require_within_limit();
    for (const char byte : bytes) result_.bytes.push_back(byte);
    if (tracked_) result_.origins.insert(result_.origins.end(), bytes.size(), source_.origins[at]);
  }

  /// Copies what lies between the previous skip and `begin`. The source goes on at `end`.
  void skip(size_t begin, size_t end) {
    if (position_ == 0) reserve(source_.size());
    copy(position_, begin);
    position_ = end;
  }

  /// Replaces `text`, the source, by the result and all that follows the last skip. With no skip it costs nothing.
  void apply_to(Text& text) {
    if (position_ == 0 && size() == 0) return;
    copy(position_, source_.size());
    text = take();
  }

  Text take() {
    require_within_limit();
    return std::move(result_);
  }

 private:
  void require_within_limit() const {
    if (size() > result_.limit) [[unlikely]]
      fail("the tokenizer makes the text over {} times as long, or longer than 4 GiB", max_growth);
  }

  const Text& source_;
  bool tracked_;
  Text result_;
  size_t position_ = 0;
};

/// A text and its words: the parts, none of them empty, that no token may cross.
struct Words {
  Text text;
  std::vector<Span> spans;

  std::string_view operator[](Span span) const { return slice(text.bytes, span); }
};

}  // namespace weft::tokenizing
