cmake_minimum_required(VERSION 3.25)
project(weft VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "A small C++ and CUDA runtime that runs and trains Transformer models")

option(WEFT_CUDA "Build the CUDA back end when nvcc is found" ON)
option(WEFT_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(WEFT_PYTHON "Build the Python package" OFF)
option(WEFT_WERROR "Treat warnings as errors" OFF)
set(WEFT_SANITIZE "" CACHE STRING "What to pass to -fsanitize, such as address,undefined or thread")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_BUILD_RPATH_USE_ORIGIN ON)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)

# The library's folders, lowest first. Each is reachable as <weft/FOLDER/...>, as it is once installed.
set(WEFT_FOLDERS runtime memory graph ops formats models tasks)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/include/weft)
foreach(folder IN LISTS WEFT_FOLDERS)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${folder} ${PROJECT_BINARY_DIR}/include/weft/${folder} SYMBOLIC)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${folder}/*.cc ${folder}/*.cu)
  list(APPEND sources ${found})
endforeach()
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/weft.h ${PROJECT_BINARY_DIR}/include/weft/weft.h SYMBOLIC)

if(WEFT_HAS_CUDA)
  list(FILTER sources EXCLUDE REGEX "/no_cuda\\.cc$")
else()
  list(FILTER sources EXCLUDE REGEX "(\\.cu|/cuda(_[a-z]+)?\\.cc)$")
endif()

include(cmake/ranks.cmake)
include(cmake/definitions.cmake)

add_library(weft SHARED ${sources} ${WEFT_DEFINITIONS_SOURCE})
add_library(weft::weft ALIAS weft)
target_compile_features(weft PUBLIC cxx_std_20)
target_include_directories(weft PUBLIC $<BUILD_INTERFACE:${PROJECT_BINARY_DIR}/include>)
target_link_libraries(weft PRIVATE weft_options weft_dependencies ${CMAKE_DL_LIBS})
if(WEFT_HAS_CUDA)
  target_link_libraries(weft PRIVATE CUDA::cudart_static)
  # Where it finds cuBLAS at run time.
  set_property(TARGET weft APPEND PROPERTY INSTALL_RPATH ${CUDAToolkit_LIBRARY_DIR})
endif()
include(cmake/simd.cmake)

add_subdirectory(tools)
include(cmake/install.cmake)
if(PROJECT_IS_TOP_LEVEL)
  include(cmake/packages.cmake)
endif()

if(WEFT_PYTHON)
  add_subdirectory(python)
endif()

if(WEFT_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
