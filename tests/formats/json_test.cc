// JSON, when memory runs out.
#include <gtest/gtest.h>

#include "tests/support/allocations.h"
#include "weft/formats/large_json.h"

namespace weft::testing {
namespace {

constexpr std::string_view nested =
    R"({"input": [[1, 2, 3], {"a": ["a text that is too long to be held in place", {}]}]})";
constexpr int64_t all_later = 1'000'000;

TEST(Json, ParsingThrowsWhereverMemoryRunsOut) {
  int64_t failures = 0;
  for (std::optional<LargeJson> value; !value;) {
    try {
      const FailingAllocations shortage(failures, all_later);
      value.emplace(parse_json(nested));
    } catch (const std::bad_alloc&) {
      ++failures;
    }
  }
  EXPECT_GT(failures, 10);
}

TEST(Json, ALargeOneIsDestroyedWithoutAllocating) {
  std::optional<LargeJson> value(parse_json(nested));
  const int64_t before = allocations();
  value.reset();
  EXPECT_EQ(allocations(), before);
}

}  // namespace
}  // namespace weft::testing
