// The files that this process has mapped.
#pragma once

#include <cstdint>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

namespace weft::tools {

struct Mapping {
  uintptr_t begin = 0, end = 0;
  std::string file;  ///< Its absolute path, with links followed.
};

inline std::vector<Mapping> mapped_files() {
  std::vector<Mapping> mappings;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    const size_t slash = line.find('/');
    if (slash == line.npos) continue;
    Mapping& mapping = mappings.emplace_back(Mapping{.file = line.substr(slash)});
    char dash = 0;
    std::istringstream(line) >> std::hex >> mapping.begin >> dash >> mapping.end;
  }
  return mappings;
}

}  // namespace weft::tools
