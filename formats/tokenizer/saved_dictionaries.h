// The dictionaries of a fairseq or OpenNMT model as a folder holds them: dictionaries.json, and the subword files.
#pragma once

#include <map>

#include "weft/formats/tokenizer/tokenizer.h"

namespace weft::tokenizing {

/// The content of each file, by its name.
std::map<std::string, std::string> save_dictionaries(const Dictionaries& dictionaries);

/// Nothing if the folder has no dictionaries.json.
std::optional<Dictionaries> read_saved_dictionaries(const ModelFolder& folder);

std::vector<std::string> list_saved_dictionaries(const std::function<bool(const std::string&)>& exists);

}  // namespace weft::tokenizing
