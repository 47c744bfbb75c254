// The fields of a struct as keyword arguments. One table reads them, checks them, and gives their stub.
#pragma once

#include <algorithm>

#include "weft/python/values.h"

namespace weft::python {

template <class Struct>
struct Keyword {
  /// A field of a type that `Value` knows.
  template <class T>
  Keyword(std::string name, T Struct::*field)
      : Keyword(std::move(name), Value<T>::type(),
                [field](Struct& target, nb::handle value) { target.*field = Value<T>::read(value); }) {}

  /// An enum that the library's `parse` reads from text.
  template <class T, class Enum>
  Keyword(std::string name, T Struct::*field, Enum (*parse)(std::string_view))
      : Keyword(std::move(name), "str", [field, parse](Struct& target, nb::handle value) {
          target.*field = parse(Value<std::string>::read(value));
        }) {}

  Keyword(std::string name, std::string type, std::function<void(Struct&, nb::handle)> set)
      : name(std::move(name)), type(std::move(type)), set(std::move(set)) {}

  std::string name, type;
  std::function<void(Struct&, nb::handle)> set;
};

/// A field that takes a Python callable of that `type`.
template <class Struct, class Function>
Keyword<Struct> callback(std::string name, Function Struct::*field, std::string_view arguments) {
  return {std::move(name), fmt::format("collections.abc.Callable[[{}], object]", arguments),
          [field](Struct& target, nb::handle value) { target.*field = cast_or_refuse<Function>(value, "a callable"); }};
}

/// Raises TypeError.
[[noreturn]] void refuse_keyword(std::string_view name, const std::vector<std::string>& known);

template <class Struct>
class Keywords : public std::vector<Keyword<Struct>> {
 public:
  using std::vector<Keyword<Struct>>::vector;

  /// What is left out, or None, keeps its default.
  Struct read(const nb::kwargs& given) const {
    Struct target{};
    for (const auto [key, value] : given) {
      const auto name = nb::cast<std::string_view>(key);
      const auto found = std::ranges::find(*this, name, &Keyword<Struct>::name);
      if (found == this->end()) refuse_keyword(name, names());
      if (!value.is_none()) naming(name, [&, value = value] { found->set(target, value); });
    }
    return target;
  }

  /// The stub of a function that takes these after `positional`.
  std::string signature(std::string_view function, std::string_view positional, std::string_view result) const {
    std::string text = fmt::format("def {}({}, *", function, positional);
    for (const Keyword<Struct>& keyword : *this)
      text += fmt::format(", {}: {} | None = None", keyword.name, keyword.type);
    return fmt::format("{}) -> {}", text, result);
  }

 private:
  std::vector<std::string> names() const {
    std::vector<std::string> names;
    for (const Keyword<Struct>& keyword : *this) names.push_back(keyword.name);
    return names;
  }
};

/// A class that is made from keywords alone.
template <class Struct>
nb::class_<Struct> bind_struct(nb::module_& module, const char* name, const char* doc, Keywords<Struct> keywords) {
  const std::string signature = keywords.signature("__init__", "self", "None");
  return nb::class_<Struct>(module, name, doc)
      .def(
          "__init__", [keywords](Struct* self, const nb::kwargs& given) { new (self) Struct(keywords.read(given)); },
          nb::sig(signature.c_str()));
}

}  // namespace weft::python
