// Requests to the hub's /resolve/ addresses, the only ones that every mirror serves.
#include "weft/formats/hub_client.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>

#include "weft/formats/ascii.h"
#include "weft/formats/environment.h"
#include "weft/formats/file.h"
#include "weft/formats/mapped_file.h"
#include "weft/runtime/require.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

std::optional<int64_t> parse_count(std::string_view text) {
  int64_t count = -1;
  std::from_chars(text.data(), text.data() + text.size(), count);
  return count >= 0 ? std::optional(count) : std::nullopt;
}

fs::path path_from_environment(std::initializer_list<const char*> names, const fs::path& fallback) {
  const std::string path = environment(names, fallback);
  return without_final_slash(path.starts_with("~/") ? environment({"HOME"}, ".") + path.substr(1) : path);
}

long timeout_from_environment(const char* name) {
  constexpr int64_t usual = 30, day = 86'400;
  return std::clamp<int64_t>(parse_count(environment({name})).value_or(usual), 1, day);
}

std::string find_token() {
  std::string token = environment({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const fs::path saved = path_from_environment({"HF_TOKEN_PATH"}, hub_home() / "token");
  if (token.empty() && access(saved.c_str(), R_OK) == 0) token = MappedFile(saved).bytes();
  token = std::string(trim(token));
  require(std::ranges::all_of(token, [](char c) { return c > ' ' && c <= '~'; }),
          "the token in HF_TOKEN or {} holds a character that no token has", saved);
  return token;
}

std::string hex_digest(const EVP_MD* algorithm, std::initializer_list<std::string_view> parts) {
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  require(context && EVP_DigestInit(context.get(), algorithm), "OpenSSL cannot compute the file's hash");
  for (const std::string_view part : parts) EVP_DigestUpdate(context.get(), part.data(), part.size());
  std::vector<unsigned char> digest(EVP_MD_size(algorithm));
  EVP_DigestFinal(context.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

bool is_intact(const HubFile& file, const fs::path& path) {
  const MappedFile mapped(path);
  const std::string_view bytes = mapped.bytes();
  if (file.size && *file.size != std::ssize(bytes)) return false;
  if (is_hex(file.etag, 64)) return file.etag == hex_digest(EVP_sha256(), {bytes});
  if (is_hex(file.etag, 40))
    return file.etag == hex_digest(EVP_sha1(), {fmt::format("blob {}{}", bytes.size(), '\0'), bytes});
  return true;
}

}  // namespace

bool is_commit_hash(std::string_view text) { return is_hex(text, 40); }

fs::path hub_home() {
  return path_from_environment({"HF_HOME"}, path_from_environment({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
}

fs::path hub_cache() { return path_from_environment({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, hub_home() / "hub"); }

HubClient::HubClient(std::string model)
    : model_(std::move(model)),
      endpoint_(trim(environment({"HF_ENDPOINT"}, "https://huggingface.co"), "/ ")),
      http_(endpoint_, find_token()) {}

HubFile HubClient::describe(const std::string& revision, const std::string& name) {
  HubFile file{name,
               fmt::format("{}/{}/resolve/{}/{}", endpoint_, model_, url_escape(revision), url_escape(name, "/"))};
  // A large file lives on another host, but the redirect to it says all that is needed.
  const auto describes = [](const HttpResponse& response) {
    return !response.redirect.empty() && response.headers.contains("x-linked-size");
  };
  const HttpResponse response = http_.send(
      {.url = file.url, .stall_seconds = timeout_from_environment("HF_HUB_ETAG_TIMEOUT"), .suffices = describes});
  const auto linked_or = [&](const std::string& linked, const std::string& own) {
    return response.header(response.headers.contains(linked) ? linked : own);
  };

  if (is_commit_hash(response.header("x-repo-commit"))) file.commit = response.header("x-repo-commit");
  const std::string code = response.header("x-error-code");
  require(code != "RevisionNotFound", "the hub has no revision '{}' of this model", revision);
  if (response.status == 404 && (code.empty() || code == "EntryNotFound")) return file;
  if (!response.succeeded() && !describes(response)) fail_refused(response);

  file.exists = true;
  file.size = parse_count(linked_or("x-linked-size", "content-length"));
  const std::string etag = linked_or("x-linked-etag", "etag");
  file.etag = trim(std::string_view(etag).substr(etag.starts_with("W/") ? 2 : 0), "\"");
  require(!file.commit.empty() && !file.etag.empty() && file.etag[0] != '.' && url_escape(file.etag) == file.etag,
          "{} does not answer as a hub does, with a commit and an ETag; check HF_ENDPOINT and any proxy", endpoint_);
  return file;
}

void HubClient::download(const HubFile& file, const fs::path& partial, const ProgressCallback& progress) {
  const auto size = [&] { return File(partial, O_WRONLY | O_CREAT).size(); };
  // If the whole is wrong, the fault may lie in what an earlier run left. That earns one fresh start.
  for (bool inherited = size() > 0;; inherited = false) {
    for (int64_t before = size(); !file.size || before < *file.size; before = size()) {
      try {
        append_rest(file, partial, progress);
        break;
      } catch (const NetworkError&) {
        if (size() <= before) throw;
      }
    }
    if (is_intact(file, partial)) return;
    unlink(partial.c_str());
    require(inherited, "the download does not have the size and hash that the hub gave; try again");
  }
}

void HubClient::append_rest(const HubFile& file, const fs::path& partial, const ProgressCallback& progress) {
  const File output(partial, O_WRONLY | O_APPEND);
  int64_t done = output.size();
  bool first_piece = true;
  const auto receive = [&](const HttpResponse& response, std::string_view piece) {
    if (std::exchange(first_piece, false) && response.status != 206) {
      output.check(ftruncate(output.descriptor(), 0) == 0, "write");
      done = 0;
    }
    done += std::ssize(piece);
    require(!file.size || done <= *file.size, "the hub sends more than the {} bytes it announced",
            file.size.value_or(0));
    output.write(piece);
    if (progress) progress(file.name, done, file.size.value_or(0));
  };
  const HttpResponse response = http_.send({.url = file.url,
                                            .first_byte = file.size ? done : 0,
                                            .stall_seconds = timeout_from_environment("HF_HUB_DOWNLOAD_TIMEOUT"),
                                            .receive = receive});
  if (!response.succeeded()) fail_refused(response);
  output.check(fsync(output.descriptor()) == 0, "write");
}

void HubClient::fail_unknown_model(long status) const {
  fail("no such folder, and {} has no such model or revision (HTTP {}); a private one needs a valid HF_TOKEN",
       endpoint_, status);
}

void HubClient::fail_refused(const HttpResponse& response) const {
  const std::string code = response.header("x-error-code");
  require(code != "GatedRepo", "the model is gated (HTTP {}); ask for access at {}/{} and set HF_TOKEN",
          response.status, endpoint_, model_);
  // So as not to reveal private models, the hub answers 401 for those that do not exist too.
  if (response.status == 401 || code == "RepoNotFound") fail_unknown_model(response.status);
  require(response.status != 403, "no such folder, and {} refuses access (HTTP 403); check the name and HF_TOKEN",
          endpoint_);
  fail("{} answered HTTP {}; try again later", endpoint_, response.status);
}

}  // namespace weft
