// A file that holds a vocabulary or merges.
#pragma once

#include "weft/formats/mapped_file.h"
#include "weft/runtime/require.h"

namespace weft::tokenizing {

class TokenizerFile : public MappedFile {
 public:
  explicit TokenizerFile(const std::filesystem::path& path) : MappedFile(path) {
    constexpr size_t max_mebibytes = 256;
    require(bytes().size() <= max_mebibytes << 20, "{}: a tokenizer's file may have at most {} MiB", path,
            max_mebibytes);
  }
};

}  // namespace weft::tokenizing
