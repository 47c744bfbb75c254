// Which headers may include which.
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

namespace {

namespace fs = std::filesystem;

std::vector<std::string> includes_of(const fs::path& path) {
  constexpr std::string_view directive = "#include ";
  std::vector<std::string> names;
  std::ifstream file(path);
  EXPECT_TRUE(file) << path;
  for (std::string line; std::getline(file, line);) {
    const size_t begin = directive.size() + 1;
    if (line.starts_with(directive)) names.push_back(line.substr(begin, line.find_first_of("\">", begin) - begin));
  }
  return names;
}

TEST(Layering, FolderIncludesOnlyFromThoseBeneathIt) {
  const std::vector<std::string> folders{"runtime", "memory", "graph", "ops", "formats", "models", "tasks", "tools"};
  std::set<std::string> beneath;
  for (const std::string& folder : folders) {
    beneath.insert(folder);
    std::set<std::string> allowed = beneath;
    if (folder == "formats") allowed = {"runtime", "memory", "formats"};
    if (folder == "tools") allowed.insert("weft.h");
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      if (!entry.is_regular_file()) continue;
      for (const std::string& name : includes_of(entry)) {
        const fs::path path = name;
        const bool is_allowed = *path.begin() != "weft" || allowed.contains(*std::next(path.begin()));
        EXPECT_TRUE(is_allowed && name.find("..") == name.npos) << entry.path() << " includes " << name;
      }
    }
  }
}

TEST(Layering, PublicHeaderReachesNoThirdPartyHeader) {
  std::set<std::string> seen;
  for (std::vector<std::string> open{"weft.h"}; !open.empty();) {
    const std::string header = open.back();
    open.pop_back();
    for (const std::string& name : includes_of(header)) {
      // The standard library's headers have no folder and no extension.
      if (!name.starts_with("weft/"))
        EXPECT_EQ(name.find_first_of("./"), name.npos) << header << " includes " << name;
      else if (seen.insert(name).second)
        open.push_back(name.substr(name.find('/') + 1));
    }
  }
  EXPECT_TRUE(seen.contains("weft/runtime/context.h"));
}

}  // namespace
