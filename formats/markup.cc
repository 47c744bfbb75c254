// Cleans and escapes text.
#include "weft/formats/markup.h"

#include <fmt/format.h>

#include "weft/formats/tokenizer/unicode.h"

namespace weft {

std::string printable(std::string_view text, size_t most_characters) {
  using namespace tokenizing;
  std::string clean;
  for (size_t shown = 0; !text.empty(); ++shown) {
    if (shown == most_characters) return clean + "...";
    const Sequence next = first_sequence(text);
    const char32_t code = next.state == Sequence::whole ? character_at(text, 0).code : 0;
    const bool is_control = code < ' ' || (code >= 0x7f && code < 0xa0);
    clean += is_control || code == 0xfffe || code == 0xffff ? " " : text.substr(0, next.size);
    text.remove_prefix(next.size);
  }
  return clean;
}

std::string as_xml_text(std::string_view text) {
  std::string escaped;
  for (const char byte : printable(text))
    escaped += byte == '<' || byte == '>' || byte == '&' ? fmt::format("&#{};", int{byte}) : std::string(1, byte);
  return escaped;
}

}  // namespace weft
