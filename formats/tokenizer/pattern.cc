#include "weft/formats/tokenizer/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <optional>

#include "weft/formats/tokenizer/text.h"
#include "weft/formats/tokenizer/unicode.h"
#include "weft/runtime/out_of_memory.h"
#include "weft/runtime/require.h"

namespace weft::tokenizing {

namespace {

std::string describe(int error) {
  PCRE2_UCHAR message[256] = {};
  pcre2_get_error_message(error, message, sizeof message);
  return reinterpret_cast<const char*>(message);
}

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// PCRE2 gives null when memory runs out.
template <class T>
Owned<T> own(T* object, void (*free)(T*)) {
  if (!object) throw_out_of_memory();
  return {object, free};
}

/// Searches one text. At each place it may step back over all of the text a few times, but not exponentially often.
class Search {
 public:
  Search(const pcre2_code* code, std::string_view text) : code_(code), text_(text) {
    pcre2_set_match_limit(context_.get(), std::min<size_t>(10'000 + 8 * text.size(), UINT32_MAX));
    pcre2_set_heap_limit(context_.get(), max_stack_bytes >> 10);
  }

  std::optional<Span> from(size_t at) {
    int status = match(at);
    // A repeated group takes stack for each turn, and the default is small.
    if (status == PCRE2_ERROR_JIT_STACKLIMIT && !stack_) {
      stack_ = own(pcre2_jit_stack_create(1 << 16, max_stack_bytes, nullptr), pcre2_jit_stack_free);
      pcre2_jit_stack_assign(context_.get(), nullptr, stack_.get());
      status = match(at);
    }
    if (status == PCRE2_ERROR_NOMATCH) return std::nullopt;
    if (status == PCRE2_ERROR_NOMEMORY) throw_out_of_memory();
    if (status < 0) fail("the tokenizer's pattern cannot be matched: {}", describe(status));
    const size_t* found = pcre2_get_ovector_pointer(data_.get());
    require(at <= found[0] && found[0] <= found[1], R"(the tokenizer's pattern uses \K in an assertion)");
    return span_of(found[0], found[1]);
  }

 private:
  static constexpr size_t max_stack_bytes = 1 << 28;

  int match(size_t at) {
    return pcre2_match(code_, reinterpret_cast<PCRE2_SPTR>(text_.data()), text_.size(), at, PCRE2_NO_UTF_CHECK,
                       data_.get(), context_.get());
  }

  const pcre2_code* code_;
  std::string_view text_;
  Owned<pcre2_match_data> data_ = own(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  Owned<pcre2_match_context> context_ = own(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  Owned<pcre2_jit_stack> stack_{nullptr, nullptr};
};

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
  Owned<pcre2_code> code;
};

Pattern Pattern::literal(std::string_view text) {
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
  if (error == PCRE2_ERROR_HEAP_FAILED) throw_out_of_memory();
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
  Search search(program_->code.get(), text);
  for (size_t at = 0; const std::optional<Span> found = search.from(at);) {
    const bool empty = found->begin == found->end;
    if (!empty || matches.empty() || matches.back().end != found->end) matches.push_back(*found);
    at = found->end;
    if (at == text.size()) break;
    if (empty) at += character_at(text, at).size;
  }
}

}  // namespace weft::tokenizing
