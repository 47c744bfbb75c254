// JSON that can be given up when memory has run out.
#pragma once

#include "weft/formats/json.h"

namespace weft {

/// nlohmann's destructor allocates a list of all that it is about to free, and so ends the process if it cannot.
/// This one frees the leaves first, which leaves that list empty.
class LargeJson : public Json {
 public:
  explicit LargeJson(Json value = nullptr) : Json(std::move(value)) {}
  LargeJson(LargeJson&& other) noexcept : Json(static_cast<Json&&>(other)) {}
  LargeJson& operator=(LargeJson&&) = delete;
  ~LargeJson() { empty_out(*this); }

 private:
  static void empty_out(Json& value) {
    if (!value.is_structured()) return;
    for (Json& item : value) empty_out(item);
    value.clear();
  }
};

}  // namespace weft
