// Finds the ids in a token file, or makes them from a text in pieces.
#include "weft/formats/token_stream.h"

#include <fcntl.h>

#include <algorithm>
#include <cstring>

#include "weft/formats/ascii.h"
#include "weft/formats/byte_reader.h"
#include "weft/formats/npy.h"
#include "weft/formats/records.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int64_t max_header_bytes = 4096;
constexpr size_t piece_bytes = 256 << 10;

uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

bool is_id_width(int64_t bytes) { return bytes == 1 || bytes == 2 || bytes == 4 || bytes == 8; }

/// Tokenizers join runs of white space, but no token crosses a single line feed between two other characters.
bool is_clean_cut(std::string_view before, std::string_view next_line) {
  const auto is_visible = [](unsigned char c) { return c > ' '; };
  return before.size() > 1 && is_visible(before.end()[-2]) && !next_line.empty() && is_visible(next_line[0]);
}

}  // namespace

bool is_token_file(const fs::path& path) {
  const std::string extension = ascii_lower(path.extension().native());
  return extension == ".bin" || extension == ".npy";
}

TokenStream::TokenStream(const fs::path& path, int id_bytes) : id_bytes_(id_bytes) {
  require(is_id_width(id_bytes), "an id has 1, 2, 4 or 8 bytes, not {}", id_bytes);
  const int64_t bytes = file_.emplace(path, O_RDONLY | O_NONBLOCK).size();
  std::string head(std::min(bytes, max_header_bytes), '\0');
  file_->read_at(0, std::as_writable_bytes(std::span(head)));
  within(path.native(), [&] {
    read_header(head);
    const int64_t promised = size_;
    require(start_ <= bytes && (bytes - start_) % id_bytes_ == 0, "its {} bytes do not hold whole ids of {} bytes",
            bytes, id_bytes_);
    size_ = (bytes - start_) / id_bytes_;
    require(start_ == 0 || size_ == promised, "its header promises {} ids, but it holds {}", promised, size_);
    if (start_ == 0) require_plausible_width();
  });
}

void TokenStream::read_header(std::string_view head) {
  constexpr uint64_t gpt2_magic = 20240520, llama_magic = 20240801;  // llm.c's: magic, version, count, in 256 words.
  constexpr size_t shortest_header = 12;
  // Any bytes would pass for bare ids.
  refuse_lfs_pointer(head);
  require(!head.starts_with("PK\3\4"), "is a zip archive, as torch.save writes one; save the ids with numpy.save");
  if (head.size() < shortest_header) return;
  if (const uint64_t magic = little_endian(head.substr(0, 4)); magic == gpt2_magic || magic == llama_magic) {
    start_ = 256 * sizeof(int32_t);
    size_ = little_endian(head.substr(8, 4));
    id_bytes_ = magic == gpt2_magic ? 2 : 4;
  } else if (head.starts_with(npy_magic)) {
    const NpyHeader header(head);
    require(header.shape.rank() == 1 && (header.kind == 'u' || header.kind == 'i') && is_id_width(header.size),
            "expected an array of integers with one dimension");
    start_ = header.start;
    size_ = header.shape[0];
    id_bytes_ = header.size;
    is_signed_ = header.kind == 'i';
  }
}

// Wide ids that are read as narrow ones are all valid, so nothing else would notice. The reverse gives huge ids.
void TokenStream::require_plausible_width() const {
  constexpr int64_t sample = 256;
  const std::vector<int32_t> ids = read(0, std::min(size_, sample));
  int64_t high_zeros = 0, low_zeros = 0;
  for (size_t i = 0; i < ids.size(); ++i) (i % 2 ? high_zeros : low_zeros) += ids[i] == 0;
  const int64_t pairs = std::ssize(ids) / 2;
  require(pairs < 8 || high_zeros < pairs || low_zeros >= pairs,
          "every second id is 0, so they are wider than {} bytes; set token_dtype", id_bytes_);
}

TokenStream::TokenStream(const fs::path& path, const Tokenizer& tokenizer, ThreadPool& pool,
                         const std::function<void(int64_t)>& advance) {
  Spool& spool = spool_.emplace();
  std::vector<std::string> pieces(1);
  const auto tokenize = [&] {
    std::vector<std::vector<int32_t>> ids(pieces.size());
    pool.for_each(std::ssize(pieces), [&](int64_t i) {
      ids[i] = within(path.native(), [&] { return tokenizer.encode(pieces[i], {.add_special_tokens = false}).ids; });
    });
    for (const auto& part : ids) spool.append({reinterpret_cast<const char*>(part.data()), part.size() * id_bytes_});
    pieces.clear();
  };
  RecordReader lines(path, RecordFormat::text);
  while (const std::optional<Record> line = lines.next()) {
    if (!line->text) fail("{}", line->error);
    const std::string& piece = pieces.back();
    if (piece.size() >= piece_bytes * (is_clean_cut(piece, *line->text) ? 1 : 8)) {
      if (std::ssize(pieces) == pool.size()) tokenize();
      advance(line->line);
      pieces.emplace_back();
    }
    pieces.back().append(*line->text).push_back('\n');
  }
  tokenize();
  spool.flush();
  size_ = spool.size() / id_bytes_;
}

std::vector<int32_t> TokenStream::read(int64_t begin, int64_t count) const {
  std::string bytes(count * id_bytes_, '\0');
  const auto into = std::as_writable_bytes(std::span(bytes));
  if (file_) file_->read_at(start_ + begin * id_bytes_, into);
  if (spool_) spool_->read(begin * id_bytes_, into);
  std::vector<int32_t> ids(count);
  const int spare_bits = 64 - 8 * id_bytes_;
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t id = little_endian({&bytes[i * id_bytes_], static_cast<size_t>(id_bytes_)});
    // One that no i32 holds stays outside any vocabulary.
    ids[i] = is_signed_
                 ? std::clamp<int64_t>(static_cast<int64_t>(id << spare_bits) >> spare_bits, INT32_MIN, INT32_MAX)
                 : static_cast<int64_t>(std::min<uint64_t>(id, INT32_MAX));
  }
  return ids;
}

}  // namespace weft
