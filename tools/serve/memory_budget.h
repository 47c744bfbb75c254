// Bounds the host memory that the requests in progress take together, since a small one can ask for much.
#pragma once

#include <mutex>

#include "weft/tools/serve/http.h"

namespace weft::serve {

/// The bytes that a request is taken to need for each of these.
namespace cost {
inline constexpr size_t text_byte = 6;        ///< With its copies.
inline constexpr size_t tokenized_byte = 80;  ///< Of a text, while the tokenizer works on it.
inline constexpr size_t json_value = 64;
inline constexpr size_t sequence = 1024;  ///< An input or a choice.
inline constexpr size_t number = 16;      ///< Of a prompt or an embedding, and its digits.
inline constexpr size_t item = 64;        ///< A new token or a label, and its text.
}  // namespace cost

class MemoryBudget {
 public:
  explicit MemoryBudget(size_t limit) : limit_(limit) {}

  /// What one request holds of it.
  class Share {
   public:
    explicit Share(MemoryBudget& budget) : budget_(budget) {}
    ~Share() { settle(0); }
    Share(const Share&) = delete;
    Share& operator=(const Share&) = delete;

    /// Before `count` times `cost` bytes are allocated. Throws a Refusal if there is no room for them.
    void reserve(size_t count, size_t cost);
    /// Once it is known that no more than `bytes` stay allocated.
    void settle(size_t bytes);

   private:
    MemoryBudget& budget_;
    size_t held_ = 0;
  };

 private:
  const size_t limit_;
  std::mutex mutex_;
  size_t held_ = 0;
};

}  // namespace weft::serve
