// Finds stop strings in a growing text.
#include "weft/tasks/generation/transcript.h"

#include <algorithm>
#include <utility>

namespace weft::generation {

void Transcript::append(std::string_view piece) {
  text_ += piece;
  size_t stop = std::string::npos;
  for (const std::string& string : stop_strings_) stop = std::min(stop, text_.find(string, sure_));
  stopped_ = stop != std::string::npos;
  if (stopped_) text_.resize(sure_ = stop);

  const auto may_begin = [&](const std::string& string) {
    return string.starts_with(std::string_view(text_).substr(sure_));
  };
  while (sure_ < text_.size() && std::ranges::none_of(stop_strings_, may_begin)) ++sure_;
}

void Transcript::push(int32_t id) {
  if (stopped_) return;
  ++length_;
  if (stream_) append(stream_->push(id));
}

void Transcript::close() {
  if (stream_ && !stopped_) append(stream_->flush());
  sure_ = text_.size();
}

std::string Transcript::take_news() {
  const size_t begin = std::exchange(taken_, sure_);
  return text_.substr(begin, sure_ - begin);
}

}  // namespace weft::generation
