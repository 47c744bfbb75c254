# Installs the library, the headers that weft.h reaches, the command, and a package for `find_package(weft)`.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Run when installing, so that the list is never stale.
install(CODE "set(source \"${PROJECT_SOURCE_DIR}\")\nset(include_folder \"${CMAKE_INSTALL_INCLUDEDIR}\")")
install(CODE [[
  cmake_path(ABSOLUTE_PATH include_folder BASE_DIRECTORY "${CMAKE_INSTALL_PREFIX}")
  set(open weft.h)
  while(open)
    list(POP_FRONT open header)
    list(APPEND installed ${header})
    cmake_path(GET header PARENT_PATH folder)
    file(INSTALL "${source}/${header}" DESTINATION "${include_folder}/weft/${folder}" MESSAGE_NEVER)
    file(STRINGS "${source}/${header}" included REGEX "^#include \"weft/")
    list(TRANSFORM included REPLACE "^#include \"weft/([^\"]+)\".*" "\\1")
    list(APPEND open ${included})
    list(REMOVE_ITEM open ${installed})
  endwhile()
]])

file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(TARGET weft_command APPEND PROPERTY INSTALL_RPATH $ORIGIN/${to_libraries} $ORIGIN/../lib)
# They are linked as they will be installed. To make room for a later change, CMake would pad their search path with an
# empty entry, and the loader would then take libraries from the current folder: a downloaded model's, perhaps.
set_target_properties(weft weft_command PROPERTIES BUILD_WITH_INSTALL_RPATH ON)
install(FILES LICENSE CHANGELOG.md TYPE DOC)
install(TARGETS weft_command)
install(TARGETS weft EXPORT weft INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})

# The library is shared and its dependencies are private, so the exported target is the whole package.
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
install(EXPORT weft NAMESPACE weft:: FILE weftConfig.cmake DESTINATION ${package_folder})
write_basic_package_version_file(weftConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/weftConfigVersion.cmake DESTINATION ${package_folder})
