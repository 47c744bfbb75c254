// Gathers small writes into large ones.
#include "weft/formats/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "weft/formats/environment.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

/// Only its owner can open it, in the moment that it has a name.
std::filesystem::path new_private_file() {
  const std::filesystem::path folder = environment({"TMPDIR"}, "/tmp");
  std::string name = folder / "weft-spool-XXXXXX";
  const int descriptor = mkostemp(name.data(), O_CLOEXEC);
  if (descriptor < 0) fail("{}: cannot make a temporary file: {}", folder, std::generic_category().message(errno));
  close(descriptor);
  return name;
}

}  // namespace

Spool::Spool() : Spool(new_private_file()) {}

Spool::Spool(const std::filesystem::path& path) : file_(path, O_RDWR) { unlink(path.c_str()); }

void Spool::append(std::string_view bytes) {
  constexpr size_t write_bytes = 1 << 20;
  pending_ += bytes;
  size_ += std::ssize(bytes);
  if (pending_.size() >= write_bytes) flush();
}

void Spool::flush() { file_.write(std::exchange(pending_, {})); }

}  // namespace weft
