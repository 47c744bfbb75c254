add_library(fuzz_driver OBJECT driver.cc)
target_include_directories(fuzz_driver PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(fuzz_driver PUBLIC weft weft_options weft_dependencies)
target_link_options(fuzz_driver PUBLIC -fsanitize=fuzzer)

# Each other source is one program, fuzz_NAME.
file(GLOB targets CONFIGURE_DEPENDS *.cc)
list(FILTER targets EXCLUDE REGEX "/driver\\.cc$")
foreach(source IN LISTS targets)
  cmake_path(GET source STEM name)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE fuzz_driver)
endforeach()
target_link_libraries(fuzz_requests PRIVATE weft_server)
