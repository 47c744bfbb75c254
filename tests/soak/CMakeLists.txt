find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(weft_soak ${sources})
target_include_directories(weft_soak PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(weft_soak PRIVATE weft weft_options weft_dependencies CLI11::CLI11)
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)

file(GLOB wide CONFIGURE_DEPENDS wide/*.yaml)
set(short_soak weft_soak --requests 5000 --samples 1000)
add_test(NAME Soak.TinyModels/cpu WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND ${short_soak} --device cpu)
add_test(NAME Soak.TinyModels/cuda WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND ${short_soak} --device cuda)
add_test(NAME Soak.WideModels/cuda COMMAND ${short_soak} --device cuda ${wide})
set_tests_properties(Soak.TinyModels/cuda Soak.WideModels/cuda PROPERTIES SKIP_REGULAR_EXPRESSION "cannot use cuda")
