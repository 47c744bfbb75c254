// Fills a folder under a temporary name, and renames it.
#include "weft/formats/folder.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <random>

#include "weft/formats/file.h"
#include "weft/runtime/require.h"

namespace weft {

namespace fs = std::filesystem;

StagedFolder::StagedFolder(const fs::path& parent)
    : path_(parent / fmt::format(".weft-{:08x}.tmp", std::random_device()())) {
  subfolder({});
}

StagedFolder::~StagedFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path StagedFolder::subfolder(const fs::path& name) const {
  std::error_code error;
  fs::create_directories(path_ / name, error);
  require(!error, "{}: cannot make a folder there: {}", path_.parent_path(), error.message());
  return path_ / name;
}

void StagedFolder::write(const Files& files, const fs::path& below) const {
  for (const auto& [name, content] : files) {
    const fs::path file = below / name;
    require(stays_inside(file), "'{}' leads out of its folder", file);
    write_atomically(subfolder(file.parent_path()) / file.filename(), true, content);
  }
}

void StagedFolder::commit(const fs::path& target, bool overwrite) {
  const File folder(path_, O_RDONLY | O_DIRECTORY);
  folder.check(fsync(folder.descriptor()) == 0, "write");
  // After an exchange, the temporary name holds the old folder, which the destructor removes.
  std::error_code ignored;
  const unsigned flags = overwrite && fs::exists(target, ignored) ? RENAME_EXCHANGE : 0;
  if (renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, target.c_str(), flags) != 0)
    fail("{}: cannot put the new folder there: {}", target, std::generic_category().message(errno));
}

}  // namespace weft
