// Downloads and the cache, against a hub that the test serves on the loopback interface.
#include <httplib.h>
#include <sys/fsuid.h>

#include <thread>

#include "tests/support/errors.h"
#include "tests/support/scratch.h"
#include "tests/support/shortage.h"
#include "weft/formats/checkpoint.h"
#include "weft/formats/mapped_file.h"
#include "weft/runtime/interrupt.h"

namespace weft::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// From `git hash-object` and `sha256sum`.
constexpr const char* config_etag = "9e26dfeeb6e641a33dae4961196235bdb965b21b";                         // {}
constexpr const char* large_etag = "84d89877f0d4041efb6bf91a16f0248f2fd573e6af05c19f96bedb9f882f7882";  // 0123456789

std::string content(const fs::path& path) { return std::string(MappedFile(path).bytes()); }

class Server {
 public:
  explicit Server(httplib::Server::Handler handler) {
    server_.set_tcp_nodelay(true);
    server_.set_keep_alive_max_count(1);
    server_.new_task_queue = [] { return new httplib::ThreadPool(2); };
    server_.Get(".*", [this, handler](const httplib::Request& request, httplib::Response& response) {
      const std::scoped_lock lock(mutex_);
      requests_.push_back(request.method + " " + request.path + " " + request.get_header_value("Range") +
                          request.get_header_value("Authorization"));
      handler(request, response);
    });
    url = "http://127.0.0.1:" + std::to_string(server_.bind_to_any_port("127.0.0.1"));
    thread_ = std::jthread([this] { server_.listen_after_bind(); });
    while (!server_.is_running()) std::this_thread::yield();
  }
  ~Server() { server_.stop(); }

  /// "METHOD PATH RANGE+AUTHORIZATION" of each request since the last call.
  std::vector<std::string> requests() {
    const std::scoped_lock lock(mutex_);
    return std::exchange(requests_, {});
  }

  std::string url;

 private:
  httplib::Server server_;
  std::mutex mutex_;
  std::vector<std::string> requests_;
  std::jthread thread_;
};

/// Serves org/model as the hub does: small files itself, and "sub/large" by a redirect to another server.
class Hub : public ::testing::Test {
 protected:
  Hub() {
    for (const char* name : {"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE",
                             "HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_TOKEN_PATH"})
      set(name, "");
    set("HF_HOME", home.path());
    set("HF_ENDPOINT", hub.url + "/");
    set("no_proxy", "127.0.0.1");
  }

  ~Hub() override {
    stalled = false;
    for (const auto& [name, value] : saved_) value ? setenv(name.c_str(), value->c_str(), 1) : unsetenv(name.c_str());
  }

  void set(const char* name, const std::string& value) {
    saved_.try_emplace(name, getenv(name) ? std::optional<std::string>(getenv(name)) : std::nullopt);
    setenv(name, value.c_str(), 1);
  }

  void serve_hub(const httplib::Request& request, httplib::Response& response) {
    const std::string name = fs::path(request.path).filename();
    if (request.path.starts_with("/old/name/"))
      return response.set_redirect("/org/model/" + request.path.substr(10), 307);
    if (refusal) {
      response.status = refusal;
      if (!error_code.empty()) response.set_header("X-Error-Code", error_code);
      return;
    }
    if (request.path.ends_with("/sub/large")) {
      response.headers = {{"X-Linked-Etag", std::string("\"") + large_etag + "\""}, {"X-Linked-Size", "10"}};
      response.set_redirect(storage.url + "/blob", 302);
    } else if (files.contains(name)) {
      response.set_header("ETag", "W/\"" + files[name].first + "\"");
      response.set_content(files[name].second, "text/plain");
    } else {
      response.status = 404;
      return;
    }
    response.set_header("X-Repo-Commit", commit);
  }

  void serve_storage(httplib::Response& response) {
    response.set_content_provider(large.size(), "text/plain", [this](size_t offset, size_t length, auto& sink) {
      while (stalled) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      const size_t count = std::min(length, bytes_per_connection);
      sink.write(large.data() + offset, count);
      return count == length;
    });
  }

  std::string commit = std::string(40, 'a'), large = "0123456789", error_code;
  std::map<std::string, std::pair<std::string, std::string>> files = {{"config.json", {config_etag, "{}"}}};
  int refusal = 0;
  size_t bytes_per_connection = 100;
  std::atomic<bool> stalled = false;

  const Scratch home;
  const fs::path cache = home.path() / "hub/models--org--model";
  Server storage{[this](const auto&, auto& response) { serve_storage(response); }};
  Server hub{[this](const auto& request, auto& response) { serve_hub(request, response); }};

 private:
  std::map<std::string, std::optional<std::string>> saved_;
};

TEST_F(Hub, FillsTheStandardCacheAndThenNeedsNoNetwork) {
  int64_t done = 0, total = 0;
  const Repository first("org/model", {.progress = [&](auto, int64_t now, int64_t all) { done = now, total = all; }});
  EXPECT_EQ(first.file("sub/large"), cache / "snapshots" / commit / "sub/large");
  EXPECT_TRUE(done == 10 && total == 10);
  EXPECT_EQ(content(first.file("config.json")), "{}");
  EXPECT_FALSE(first.find("modules.json"));
  EXPECT_EQ(content(cache / "refs/main"), commit);
  EXPECT_EQ(fs::read_symlink(first.file("sub/large")), fs::path("../../../blobs") / large_etag);
  EXPECT_TRUE(fs::exists(cache / ".no_exist" / commit / "modules.json"));

  hub.requests();
  for (const std::string& revision : {std::string("main"), commit}) {
    const Repository second("org/model", {.revision = revision});
    EXPECT_EQ(content(second.file("sub/large")), large);
    EXPECT_THAT([&] { second.file("modules.json"); }, fails_with("org/model: has no modules.json"));
  }
  EXPECT_THAT(hub.requests(), IsEmpty());
}

TEST_F(Hub, RefreshFindsANewCommitAndReusesBlobs) {
  const fs::path old = Repository("org/model").file("sub/large");
  commit = std::string(40, 'b');
  EXPECT_EQ(Repository("org/model").file("sub/large"), old);
  EXPECT_EQ(Repository("org/model", {.refresh = true}).file("sub/large"), cache / "snapshots" / commit / "sub/large");
  EXPECT_EQ(storage.requests().size(), 1);
}

TEST_F(Hub, OfflineUsesOnlyTheCache) {
  EXPECT_THAT([] { Repository("org/model", {.local_files_only = true}); }, fails_with("not in the hub cache"));
  Repository("org/model").file("config.json");
  hub.requests();
  set("HF_HUB_OFFLINE", "True");
  const Repository offline("org/model", {.refresh = true});
  EXPECT_TRUE(offline.find("config.json"));
  EXPECT_THAT([&] { offline.file("sub/large"); }, fails_with("sub/large", "downloads are off"));
  EXPECT_THAT(hub.requests(), IsEmpty());
}

TEST_F(Hub, TheTokenStaysWithTheHub) {
  home.write("token", "saved\n");
  Repository("old/name").file("sub/large");
  EXPECT_THAT(hub.requests(), ::testing::Each(::testing::EndsWith("Bearer saved")));
  EXPECT_THAT(storage.requests(), ElementsAre("GET /blob "));
  set("HF_TOKEN", "given");
  const Repository repository("org/model", {.revision = "refs/pr/1"});
  EXPECT_THAT(hub.requests(), ElementsAre(HasSubstr("Bearer given")));
}

TEST_F(Hub, GoesThroughTheProxyThatTheEnvironmentNames) {
  set("HF_ENDPOINT", storage.url);
  set("http_proxy", hub.url);
  set("no_proxy", "");
  set("NO_PROXY", "");
  EXPECT_EQ(content(Repository("org/model").file("config.json")), "{}");
  EXPECT_THAT(storage.requests(), IsEmpty());
}

TEST_F(Hub, ResumesABrokenTransferAndAnEarlierRun) {
  home.write(cache / "blobs" / (large_etag + std::string(".incomplete")), "012");
  bytes_per_connection = 4;
  EXPECT_EQ(content(Repository("org/model").file("sub/large")), large);
  EXPECT_THAT(storage.requests(), ElementsAre("GET /blob bytes=3-", "GET /blob bytes=7-"));
}

TEST_F(Hub, StartsAfreshWhenWhatWasLeftIsWrong) {
  for (const char* left : {"xyz", "0123456789 and more"}) {
    fs::remove(cache / "blobs" / large_etag);
    home.write(cache / "blobs" / (large_etag + std::string(".incomplete")), left);
    EXPECT_EQ(content(Repository("org/model").file("sub/large")), large);
  }
}

TEST_F(Hub, AWrongOrFailedDownloadNeverEntersTheCache) {
  const Repository repository("org/model");
  files["config.json"].second = "[]";
  EXPECT_THAT([&] { repository.file("config.json"); }, fails_with("config.json", "size and hash"));
  large = "0123456780";
  EXPECT_THAT([&] { repository.file("sub/large"); }, fails_with("sub/large", "size and hash"));
  EXPECT_TRUE(fs::is_empty(cache / "blobs"));
  large += "0";
  EXPECT_THAT([&] { repository.file("sub/large"); }, fails_with("more than the 10 bytes"));
  bytes_per_connection = 0;
  EXPECT_THAT([&] { repository.file("sub/large"); }, fails_with("cannot fetch", "HF_HUB_OFFLINE"));
  files["config.json"].first = "../name";
  EXPECT_THAT([&] { repository.file("config.json"); }, fails_with("does not answer as a hub does"));
  EXPECT_TRUE(fs::is_empty(repository.folder()));
}

TEST_F(Hub, SeveralClientsShareOneDownload) {
  // Each opens the lock file itself, so they exclude each other as processes would.
  std::vector<std::jthread> clients;
  for (int i = 0; i < 4; ++i)
    clients.emplace_back([&] { EXPECT_EQ(content(Repository("org/model").file("sub/large")), large); });
  clients.clear();
  EXPECT_EQ(storage.requests().size(), 1);
}

TEST_F(Hub, AnotherProcessGoesOnFromOneThatWasKilled) {
  bytes_per_connection = 6;
  const HubOptions doomed{.progress = [](auto...) { std::raise(SIGKILL); }};
  EXPECT_EXIT(Repository("org/model", doomed).file("sub/large"), ::testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(content(Repository("org/model").file("sub/large")), large);
  EXPECT_THAT(storage.requests(), ElementsAre("GET /blob ", "GET /blob bytes=6-"));
}

TEST_F(Hub, AStalledDownloadTimesOutAndWhoeverWaitsForItCanBeInterrupted) {
  set("HF_HUB_DOWNLOAD_TIMEOUT", "1");
  stalled = true;
  const auto fetch = [](const HubOptions& options = {}) { return Repository("org/model", options).file("sub/large"); };
  std::jthread patient([&] { EXPECT_THAT(fetch, fails_with("sub/large: cannot fetch", "too slow")); });
  while (storage.requests().empty()) std::this_thread::yield();
  {
    bool waits = false;
    const InterruptScope scope([&] { require(!waits, "pressed"); });
    EXPECT_THAT([&] { fetch({.log = [&](auto...) { waits = true; }}); }, fails_with("pressed"));
  }
  patient.join();
  stalled = false;
  EXPECT_EQ(content(fetch()), large);
}

TEST_F(Hub, AStalledDownloadCanBeInterrupted) {
  stalled = true;
  const InterruptScope scope([&] { require(storage.requests().empty(), "pressed"); });
  EXPECT_THAT([] { Repository("org/model").file("sub/large"); }, fails_with("pressed"));
}

TEST_F(Hub, ADownloadThatFillsTheDiskGoesOnOnceThereIsRoom) {
  const Repository repository("org/model");
  {
    const SmallFiles limit(4);
    EXPECT_THAT([&] { repository.file("sub/large"); }, fails_with("sub/large", "cannot write: File too large"));
  }
  EXPECT_TRUE(fs::is_empty(repository.folder()));
  EXPECT_EQ(content(repository.file("sub/large")), large);
  EXPECT_THAT(storage.requests(), ElementsAre("GET /blob ", "GET /blob bytes=4-"));
}

TEST_F(Hub, AReadOnlyCacheServesWhatItHas) {
  Repository("org/model").file("config.json");
  const auto change_mode = [&](const char* mode) {
    ASSERT_EQ(std::system(fmt::format("chmod -R {} '{}'", mode, home.path()).c_str()), 0);
  };
  change_mode("a+rX,a-w");
  std::jthread([&] {
    constexpr uid_t nobody = 65534;
    setfsuid(nobody);  // For this thread, since root would write all the same.
    const Repository repository("org/model");
    EXPECT_EQ(content(repository.file("config.json")), "{}");
    EXPECT_FALSE(repository.find("modules.json"));
    EXPECT_THAT([&] { repository.file("sub/large"); }, fails_with("sub/large", home.path().native(), "denied"));
  }).join();
  change_mode("u+w");
}

TEST_F(Hub, FetchesOneFormatOfWeights) {
  files["pytorch_model.bin"] = {"bin", content("tests/data/files/state_dict.bin")};
  files["model.safetensors"] = {"safe", content("tests/data/files/expected.safetensors")};
  EXPECT_TRUE(read_checkpoint(Repository("org/model")).contains("weight"));
  EXPECT_THAT(hub.requests(), Not(Contains(HasSubstr("pytorch_model"))));

  fs::remove_all(cache);
  Repository("org/model").file("pytorch_model.bin");
  EXPECT_TRUE(read_checkpoint(Repository("org/model")).contains("weight"));
  EXPECT_THAT(hub.requests(), Not(Contains(HasSubstr("safetensors"))));
}

TEST_F(Hub, RefusalsSayWhatToDo) {
  const auto refused = [&](int status, const std::string& code) {
    refusal = status;
    error_code = code;
    return [] { Repository("org/model", {.revision = "v2"}); };
  };
  EXPECT_THAT(refused(401, ""), fails_with("org/model: no such folder", "401", "HF_TOKEN"));
  EXPECT_THAT(refused(403, "GatedRepo"), fails_with("gated", "HF_TOKEN"));
  EXPECT_THAT(refused(403, ""), fails_with("refuses access"));
  EXPECT_THAT(refused(404, ""), fails_with("no such model"));
  EXPECT_THAT(refused(404, "RevisionNotFound"), fails_with("no revision 'v2'"));
  EXPECT_THAT(refused(503, ""), fails_with("503", "try again"));
  EXPECT_FALSE(fs::exists(cache));
}

TEST_F(Hub, APathIsNeverSentToTheHub) {
  for (const char* path : {"./absent", "/absent/model", "a/b/c", "../absent", "absent/", "my model"})
    EXPECT_THAT([&] { Repository{path}; }, fails_with(path, "No such file or directory"));
  EXPECT_THAT([] { Repository("CMakeLists.txt"); }, fails_with("is a file"));
  EXPECT_THAT([] { Repository("org/model", {.revision = "../x"}); }, fails_with("not the name of a revision"));
  EXPECT_THAT(hub.requests(), IsEmpty());
}

}  // namespace
}  // namespace weft::testing
