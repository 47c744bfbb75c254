find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib>=0.11.4)

file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/include/weft/tools SYMBOLIC)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_executable(weft_command ${sources})
set_target_properties(weft_command PROPERTIES OUTPUT_NAME weft)
target_link_libraries(weft_command PRIVATE weft weft_options weft_dependencies CLI11::CLI11 spdlog::spdlog
                                           PkgConfig::httplib)
# These only read options, and compile several times faster without optimization.
set_source_files_properties(main.cc job.cc model_command.cc train.cc serve/command.cc PROPERTIES COMPILE_OPTIONS -O0)
