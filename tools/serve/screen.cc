// Checks each line of a head, and keeps the fields that the server uses.
#include "weft/tools/serve/screen.h"

#include <algorithm>

#include "weft/formats/ascii.h"

namespace weft::serve {
namespace {

/// Without its line break.
std::string read_line(SocketStream& stream) {
  std::string line;
  for (char byte = 0; byte != '\n'; line += byte) {
    if (stream.read(&byte, 1) == 1) continue;
    require(stream.has_allowance(), head_too_large, "the head is larger than the limit of {} bytes", max_head_bytes);
    stream.refuse_as_incomplete();
  }
  const auto is_control = [](unsigned char byte) { return byte < ' ' && byte != '\t'; };
  require(line.ends_with("\r\n") && std::none_of(line.begin(), line.end() - 2, is_control), bad_request,
          "this is not HTTP: a line holds a control character, or does not end with CR LF");
  return line.erase(line.size() - 2);
}

}  // namespace

ScreenedHead screen_head(SocketStream& stream) {
  ScreenedHead head;
  // Some clients end a body with a line break that they do not count.
  while (head.text.empty()) head.text = read_line(stream);
  const bool is_http_1_1 = head.text.ends_with("1.1");
  head.closes = !is_http_1_1;

  std::string framing;
  for (std::string line; !(line = read_line(stream)).empty();) {
    const size_t colon = line.find_first_of(": \t");
    require(colon != line.npos && line[colon] == ':', bad_request, "expected a header, as 'Name: value'");
    const std::string name = ascii_lower(line.substr(0, colon));
    const std::string_view as_sent = trim(std::string_view(line).substr(colon + 1));
    const std::string value = ascii_lower(as_sent);
    if (name == "authorization") head.authorization = as_sent;
    head.compressed |= name == "content-encoding" && value != "identity";
    head.expects_continue |= name == "expect" && value == "100-continue" && is_http_1_1;
    head.closes |= name == "connection" && value.find("close") != value.npos;
    if (name != "content-length" && name != "transfer-encoding") continue;

    const bool is_number = !value.empty() && value.find_first_not_of("0123456789") == value.npos;
    require(framing.empty() && (name == "content-length" ? is_number : value == "chunked" && is_http_1_1), bad_request,
            "expected one Content-Length that is a number, or else 'Transfer-Encoding: chunked'");
    framing = name + ": " + value;
  }
  head.text += fmt::format("\r\n{}\r\n\r\n", framing.empty() ? "Content-Length: 0" : framing);
  return head;
}

}  // namespace weft::serve
