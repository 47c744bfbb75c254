#include "weft/formats/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "weft/formats/tokenizer/text.h"
#include "weft/formats/tokenizer/unicode.h"
#include "weft/runtime/require.h"

namespace weft::tokenizing {

namespace {

std::string describe(int error) {
  PCRE2_UCHAR message[256] = {};
  pcre2_get_error_message(error, message, sizeof message);
  return reinterpret_cast<const char*>(message);
}

/// Spells out the classes that PCRE2 defines differently: its \s takes U+180E, and its \w leaves marks out.
std::string translate(std::string_view expression) {
  const std::string word = R"(\p{Alphabetic}\p{M}\p{Nd}\p{Pc})";
  std::string result;
  bool in_class = false;
  for (size_t i = 0; i < expression.size(); ++i) {
    const std::string_view item = expression.substr(i, expression[i] == '\\' ? 2 : 1);
    i += item.size() - 1;
    require(!in_class || (item != "[" && item != R"(\W)" && !expression.substr(i).starts_with("&&")),
            "the pattern '{}' combines character classes, which is not supported", expression);
    if (item == "[" || item == "]") in_class = item == "[";
    if (item == R"(\s)") {
      result += R"(\p{White_Space})";
    } else if (item == R"(\S)") {
      result += R"(\P{White_Space})";
    } else if (item == R"(\w)") {
      result += in_class ? word : "[" + word + "]";
    } else if (item == R"(\W)") {
      result += "[^" + word + "]";
    } else {
      result += item;
    }
  }
  return result;
}

}  // namespace

struct Pattern::Program {
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code;
};

Pattern Pattern::literal(std::string_view text) {
  require(!text.empty(), "a pattern is empty");
  Pattern pattern;
  pattern.literal_ = text;
  return pattern;
}

Pattern Pattern::regex(std::string_view expression) {
  const std::string translated = translate(expression);
  int error = 0;
  size_t offset = 0;
  Program program{
      {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                     PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &error, &offset, nullptr),
       pcre2_code_free}};
  if (!program.code) fail("the pattern '{}' is invalid: {}", expression, describe(error));
  pcre2_jit_compile(program.code.get(), PCRE2_JIT_COMPLETE);  // Where this fails, PCRE2 interprets the pattern.
  Pattern pattern;
  pattern.program_ = std::make_shared<Program>(std::move(program));
  return pattern;
}

void Pattern::find_all(std::string_view text, std::vector<Span>& matches) const {
  matches.clear();
  if (!program_) {
    for (size_t at = text.find(literal_); at != text.npos; at = text.find(literal_, at + literal_.size()))
      matches.push_back(span_of(at, at + literal_.size()));
    return;
  }
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data(pcre2_match_data_create(1, nullptr),
                                                                                 pcre2_match_data_free);
  if (!data) throw OutOfMemory("no memory to match a pattern");
  const size_t* found = pcre2_get_ovector_pointer(data.get());
  for (size_t at = 0; at <= text.size();) {
    const int status = pcre2_match(program_->code.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                   PCRE2_NO_UTF_CHECK, data.get(), nullptr);
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) fail("the tokenizer's pattern cannot be matched: {}", describe(status));
    const bool empty = found[0] == found[1];
    if (!empty || matches.empty() || matches.back().end != found[1]) matches.push_back(span_of(found[0], found[1]));
    at = found[1];
    if (at == text.size()) break;
    if (empty) at += character_at(text, at).size;
  }
}

}  // namespace weft::tokenizing
