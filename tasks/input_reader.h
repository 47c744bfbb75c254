// Turns texts, ids and images into what a network reads.
#pragma once

#include <string>

#include "weft/tasks/loaded_model.h"

namespace weft {

struct ReadingOptions {
  int64_t max_length = 0;  ///< 0 for the tokenizer's limit. The model's positions cap either.
  bool truncate = true;    ///< Or else a text that is too long fails.
  bool offsets = false;
  bool lower_case = false;
  std::string prefix;                ///< Goes before each text, or before the query.
  std::optional<std::string> query;  ///< Makes each text the second of a pair.
};

/// Serves one call, from any number of threads.
class InputReader {
 public:
  /// Loads the tokenizer or the image processor if `inputs` need it, so that a broken one fails the whole call.
  InputReader(LoadedModel& model, const Inputs& inputs, ReadingOptions options);

  void read(const Input& input, Example& example) const;

 private:
  Encoding encode(std::string_view text, const std::optional<std::string>& pair) const;
  Tensor pixels(const std::variant<std::filesystem::path, Image>& image) const;

  LoadedModel& model_;
  ReadingOptions options_;
};

}  // namespace weft
