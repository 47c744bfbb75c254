#include "weft/formats/tokenizer/pre_tokenizers.h"

#include <array>
#include <utility>

#include "weft/formats/tokenizer/unicode.h"

namespace weft::tokenizing::pre_tokenizers {

namespace {

/// Cuts every word at the matches that `find(word, matches)` lists.
template <class Find>
void cut(Words& words, Behavior behavior, bool invert, Find find) {
  std::vector<Span> parts, matches;
  parts.reserve(words.text.size() / 4 + 1);
  matches.reserve(words[words.spans.front()].size() / 4 + 1);
  for (const Span word : words.spans) {
    uint32_t start = word.begin;  // Of the part that is still growing.
    const auto end_part = [&](uint32_t end) {
      if (start < end) parts.push_back({start, end});
      start = end;
    };
    bool after_delimiter = false;
    const auto add = [&](uint32_t begin, uint32_t end, bool delimiter) {
      const bool joins = behavior == Behavior::contiguous             ? delimiter == after_delimiter
                         : behavior == Behavior::merged_with_previous ? delimiter && !after_delimiter
                         : behavior == Behavior::merged_with_next     ? !delimiter && after_delimiter
                                                                      : false;
      if (!joins) end_part(begin);
      if (delimiter && behavior == Behavior::removed) start = end;
      after_delimiter = delimiter;
    };
    find(words[word], matches);
    uint32_t at = word.begin;
    for (const Span match : matches) {
      if (at < word.begin + match.begin) add(at, word.begin + match.begin, invert);
      at = word.begin + match.end;
      add(word.begin + match.begin, at, !invert);
    }
    if (at < word.end) add(at, word.end, invert);
    end_part(word.end);
  }
  words.spans = std::move(parts);
}

PreTokenizer split_at_characters(bool (*is_delimiter)(char32_t), Behavior behavior) {
  std::array<bool, 0x80> ascii{};
  for (char32_t code = 0; code < ascii.size(); ++code) ascii[code] = is_delimiter(code);
  return [=](Words& words) {
    cut(words, behavior, false, [&](std::string_view word, std::vector<Span>& matches) {
      matches.clear();
      for (size_t at = 0; at < word.size();) {
        const auto [code, size] = character_at(word, at);
        if (code < ascii.size() ? ascii[code] : is_delimiter(code)) matches.push_back(span_of(at, at + size));
        at += size;
      }
    });
  };
}

/// Replaces each word by what `write(span, out)` makes of it.
template <class Write>
void rewrite(Words& words, Write write) {
  Rewriter out(words.text);
  out.reserve(2 * words.text.size());
  for (Span& span : words.spans) {
    const size_t begin = out.size();
    write(span, out);
    span = span_of(begin, out.size());
  }
  words.text = out.take();
}

}  // namespace

PreTokenizer split(Pattern pattern, Behavior behavior, bool invert) {
  return [=, pattern = std::move(pattern)](Words& words) {
    cut(words, behavior, invert,
        [&](std::string_view word, std::vector<Span>& matches) { pattern.find_all(word, matches); });
  };
}

PreTokenizer whitespace() { return split_at_characters(is_whitespace, Behavior::removed); }
PreTokenizer punctuation(Behavior behavior) { return split_at_characters(is_punctuation, behavior); }
PreTokenizer digits(Behavior behavior) { return split_at_characters(is_number, behavior); }

PreTokenizer python_whitespace() {
  return split_at_characters([](char32_t code) { return is_whitespace(code) || (code >= 0x1C && code <= 0x1F); },
                             Behavior::removed);
}

PreTokenizer mark_spaces(std::string marker, Prepend prepend) {
  return [=, marker = std::move(marker)](Words& words) {
    rewrite(words, [&](Span span, Rewriter& out) {
      const std::string_view word = words[span];
      const bool wanted =
          prepend == Prepend::first ? words.text.origins[span.begin].begin == 0 : prepend == Prepend::always;
      if (wanted && word[0] != ' ' && !word.starts_with(marker)) out.add(marker, span.begin);
      size_t at = 0;
      for (size_t space = 0; (space = word.find(' ', at)) != word.npos; at = space + 1) {
        out.copy(span.begin + at, span.begin + space);
        out.add(marker, span.begin + space);
      }
      out.copy(span.begin + at, span.end);
    });
  };
}

void spell_bytes(Words& words) {
  rewrite(words, [&](Span span, Rewriter& out) {
    for (size_t at = span.begin; at < span.end; ++at) {
      const char32_t symbol = byte_symbol(words.text.bytes[at]);
      const char two_bytes[] = {static_cast<char>(0xC0 | symbol >> 6), static_cast<char>(0x80 | (symbol & 0x3F))};
      out.add(symbol < 0x80 ? std::string_view(&words.text.bytes[at], 1) : std::string_view(two_bytes, 2), at);
    }
  });
}

}  // namespace weft::tokenizing::pre_tokenizers
