find_package(GTest REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
include(GoogleTest)

if(WEFT_SANITIZE MATCHES fuzzer)
  add_subdirectory(fuzz)
endif()
add_subdirectory(soak)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/tests/(fuzz|soak)/")
add_executable(weft_tests ${sources})
target_include_directories(weft_tests PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(weft_tests PRIVATE weft_server weft weft_options weft_dependencies GTest::gmock GTest::gtest_main
                                         PkgConfig::httplib)
add_dependencies(weft_tests weft_command)
if(WEFT_SANITIZE MATCHES thread AND CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  # The tests have their own operator new. Linking as C leaves out the sanitizer's, which would clash with it.
  target_link_options(weft_tests PRIVATE --driver-mode=gcc)
  target_link_libraries(weft_tests PRIVATE stdc++ m)
endif()
# Test bodies gain nothing from optimization, and compile twice as fast without it.
set_source_files_properties(${sources} PROPERTIES COMPILE_OPTIONS -O0)
# Tests name their data relative to the project's root.
set(discovery WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} DISCOVERY_MODE PRE_TEST)
# These fill the GPU, or watch how full it is.
set(lone *Alone.*/cuda:*Leak*/cuda)
gtest_discover_tests(weft_tests ${discovery} TEST_FILTER -${lone})
gtest_discover_tests(weft_tests ${discovery} TEST_FILTER ${lone} PROPERTIES RUN_SERIAL ON)

# The tests above run the best kernels that the machine has. These hold it to each of the lesser ones.
foreach(set portable avx2 avx2-vnni avx512)
  add_test(NAME Kernels.PassUpTo.${set} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND weft_tests
           --gtest_filter=Convert.*:Image*:CpuKernels.*:*/OpTest.*/cpu:*/Products.*/cpu:*/Quantized.*/cpu)
  set_tests_properties(Kernels.PassUpTo.${set} PROPERTIES ENVIRONMENT WEFT_MAX_CPU=${set})
endforeach()

add_test(NAME Package.ServesAnOutsideProject COMMAND sh -ec [[
  cmake=$0 build=$1 source=$2 work=$1/package
  rm -rf "$work"
  "$cmake" --install "$build" --prefix "$work/prefix"
  "$work/prefix/bin/weft" --version
  "$cmake" -S "$source" -B "$work/build" -G "$3" -DCMAKE_PREFIX_PATH="$work/prefix"
  "$cmake" --build "$work/build"
  "$work/build/layer"
]] ${CMAKE_COMMAND} ${PROJECT_BINARY_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/package ${CMAKE_GENERATOR})
