// System calls on files, with their failures put into words.
#include "weft/formats/file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <random>
#include <system_error>

#include "weft/runtime/require.h"

namespace weft {

namespace fs = std::filesystem;

namespace {

/// Calls `body`, whose errors then name `path`, and not the `temporary` that the user never sees.
template <class Body>
decltype(auto) on_behalf_of(const fs::path& path, const fs::path& temporary, const Body& body) {
  return within(path.native(), [&]() -> decltype(auto) {
    try {
      return body();
    } catch (const Error& error) {
      const std::string_view message = error.what();
      if (!message.starts_with(temporary.native() + ": ")) throw;
      throw Error(std::string(message.substr(temporary.native().size() + 2)));
    }
  });
}

/// The system would stop reading the name there, and open another file.
const char* without_nul(const fs::path& path) {
  require(path.native().find('\0') == std::string::npos, "{}: the name goes on after a zero byte", path.c_str());
  return path.c_str();
}

}  // namespace

File::File(fs::path path, int flags)
    : path_(std::move(path)), descriptor_(open(without_nul(path_), flags | O_CLOEXEC, 0666)) {
  check(descriptor_ >= 0, "open");
}

File::~File() { close(descriptor_); }

int64_t File::size() const {
  const int64_t end = lseek(descriptor_, 0, SEEK_END);
  check(end >= 0, "seek");
  return end;
}

void File::write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    check(written >= 0 || errno == EINTR, "write");
    if (written > 0) bytes.remove_prefix(written);
  }
}

void File::read_at(int64_t offset, std::span<std::byte> bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t count = pread(descriptor_, bytes.data() + done, bytes.size() - done, offset + done);
    check(count >= 0 || errno == EINTR, "read");
    require(count != 0, "{}: is cut short", path_);
    if (count > 0) done += count;
  }
}

void check_call(bool succeeded, const fs::path& path, std::string_view verb) {
  if (succeeded) return;
  const int cause = errno;
  const std::string message = fmt::format("{}: cannot {}: {}", path, verb, std::generic_category().message(cause));
  if (cause == ENOMEM) throw OutOfMemory(message);
  throw Error(message);
}

fs::path without_final_slash(const fs::path& folder) { return folder.has_filename() ? folder : folder.parent_path(); }

bool stays_inside(const fs::path& name) {
  return !name.empty() && name.is_relative() && name.native().find('\0') == std::string::npos &&
         std::find(name.begin(), name.end(), "..") == name.end();
}

void write_atomically(const fs::path& path, bool overwrite, const std::function<void(const File&)>& fill) {
  const auto refuse_existing = [&] {
    std::error_code unknown;
    const fs::file_status status = fs::symlink_status(path, unknown);
    require(overwrite || !fs::exists(status), "{}: exists already; use overwrite to replace it", path);
    // Renaming would put a plain file in place of a device, a pipe, or the link /dev/stdout.
    require(!fs::is_directory(status) && !fs::is_other(status) && path.parent_path() != "/dev",
            "{}: is not a regular file", path);
  };
  const char* const name = without_nul(path);
  refuse_existing();
  const fs::path temporary = path.parent_path() / fmt::format(".weft-{:08x}.tmp", std::random_device()());
  const File file = on_behalf_of(path, temporary, [&] { return File(temporary, O_WRONLY | O_CREAT | O_EXCL); });
  try {
    on_behalf_of(path, temporary, [&] {
      fill(file);
      file.check(fsync(file.descriptor()) == 0, "write");
    });
    // A link fails if the name was taken meanwhile. Where there are no links, a second look must do.
    if (overwrite || link(temporary.c_str(), name) != 0) {
      refuse_existing();
      on_behalf_of(path, temporary, [&] { file.check(std::rename(temporary.c_str(), name) == 0, "write"); });
    }
  } catch (...) {
    unlink(temporary.c_str());
    throw;
  }
  unlink(temporary.c_str());
}

void write_atomically(const fs::path& path, bool overwrite, std::string_view content) {
  write_atomically(path, overwrite, [&](const File& file) { file.write(content); });
}

}  // namespace weft
