// Maps a file with mmap.
#include "weft/formats/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "weft/formats/file.h"
#include "weft/runtime/require.h"

namespace weft {

MappedFile::MappedFile(const std::filesystem::path& path) {
  const File file(path, O_RDONLY | O_NONBLOCK);  // Opening a pipe would otherwise wait for its writer.
  struct stat status {};
  file.check(fstat(file.descriptor(), &status) == 0, "read");
  require(S_ISREG(status.st_mode), "{}: is {}", path,
          S_ISDIR(status.st_mode) ? "a folder, not a file" : "not a regular file");
  if (status.st_size == 0) return;
  void* const start = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  file.check(start != MAP_FAILED, "map");
  bytes_ = {static_cast<const char*>(start), static_cast<size_t>(status.st_size)};
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) munmap(const_cast<char*>(bytes_.data()), bytes_.size());
}

}  // namespace weft
