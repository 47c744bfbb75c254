// The `weft` command: reads the command line, runs a subcommand, and turns its failure into an exit status.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>
#include <sstream>

#include "weft/formats/ascii.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/spelling.h"
#include "weft/tools/command.h"
#include "weft/tools/console.h"
#include "weft/tools/last_words.h"

namespace weft::tools {
namespace {

constexpr int failure = 1, wrong_usage = 2;

// CLI11 takes "[a,b]" for a list and "++" or "%%" for separators, and ends a subcommand at "--". So this goes before
// each argument that must be taken as it is.
constexpr char shield = '\x01';

std::vector<std::string> shielded_in_reverse(std::span<char*> arguments) {
  std::vector<std::string> shielded;
  bool options_ended = false;
  for (const std::string argument : arguments) {
    if (argument == "--" && !std::exchange(options_ended, true)) continue;
    const bool is_literal = options_ended || argument.empty() || argument.find_first_of({'[', '+', '%', shield}) == 0;
    shielded.push_back(is_literal ? shield + argument : argument);
  }
  return {shielded.rbegin(), shielded.rend()};
}

std::string unshielded(const std::string& argument) { return argument.substr(argument.starts_with(shield)); }

void declare(CLI::App& app, const Option& option) {
  CLI::Option* declared = option.kind == Option::Kind::flag
                              ? app.add_flag(option.name, option.help)
                              : app.add_option(option.name, CLI::callback_t(), option.help);
  declared->type_name(option.positional() ? "" : option.value_name)->required(option.required)->group(option.group);
  if (option.kind == Option::Kind::repeated) declared->take_all();
  if (option.kind == Option::Kind::repeated && option.positional()) declared->expected(-1);
  declared->each([&option](const std::string& value) { option.take(unshielded(value)); });
}

// CLI11 would only say that an argument was not expected.
void require_no_extras(const CLI::App& app, const std::vector<std::string>& known, std::string_view what) {
  for (const std::string& extra : app.remaining()) {
    const std::string name = unshielded(extra.substr(0, extra.find('=')));
    const std::string hint = suggestion(name, known);
    throw UsageError(fmt::format("unknown {} '{}'{}", name.starts_with('-') ? "option" : what, name,
                                 hint.empty() ? "; see --help" : hint));
  }
}

// In `--do-sample false`, the flag would be on, and "false" one more text.
void require_no_loose_value(const Command& command, std::span<char*> arguments) {
  for (size_t i = 0; i + 1 < arguments.size() && arguments[i] != std::string_view("--"); ++i) {
    const std::string_view name = arguments[i];
    const std::string value = ascii_lower(arguments[i + 1]);
    const auto is_this_flag = [&](const Option& option) {
      return option.kind == Option::Kind::flag && std::ranges::count(split(option.name, ','), name);
    };
    require_usage((value != "true" && value != "false") || std::ranges::none_of(command.options, is_this_flag),
                  "{0} is a flag: write {0}={1}, or put the text '{2}' after --", name, value, arguments[i + 1]);
  }
}

int run(std::span<char*> arguments) {
  CLI::App app("Weft runs Transformer models from their Hugging Face checkpoints, on the GPU or the CPU.", "weft");
  app.set_version_flag("--version", "weft " WEFT_VERSION);
  app.require_subcommand(0, 1)->allow_extras();
  app.get_formatter()->column_width(34);
  app.footer("Each command has its own --help, with examples.");
  const Commands commands = make_commands();
  std::vector<std::string> names;
  for (const auto& command : commands) {
    names.push_back(command->name);
    CLI::App& subcommand = *app.add_subcommand(command->name, command->summary);
    subcommand.footer("Examples:\n" + command->examples);
    for (const Option& option : command->options) declare(subcommand, option);
  }

  try {
    app.parse(shielded_in_reverse(arguments));
  } catch (const CLI::Success& request) {
    std::ostringstream answer;
    const int status = app.exit(request, answer);
    print(answer.str());
    return status;
  } catch (const CLI::ParseError& error) {
    throw UsageError(fmt::format("{}; see --help", error.what()));
  }
  require_no_extras(app, names, "command");
  for (const auto& command : commands) {
    if (!app.got_subcommand(command->name)) continue;
    require_no_loose_value(*command, arguments);
    std::vector<std::string> flags;
    for (const Option& option : command->options)
      for (const std::string& spelling : option.spellings())
        if (!option.positional()) flags.push_back("--" + spelling);
    require_no_extras(*app.get_subcommand(command->name), flags, "argument");
    return command->execute();
  }
  std::fputs(app.help().c_str(), stderr);
  return wrong_usage;
}

}  // namespace
}  // namespace weft::tools

int main(int count, char** arguments) {
  using namespace weft::tools;
  explain_fatal_faults();
  try {
    open_console();
    return run({arguments + 1, arguments + count});
  } catch (const OutputClosed&) {
    return 0;
  } catch (const UsageError& error) {
    log_error(error.what());
    return wrong_usage;
  } catch (const std::exception& error) {
    log_error(weft::cause_of(error));
  }
  return failure;
}
