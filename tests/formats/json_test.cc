// JSON, when memory runs out.
#include <gtest/gtest.h>

#include "tests/support/allocations.h"
#include "weft/formats/json.h"

namespace weft::testing {
namespace {

constexpr std::string_view nested =
    R"({"input": [[1, 2, 3], {"a": ["a text that is too long to be held in place", {}]}]})";
constexpr int64_t all_later = 1'000'000;

TEST(Json, ParsingThrowsWhereverMemoryRunsOut) {
  int64_t failures = 0;
  for (std::optional<Json> value; !value;) {
    try {
      const FailingAllocations shortage(failures, all_later);
      value.emplace(parse_json(nested));
    } catch (const std::bad_alloc&) {
      ++failures;
    }
  }
  EXPECT_GT(failures, 10);
}

TEST(Json, IsComparedAndDestroyedWithoutAllocating) {
  std::optional<Json> value(parse_json(nested));
  const Json& text = value->at("input")[1].at("a")[0];
  const int64_t before = allocations();
  const bool compares = text == "a text that is too long to be held in place" && text != "a" && *value != "a";
  value.reset();
  EXPECT_EQ(allocations(), before);
  EXPECT_TRUE(compares);
}

}  // namespace
}  // namespace weft::testing
