// Pre-tokenizers: the stages that cut a text into words.
#pragma once

#include <functional>
#include <string>

#include "weft/formats/tokenizer/pattern.h"
#include "weft/formats/tokenizer/text.h"

namespace weft::tokenizing {

using PreTokenizer = std::function<void(Words&)>;

namespace pre_tokenizers {

/// What becomes of a delimiter.
enum class Behavior { removed, isolated, merged_with_previous, merged_with_next, contiguous };

/// The words that get a marker in front. `first` reads the text's origins.
enum class Prepend { always, first, never };

/// With `invert`, the delimiters are what lies between the matches.
PreTokenizer split(Pattern pattern, Behavior behavior, bool invert = false);
PreTokenizer whitespace();
/// As Python's `str.split`, which takes the four separator controls for whitespace too.
PreTokenizer python_whitespace();
PreTokenizer punctuation(Behavior behavior);
PreTokenizer digits(Behavior behavior);

/// Puts `marker` in front of words that start with neither it nor a space, and in place of each space.
PreTokenizer mark_spaces(std::string marker, Prepend prepend);

/// Spells each byte as a printable character.
void spell_bytes(Words& words);

}  // namespace pre_tokenizers

}  // namespace weft::tokenizing
