# Compiles each simd.cc again for each width of x86's vectors. See runtime/simd.h.

set(simd_sources ${sources})
list(FILTER simd_sources INCLUDE REGEX "/simd\\.cc$")
# Always optimized, since tiles are only kept in registers that way.
set_source_files_properties(${simd_sources} PROPERTIES COMPILE_OPTIONS "-O2;-fopenmp-simd"
                                                       INCLUDE_DIRECTORIES "${highway_INCLUDE_DIRS}")

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2)
  set(avx512_flags ${avx2_flags} -mavx512f -mavx512vl -mavx512dq -mavx512bw)
  # Of an inline function that several objects define, the linker keeps the first. So these archives go last, in this
  # order: no code then calls a copy that needs more of the CPU than its own.
  foreach(build avx2 avx512)
    add_library(weft_${build} STATIC ${simd_sources})
    set_target_properties(weft_${build} PROPERTIES POSITION_INDEPENDENT_CODE ON EXPORT_COMPILE_COMMANDS OFF)
    target_compile_definitions(weft_${build} PRIVATE WEFT_SIMD_BUILD=${build})
    target_compile_options(weft_${build} PRIVATE ${${build}_flags})
    target_include_directories(weft_${build} PRIVATE ${PROJECT_BINARY_DIR}/include)
    target_link_libraries(weft_${build} PRIVATE weft_options weft_dependencies)
    target_link_libraries(weft PRIVATE weft_${build})
  endforeach()
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64")
  # Highway marks its NEON functions as needing this, though none that Weft calls has such an instruction.
  set_property(SOURCE ${simd_sources} APPEND PROPERTY COMPILE_OPTIONS -march=armv8-a+crypto)
endif()
