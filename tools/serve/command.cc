// `weft serve`.
#include <algorithm>

#include "weft/formats/ascii.h"
#include "weft/formats/markup.h"
#include "weft/tools/console.h"
#include "weft/tools/model_command.h"
#include "weft/tools/serve/listener.h"
#include "weft/tools/serve/service.h"
#include "weft/tools/stop_signal.h"

namespace weft::tools {
namespace {

class Serve : public ModelCommand {
 public:
  Serve()
      : ModelCommand("serve", "Serves models over HTTP, with the APIs of OpenAI and text-embeddings-inference",
                     "  weft serve sentence-transformers/all-MiniLM-L6-v2 openai-community/gpt2\n"
                     "  curl localhost:8080/v1/completions -d '{\"prompt\": \"Once upon a time\"}'\n"
                     "  WEFT_API_KEY=secret weft serve out --name sentiment --host 0.0.0.0 --port 8000") {
    add("models", models_, "Hub ids or checkpoint folders").required = true;
    add("--name", "NAME", "What clients call a model, once for each; by default the model as it is written",
        [this](std::string_view text) { names_.emplace_back(text); })
        .kind = Option::Kind::repeated;
    add("--host", host_, "The address to listen on; by default 127.0.0.1, which only this machine reaches");
    add("--port", "N", "By default 8080; 0 for any that is free", [this](std::string_view text) {
      Value<int>::read(text, port_);
      require(port_ >= 0 && port_ <= UINT16_MAX, "expected 0 to {}, but found {}", UINT16_MAX, text);
    });
    add("--api-key", api_key_, "What clients must send as a bearer token; by default $WEFT_API_KEY, or none");
    group("Limits");
    add_count("--max-requests", service_.max_requests, "Waiting or running at once; by default 512");
    add("--max-body", "SIZE", "Of a request; by default 8MiB",
        [this](std::string_view text) { max_body_bytes_ = parse_bytes(text); });
    add("--request-memory", "SIZE", "That the requests in progress may take on the host; by default 1GiB",
        [this](std::string_view text) { service_.request_memory = parse_bytes(text); });
    add_count("--max-batch", service_.limits.batch, "Inputs or completions in a request; by default 2048");
    add_count("--max-tokens", service_.limits.tokens, "Of a prompt, query, completion or list of ids; by default 8192");
    add_model_options();
  }

  int run() override {
    if (names_.empty()) names_ = models_;
    check_usage();
    serve::Listener listener(host_, port_);  // Before the models, so that a port in use is reported at once.
    serve::Catalog catalog;
    for (size_t i = 0; i < models_.size(); ++i)
      catalog.add(names_[i], Model::load(locate(models_[i]), model_options()));
    service_.api_key = api_key_.value_or("");
    serve::Service service(std::move(catalog), service_);

    catch_stop_signals();
    if (!api_key_ && !host_.starts_with("127.") && host_ != "localhost" && host_ != "::1")
      log(LogLevel::warning, "there is no API key, so whoever reaches this address can use the models");
    const std::string host = host_.find(':') == host_.npos ? host_ : '[' + host_ + ']';
    log(LogLevel::info, fmt::format("listening on http://{}:{}", host, listener.port()));
    listener.run([&](const serve::Request& request) { return service.answer(request); }, max_body_bytes_, stop_signal);
    return 0;
  }

 private:
  void check_usage() {
    require_usage(names_.size() == models_.size(), "--name must be given once for each of the {} models",
                  models_.size());
    for (const std::string& name : names_) {
      require_usage(!name.empty() && printable(name) == name, "'{}' is no name that a client can write; see --name",
                    printable(name));
      require_usage(std::ranges::count(names_, name) == 1, "two models are named '{}'; see --name", name);
    }
    require_usage(!host_.empty(), "--host is empty");
    if (const char* key = std::getenv("WEFT_API_KEY"); key && !api_key_) api_key_ = key;
    require_usage(api_key_ != "", "the API key is empty");  // As from a variable that was not set.
    require_usage(!api_key_ || trim(printable(*api_key_)) == *api_key_,
                  "the API key cannot stand in a header: it has a control character, or a space at one end");
    require_usage(service_.max_requests < serve::max_connections, "--max-requests must be below {}",
                  serve::max_connections);
  }

  std::vector<std::string> models_, names_;
  std::string host_ = "127.0.0.1";
  int port_ = 8080;
  std::optional<std::string> api_key_;
  size_t max_body_bytes_ = 8 << 20;
  serve::ServiceOptions service_;
};

}  // namespace

std::unique_ptr<Command> make_serve() { return std::make_unique<Serve>(); }

}  // namespace weft::tools
