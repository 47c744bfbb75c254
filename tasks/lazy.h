// A value that is made on first use.
#pragma once

#include <memory>
#include <mutex>

namespace weft {

/// Safe to use from many threads. If making the value throws, the next use tries again.
template <class T>
class Lazy {
 public:
  template <class Make>
  T& get(const Make& make) {
    const std::lock_guard lock(mutex_);
    if (!value_) value_.reset(new T(make()));  // Unlike make_unique, this needs no move.
    return *value_;
  }

  /// Nobody may be using the value.
  void reset() { value_.reset(); }

 private:
  std::mutex mutex_;
  std::unique_ptr<T> value_;
};

}  // namespace weft
