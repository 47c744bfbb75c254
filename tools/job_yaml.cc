// Measures a job before its tree is built.
#include "weft/tools/job_yaml.h"

#include <yaml-cpp/eventhandler.h>

#include <map>
#include <sstream>

#include "weft/formats/mapped_file.h"
#include "weft/tools/command.h"

namespace weft::tools {
namespace {

constexpr size_t max_bytes = 1 << 20, max_expanded_bytes = 4 << 20, max_depth = 40;

/// Counts an alias as often as it is used.
class Meter final : public YAML::EventHandler {
 public:
  void OnDocumentStart(const YAML::Mark&) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override { OnScalar(mark, "", anchor, ""); }
  void OnScalar(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor, const std::string& text) override {
    add(mark, anchored_bytes_[anchor] = 1 + text.size());
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (!anchored_bytes_.contains(anchor)) throw YAML::Exception(mark, "an alias stands within its own value");
    add(mark, anchored_bytes_[anchor]);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value) override {
    open(mark, anchor);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string&, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value) override {
    open(mark, anchor);
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  /// A list or a map whose end has not come.
  struct Open {
    YAML::anchor_t anchor;
    size_t bytes_before;
  };

  void add(const YAML::Mark& mark, size_t bytes) {
    if ((bytes_ += bytes) > max_expanded_bytes)
      throw YAML::Exception(mark, fmt::format("the aliases stand for more than {} MiB", max_expanded_bytes >> 20));
  }

  void open(const YAML::Mark& mark, YAML::anchor_t anchor) {
    if (open_.size() == max_depth) throw YAML::Exception(mark, fmt::format("values nest more than {} deep", max_depth));
    open_.push_back({anchor, bytes_});
    add(mark, 1);
  }

  void close() {
    anchored_bytes_[open_.back().anchor] = bytes_ - open_.back().bytes_before;
    open_.pop_back();
  }

  size_t bytes_ = 0;
  std::vector<Open> open_;
  std::map<YAML::anchor_t, size_t> anchored_bytes_;
};

}  // namespace

YAML::Node load_job(const std::filesystem::path& path) try {
  const MappedFile file(path);
  require_usage(file.bytes().size() <= max_bytes, "{}: a job may hold 1 MiB; put its texts in an input file", path);
  const std::string text(file.bytes());
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  Meter meter;
  // `Load` passes over all documents but the first, and `LoadAll` never ends at a stray comma.
  const bool is_one_document = parser.HandleNextDocument(meter) && !parser;
  const YAML::Node root = YAML::Load(text);
  require_usage(is_one_document && root.IsMap(), "{}: a job is one map of keys to values", path);
  return root;
} catch (const YAML::Exception& error) {
  const bool is_syntax = dynamic_cast<const YAML::ParserException*>(&error);
  throw UsageError(
      fmt::format("{}:{}: {}{}", path, error.mark.line + 1, is_syntax ? "not valid YAML: " : "", error.msg));
}

}  // namespace weft::tools
