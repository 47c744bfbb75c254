# The extension and its stub. With the rest of the package they lie in BUILD/python, for PYTHONPATH.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 3.1 CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/weft)
foreach(file __init__.py __main__.py py.typed)
  configure_file(weft/${file} ${package}/${file} COPYONLY)
endforeach()
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_BINARY_DIR}/include/weft/python SYMBOLIC)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
nanobind_add_module(_weft NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(_weft PRIVATE weft weft_options fmt::fmt)
set_target_properties(_weft PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package} BUILD_WITH_INSTALL_RPATH ON
                                       INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR};$ORIGIN/../../lib")
nanobind_add_stub(weft_stub MODULE _weft OUTPUT ${package}/_weft.pyi PYTHON_PATH ${package} DEPENDS _weft)

# A wheel holds the library and the command too.
set(in_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS _weft DESTINATION weft ${in_wheel})
install(FILES ${package}/_weft.pyi DESTINATION weft ${in_wheel})
install(TARGETS weft DESTINATION weft/${CMAKE_INSTALL_LIBDIR} ${in_wheel})
install(TARGETS weft_command DESTINATION weft/bin ${in_wheel})
