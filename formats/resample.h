// Antialiased resizing of 8-bit images, equal to the last bit to torchvision's.
#pragma once

#include "weft/formats/image.h"

namespace weft {

enum class Filter { bilinear, bicubic };

/// Stretches the rows to `size` pixels, keeps the `kept` in the centre (adding black if there are too few), and returns
/// the result transposed. So a second call does the columns, and turns the image back.
Image resample_and_transpose(const Image& image, int size, int kept, Filter filter);

}  // namespace weft
