#include "weft/formats/tokenizer/normalizers.h"

#include <utf8proc.h>

#include "weft/formats/tokenizer/unicode.h"

namespace weft::tokenizing::normalizers {

namespace {

/// Calls `visit(character, at)` for each character that is not ASCII.
template <class Visit>
void for_each_beyond_ascii(std::string_view text, Visit visit) {
  for (size_t at = skip_ascii(text, 0); at < text.size();) {
    const Character character = character_at(text, at);
    visit(character, at);
    at += character.size;
    if (at < text.size() && is_ascii(text[at])) at = skip_ascii(text, at);
  }
}

void drop_beyond_ascii(Text& text, bool (*unwanted)(char32_t)) {
  Rewriter out(text);
  for_each_beyond_ascii(text.bytes, [&](Character character, size_t at) {
    if (unwanted(character.code)) out.skip(at, at + character.size);
  });
  out.apply_to(text);
}

/// The blocks that BERT lists. Its sixth starts at U+2B920 in `tokenizers`, though the block starts at U+2B820.
bool is_ideograph(char32_t code) {
  const auto in = [code](char32_t first, char32_t last) { return first <= code && code <= last; };
  return in(0x4E00, 0x9FFF) || in(0x3400, 0x4DBF) || in(0x20000, 0x2A6DF) || in(0x2A700, 0x2B73F) ||
         in(0x2B740, 0x2B81F) || in(0x2B920, 0x2CEAF) || in(0xF900, 0xFAFF) || in(0x2F800, 0x2FA1F);
}

/// The characters of a stretch of text, each with the byte that it came from.
struct Stretch {
  std::vector<int32_t> codes;
  std::vector<size_t> sources;
};

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

void decompose(std::string_view text, Span span, bool compatibility, Stretch& stretch) {
  constexpr int longest_decomposition = 18;  // Of U+FDFA.
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (compatibility ? UTF8PROC_COMPAT : 0));
  auto& [codes, sources] = stretch;
  codes.clear();
  sources.clear();
  for (size_t at = span.begin; at < span.end;) {
    const Character character = character_at(text, at);
    int32_t parts[longest_decomposition];
    const auto count = utf8proc_decompose_char(character.code, parts, longest_decomposition, options, nullptr);
    codes.insert(codes.end(), parts, parts + count);
    sources.resize(codes.size(), at);
    at += character.size;
  }
  for (auto marks = codes.begin(); marks != codes.end();) {
    marks = std::find_if(marks, codes.end(), combining_class);
    const auto end = std::find_if_not(marks, codes.end(), combining_class);
    if (end - marks > 1) std::ranges::stable_sort(marks, end, {}, combining_class);
    marks = end;
  }
}

/// Joins `code` to `starter` if Unicode has a character for the two.
bool compose_pair(int32_t& starter, int32_t code) {
  if (code == 0x11A7) return false;  // A vowel, which utf8proc 2.8 takes for an empty final consonant.
  int32_t pair[] = {starter, code};
  if (utf8proc_normalize_utf32(pair, 2, static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE)) != 1)
    return false;
  starter = pair[0];
  return true;
}

void compose(Stretch& stretch) {
  auto& [codes, sources] = stretch;
  size_t kept = 0;
  int32_t* starter = nullptr;
  for (size_t i = 0; i < codes.size(); ++i) {
    const int own_class = combining_class(codes[i]);
    const bool reaches = starter && (starter == &codes[kept - 1] || combining_class(codes[kept - 1]) < own_class);
    if (reaches && compose_pair(*starter, codes[i])) continue;
    if (own_class == 0) starter = &codes[kept];
    codes[kept] = codes[i];
    sources[kept++] = sources[i];
  }
  codes.resize(kept);
}

}  // namespace

void clean(Text& text) {
  Rewriter out(text);
  for (size_t at = 0; at < text.size();) {
    const auto [code, size] = character_at(text.bytes, at);
    if (code < ' ' || code > '~') {
      const bool dropped = code == 0xFFFD || (is_control(code) && code != '\t' && code != '\n' && code != '\r');
      if (dropped || is_whitespace(code)) {
        out.skip(at, at + size);
        if (!dropped) out.add(" ", at);
      }
    }
    at += size;
  }
  out.apply_to(text);
}

void isolate_ideographs(Text& text) {
  Rewriter out(text);
  for_each_beyond_ascii(text.bytes, [&](Character character, size_t at) {
    if (!is_ideograph(character.code)) return;
    out.skip(at, at + character.size);
    out.add(" ", at);
    out.copy(at, at + character.size);
    out.add(" ", at);
  });
  out.apply_to(text);
}

void lowercase(Text& text) {
  for (char& byte : text.bytes) byte += byte >= 'A' && byte <= 'Z' ? 'a' - 'A' : 0;
  Rewriter out(text);
  for_each_beyond_ascii(text.bytes, [&](Character character, size_t at) {
    const char32_t lower = utf8proc_tolower(character.code);
    if (lower == character.code) return;
    out.skip(at, at + character.size);
    out.add(character.code == U'İ' ? "i\u0307" : to_utf8(lower), at);
  });
  out.apply_to(text);
}

void drop_marks(Text& text) { drop_beyond_ascii(text, is_mark); }
void drop_nonspacing_marks(Text& text) { drop_beyond_ascii(text, is_nonspacing_mark); }

Normalizer normal_form(bool compatibility, bool composed) {
  return [=](Text& text) {
    Rewriter out(text);
    Stretch stretch;
    // ASCII is in every normal form, except that its last letter may compose with what follows.
    for (size_t at = skip_ascii(text.bytes, 0), end = 0; at < text.size(); at = skip_ascii(text.bytes, end)) {
      end = std::find_if(text.bytes.begin() + at, text.bytes.end(), is_ascii) - text.bytes.begin();
      if (composed && at > 0) --at;
      decompose(text.bytes, span_of(at, end), compatibility, stretch);
      if (composed) compose(stretch);
      out.skip(at, end);
      for (size_t i = 0; i < stretch.codes.size(); ++i) out.add(to_utf8(stretch.codes[i]), stretch.sources[i]);
    }
    out.apply_to(text);
  };
}

Normalizer strip(bool left, bool right) {
  return [=](Text& text) {
    const size_t begin = left ? skip_whitespace(text.bytes, 0) : 0;
    Rewriter out(text);
    out.copy(begin, right ? skip_whitespace_back(text.bytes, text.size(), begin) : text.size());
    text = out.take();
  };
}

Normalizer prepend(std::string prefix) {
  return [prefix = std::move(prefix)](Text& text) {
    if (text.bytes.empty()) return;
    Rewriter out(text);
    out.add(prefix, 0);
    out.apply_to(text);
  };
}

Normalizer replace(Pattern pattern, std::string content) {
  return [pattern = std::move(pattern), content = std::move(content)](Text& text) {
    if (text.bytes.empty()) return;
    std::vector<Span> matches;
    pattern.find_all(text.bytes, matches);
    Rewriter out(text);
    for (const Span match : matches) {
      out.skip(match.begin, match.end);
      out.add(content, std::max(match.end, 1U) - 1);
    }
    out.apply_to(text);
  };
}

}  // namespace weft::tokenizing::normalizers
