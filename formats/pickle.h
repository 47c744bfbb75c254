// Python's pickles, protocols 2 to 5, as inert data. A call that a pickle asks for is recorded, never made.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string_view>
#include <vector>

#include "weft/formats/byte_reader.h"
#include "weft/formats/json_fwd.h"

namespace weft {

/// Values point to each other freely, cycles included; their Pickle owns them all.
struct PickleValue {
  enum class Kind : uint8_t {
    none,
    boolean,     ///< `integer`
    integer,     ///< `integer`
    real,        ///< `real`; also an integer beyond 64 bits.
    text,        ///< `text`; also bytes.
    list,        ///< `items`; also a tuple or a set.
    dictionary,  ///< `items` are keys and values in turn.
    global,      ///< The class or function `text`, of the module `callee`.
    instance,    ///< `callee` applied to `arguments`, then given `state` and `items`.
    reference,   ///< To something outside the pickle, which `arguments` describes.
  };

  Kind kind = Kind::none;
  bool keyed = false;  ///< Whether `items` are keys and values.
  int64_t integer = 0;
  double real = 0;
  std::string_view text;  ///< Part of the pickle's bytes.
  std::vector<const PickleValue*> items;
  const PickleValue *callee = nullptr, *arguments = nullptr, *state = nullptr;

  /// "module.name" of a global, or of what made an instance. Empty for other values.
  std::string name() const;
  /// Whether PyTorch would make a tensor of it.
  bool is_tensor() const {
    return kind == Kind::instance &&
           (name().starts_with("torch._utils._rebuild_") || name().starts_with("torch._tensor._rebuild_"));
  }
  /// A dictionary's value or an instance's attribute, or nullptr.
  const PickleValue* find(std::string_view key) const;

  // These throw for a value of another kind.
  int64_t as_integer() const;
  std::string_view as_text() const;
  const std::vector<const PickleValue*>& as_list() const;
  const PickleValue& at(size_t index) const;
};

class Pickle {
 public:
  /// Reads one pickle, and leaves `bytes` just after it. They must outlive this object.
  explicit Pickle(ByteReader& bytes);
  Pickle(const Pickle&) = delete;
  Pickle& operator=(const Pickle&) = delete;

  const PickleValue& root() const { return *root_; }
  const std::deque<PickleValue>& values() const { return values_; }

  /// The last value of `trail`, which lies within the others, as torch_file.h describes. Sharing may make it larger
  /// than the pickle only by a fixed factor.
  Json json(std::span<const PickleValue* const> trail) const;

 private:
  std::deque<PickleValue> values_;
  const PickleValue* root_;
  size_t bytes_;
};

}  // namespace weft
