// Quotes texts as JSON strings.
#include "weft/tools/json_line.h"

#include "weft/formats/json.h"

namespace weft::tools {

void JsonLine::write_string(std::string_view text) {
  members_ += Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace weft::tools
