// Mutations for text formats. Moving whole words and lines keeps a file well formed, so that it gets past its parser.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <random>

#include "tests/fuzz/target.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* bytes, size_t size, size_t max_size);

namespace weft::fuzzing {

/// The stretch between `delimiters` at a random place of `text`.
inline std::string_view any_part(std::string_view text, std::string_view delimiters, std::minstd_rand& random) {
  const size_t at = std::min(text.find_first_not_of(delimiters, random() % (text.size() + 1)), text.size());
  const size_t begin = text.substr(0, at).find_last_of(delimiters) + 1;
  return text.substr(begin, text.find_first_of(delimiters, at) - begin);
}

/// A body for `LLVMFuzzerCustomMutator`. One time in four, it leaves the input to libFuzzer.
inline size_t splice(uint8_t* bytes, size_t size, size_t max_size, unsigned seed) {
  static const std::vector<std::string> donors = seeds();
  constexpr std::array extremes = {"0",     "1",          "2",          "3",      "7",     "-1",   "0.5",  "1000",
                                   "65536", "2147483647", "4294967296", "1e-300", "1e300", "null", "true", "false"};
  constexpr std::string_view line_ends = "\n", word_ends = " \n\",:[]{}()", number = "-.0123456789";
  std::minstd_rand random(seed);
  if (random() % 4 == 0) return LLVMFuzzerMutate(bytes, size, max_size);

  std::string text(bytes, bytes + size);
  const std::string donor = random() % 2 ? text : donors[random() % donors.size()];
  const auto replace = [&](std::string_view part, std::string_view by) {
    text.replace(part.data() - text.data(), part.size(), by);
  };
  const std::string_view line = any_part(text, line_ends, random);
  switch (random() % 6) {
    case 0: replace(line, ""); break;
    case 1: replace(line, any_part(donor, line_ends, random)); break;
    case 2: replace(line.substr(0, 0), std::string(any_part(donor, line_ends, random)) + '\n'); break;
    case 3: replace(any_part(text, word_ends, random), any_part(donor, word_ends, random)); break;
    default: {
      const size_t begin = std::min(text.find_first_of("0123456789", random() % (size + 1)), size);
      text.replace(begin, text.find_first_not_of(number, begin) - begin, extremes[random() % extremes.size()]);
    }
  }
  return text.copy(reinterpret_cast<char*>(bytes), max_size);
}

}  // namespace weft::fuzzing
