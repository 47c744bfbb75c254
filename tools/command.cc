// The list of subcommands, and the names of their options.
#include "weft/tools/command.h"

namespace weft::tools {

void Option::take(std::string_view text) const try { set(text); } catch (const Error& error) {
  throw UsageError(fmt::format("{}: {}", split(name, ',').front(), error.what()));
}

std::vector<std::string> Option::spellings() const {
  std::vector<std::string> names;
  for (const std::string_view part : split(name, ',')) names.emplace_back(part.substr(part.find_first_not_of('-')));
  return names;
}

Option& Command::add_file(std::string names, std::filesystem::path& target, std::string help) {
  return add(std::move(names), "FILE", std::move(help), [this, &target](std::string_view text) {
    require(!text.empty(), "the name of the file is empty");
    target = text == "-" ? text : folder / text;
  });
}

Commands make_commands() {
  Commands commands;
  for (const auto make : {make_embed, make_classify, make_rerank, make_generate, make_score, make_tokenize,
                          make_forward, make_train, make_run, make_inspect, make_bench, make_serve})
    commands.push_back(make());
  return commands;
}

}  // namespace weft::tools
