# Finds nvcc, and gathers the flags of every target in `weft_options`.

include(CheckLanguage)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

set(WEFT_HAS_CUDA OFF)
if(WEFT_CUDA)
  check_language(CUDA)
  if(CMAKE_CUDA_COMPILER)
    # Machine code for Turing, Ampere and Hopper; the driver compiles the PTX for later GPUs.
    set(CMAKE_CUDA_ARCHITECTURES 75-real 80 90a-real CACHE STRING "The GPUs to compile for")
    set(CMAKE_CUDA_STANDARD 20)
    enable_language(CUDA)
    # Debian 12's CMake, 3.25.1, does not know that nvcc has C++20.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
    find_package(CUDAToolkit 12.5 REQUIRED)
    set(WEFT_HAS_CUDA ON)
  endif()
endif()
message(STATUS "Weft's CUDA back end: ${WEFT_HAS_CUDA}")

set(cxx_flags -Wall -Wextra -Wno-missing-field-initializers -Wno-sign-compare -fno-semantic-interposition -fno-math-errno
              -ffp-contract=fast)
set(cuda_flags --expt-relaxed-constexpr --extended-lambda -Xcompiler=-Wall -Xfatbin=-compress-all)
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  list(APPEND cxx_flags -Wno-restrict) # GCC 12 reports it inside std::string's own concatenation.
endif()
if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  # Within a project that chose no build type. Unoptimized, Eigen is too slow to use.
  list(APPEND cxx_flags -O2 -DNDEBUG)
  list(APPEND cuda_flags -O2 -DNDEBUG)
endif()
if(WEFT_WERROR)
  list(APPEND cxx_flags -Werror)
  list(APPEND cuda_flags -Werror=all-warnings)
endif()

add_library(weft_options INTERFACE)
if(WEFT_SANITIZE)
  list(APPEND cxx_flags -fsanitize=${WEFT_SANITIZE} -fno-sanitize-recover=all -O1 -g1 -fno-omit-frame-pointer
                        -UNDEBUG -D_GLIBCXX_ASSERTIONS)
  target_link_options(weft_options INTERFACE -fsanitize=${WEFT_SANITIZE})
endif()
target_compile_options(weft_options INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:${cxx_flags}>"
                                              "$<$<COMPILE_LANGUAGE:CUDA>:${cuda_flags}>")
target_compile_definitions(weft_options INTERFACE WEFT_HAS_CUDA=$<BOOL:${WEFT_HAS_CUDA}>
                                                  WEFT_VERSION="${PROJECT_VERSION}")
