// `weft run`: another subcommand, with its options in a YAML file.
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>

#include "weft/formats/mapped_file.h"
#include "weft/runtime/spelling.h"
#include "weft/tools/command.h"

namespace weft::tools {
namespace {

constexpr size_t max_job_bytes = 1 << 20;

std::string replaced(std::string text, char from, char to) {
  std::ranges::replace(text, from, to);
  return text;
}

const std::string& scalar(const YAML::Node& node) {
  require(!node.IsNull(), "the value is missing");
  require(node.IsScalar(), "expected a single value; text that holds ': ' needs quotes");
  return node.Scalar();
}

// A list of token ids is written with commas, as on the command line.
std::string single_value(const Option& option, const YAML::Node& node) {
  if (bool flag = false; option.kind == Option::Kind::flag && YAML::convert<bool>::decode(node, flag))
    return fmt::to_string(flag);
  if (!node.IsSequence() || option.value_name != Value<std::vector<int32_t>>::name()) return scalar(node);
  std::vector<std::string> ids;
  for (const YAML::Node& id : node) ids.push_back(scalar(id));
  return fmt::to_string(fmt::join(ids, ","));
}

void set(const Option& option, const YAML::Node& node) {
  if (option.kind == Option::Kind::repeated && node.IsSequence()) {
    for (const YAML::Node& item : node) option.set(single_value(option, item));
  } else if (option.value_name == "KEY=VALUE" && node.IsMap()) {
    for (const auto& entry : node) option.set(scalar(entry.first) + '=' + YAML::Dump(entry.second));
  } else {
    option.set(single_value(option, node));
  }
}

class Job {
 public:
  explicit Job(const std::filesystem::path& path) : path_(path) {
    const MappedFile file(path);
    require_usage(file.bytes().size() <= max_job_bytes, "{}: a job may hold 1 MiB; put its texts in an input file",
                  path);
    try {
      const std::vector<YAML::Node> documents = YAML::LoadAll(std::string(file.bytes()));
      require_usage(documents.size() == 1 && documents[0].IsMap(), "{}: a job is one map of keys to values", path);
      root_ = documents[0];
    } catch (const YAML::Exception& error) {
      throw UsageError(fmt::format("{}:{}: not valid YAML: {}", path, error.mark.line + 1, error.msg));
    }
  }

  std::unique_ptr<Command> command() const {
    std::unique_ptr<Command> command = choose_command();
    command->folder = path_.parent_path();
    std::map<std::string, const Option*> known{{"command", nullptr}};
    for (const Option& option : command->options)
      for (const std::string& spelling : option.spellings()) known[replaced(spelling, '-', '_')] = &option;

    std::map<const Option*, int> lines;
    for (const auto& entry : root_)
      at(entry.first, [&] {
        const std::string& key = scalar(entry.first);
        const auto found = known.find(replaced(key, '-', '_'));
        if (found == known.end()) fail("{} has no option '{}'{}", command->name, key, suggestion(key, keys_of(known)));
        const auto [earlier, is_new] = lines.emplace(found->second, entry.first.Mark().line + 1);
        require(is_new, "'{}' is already set on line {}", key, earlier->second);
        if (found->second) within(key, [&] { set(*found->second, entry.second); });
      });
    for (const Option& option : command->options)
      require_usage(!option.required || lines.contains(&option), "{}: '{}' is missing", path_, option.spellings()[0]);
    return command;
  }

 private:
  template <class Map>
  static std::vector<std::string> keys_of(const Map& map) {
    std::vector<std::string> keys;
    for (const auto& entry : map) keys.push_back(entry.first);
    return keys;
  }

  void at(const YAML::Node& node, const std::function<void()>& body) const {
    try {
      body();
    } catch (const Error& error) {
      throw UsageError(fmt::format("{}:{}: {}", path_, node.Mark().line + 1, error.what()));
    }
  }

  std::unique_ptr<Command> choose_command() const {
    std::map<std::string, std::unique_ptr<Command>> commands;
    for (auto& command : make_commands())
      if (command->name != "run") commands[command->name] = std::move(command);
    const YAML::Node node = root_["command"];
    require_usage(node.IsDefined() && !node.IsNull(), "{}: 'command' is missing; it is one of {}", path_,
                  fmt::join(keys_of(commands), ", "));
    at(node, [&] {
      require(commands.contains(scalar(node)), "a job cannot run '{}'{}", scalar(node),
              suggestion(scalar(node), keys_of(commands)));
    });
    return std::move(commands.at(node.Scalar()));
  }

  std::filesystem::path path_;
  YAML::Node root_;
};

class Run : public Command {
 public:
  Run()
      : Command("run", "Runs another command, with its options in a YAML file",
                "  weft run job.yaml\n\n"
                "  # job.yaml; its paths start from its own folder\n"
                "  command: generate\n"
                "  model: openai-community/gpt2\n"
                "  input: prompts.txt\n"
                "  max_new_tokens: 40") {
    add_file("job", path_, "The YAML file").required = true;
  }

  int run() override { return Job(path_).command()->run(); }

 private:
  std::filesystem::path path_;
};

}  // namespace

std::unique_ptr<Command> make_run() { return std::make_unique<Run>(); }

}  // namespace weft::tools
