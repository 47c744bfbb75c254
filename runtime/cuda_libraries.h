// cuBLASLt, loaded at run time.
#pragma once

#include <cublasLt.h>

#include "weft/runtime/library.h"

namespace weft {

/// A cuBLASLt handle, and the functions that Weft calls, under their own names.
class Blas {
  Library library_;

 public:
  Blas();
  ~Blas();
  Blas(const Blas&) = delete;
  Blas& operator=(const Blas&) = delete;

  void check(cublasStatus_t status, const char* action) const;

  cublasLtHandle_t handle = nullptr;

  WEFT_LOADED(cublasLtCreate);
  WEFT_LOADED(cublasLtDestroy);
  WEFT_LOADED(cublasLtGetStatusString);
  WEFT_LOADED(cublasLtMatmul);
  WEFT_LOADED(cublasLtMatmulAlgoGetHeuristic);
  WEFT_LOADED(cublasLtMatmulDescInit_internal);
  WEFT_LOADED(cublasLtMatmulDescSetAttribute);
  WEFT_LOADED(cublasLtMatmulPreferenceInit_internal);
  WEFT_LOADED(cublasLtMatmulPreferenceSetAttribute);
  WEFT_LOADED(cublasLtMatrixLayoutInit_internal);
  WEFT_LOADED(cublasLtMatrixLayoutSetAttribute);
};

}  // namespace weft
