#include "weft/formats/tokenizer/merge_list.h"

#include "weft/formats/tokenizer/lines.h"

namespace weft::tokenizing {

namespace {

constexpr size_t max_merges = 1 << 22, max_bytes = 1 << 28;

}  // namespace

void MergeList::add_symbol(std::string_view symbol) {
  require(size() < max_merges && bytes_.size() + symbol.size() <= max_bytes,
          "there are more than {} merges, or more than {} MiB of them", max_merges, max_bytes >> 20);
  bytes_ += symbol;
  bounds_.push_back(bytes_.size());
}

void MergeList::add_line(std::string_view line) {
  const size_t space = line.find(' ');
  require(space != line.npos, "a merge needs two symbols with a space between them");
  std::string_view right = line.substr(space + 1);
  if (const size_t count = right.find(' '); count != right.npos) {
    require(is_count(right.substr(count + 1)), "a merge has more than two symbols");
    right = right.substr(0, count);
    suffix_is_attached_ = true;
  }
  add_symbol(line.substr(0, space));
  add_symbol(right);
}

MergeList MergeList::read(const std::filesystem::path& path) {
  MergeList merges;
  for_each_line(path, [&](std::string_view line) {
    line = line.substr(0, line.find_last_not_of(' ') + 1);
    if (merges.size() == 0 && line.starts_with("#version:")) {
      merges.suffix_is_attached_ = !line.ends_with("0.1");
    } else if (!line.empty()) {
      merges.add_line(line);
    }
  });
  return merges;
}

MergeList MergeList::derive(const Vocabulary& vocabulary) {
  require_searchable(vocabulary.longest());
  MergeList merges;
  for (int32_t id = 0; id < vocabulary.size(); ++id) {
    const std::string_view token = vocabulary[id];
    for (size_t cut = 1; cut < token.size(); ++cut) {
      if (vocabulary.find(token.substr(0, cut)) == no_token || vocabulary.find(token.substr(cut)) == no_token) continue;
      merges.add_symbol(token.substr(0, cut));
      merges.add_symbol(token.substr(cut));
    }
  }
  return merges;
}

}  // namespace weft::tokenizing
