// Loads cuBLASLt and cuDNN, and makes their handles.
#include "weft/runtime/cuda_libraries.h"

#include "weft/runtime/cuda.h"
#include "weft/runtime/cuda_status.h"
#include "weft/runtime/require.h"

namespace weft {

Blas::Blas() : library_(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR)) {
  cuda::check(cudaFree(nullptr), "starting");  // A thread that has not used the GPU yet has no context to give it.
  check(cublasLtCreate(&handle), "starting");
}

Blas::~Blas() { cublasLtDestroy(handle); }

void Blas::check(cublasStatus_t status, const char* action) const {
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuBLASLt failed while {}: {}", action, cublasLtGetStatusString(status));
}

std::shared_ptr<const Blas> cuda::make_blas() { return std::make_shared<Blas>(); }

// cuDNN's header is no part of the CUDA toolkit, and three signatures are not worth needing it.
std::shared_ptr<cudnnContext> cuda::make_cudnn(Stream stream) {
  const Library library("libcudnn.so.9");
  cudnnContext* made = nullptr;
  const int status = library.find<int(cudnnContext**)>("cudnnCreate")(&made);
  require(status == 0, "cuDNN failed to start, with status {}", status);
  std::shared_ptr<cudnnContext> handle(made, library.find<int(cudnnContext*)>("cudnnDestroy"));
  require(library.find<int(cudnnContext*, Stream)>("cudnnSetStream")(made, stream) == 0, "cuDNN refused the stream");
  return handle;
}

}  // namespace weft
