// Job files, which hold the options of a subcommand in YAML, and `weft run`.
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>

#include "weft/formats/ascii.h"
#include "weft/formats/environment.h"
#include "weft/formats/mapped_file.h"
#include "weft/models/yaml.h"
#include "weft/runtime/spelling.h"
#include "weft/tools/command.h"

namespace weft::tools {
namespace {

std::string replaced(std::string text, char from, char to) {
  std::ranges::replace(text, from, to);
  return text;
}

Yaml load_job(const std::filesystem::path& path) {
  const MappedFile file(path);
  try {
    Yaml root = Yaml::parse(file.bytes(), path, {.bytes = 1 << 20, .values = 200'000, .free_text = true});
    require(root.kind == Yaml::Kind::map, "{}: a job is one map of keys to values", path);
    return root;
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
}

const std::string& scalar(const Yaml& value) {
  require(value.kind != Yaml::Kind::null, "the value is missing");
  require(value.kind == Yaml::Kind::scalar, "expected a single value; text that holds ': ' needs quotes");
  return value.text;
}

// No shell expands a job's `~/`, which would become a folder of that name.
std::string with_home(const Option& option, const std::string& text) {
  const std::string& kind = option.value_name;
  const bool is_path = kind == "FILE" || kind == "FOLDER" || kind.ends_with("MODEL");
  return is_path && text.starts_with("~/") ? environment({"HOME"}, "~") + text.substr(1) : text;
}

// A list of numbers is written with commas, as on the command line.
std::string single_value(const Option& option, const Yaml& value) {
  if (bool flag = false; option.kind == Option::Kind::flag && YAML::convert<bool>::decode(YAML::Node(value.text), flag))
    return fmt::to_string(flag);
  if (value.kind != Yaml::Kind::list || !option.value_name.ends_with(",...")) return with_home(option, scalar(value));
  std::vector<std::string> ids;
  for (const Yaml& id : value.children) ids.push_back(scalar(id));
  return fmt::to_string(fmt::join(ids, ","));
}

void set(const Option& option, const Yaml& value) {
  if (option.kind == Option::Kind::repeated && value.kind == Yaml::Kind::list) {
    for (const Yaml& item : value.children) option.set(single_value(option, item));
  } else if (option.value_name.starts_with("KEY=") && value.kind == Yaml::Kind::map) {
    for (Yaml entry : value.children) {
      entry.quoted = false;  // As everywhere in a job, a number may stand in quotes.
      option.set(entry.key + '=' +
                 (option.value_name == "KEY=VALUE" ? std::string(trim(entry.to_text())) : scalar(entry)));
    }
  } else {
    option.set(single_value(option, value));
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
      require_usage(!option.required || keys.places.contains(option.name), "{}: '{}' is missing", path_,
                    option.spellings()[0]);
  }

 private:
  struct Keys {
    std::string command;
    std::map<std::string, const Option*> known{{"command", nullptr}};
    std::map<std::string, std::string> places;  // Of those that are set, by their option's name.
  };

  /// `a: {b: 1}` sets the option "a.b", if there are such options.
  void read(const Yaml& map, const std::string& prefix, Keys& keys) const {
    for (const Yaml& entry : map.children) {
      const std::string key = prefix + entry.key;
      bool descends = false;
      at(entry, [&] {
        const std::string spelling = replaced(key, '-', '_');
        const auto found = keys.known.find(spelling), below = keys.known.lower_bound(spelling + '.');
        const bool has_parts = below != keys.known.end() && below->first.starts_with(spelling + '.');
        descends = has_parts && entry.kind == Yaml::Kind::map && !entry.children.empty();
        if (found == keys.known.end() && !descends) {
          if (has_parts) fail("{}: expected a map, with keys such as '{}'", key, below->first.substr(key.size() + 1));
          fail("{} has no option '{}'{}", keys.command, key, suggestion(key, keys_of(keys.known)));
        }
        const Option* option = found == keys.known.end() ? nullptr : found->second;
        const auto [earlier, is_new] = keys.places.emplace(option ? option->name : key, entry.place);
        require(is_new, "'{}' is already set at {}", key, earlier->second);
        if (key == "command")
          require(scalar(entry) == keys.command, "this job is not for {}; use `weft run`", keys.command);
        if (option && !descends) within(key, [&] { set(*option, entry); });
      });
      if (descends) read(entry, key + '.', keys);
    }
  }

  template <class Map>
  static std::vector<std::string> keys_of(const Map& map) {
    std::vector<std::string> keys;
    for (const auto& entry : map) keys.push_back(entry.first);
    return keys;
  }

  static void at(const Yaml& entry, const std::function<void()>& body) {
    try {
      body();
    } catch (const Error& error) {
      throw UsageError(fmt::format("{}: {}", entry.place, error.what()));
    }
  }

  std::unique_ptr<Command> choose_command() const {
    std::map<std::string, std::unique_ptr<Command>> commands;
    for (auto& command : make_commands())
      if (command->name != "run") commands[command->name] = std::move(command);
    commands["train"] = make_training_job();
    const Yaml& name = root_["command"];
    if (!name && root_["train_data"]) return std::move(commands["train"]);
    require_usage(bool(name), "{}: 'command' is missing; it is one of {}", path_, fmt::join(keys_of(commands), ", "));
    at(name, [&] {
      require(commands.contains(scalar(name)), "a job cannot run '{}'{}", name.text,
              suggestion(name.text, keys_of(commands)));
    });
    return std::move(commands.at(name.text));
  }

  std::filesystem::path path_;
  Yaml root_;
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
