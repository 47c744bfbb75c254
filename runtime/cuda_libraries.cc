// Loads cuBLASLt and cuDNN, and makes their handles.
#include "weft/runtime/cuda_libraries.h"

#include "weft/runtime/cuda_owner.h"
#include "weft/runtime/cudnn.h"
#include "weft/runtime/require.h"

namespace weft {

Blas::Blas() : library_(fmt::format("libcublasLt.so.{}", CUBLAS_VER_MAJOR)) {
  check(cublasLtCreate(&handle), "starting");
}

Blas::~Blas() { cublasLtDestroy(handle); }

void Blas::check(cublasStatus_t status, const char* action) const {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  const std::string message = fmt::format("cuBLASLt failed while {}: {}", action, cublasLtGetStatusString(status));
  if (status == CUBLAS_STATUS_ALLOC_FAILED) throw OutOfMemory(message);
  throw Error(message);
}

std::shared_ptr<const Blas> cuda::make_blas() { return own(new Blas, std::default_delete<Blas>()); }

const Library& cuda::cudnn_library() {
  static const Library loaded("libcudnn.so.9");
  return loaded;
}

void cuda::check_cudnn(int status, const char* action) {
  constexpr int host_allocation_failed = 4003, device_allocation_failed = 4004;
  if (status == 0) return;
  const std::string message = fmt::format("cuDNN failed while {}: {}", action,
                                          cudnn_library().find<const char*(int)>("cudnnGetErrorString")(status));
  if (status == host_allocation_failed || status == device_allocation_failed) throw OutOfMemory(message);
  throw Error(message);
}

std::shared_ptr<cudnnContext> cuda::make_cudnn(Stream stream) {
  const Library& library = cudnn_library();
  cudnnContext* made = nullptr;
  check_cudnn(library.find<int(cudnnContext**)>("cudnnCreate")(&made), "starting");
  std::shared_ptr<cudnnContext> handle = own(made, library.find<int(cudnnContext*)>("cudnnDestroy"));
  check_cudnn(library.find<int(cudnnContext*, Stream)>("cudnnSetStream")(made, stream), "taking the stream");
  return handle;
}

}  // namespace weft
