// System calls on folders.
#include "weft/formats/folder.h"

#include <dirent.h>
#include <fcntl.h>
#include <ftw.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>
#include <random>

#include "weft/formats/file.h"
#include "weft/runtime/require.h"

namespace weft {

namespace fs = std::filesystem;

namespace {

bool try_to_remove(const fs::path& path) {
  constexpr int most_open_folders = 16;
  const auto remove = [](const char* name, const struct stat*, int, FTW*) { return std::remove(name); };
  return nftw(path.c_str(), remove, most_open_folders, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT;
}

}  // namespace

std::vector<std::string> names_in(const fs::path& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  check_call(listing != nullptr, folder, "list");
  std::vector<std::string> names;
  while (const dirent* entry = (errno = 0, readdir(listing.get())))
    if (const std::string_view name = entry->d_name; name != "." && name != "..") names.emplace_back(name);
  check_call(errno == 0, folder, "list");
  std::ranges::sort(names);
  return names;
}

void remove_whole(const fs::path& path) { check_call(try_to_remove(path), path, "remove"); }

StagedFolder::StagedFolder(const fs::path& parent)
    : path_(without_final_slash(parent) / fmt::format(".weft-{:08x}.tmp", std::random_device()())) {
  subfolder({});
}

StagedFolder::~StagedFolder() { try_to_remove(path_); }

fs::path StagedFolder::subfolder(const fs::path& name) const {
  fs::path folder = without_final_slash(path_ / name);
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "{}: cannot make a folder there: {}", path_.parent_path(), error.message());
  return folder;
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
  check_call(renameat2(AT_FDCWD, path_.c_str(), AT_FDCWD, target.c_str(), flags) == 0, target,
             "put the new folder there");
}

}  // namespace weft
