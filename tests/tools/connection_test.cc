// How the server reads and writes HTTP, with a handler that only repeats what it was given.
#include <gmock/gmock.h>

#include "tests/tools/conversation.h"

namespace weft::testing {
namespace {

using ::testing::AllOf;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

serve::Response repeat(const serve::Request& request) try {
  if (request.fault) throw serve::Refusal(*request.fault);
  std::string body;
  if (request.method == "POST") request.read_body([&](std::string_view part) { body += part; });
  return {fmt::format("<{}|{}|{}>", request.path, request.authorization, body)};
} catch (const serve::Refusal& refusal) {
  return {.body = refusal.what(), .status = refusal.status};
}

std::string answer(const std::string& bytes) { return converse_with({repeat, 100}, bytes); }

const std::string post = "POST /a HTTP/1.1\r\n", chunked = post + "Transfer-Encoding: Chunked\r\n\r\n";
const std::string next = "GET /next HTTP/1.1\r\n\r\n";

TEST(Connection, DecodesThePathAndNothingElse) {
  EXPECT_THAT(answer("POST /a%2Fb%0A%z%?c=d HTTP/1.1\r\nauthorization:  k%41 \r\n\r\n"), EndsWith("</a/b\n%z%|k%41|>"));
  EXPECT_THAT(answer("GET /a HTTP/1.1\r\nRange: items=1-2\r\n\r\n"), EndsWith("</a||>"));
}

TEST(Connection, TakesALongPathAndIgnoresALongRange) {
  const std::string digits(8000, '0');
  EXPECT_THAT(answer("POST /" + digits + " HTTP/1.1\r\nRange: bytes=" + digits + "-1\r\n\r\n"),
              EndsWith(digits + "||>"));
  EXPECT_THAT(answer("POST /" + digits + digits + " HTTP/1.1\r\n\r\n"), HasSubstr("at most 8 KiB"));
}

TEST(Connection, GoesOnAfterABodyWithALength) {
  for (const char* body : {"hello", "hello\r\n"})
    EXPECT_THAT(answer(post + "Content-Length: 5\r\n\r\n" + body + next),
                AllOf(HasSubstr("</a||hello>HTTP/1.1 200"), EndsWith("</next||>")));
}

TEST(Connection, EndsAfterABodyInChunks) {
  EXPECT_THAT(answer(chunked + "2\r\nhe\r\n03;a=b\r\nllo\r\n0\r\n\r\n" + next), EndsWith("</a||hello>"));
  EXPECT_THAT(answer(chunked + "2\r\nhello\r\n" + next), Not(HasSubstr("/next")));
  EXPECT_THAT(answer(chunked + "1;" + std::string(70'000, 'a') + "\r\na\r\n0\r\n\r\n"), StartsWith("HTTP/1.1 400"));
}

TEST(Connection, RefusesAndClosesWhereTheEndIsInDoubt) {
  std::vector<std::string> requests;
  for (const char* fields : {"Content-Length: 5x", "Content-Length: +5", "Content-Length: -1", "Content-Length: %35",
                             "Content-Length:", "Content-Length : 5", "Content-Length: 5\r\nContent-Length: 0",
                             "A: b\nContent-Length: 5", "A: b\rc", "A: b\r\n Content-Length: 5",
                             "Content-Length: 5\r\nTransfer-Encoding: chunked", "Transfer-Encoding: gzip"})
    requests.push_back(post + fields + "\r\n\r\n0\r\n\r\n");
  for (const char* chunks : {"-1\r\n", "\r\n", "10000000000000001\r\na\r\n0\r\n\r\n"})
    requests.push_back(chunked + chunks);
  requests.emplace_back("POST /a HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n");
  requests.emplace_back("PRI * HTTP/2.0\r\n\r\n");
  for (const std::string& request : requests)
    EXPECT_THAT(answer(request + next),
                AllOf(StartsWith("HTTP/1.1 400"), HasSubstr("Connection: close"), Not(HasSubstr("/next"))))
        << request;
}

TEST(Connection, ASizeThatOverflowsIsTooLarge) {
  EXPECT_THAT(answer(post + "Content-Length: 18446744073709551617\r\n\r\na"), StartsWith("HTTP/1.1 413"));
}

TEST(Connection, AsksOnlyForABodyThatItWillTake) {
  const std::string expect = post + "Expect: 100-continue\r\n";
  EXPECT_THAT(answer(expect + "Content-Length: 1\r\n\r\na"), StartsWith("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200"));
  EXPECT_THAT(answer(expect + "Content-Length: 101\r\n\r\n"), StartsWith("HTTP/1.1 413"));
}

TEST(Connection, ClosesWhenAskedToAndGivesHeadNoBody) {
  EXPECT_THAT(answer(post + "Connection: TE, Close\r\n\r\n" + next), EndsWith("</a||>"));
  EXPECT_THAT(answer("HEAD /a HTTP/1.1\r\n\r\n"), AllOf(HasSubstr("Content-Length: 6\r\n"), EndsWith("\r\n\r\n")));
}

TEST(Connection, GivesUpOnARequestThatStopsHalfway) {
  const serve::ConnectionOptions impatient{
      .handler = repeat, .max_body_bytes = 100, .patience = std::chrono::milliseconds(200)};
  EXPECT_EQ(converse_with(impatient, "", Client::falls_silent), "");
  for (const std::string& start : {post + "A: ", post + "Content-Length: 5\r\n\r\nhe", chunked + "2\r\nhe\r\n"}) {
    EXPECT_THAT(converse_with(impatient, start, Client::falls_silent), StartsWith("HTTP/1.1 408"));
    EXPECT_THAT(answer(start), AllOf(StartsWith("HTTP/1.1 400"), HasSubstr("cut short")));
  }
}

TEST(Connection, CancelsAStreamThatItsClientDoesNotRead) {
  const auto endless = [](const serve::Request& request) {
    return serve::Response{.stream = [left = request.client_left](const serve::Sink& send) {
      while (!left.stop_requested()) send(std::string(1 << 16, 'a'));
    }};
  };
  std::array<int, 2> ends{};
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  const serve::Descriptor client(ends[0]), server(ends[1]);
  ASSERT_EQ(send(client.number, next.data(), next.size(), 0), std::ssize(next));
  shutdown(client.number, SHUT_WR);
  const std::stop_source left;
  serve::converse(server.number, {.handler = endless, .patience = std::chrono::milliseconds(200)}, left);
  EXPECT_TRUE(left.stop_requested());
}

}  // namespace
}  // namespace weft::testing
