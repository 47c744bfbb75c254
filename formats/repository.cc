// Tells a folder from a hub id, and keeps file names inside either.
#include "weft/formats/repository.h"

#include "weft/formats/hub_snapshot.h"
#include "weft/runtime/require.h"

namespace weft {

namespace fs = std::filesystem;

Repository::Repository(std::string model, HubOptions options)
    : name_(std::move(model)), folder_(name_, options.follow_links) {
  require(!name_.empty(), "the model's name is empty");
  std::error_code error;
  const fs::file_status status = fs::status(name_, error);
  if (fs::is_directory(status)) return;
  require(!fs::exists(status), "{}: is a file; name the model's folder", name_);
  require(is_hub_id(name_), "{}: cannot open this folder: {}", name_, error.message());
  hub_ = within(name_, [&] { return std::make_shared<HubSnapshot>(name_, std::move(options)); });
  folder_ = {hub_->folder(), true};  // The hub serves no links, so those in the cache are a client's or the user's.
}

bool Repository::is_on_disk(const std::string& file) const {
  // A local file that is out of reach, or a broken link, must fail when it is read, not pass for absent.
  std::error_code error;
  const fs::path path = folder_ / file;
  return hub_ ? fs::exists(path, error) : fs::symlink_status(path, error).type() != fs::file_type::not_found;
}

std::optional<fs::path> Repository::find(const std::string& file) const {
  if (is_on_disk(file) || (hub_ && within(name_ + ": " + file, [&] { return hub_->fetch(file); })))
    return folder_ / file;
  return std::nullopt;
}

fs::path Repository::file(const std::string& file) const {
  const std::optional<fs::path> path = find(file);
  if (!path) fail_missing(file);
  return *path;
}

void Repository::fail_missing(const std::string& what) const {
  fail("{}: has no {}{}", name_, what, hub_ && hub_->offline() ? " in the hub cache, and downloads are off" : "");
}

}  // namespace weft
