// Reads vocabularies and merges straight from the JSON parser's events: a tree of them takes several times as long.

#include "weft/formats/tokenizer/description.h"

#include "weft/formats/tokenizer/tokenizer_file.h"

namespace weft::tokenizing {

namespace {

constexpr int max_values = 4'000'000;  // Besides the vocabulary and the merges. An added token has eight.

class Reader final : public Json::json_sax_t {
 public:
  enum class Section { document, vocabulary, merges };

  explicit Reader(Section section) : section_(section) {}

  Description read(const std::filesystem::path& path) && {
    const TokenizerFile file(path);
    within(path.native(), [&] {
      if (Json::sax_parse(file.bytes(), this)) return;
      parse_json(file.bytes());  // It says where the fault is.
      fail("NaN and Infinity have no meaning here");
    });
    return std::move(result_);
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool binary(Json::binary_t&) override { return false; }
  bool number_integer(int64_t value) override { return number(value); }
  bool number_unsigned(uint64_t value) override { return number(value); }
  bool number_float(double value, const std::string&) override { return number(value); }
  bool start_object(size_t) override { return open(false); }
  bool start_array(size_t) override { return open(true); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool parse_error(size_t, const std::string&, const Json::exception&) override { return false; }

  bool key(std::string& text) override {
    key_ = text;
    return true;
  }

  bool string(std::string& text) override {
    if (section_ == Section::document) return add(text);
    if (section_ == Section::vocabulary) {
      expect(depth_ == 2 && items_++ == 0);
      result_.vocabulary->add(text);
    } else if (depth_ == 1) {
      result_.merges.add_line(text);
    } else {
      ++items_;
      result_.merges.add_symbol(text);
    }
    return true;
  }

 private:
  void expect(bool holds) const {
    if (holds) return;
    require(section_ != Section::merges, "merge {} is not a pair of tokens", result_.merges.size() + 1);
    fail("the vocabulary must map tokens to ids, or list tokens with their scores, but does not at {}",
         is_list_ ? fmt::format("the id {}", result_.scores.size()) : excerpt(key_));
  }

  template <class Number>
  bool number(Number value) {
    if (section_ != Section::vocabulary) return add(value);
    if (depth_ == 2) {
      expect(items_++ == 1);
      result_.scores.push_back(value);
    } else {
      expect(depth_ == 1 && !is_list_ && std::is_integral_v<Number>);
      result_.vocabulary->add(key_, static_cast<int64_t>(value));
    }
    return true;
  }

  bool add(Json value) {
    place() = std::move(value);
    return true;
  }

  Json& place() {
    expect(section_ == Section::document);
    require(++values_ <= max_values, "there are more than {} values besides the vocabulary and merges", max_values);
    if (parents_.empty()) return result_.stages;
    return parents_.back()->is_array() ? parents_.back()->emplace_back() : (*parents_.back())[key_];
  }

  bool open(bool is_list) {
    if (section_ == Section::document && in_model_ && parents_.size() == 2) {
      if (key_ == "vocab") section_ = Section::vocabulary;
      if (key_ == "merges") section_ = Section::merges;
    }
    if (section_ == Section::document) {
      if (parents_.size() == 1) in_model_ = key_ == "model";
      parents_.push_back(&(place() = is_list ? Json::array() : Json::object()));
      return parents_.size() <= max_json_depth;
    }
    if (++depth_ == 1) is_list_ = is_list;
    expect(depth_ == 1 ? is_list || section_ == Section::vocabulary : depth_ == 2 && is_list && is_list_);
    items_ = 0;
    return true;
  }

  bool close() {
    if (section_ == Section::document) {
      parents_.pop_back();
    } else if (--depth_ == 0) {
      section_ = Section::document;
    } else {
      expect(items_ == 2);
    }
    return true;
  }

  Description result_;
  Section section_;
  std::string key_;
  std::vector<Json*> parents_;
  int values_ = 0;
  bool in_model_ = false;
  int depth_ = 0;         // Within the vocabulary or the merges.
  bool is_list_ = false;  // Whether that section is.
  size_t items_ = 0;      // Of the pair that is being read.
};

}  // namespace

Description read_description(const std::filesystem::path& path) { return Reader(Reader::Section::document).read(path); }

std::shared_ptr<Vocabulary> read_vocabulary(const std::filesystem::path& path) {
  return Reader(Reader::Section::vocabulary).read(path).vocabulary;
}

}  // namespace weft::tokenizing
