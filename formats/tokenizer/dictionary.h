// The tokenizers of translation toolkits: a list of tokens, and a segmentation that was learned apart from it.
#pragma once

#include <memory>

#include "weft/formats/tokenizer/pipeline.h"

namespace weft::tokenizing {

std::shared_ptr<const Pipeline> read_dictionary(const Dictionary& dictionary);

/// In the order of their ids.
std::vector<std::string> list_tokens(const Dictionary& dictionary);

SpecialIds special_ids_of(const Dictionary& dictionary);

/// Ends each text, and each pair of texts, with `eos`.
Layout layout_ending_in(int32_t eos);

/// Turns each `marker` into a space, and drops the spaces at the ends of the text.
std::vector<Decoder> marked_space_decoders(const std::string& marker);

}  // namespace weft::tokenizing
