// How each C++ type is read from a Python value, and what a stub calls it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <concepts>
#include <stop_token>

#include "weft/python/arrays.h"
#include "weft/runtime/require.h"
#include "weft/tasks/model.h"

namespace weft::python {

/// For a message, which may name a path that is not UTF-8.
nb::str to_str(std::string_view text);

/// Raises TypeError.
[[noreturn]] void refuse(nb::handle found, std::string_view expected);

/// Calls `read`, and puts `name` in front of any TypeError.
void naming(std::string_view name, const std::function<void()>& read);

template <class T>
T cast_or_refuse(nb::handle value, std::string_view expected) {
  T result{};
  if (!nb::try_cast(value, result)) refuse(value, expected);
  return result;
}

/// This one is for what nanobind reads itself: numbers, text, paths and bound classes.
template <class T>
struct Value {
  static std::string type() {
    if constexpr (std::same_as<T, bool>) return "bool";
    if constexpr (std::integral<T>) return "int";
    if constexpr (std::floating_point<T>) return "float";
    if constexpr (std::same_as<T, std::string>) return "str";
    if constexpr (std::same_as<T, std::filesystem::path>) return "str | os.PathLike[str]";
    return nb::cast<std::string>(nb::type<T>().attr("__name__"));
  }

  static T read(nb::handle value) {
    T result{};
    if (!nb::try_cast(value, result)) refuse(value, type());
    return result;
  }
};

/// `value` as the argument called `name`.
template <class T>
T read(std::string_view name, nb::handle value) {
  T result{};
  naming(name, [&] { result = Value<T>::read(value); });
  return result;
}

template <class T>
struct Value<std::optional<T>> : Value<T> {};

template <>
struct Value<Tensor> {
  static std::string type() { return "typing.Any"; }
  static Tensor read(nb::handle value) { return borrow(value); }
};

template <>
struct Value<std::stop_token> {
  static std::string type() { return "StopSource"; }
  static std::stop_token read(nb::handle value) { return Value<std::stop_source>::read(value).get_token(); }
};

/// Any iterable but a text. Numbers may also come as an array, whose rows then lie end to end.
template <class T>
struct Value<std::vector<T>> {
  static std::string type() { return fmt::format("collections.abc.Iterable[{}]", Value<T>::type()); }

  static std::vector<T> read(nb::handle value) {
    if constexpr (std::is_arithmetic_v<T>) {
      if (is_array(value)) {
        const Tensor numbers = borrow(value);
        if (std::integral<T> && is_float(numbers.dtype)) refuse(value, "integers");
        return numbers.values<T>();
      }
    }
    if (nb::isinstance<nb::str>(value) || !nb::isinstance<nb::iterable>(value))
      refuse(value, "a list of " + Value<T>::type());
    std::vector<T> items;
    for (const nb::handle item : value) items.push_back(Value<T>::read(item));
    return items;
  }
};

/// An Input or a Prompt, for which a text may stand.
template <class T>
struct TextOr {
  static std::string type() { return "str | " + nb::cast<std::string>(nb::type<T>().attr("__name__")); }

  static T read(nb::handle value) {
    if (nb::isinstance<nb::str>(value)) return {.text = Value<std::string>::read(value)};
    if (!nb::isinstance<T>(value)) refuse(value, type());
    return nb::cast<T>(value);
  }
};

template <>
struct Value<Input> : TextOr<Input> {};

template <>
struct Value<Prompt> : TextOr<Prompt> {};

}  // namespace weft::python
