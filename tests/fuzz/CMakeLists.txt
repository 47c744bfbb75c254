# Each source here is one libFuzzer program, fuzz_NAME.
file(GLOB targets CONFIGURE_DEPENDS *.cc)
foreach(source IN LISTS targets)
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_include_directories(fuzz_${name} PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(fuzz_${name} PRIVATE weft weft_options weft_dependencies)
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
endforeach()
