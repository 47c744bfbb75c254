// Whether a path really leads into a folder.
#pragma once

#include <filesystem>

namespace weft {

/// After following `..` and symbolic links. Neither needs to exist. False if that cannot be told.
bool leads_into(const std::filesystem::path& path, const std::filesystem::path& folder);

/// Throws unless `image` leads into `folder`, or that is empty. It reads nothing, and says nothing of what is there.
void require_image_within(const std::filesystem::path& image, const std::filesystem::path& folder);

}  // namespace weft
