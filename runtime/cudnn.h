// cuDNN, loaded at run time. Its headers are no part of the CUDA toolkit, so callers spell out the signatures.
#pragma once

#include "weft/runtime/library.h"

namespace weft::cuda {

const Library& cudnn_library();
void check_cudnn(int status, const char* action);

}  // namespace weft::cuda
