find_package(CLI11 REQUIRED)
find_package(spdlog REQUIRED)
pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib>=0.11.4)

file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/include/weft/tools SYMBOLIC)

# The server without its command line, which the tests also run within their own process.
file(GLOB server_sources CONFIGURE_DEPENDS serve/*.cc)
list(FILTER server_sources EXCLUDE REGEX "/command\\.cc$")
add_library(weft_server STATIC ${server_sources} console.cc json_line.cc)
target_link_libraries(weft_server PRIVATE weft weft_options weft_dependencies spdlog::spdlog PkgConfig::httplib)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/(console|json_line)\\.cc$")
add_executable(weft_command ${sources} serve/command.cc)
set_target_properties(weft_command PROPERTIES OUTPUT_NAME weft)
target_link_libraries(weft_command PRIVATE weft_server weft weft_options weft_dependencies CLI11::CLI11 spdlog::spdlog)
# These only read options, and compile several times faster without optimization.
set_source_files_properties(main.cc job.cc model_command.cc train.cc serve/command.cc PROPERTIES COMPILE_OPTIONS -O0)
