// A user's text within a picture.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace weft {

/// Puts a space for each control character and broken piece of UTF-8, and "..." for what lies past `most_characters`.
std::string printable(std::string_view text, size_t most_characters = SIZE_MAX);

/// As the content of an XML element, which can hold only what is printable, even if it is escaped.
std::string as_xml_text(std::string_view text);

}  // namespace weft
