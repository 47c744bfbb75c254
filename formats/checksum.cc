// In parallel, the checksums of pieces are found apart and then joined.
#include "weft/formats/checksum.h"

#include <zlib.h>

#include <algorithm>
#include <vector>

#include "weft/runtime/thread_pool.h"

namespace weft {

uint32_t checksum_of(std::span<const std::byte> bytes, uint32_t before) {
  // Given a null pointer, zlib starts over.
  return bytes.empty() ? before : crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

uint32_t checksum_in_parallel(std::span<const std::byte> bytes, int threads) {
  constexpr int64_t piece_bytes = 4 << 20;
  const int64_t pieces = std::ssize(bytes) / piece_bytes;
  std::vector<uint32_t> of_pieces(pieces);
  ThreadPool pool(std::clamp<int64_t>(pieces, 1, threads > 0 ? threads : usable_cpus()));
  pool.for_each(pieces, [&](int64_t i) { of_pieces[i] = checksum_of(bytes.subspan(i * piece_bytes, piece_bytes)); });
  uint32_t sum = 0;
  for (const uint32_t of_piece : of_pieces) sum = crc32_combine(sum, of_piece, piece_bytes);
  return checksum_of(bytes.subspan(pieces * piece_bytes), sum);
}

}  // namespace weft
