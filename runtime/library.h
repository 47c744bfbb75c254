// Shared libraries that are loaded on first use, so that Weft starts on a machine without them.
#pragma once

#include <string>
#include <string_view>

namespace weft {

/// It stays loaded, as libraries that hold GPU code or start threads must.
class Library {
 public:
  /// `otherwise` is what a user can do who lacks it.
  explicit Library(const std::string& file, std::string_view otherwise = "choose the CPU as the device");

  template <class Symbol>
  Symbol* find(const char* name) const {
    return reinterpret_cast<Symbol*>(address(name));
  }

 private:
  void* address(const char* name) const;

  void* library_;
};

/// In a class with a `library_`: a member that stands in for the function `name`.
#define WEFT_LOADED(name) decltype(::name)* const name = library_.find<decltype(::name)>(#name)

}  // namespace weft
