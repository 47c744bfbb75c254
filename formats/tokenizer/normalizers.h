// Normalizers: the stages that rewrite a text before it is split.
#pragma once

#include <functional>
#include <string>

#include "weft/formats/tokenizer/pattern.h"
#include "weft/formats/tokenizer/text.h"

namespace weft::tokenizing {

using Normalizer = std::function<void(Text&)>;

namespace normalizers {

/// Drops control characters, and turns every kind of whitespace into a space.
void clean(Text& text);
/// Puts spaces around each Chinese character.
void isolate_ideographs(Text& text);
void lowercase(Text& text);
void drop_marks(Text& text);
void drop_nonspacing_marks(Text& text);

/// NFD, NFC, NFKD or NFKC.
Normalizer normal_form(bool compatibility, bool composed);
Normalizer strip(bool left, bool right);
Normalizer prepend(std::string prefix);
Normalizer replace(Pattern pattern, std::string content);

/// SentencePiece's precompiled character map, from its base64 form.
Normalizer character_map(std::string_view base64);

}  // namespace normalizers

}  // namespace weft::tokenizing
