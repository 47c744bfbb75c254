// A subcommand and its options, described once for the command line and for job files.
#pragma once

#include <deque>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "weft/tools/values.h"

namespace weft::tools {

/// The command was called wrongly, which is exit status 2.
class UsageError : public Error {
 public:
  using Error::Error;
};

template <class... Args>
void require_usage(bool holds, fmt::format_string<Args...> message, Args&&... args) {
  if (!holds) throw UsageError(fmt::format(message, std::forward<Args>(args)...));
}

struct Option {
  enum class Kind { flag, single, repeated };

  std::string name;  ///< "--max-length", or "model" for a positional argument. Other spellings follow after commas.
  std::string value_name, help, group;
  Kind kind = Kind::single;
  bool required = false;
  /// Takes one value, for a flag "true" or "false", or throws.
  std::function<void(std::string_view)> set;

  /// `set`, for a value from the command line: its failure is wrong usage.
  void take(std::string_view text) const;
  bool positional() const { return !name.starts_with('-'); }
  /// Each spelling, without its dashes.
  std::vector<std::string> spellings() const;
};

/// Its options write to its own members, so it stays where it is.
class Command {
 public:
  Command(std::string name, std::string summary, std::string examples)
      : name(std::move(name)), summary(std::move(summary)), examples(std::move(examples)) {}
  virtual ~Command() = default;
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;

  /// Returns the exit status.
  int execute() {
    const int status = run();
    report();
    return status;
  }

  const std::string name, summary, examples;
  std::deque<Option> options;
  std::filesystem::path folder;  ///< What relative paths start from: a job file's folder.

 protected:
  virtual int run() = 0;
  /// What follows a run that did not throw.
  virtual void report() const {}

  /// Puts the options that follow under a heading of the help.
  void group(std::string heading) { group_ = std::move(heading); }

  Option& add(std::string names, std::string value_name, std::string help, std::function<void(std::string_view)> set) {
    return options.emplace_back(
        Option{std::move(names), std::move(value_name), std::move(help), group_, Option::Kind::single, false, set});
  }

  template <class T>
  Option& add(std::string names, T& target, std::string help) {
    Option& option = add(std::move(names), Value<T>::name(), std::move(help),
                         [&target](std::string_view text) { Value<T>::read(text, target); });
    option.kind = Value<T>::is_flag ? Option::Kind::flag : Value<T>::repeats ? Option::Kind::repeated : option.kind;
    return option;
  }

  /// An option whose number must be at least 1.
  template <class T>
  Option& add_count(std::string names, T& target, std::string help) {
    return add(std::move(names), "N", std::move(help), [&target](std::string_view text) {
      Value<T>::read(text, target);
      require(target > 0, "expected 1 or more, but found {}", text);
    });
  }

  /// A file, or "-" for standard input.
  Option& add_file(std::string names, std::filesystem::path& target, std::string help);

 private:
  std::string group_ = "Options";
};

using Commands = std::vector<std::unique_ptr<Command>>;

/// Every subcommand, in the order of the help.
Commands make_commands();

std::unique_ptr<Command> make_embed();
std::unique_ptr<Command> make_classify();
std::unique_ptr<Command> make_rerank();
std::unique_ptr<Command> make_generate();
std::unique_ptr<Command> make_score();
std::unique_ptr<Command> make_tokenize();
std::unique_ptr<Command> make_forward();
std::unique_ptr<Command> make_train();
std::unique_ptr<Command> make_run();
std::unique_ptr<Command> make_inspect();
std::unique_ptr<Command> make_bench();
std::unique_ptr<Command> make_serve();

/// `train` as a job file has it: without the argument that names one.
std::unique_ptr<Command> make_training_job();

/// Sets the options of `command` from a job file.
void read_job(const std::filesystem::path& path, Command& command);

}  // namespace weft::tools
