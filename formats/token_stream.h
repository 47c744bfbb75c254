// One long run of token ids, from which any part can be read.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "weft/formats/spool.h"
#include "weft/formats/tokenizer/tokenizer.h"
#include "weft/runtime/thread_pool.h"

namespace weft {

/// Whether `path` is named as a flat file of token ids: .bin or .npy.
bool is_token_file(const std::filesystem::path& path);

/// The ids stay on disk. Any number of threads may read them.
class TokenStream {
 public:
  /// A NumPy array of integers, a file with llm.c's header, or else bare little-endian ids of `id_bytes` each.
  TokenStream(const std::filesystem::path& path, int id_bytes);

  /// Tokenizes a text file, with no special tokens, and with a line feed at the end of each line. `advance` is told
  /// the lines done so far, and may throw to stop.
  TokenStream(const std::filesystem::path& path, const Tokenizer& tokenizer, ThreadPool& pool,
              const std::function<void(int64_t)>& advance);

  int64_t size() const { return size_; }
  std::vector<int32_t> read(int64_t begin, int64_t count) const;

 private:
  void read_header(std::string_view head);
  void require_plausible_width() const;

  std::optional<File> file_;
  std::optional<Spool> spool_;  // In place of the file.
  int64_t start_ = 0, size_ = 0;
  int id_bytes_ = sizeof(int32_t);
  bool is_signed_ = false;
};

}  // namespace weft
