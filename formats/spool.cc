// Gathers small writes into large ones.
#include "weft/formats/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <random>

#include "weft/formats/environment.h"
#include "weft/runtime/require.h"

namespace weft {

Spool::Spool()
    : Spool(std::filesystem::path(environment({"TMPDIR"}, "/tmp")) /
            fmt::format("weft-{:08x}.spool", std::random_device()())) {}

Spool::Spool(const std::filesystem::path& path) : file_(path, O_RDWR | O_CREAT | O_EXCL) { unlink(path.c_str()); }

void Spool::append(std::string_view bytes) {
  constexpr size_t write_bytes = 1 << 20;
  pending_ += bytes;
  size_ += std::ssize(bytes);
  if (pending_.size() >= write_bytes) flush();
}

void Spool::flush() { file_.write(std::exchange(pending_, {})); }

}  // namespace weft
