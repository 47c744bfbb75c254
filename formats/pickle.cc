// The pickle stack machine, with the opcodes of Python's `pickletools`.
#include "weft/formats/pickle.h"

#include <bit>
#include <utility>

namespace weft {
namespace {

using Kind = PickleValue::Kind;

constexpr size_t max_values = 10'000'000;
constexpr size_t max_steps = 25'000'000;  // Those that make no value take memory too.
constexpr size_t max_name_bytes = 1000;

// clang-format off
enum class Opcode : uint8_t {
  protocol = 0x80, frame = 0x95, stop = '.', mark = '(', pop = '0', pop_mark = '1', duplicate = '2',
  none = 'N', new_true = 0x88, new_false = 0x89,
  int1 = 'K', int2 = 'M', int4 = 'J', long1 = 0x8a, long4 = 0x8b, float8 = 'G',
  unicode1 = 0x8c, unicode4 = 'X', unicode8 = 0x8d, string1 = 'U', string4 = 'T',
  bytes1 = 'C', bytes4 = 'B', bytes8 = 0x8e, bytearray8 = 0x96,
  empty_tuple = ')', tuple1 = 0x85, tuple2 = 0x86, tuple3 = 0x87, tuple = 't',
  empty_list = ']', append = 'a', appends = 'e', empty_set = 0x8f, add_items = 0x90, frozen_set = 0x91,
  empty_dict = '}', set_item = 's', set_items = 'u',
  get1 = 'h', get4 = 'j', put1 = 'q', put4 = 'r', memoize = 0x94,
  global = 'c', stack_global = 0x93, reduce = 'R', new_object = 0x81, new_object_ex = 0x92, object = 'o', build = 'b',
  persistent_id = 'Q',
};
// clang-format on

class Machine {
 public:
  Machine(ByteReader& bytes, std::deque<PickleValue>& values) : bytes_(bytes), values_(values) {}

  const PickleValue* run() {
    for (size_t steps = 0; steps < max_steps; ++steps) {
      const auto opcode = bytes_.little<Opcode>();
      if (opcode == Opcode::stop) return pop();
      step(opcode);
    }
    fail("the pickle holds more than {} instructions", max_steps);
  }

 private:
  using Items = std::vector<const PickleValue*>;

  void step(Opcode opcode) {
    switch (opcode) {
      using enum Opcode;
      case protocol: return require(bytes_.little<uint8_t>() <= 5, "the pickle's protocol is newer than 5");
      case frame: bytes_.take(8); return;
      case mark: return marks_.push_back(stack_.size());
      case pop: this->pop(); return;
      case pop_mark: pop_marked(); return;
      case duplicate: return stack_.push_back(top());

      case none: return push({});
      case new_true:
      case new_false: return push({.kind = Kind::boolean, .integer = opcode == new_true});
      case int1: return push({.kind = Kind::integer, .integer = bytes_.little<uint8_t>()});
      case int2: return push({.kind = Kind::integer, .integer = bytes_.little<uint16_t>()});
      case int4: return push({.kind = Kind::integer, .integer = bytes_.little<int32_t>()});
      case long1: return push_long(counted<uint8_t>());
      case long4: return push_long(counted<uint32_t>());
      case float8: return push({.kind = Kind::real, .real = std::bit_cast<double>(bytes_.big<uint64_t>())});
      case unicode1:
      case string1:
      case bytes1: return push_text(counted<uint8_t>());
      case unicode4:
      case string4:
      case bytes4: return push_text(counted<uint32_t>());
      case unicode8:
      case bytes8:
      case bytearray8: return push_text(counted<uint64_t>());

      case empty_tuple:
      case empty_list:
      case empty_set: return push_list({});
      case tuple1: return push_list(pop_last(1));
      case tuple2: return push_list(pop_last(2));
      case tuple3: return push_list(pop_last(3));
      case tuple:
      case frozen_set: return push_list(pop_marked());
      case empty_dict: return push({.kind = Kind::dictionary, .keyed = true});
      case append: return extend(pop_last(1), false);
      case appends:
      case add_items: return extend(pop_marked(), false);
      case set_item: return extend(pop_last(2), true);
      case set_items: return extend(pop_marked(), true);

      case get1: return recall(bytes_.little<uint8_t>());
      case get4: return recall(bytes_.little<uint32_t>());
      case put1: return remember(bytes_.little<uint8_t>());
      case put4: return remember(bytes_.little<uint32_t>());
      case memoize: return remember(memo_.size());

      case global:
        push_text(line());
        push_text(line());
        [[fallthrough]];
      case stack_global: return push_global(pop_last(2));
      case reduce:
      case new_object: return push_instance(pop_last(2));
      case new_object_ex: return push_instance(pop_last(3));
      case object: return push_old_style_instance(pop_marked());
      case build: return set_state(this->pop());
      case persistent_id: return push({.kind = Kind::reference, .arguments = this->pop()});
      default:
        fail("the pickle is damaged, or older than protocol 2: unknown opcode {:#04x}", static_cast<int>(opcode));
    }
  }

  template <class Count>
  std::string_view counted() {
    return bytes_.take(bytes_.little<Count>());
  }

  std::string_view line() {
    const std::string_view text = bytes_.take(std::min(bytes_.rest().find('\n'), bytes_.rest().size()));
    bytes_.take(1);
    return text;
  }

  PickleValue* top() const {
    require(stack_.size() > (marks_.empty() ? 0 : marks_.back()), "the pickle is damaged: its stack is empty");
    return stack_.back();
  }

  PickleValue* pop() {
    PickleValue* value = top();
    stack_.pop_back();
    return value;
  }

  Items pop_last(size_t count) {
    Items items(count);
    while (count > 0) items[--count] = pop();
    return items;
  }

  Items pop_marked() {
    require(!marks_.empty(), "the pickle is damaged: a mark is missing");
    Items items = pop_last(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  void push(PickleValue value) {
    require(values_.size() < max_values, "the pickle holds more than {} values", max_values);
    stack_.push_back(&values_.emplace_back(std::move(value)));
  }

  void push_text(std::string_view text) { push({.kind = Kind::text, .text = text}); }
  void push_list(Items items) { push({.kind = Kind::list, .items = std::move(items)}); }

  /// From two's complement, lowest byte first.
  void push_long(std::string_view digits) {
    const bool negative = !digits.empty() && (digits.back() & 0x80);
    int64_t integer = -int64_t{negative};
    double real = integer;
    for (auto digit = digits.rbegin(); digit != digits.rend(); ++digit) {
      integer = integer << 8 | static_cast<uint8_t>(*digit);
      real = real * 256 + static_cast<uint8_t>(*digit);
    }
    push({.kind = digits.size() <= sizeof integer ? Kind::integer : Kind::real, .integer = integer, .real = real});
  }

  void push_global(const Items& parts) {
    require(parts[0]->as_text().size() + parts[1]->as_text().size() <= max_name_bytes,
            "the pickle names a class in more than {} bytes", max_name_bytes);
    push({.kind = Kind::global, .text = parts[1]->text, .callee = parts[0]});
  }

  /// `call` is the callee, its arguments and perhaps its keyword arguments, which then count as one more.
  void push_instance(Items call) {
    if (call.size() == 3) {
      push_list({call[1], call[2]});
      call[1] = pop();
    }
    push({.kind = Kind::instance, .callee = call[0], .arguments = call[1]});
    PickleValue& made = *top();
    const std::string name = made.name();
    if (name != "collections.OrderedDict" && name != "collections.defaultdict") return;
    made = {.kind = Kind::dictionary, .keyed = true};
    if (name == "collections.defaultdict" || call[1]->as_list().empty()) return;
    // Python 2 passes the pairs as an argument. Taking them, not copying them, keeps a shared list from multiplying.
    for (const PickleValue* pair : std::exchange(const_cast<PickleValue&>(call[1]->at(0)).items, {}))
      extend({&pair->at(0), &pair->at(1)}, true);
  }

  void push_old_style_instance(const Items& call) {
    require(!call.empty(), "the pickle is damaged: an instance has no class");
    push_list({call.begin() + 1, call.end()});
    push_instance({call[0], pop()});
  }

  void extend(const Items& items, bool keyed) {
    PickleValue& target = *top();
    if (target.kind == Kind::instance && target.items.empty()) target.keyed = keyed;
    require((target.kind == Kind::instance || target.kind == (keyed ? Kind::dictionary : Kind::list)) &&
                target.keyed == keyed && (!keyed || items.size() % 2 == 0),
            "the pickle is damaged: items do not fit their container");
    target.items.insert(target.items.end(), items.begin(), items.end());
  }

  void set_state(const PickleValue* state) { top()->state = state; }

  /// Python numbers the values that it stores in turn, from 0 or 1.
  void remember(size_t index) {
    require(index <= values_.size(), "the pickle is damaged: value {} is stored before its turn", index);
    if (index >= memo_.size()) memo_.resize(index + 1);
    memo_[index] = top();
  }

  void recall(size_t index) {
    require(index < memo_.size() && memo_[index], "the pickle is damaged: value {} was never stored", index);
    stack_.push_back(memo_[index]);
  }

  ByteReader& bytes_;
  std::deque<PickleValue>& values_;
  std::vector<PickleValue*> stack_;
  std::vector<size_t> marks_;  // Heights of the stack.
  std::vector<PickleValue*> memo_;
};

}  // namespace

Pickle::Pickle(ByteReader& bytes) : bytes_(bytes.rest().size()) {
  root_ = Machine(bytes, values_).run();
  bytes_ -= bytes.rest().size();
}

std::string PickleValue::name() const {
  const PickleValue& named = kind == Kind::instance ? *callee : *this;
  return named.kind == Kind::global ? fmt::format("{}.{}", named.callee->text, named.text) : "";
}

const PickleValue* PickleValue::find(std::string_view key) const {
  for (const PickleValue* holder : {this, state}) {
    if (!holder || !holder->keyed) continue;
    for (size_t end = holder->items.size(); end > 0; end -= 2)  // As in Python, the last of equal keys wins.
      if (holder->items[end - 2]->kind == Kind::text && holder->items[end - 2]->text == key)
        return holder->items[end - 1];
  }
  return nullptr;
}

int64_t PickleValue::as_integer() const {
  require(kind == Kind::integer, "the pickle is damaged: an integer was expected");
  return integer;
}

std::string_view PickleValue::as_text() const {
  require(kind == Kind::text, "the pickle is damaged: a string was expected");
  return text;
}

const std::vector<const PickleValue*>& PickleValue::as_list() const {
  require(kind == Kind::list, "the pickle is damaged: a tuple was expected");
  return items;
}

const PickleValue& PickleValue::at(size_t index) const {
  require(index < as_list().size(), "the pickle is damaged: a tuple is too short");
  return *items[index];
}

}  // namespace weft
