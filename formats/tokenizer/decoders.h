// Decoders: the stages that turn tokens back into text, a few tokens at a time.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace weft::tokenizing {

using Pieces = std::vector<std::string>;

/// Rewrites the next pieces of a sequence, and may hold some text back until more come or `last` is set. What it
/// remembers is part of its value, so each sequence takes a fresh copy.
using Decoder = std::function<void(Pieces& pieces, bool last)>;

namespace decoders {

// These take each piece for a token.

Decoder join_with_spaces();
Decoder replace_in_tokens(std::string from, std::string to);
/// Drops up to `left` and `right` copies of `content` from the ends of each token.
Decoder strip_tokens(std::string content, size_t left, size_t right);
Decoder word_piece(std::string prefix, bool cleanup);
/// Each `marker` becomes a space, but with `drop_first` those of the first token vanish.
Decoder metaspace(std::string marker, bool drop_first);
/// Each `suffix` becomes a space, but those of the last token vanish.
Decoder end_of_word(std::string suffix);
/// A space follows each token, unless it ends in `marker`, which vanishes.
Decoder continued_word(std::string marker);
/// Tokens such as `<0xE2>` become characters. A byte that belongs to none becomes U+FFFD.
/// With `whole_runs`, those in a row are held until they can be one token, even in a stream.
Decoder byte_fallback(bool whole_runs = false);
Decoder byte_level();

// These take the pieces for parts of one text.

Decoder replace_in_text(std::string from, std::string to);
Decoder strip_text(std::string content, size_t left, size_t right);
/// Closes up the spaces before punctuation and contractions, as transformers' `clean_up_tokenization_spaces` does.
std::vector<Decoder> clean_up_spaces();

}  // namespace decoders

}  // namespace weft::tokenizing
