// The Hugging Face hub's protocol: what is known of a file, and its bytes.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "weft/formats/http.h"
#include "weft/runtime/log.h"

namespace weft {

struct HubFile {
  std::string name, url;
  bool exists = false;
  std::string commit;           ///< What the revision stands for. Mirrors leave it out for a file that does not exist.
  std::string etag;             ///< Safe as a file name. As a rule, the content's SHA-256 or its Git hash.
  std::optional<int64_t> size;  ///< In bytes.
};

/// Talks to HF_ENDPOINT about one model.
class HubClient {
 public:
  explicit HubClient(std::string model);

  /// Throws if the model or revision is unknown or closed to this user.
  HubFile describe(const std::string& revision, const std::string& file);

  /// Completes `partial`, whatever it holds, and checks its size and hash. A broken transfer leaves it for next time.
  void download(const HubFile& file, const std::filesystem::path& partial, const ProgressCallback& progress);

  [[noreturn]] void fail_unknown_model(long status) const;

 private:
  void append_rest(const HubFile& file, const std::filesystem::path& partial, const ProgressCallback& progress);
  [[noreturn]] void fail_refused(const HttpResponse& response) const;

  std::string model_, endpoint_;
  HttpClient http_;
};

bool is_commit_hash(std::string_view text);

/// HF_HOME, and the cache of models, as huggingface_hub finds them.
std::filesystem::path hub_home();
std::filesystem::path hub_cache();

}  // namespace weft
