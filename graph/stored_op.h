// How an op is written to an engine file, and read from one.
#pragma once

#include <limits>
#include <typeindex>
#include <variant>

#include "weft/graph/graph.h"

namespace weft {

/// A list of whole numbers goes as `Dims`, and an enum as its `to_string`.
using Attribute = std::variant<bool, int64_t, double, std::string, Dims>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

/// A node as a file has it. Nothing in it has been checked.
struct StoredNode {
  Graph& graph;
  std::vector<Variable> inputs;
  Attributes attributes;

  /// An input, which is absent past the last.
  Variable operator[](size_t input) const { return input < inputs.size() ? inputs[input] : Variable(); }

  /// Throws unless there is such an attribute of that kind, and within the range of `T`.
  template <class T>
  T get(std::string_view name) const {
    using Number = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
    using Kept = std::conditional_t<std::is_arithmetic_v<T> && !std::is_same_v<T, bool>, Number, T>;
    const Kept* value = std::get_if<Kept>(&at(name));
    if (!value) refuse(name);
    if constexpr (!std::is_same_v<Kept, T>)
      if (*value < std::numeric_limits<T>::lowest() || *value > std::numeric_limits<T>::max()) refuse(name);
    return static_cast<T>(*value);
  }

  template <class Enum>
  Enum one_of(std::string_view name, std::initializer_list<Enum> choices) const {
    for (const Enum choice : choices)
      if (to_string(choice) == get<std::string>(name)) return choice;
    refuse(name);
  }

 private:
  const Attribute& at(std::string_view name) const;
  [[noreturn]] static void refuse(std::string_view name);
};

/// The way into and out of a file for the ops of one class.
struct StoredOp {
  /// Adds the node again, and returns any of its outputs. It calls the function that checks the op's arguments, so
  /// that no file can make a graph that a program could not.
  using Read = std::function<Variable(const StoredNode&)>;

  std::string name;
  std::function<Attributes(const Op&)> write;
  Read read;

  /// Lets engines hold ops of the class `T`, under a name that must never change. Call it once, as the initializer of
  /// a constant beside the op. `write` takes a `const T&`.
  template <class T, class Write>
  static const StoredOp& define(std::string name, Write write, Read read) {
    const auto write_any = [write](const Op& op) -> Attributes { return write(static_cast<const T&>(op)); };
    return add(typeid(T), {std::move(name), write_any, std::move(read)});
  }
  /// The same for an op with no attributes.
  template <class T>
  static const StoredOp& define(std::string name, Read read) {
    return add(typeid(T), {std::move(name), [](const Op&) { return Attributes(); }, std::move(read)});
  }

  // These throw if there is none, or if two classes have taken one name.
  static const StoredOp& of(const Op& op);
  static const StoredOp& named(std::string_view name);

 private:
  static const StoredOp& add(std::type_index type, StoredOp stored);
};

}  // namespace weft
