// Reads /proc/self/cgroup.
#include "weft/runtime/control_groups.h"

#include <fstream>

namespace weft {

namespace fs = std::filesystem;

std::vector<fs::path> control_groups(const std::string& controller, const fs::path& root) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string id, controllers, path; std::getline(memberships, id, ':') &&
                                          std::getline(memberships, controllers, ':') &&
                                          std::getline(memberships, path);) {
    if (!controllers.empty() && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
    // A container may have its own group mounted as the top one. Then the walk meets it last.
    const fs::path mount = root / (controllers.empty() ? "sys/fs/cgroup" : "sys/fs/cgroup/" + controller);
    for (fs::path group = fs::path(path).relative_path(); !group.empty(); group = group.parent_path())
      folders.push_back(mount / group);
    folders.push_back(mount);
  }
  return folders;
}

}  // namespace weft
