// Reads and fills the hub cache.
#include "weft/formats/hub_snapshot.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <thread>

#include "weft/formats/ascii.h"
#include "weft/formats/environment.h"
#include "weft/formats/file.h"
#include "weft/formats/mapped_file.h"
#include "weft/runtime/interrupt.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

bool offline_by_environment() {
  const std::string value = ascii_lower(environment({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

std::string folder_name(std::string model) {
  if (const size_t slash = model.find('/'); slash != model.npos) model.replace(slash, 1, "--");
  return "models--" + model;
}

/// `path`, once the folder around it exists.
fs::path with_folder(const fs::path& path) {
  fs::create_directories(path.parent_path());
  return path;
}

/// Calls `body`, and words the failures of the network and of the file system.
template <class Body>
auto explaining_failures(std::string_view advice, const Body& body) {
  try {
    return body();
  } catch (const NetworkError& error) {
    fail("{}; {}", error.what(), advice);
  } catch (const fs::filesystem_error& error) {
    fail("cannot use the hub cache at {}: {}", error.path1(), error.code().message());
  }
}

/// Waits for the lock that Python's `filelock` takes too. It is held until the file is closed.
std::unique_ptr<File> lock(const fs::path& path, const std::function<void()>& before_waiting) {
  while (true) {
    auto file = std::make_unique<File>(with_folder(path), O_RDWR | O_CREAT);
    for (bool first = true; flock(file->descriptor(), LOCK_EX | LOCK_NB) != 0; first = false) {
      file->check(errno == EWOULDBLOCK, "lock");
      if (first) before_waiting();
      std::this_thread::sleep_for(interrupt_period);
      check_interruption();
    }
    // The last holder may have removed the file, and then this lock would keep nobody out.
    struct stat status {};
    if (fstat(file->descriptor(), &status) != 0 || status.st_nlink > 0) return file;
  }
}

}  // namespace

bool is_hub_id(std::string_view name) {
  const auto is_word = [](std::string_view word) {
    return !word.empty() && url_escape(word) == word && trim(word, "-.") == word &&
           std::ranges::none_of(std::array{"~", "--", ".."}, [&](auto part) { return word.find(part) != word.npos; });
  };
  const size_t slash = name.find('/');
  return is_word(name.substr(0, slash)) && (slash == name.npos || is_word(name.substr(slash + 1)));
}

HubSnapshot::HubSnapshot(std::string model, HubOptions options)
    : model_(std::move(model)),
      options_(std::move(options)),
      offline_(options_.local_files_only || offline_by_environment()),
      root_(hub_cache() / folder_name(model_)) {
  const std::string& revision = options_.revision;
  require(stays_inside(revision), "'{}' is not the name of a revision", revision);
  explaining_failures("no folder has this name, so it was taken for a hub id", [&] {
    if (offline_ || !options_.refresh) commit_ = cached_commit();
    if (!commit_.empty()) return;
    require(!offline_, "no such folder, revision '{}' is not in the hub cache {}, and downloads are off", revision,
            root_.parent_path());
    commit_ = client().describe(revision, "config.json").commit;
    if (commit_.empty()) client().fail_unknown_model(404);
    fs::create_directories(folder());
    if (revision != commit_) write_atomically(with_folder(root_ / "refs" / revision), true, commit_);
  });
}

std::string HubSnapshot::cached_commit() const {
  std::string commit = options_.revision;
  if (const fs::path ref = root_ / "refs" / commit; fs::is_regular_file(ref)) commit = trim(MappedFile(ref).bytes());
  return is_commit_hash(commit) && fs::is_directory(root_ / "snapshots" / commit) ? commit : "";
}

HubClient& HubSnapshot::client() { return client_ ? *client_ : client_.emplace(model_); }

bool HubSnapshot::fetch(const std::string& name) {
  const std::scoped_lock one_at_a_time(mutex_);
  return explaining_failures("to use only what is cached, set HF_HUB_OFFLINE=1", [&] {
    const fs::path absence = root_ / ".no_exist" / commit_ / name;
    if (offline_ || (!options_.refresh && fs::is_regular_file(absence))) return false;
    const HubFile file = client().describe(commit_, name);
    std::error_code ignored;  // The note only saves a request, so a read-only cache is no reason to fail.
    if (file.exists) {
      store(file);
      fs::remove(absence, ignored);
    } else {
      fs::create_directories(absence.parent_path(), ignored);
      std::ofstream{absence};
    }
    return file.exists;
  });
}

void HubSnapshot::store(const HubFile& file) {
  const auto log = [&](std::string_view doing) {
    if (options_.log) options_.log(LogLevel::info, fmt::format("{} {} of {}", doing, file.name, model_));
  };
  const auto held = lock(root_.parent_path() / ".locks" / root_.filename() / (file.etag + ".lock"),
                         [&] { log("waiting for another download of"); });
  const fs::path blob = with_folder(root_ / "blobs" / file.etag);
  if (!fs::exists(blob)) {
    log("downloading");
    const fs::path partial = blob.native() + ".incomplete";
    client().download(file, partial, options_.progress);
    fs::rename(partial, blob);
  }
  const fs::path link = with_folder(folder() / file.name);
  if (fs::exists(link)) return;
  fs::remove(link);  // It may lead to a blob that was deleted.
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link);
}

}  // namespace weft
