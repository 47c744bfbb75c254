// Job files, which hold the options of a subcommand in YAML, and `weft run`.
#include <algorithm>
#include <map>
#include <set>

#include "weft/formats/environment.h"
#include "weft/runtime/spelling.h"
#include "weft/tools/command.h"
#include "weft/tools/job_yaml.h"

namespace weft::tools {
namespace {

std::string replaced(std::string text, char from, char to) {
  std::ranges::replace(text, from, to);
  return text;
}

const std::string& scalar(const YAML::Node& node) {
  require(!node.IsNull(), "the value is missing");
  require(node.IsScalar(), "expected a single value; text that holds ': ' needs quotes");
  return node.Scalar();
}

// No shell expands a job's `~/`, which would become a folder of that name.
std::string with_home(const Option& option, const std::string& text) {
  const std::string& kind = option.value_name;
  const bool is_path = kind == "FILE" || kind == "FOLDER" || kind.ends_with("MODEL");
  return is_path && text.starts_with("~/") ? environment({"HOME"}, "~") + text.substr(1) : text;
}

// A list of numbers is written with commas, as on the command line.
std::string single_value(const Option& option, const YAML::Node& node) {
  if (bool flag = false; option.kind == Option::Kind::flag && YAML::convert<bool>::decode(node, flag))
    return fmt::to_string(flag);
  if (!node.IsSequence() || !option.value_name.ends_with(",...")) return with_home(option, scalar(node));
  std::vector<std::string> ids;
  for (const YAML::Node& id : node) ids.push_back(scalar(id));
  return fmt::to_string(fmt::join(ids, ","));
}

void set(const Option& option, const YAML::Node& node) {
  if (option.kind == Option::Kind::repeated && node.IsSequence()) {
    for (const YAML::Node& item : node) option.set(single_value(option, item));
  } else if (option.value_name.starts_with("KEY=") && node.IsMap()) {
    std::set<std::string> keys;
    for (const auto& entry : node) {
      const std::string key = scalar(entry.first);
      require(keys.insert(key).second, "'{}' is set twice", key);
      option.set(key + '=' + (option.value_name == "KEY=VALUE" ? YAML::Dump(entry.second) : scalar(entry.second)));
    }
  } else {
    option.set(single_value(option, node));
  }
}

class Job {
 public:
  explicit Job(const std::filesystem::path& path) : path_(path), root_(load_job(path)) {}

  std::unique_ptr<Command> command() const {
    std::unique_ptr<Command> command = choose_command();
    configure(*command);
    return command;
  }

  void configure(Command& command) const {
    command.folder = path_.parent_path();
    Keys keys{command.name};
    for (const Option& option : command.options)
      for (const std::string& spelling : option.spellings()) keys.known[replaced(spelling, '-', '_')] = &option;
    read(root_, "", keys);
    for (const Option& option : command.options)
      require_usage(!option.required || keys.lines.contains(option.name), "{}: '{}' is missing", path_,
                    option.spellings()[0]);
  }

 private:
  struct Keys {
    std::string command;
    std::map<std::string, const Option*> known{{"command", nullptr}};
    std::map<std::string, int> lines;  // Of those that are set, by their option's name.
  };

  /// `a: {b: 1}` sets the option "a.b", if there are such options.
  void read(const YAML::Node& map, const std::string& prefix, Keys& keys) const {
    for (const auto& entry : map) {
      std::string key;
      bool descends = false;
      at(entry.first, [&] {
        key = prefix + scalar(entry.first);
        const std::string spelling = replaced(key, '-', '_');
        const auto found = keys.known.find(spelling), below = keys.known.lower_bound(spelling + '.');
        const bool has_parts = below != keys.known.end() && below->first.starts_with(spelling + '.');
        descends = has_parts && entry.second.IsMap() && entry.second.size() > 0;
        if (found == keys.known.end() && !descends) {
          if (has_parts) fail("{}: expected a map, with keys such as '{}'", key, below->first.substr(key.size() + 1));
          fail("{} has no option '{}'{}", keys.command, key, suggestion(key, keys_of(keys.known)));
        }
        const Option* option = found == keys.known.end() ? nullptr : found->second;
        const auto [earlier, is_new] = keys.lines.emplace(option ? option->name : key, entry.first.Mark().line + 1);
        require(is_new, "'{}' is already set on line {}", key, earlier->second);
        if (key == "command")
          require(scalar(entry.second) == keys.command, "this job is not for {}; use `weft run`", keys.command);
        if (option && !descends) within(key, [&] { set(*option, entry.second); });
      });
      if (descends) read(entry.second, key + '.', keys);
    }
  }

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
    commands["train"] = make_training_job();
    const YAML::Node node = root_["command"];
    if (!node.IsDefined() && root_["train_data"].IsDefined()) return std::move(commands["train"]);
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

  int run() override { return Job(path_).command()->execute(); }

 private:
  std::filesystem::path path_;
};

}  // namespace

void read_job(const std::filesystem::path& path, Command& command) { Job(path).configure(command); }

std::unique_ptr<Command> make_run() { return std::make_unique<Run>(); }

}  // namespace weft::tools
