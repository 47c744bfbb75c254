// The text of one hypothesis as its tokens come, up to the first stop string.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "weft/formats/tokenizer/tokenizer.h"

namespace weft::generation {

class Transcript {
 public:
  /// With no `stream`, there is no text. `stop_strings` must outlive it.
  Transcript(std::optional<TextStream> stream, std::span<const std::string> stop_strings)
      : stream_(std::move(stream)), stop_strings_(stop_strings) {}

  /// Does nothing once it has stopped.
  void push(int32_t id);
  /// No more ids will come.
  void close();

  bool stopped() const { return stopped_; }
  /// The ids that it has taken, including the one that completed a stop string.
  size_t length() const { return length_; }
  const std::string& text() const { return text_; }
  /// The text that has not been taken yet, less an ending that may turn out to begin a stop string.
  std::string take_news();

 private:
  void append(std::string_view piece);

  std::optional<TextStream> stream_;
  std::span<const std::string> stop_strings_;
  std::string text_;
  size_t length_ = 0;
  size_t sure_ = 0, taken_ = 0;  // Bytes of the text. No stop string can start among the first `sure_`.
  bool stopped_ = false;
};

}  // namespace weft::generation
