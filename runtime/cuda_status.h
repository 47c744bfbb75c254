// Turns the status of a CUDA call into an exception.
#pragma once

#include <cuda_runtime_api.h>

namespace weft::cuda {

void check(cudaError_t status, const char* action);

}  // namespace weft::cuda
