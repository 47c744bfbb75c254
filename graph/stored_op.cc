// The list of the ops that engines can hold.
#include "weft/graph/stored_op.h"

#include <mutex>

#include "weft/runtime/require.h"

namespace weft {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::type_index, StoredOp> by_class;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

}  // namespace

const Attribute& StoredNode::at(std::string_view name) const {
  const auto found = attributes.find(name);
  require(found != attributes.end(), "the attribute '{}' is missing", name);
  return found->second;
}

void StoredNode::refuse(std::string_view name) { fail("the attribute '{}' has a value that it cannot take", name); }

const StoredOp& StoredOp::add(std::type_index type, StoredOp stored) {
  const std::lock_guard lock(registry().mutex);
  return registry().by_class.try_emplace(type, std::move(stored)).first->second;
}

const StoredOp& StoredOp::of(const Op& op) {
  std::unique_lock lock(registry().mutex);
  const auto found = registry().by_class.find(typeid(op));
  require(found != registry().by_class.end(), "an engine cannot hold the op '{}': it has no StoredOp", op.name());
  lock.unlock();
  return named(found->second.name);
}

const StoredOp& StoredOp::named(std::string_view name) {
  const std::lock_guard lock(registry().mutex);
  const StoredOp* found = nullptr;
  for (const auto& [type, stored] : registry().by_class) {
    if (stored.name != name) continue;
    require(!found, "two classes of ops are stored as '{}'", name);
    found = &stored;
  }
  require(found, "the op '{}' is unknown: it needs a later Weft, or the program that defines it", name);
  return *found;
}

}  // namespace weft
