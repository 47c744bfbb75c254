// Compares paths as the system resolves them.
#include "weft/formats/confinement.h"

#include "weft/formats/file.h"
#include "weft/runtime/require.h"

namespace weft {

namespace fs = std::filesystem;

bool leads_into(const fs::path& path, const fs::path& folder) try {
  const auto real = [](const fs::path& name) { return fs::weakly_canonical(fs::absolute(name)); };
  return stays_inside(real(path).lexically_relative(real(folder)));
} catch (const fs::filesystem_error&) {
  return false;
}

void require_image_within(const fs::path& image, const fs::path& folder) {
  require(folder.empty() || leads_into(image, folder), "{}: leads out of {}, within which images must lie", image,
          folder);
}

}  // namespace weft
