// cuBLASLt, loaded at run time.
#pragma once

#include <cublasLt.h>

#include <string>

namespace weft {

/// A shared library that stays loaded, as libraries that hold GPU code must.
class Library {
 public:
  explicit Library(const std::string& file);

  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address(name));
  }

 private:
  void* address(const char* name) const;

  void* library_;
};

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

#define WEFT_LOADED(name) decltype(::name)* const name = library_.find<decltype(::name)>(#name)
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
#undef WEFT_LOADED
};

}  // namespace weft
