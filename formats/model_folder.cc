// Finds where a name really leads, and whether that is part of the model.
#include "weft/formats/model_folder.h"

#include <algorithm>
#include <array>
#include <climits>

#include "weft/formats/ascii.h"
#include "weft/formats/file.h"
#include "weft/formats/hub_client.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

fs::path without_links(const fs::path& path) {
  std::array<char, PATH_MAX> real;
  check_call(realpath(path.empty() ? "." : path.c_str(), real.data()), path, "tell where it leads");
  return real.data();
}

/// A clone's `.git` is no part of the model, and may hold the user's token.
bool lies_in(const fs::path& file, const fs::path& folder) {
  const fs::path name = file.lexically_relative(folder);
  const auto is_git = [](const fs::path& part) { return ascii_lower(part.native()) == ".git"; };
  return stays_inside(name) && std::none_of(name.begin(), name.end(), is_git);
}

/// The files of CACHE/models--NAME/snapshots/COMMIT lead to that model's `blobs`, or on to those that all models share.
bool is_blob_of(const fs::path& file, fs::path folder) {
  for (; folder.has_relative_path(); folder = folder.parent_path()) {
    const fs::path model = folder.parent_path().parent_path();
    if (folder.parent_path().filename() == "snapshots" && model.filename().native().starts_with("models--") &&
        (lies_in(file, model / "blobs") || lies_in(file, model.parent_path() / "blobs")))
      return true;
  }
  return false;
}

/// Before version 0.23, huggingface_hub filled a `--local-dir` with links to these.
bool is_in_hub_cache(const fs::path& file) {
  std::error_code absent;
  const fs::path cache = fs::canonical(hub_cache(), absent);
  return !absent && file.parent_path().filename() == "blobs" && lies_in(file, cache);
}

}  // namespace

fs::path ModelFolder::operator/(const fs::path& name) const {
  require(stays_inside(name), "{}: the name '{}' leads out of the model's folder", path_, name);
  fs::path path = path_ / name;
  // What cannot be reached fails when it is opened, with the cause.
  if (std::error_code ignored; follow_links_ || !fs::exists(path, ignored)) return path;
  const fs::path file = without_links(path), root = without_links(root_);
  require(lies_in(file, root) || is_blob_of(file, root) || is_in_hub_cache(file),
          "{}: leads out of the model's folder, to {}; if that link is your own, allow it (--follow-links)", path,
          file);
  return path;
}

ModelFolder ModelFolder::subfolder(const fs::path& name) const {
  ModelFolder inner = *this;
  if (!name.empty()) inner.path_ = without_final_slash(*this / name);
  return inner;
}

}  // namespace weft
