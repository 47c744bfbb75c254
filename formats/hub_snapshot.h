// One revision of a hub model, in the cache that huggingface_hub uses too:
//
//   models--ORG--NAME/refs/REVISION            holds the commit's hash
//   models--ORG--NAME/blobs/ETAG               a file's content; ETAG.incomplete while it arrives
//   models--ORG--NAME/snapshots/COMMIT/FILE    a relative link to its blob
//   models--ORG--NAME/.no_exist/COMMIT/FILE    empty: the commit has no such file
//   .locks/models--ORG--NAME/ETAG.lock         held by whoever writes that blob
#pragma once

#include <mutex>

#include "weft/formats/hub_client.h"
#include "weft/formats/repository.h"

namespace weft {

/// Whether `name` has the form NAME or ORG/NAME.
bool is_hub_id(std::string_view name);

class HubSnapshot {
 public:
  /// Fixes the commit, so that all files belong together. The hub is asked only if the cache does not know it.
  HubSnapshot(std::string model, HubOptions options);

  std::filesystem::path folder() const { return root_ / "snapshots" / commit_; }
  bool offline() const { return offline_; }

  /// Brings a file into `folder()`. False if the model has no such file, or downloads are off.
  bool fetch(const std::string& file);

 private:
  std::string cached_commit() const;
  HubClient& client();
  void store(const HubFile& file);

  std::string model_;
  HubOptions options_;
  bool offline_;
  std::filesystem::path root_;
  std::string commit_;
  std::mutex mutex_;
  std::optional<HubClient> client_;  // Made on first use: starting TLS takes longer than mapping a model.
};

}  // namespace weft
