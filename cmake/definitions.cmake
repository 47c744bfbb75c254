# Writes the text of models/definitions/*.yaml into a C++ file, whose path is WEFT_DEFINITIONS_SOURCE.

file(GLOB definition_files CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/models/definitions/*.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${definition_files})

set(entries "")
foreach(path IN LISTS definition_files)
  cmake_path(GET path STEM model_type)
  file(READ ${path} text)
  string(APPEND entries "{\"${model_type}\", R\"yaml(${text})yaml\"},\n")
endforeach()

set(WEFT_DEFINITIONS_SOURCE ${PROJECT_BINARY_DIR}/generated/definitions.cc)
file(CONFIGURE OUTPUT ${WEFT_DEFINITIONS_SOURCE} @ONLY CONTENT [[
#include "weft/models/definition.h"

const std::map<std::string, std::string_view>& weft::built_in_texts() {
  static const std::map<std::string, std::string_view> texts = {
@entries@};
  return texts;
}
]])
