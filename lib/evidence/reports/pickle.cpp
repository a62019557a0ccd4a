#include <fmt/core.h>

#include <algorithm>

#include "lib/evidence/limits.h"
#include "lib/evidence/reports/dump_value.h"

namespace whichrank::diagnosis {

// The opcodes of protocols 2 to 5 that build plain values. PyTorch writes 2; Python writes the rest.
class PickleReader {
 public:
  PickleReader(std::string_view bytes, std::size_t memory) : bytes_(bytes), tree_(bytes.size(), memory) {
    tree_.add({});  // index 0, which a key that the pickle skipped recalls
  }

  Result<DumpValue> read() {
    try {
      for (char opcode = take(1)[0]; opcode != '.' || stack_.size() != 1; opcode = take(1)[0]) run(opcode);
    } catch (const Error& problem) {
      return Error{fmt::format("the pickle {} at byte {}", problem.message, at_)};
    }
    tree_.root_ = stack_.back();
    return std::move(tree_);
  }

 private:
  using Value = DumpValue::Value;
  using Index = DumpValue::Index;
  using Kind = Value::Kind;

  static constexpr const char* kDamaged = "is damaged";
  static constexpr const char* kTooLarge = "holds too many values for the memory allowed";

  [[gnu::always_inline]] void run(char opcode) {
    // clang-format off
    switch (opcode) {
      case '\x80': take(1); break;  // PROTO
      case '\x95': take(8); break;  // FRAME
      case 'N': push(Value()); break;
      case '\x88': push(Value::of(1)); break;
      case '\x89': push(Value::of(0)); break;
      case 'K': push(Value::of(take_number(1))); break;
      case 'M': push(Value::of(take_number(2))); break;
      case 'J': push(Value::of(take_signed(4))); break;
      case '\x8a': push(Value::of(take_signed(take_number(1)))); break;  // LONG1
      case 'G': take(8); push(Value()); break;  // a float, which nothing here needs
      case 'X': case 'B': case 'T': push(Value::of(take(take_number(4)))); break;
      case '\x8c': case 'C': case 'U': push(Value::of(take(take_number(1)))); break;
      case '}': push(add_container(Kind::dictionary)); break;
      case ']': case ')': push(add_container(Kind::list)); break;
      case '(': mark(); break;
      case '\x85': make_tuple(1); break;
      case '\x86': make_tuple(2); break;
      case '\x87': make_tuple(3); break;
      case 't': make_tuple(since_mark()); break;
      case 'a': extend(1, Kind::list); break;
      case 'e': extend(since_mark(), Kind::list); break;
      case 's': extend(2, Kind::dictionary); break;
      case 'u': extend(since_mark(), Kind::dictionary); break;
      case 'q': remember(take_number(1)); break;
      case 'r': remember(take_number(4)); break;
      case '\x94': remember(memo_.size()); break;
      case 'h': recall(take_number(1)); break;
      case 'j': recall(take_number(4)); break;
      default: refuse(opcode);
    }
    // clang-format on
  }

  // Thrown, so that the loop over a million opcodes has no state of failure to test.
  [[noreturn, gnu::noinline]] static void fail(const char* problem) { throw Error{problem}; }

  [[noreturn, gnu::noinline]] static void refuse(unsigned char opcode) {
    throw Error{fmt::format("holds more than plain data (opcode 0x{:02x})", opcode)};
  }

  [[gnu::always_inline]] std::string_view take(std::size_t size) {
    if (size > bytes_.size() - at_) fail("ends early");
    at_ += size;
    return {bytes_.data() + at_ - size, size};
  }

  [[gnu::always_inline]] std::int64_t take_number(std::size_t size) {
    const std::string_view bytes = take(size);
    std::uint64_t number = 0;
    for (std::size_t i = 0; i < std::min(size, sizeof number); ++i)
      number |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << 8 * i;
    return static_cast<std::int64_t>(number);
  }

  std::int64_t take_signed(std::size_t size) {
    const std::int64_t number = take_number(size);
    if (size == 0 || size >= 8) return number;
    const std::int64_t sign = std::int64_t{1} << (8 * size - 1);
    return (number ^ sign) - sign;
  }

  [[gnu::always_inline]] void push(const Value& value) { push(tree_.add(value)); }

  [[gnu::always_inline]] void push(Index value) {
    if (stack_.size() == stack_.capacity() && !tree_.spend(2 * stack_.size() * sizeof(Index))) fail(kTooLarge);
    stack_.push_back(value);
  }

  Index add_container(Kind kind) {
    if (!tree_.spend(0)) fail(kTooLarge);
    return tree_.add({.kind = kind});
  }

  void mark() {
    if (marks_.size() >= kMaxReportDepth) throw Error{fmt::format("is nested more than {} deep", kMaxReportDepth)};
    marks_.push_back(stack_.size());
  }

  std::size_t since_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) fail(kDamaged);
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void move_top(std::size_t count, Index container) {
    if (!tree_.append(container, std::span(stack_).last(count))) fail(kTooLarge);
    stack_.resize(stack_.size() - count);
  }

  void make_tuple(std::size_t count) {
    if (count > stack_.size()) fail(kDamaged);
    const Index tuple = add_container(Kind::list);
    move_top(count, tuple);
    push(tuple);
  }

  void extend(std::size_t count, Kind kind) {
    if (count >= stack_.size() || (kind == Kind::dictionary && count % 2 != 0)) fail(kDamaged);
    const Index container = stack_[stack_.size() - count - 1];
    if (tree_.values_[container].kind != kind) fail(kDamaged);
    move_top(count, container);
  }

  // Picklers number what they remember in order, from 0 or 1.
  void remember(std::size_t key) {
    if (stack_.empty()) fail(kDamaged);
    if (key >= memo_.size()) {
      if (!tree_.spend(2 * (key + 1 - memo_.size()) * sizeof(Index))) fail(kTooLarge);
      memo_.resize(key + 1);
    }
    memo_[key] = stack_.back();
  }

  [[gnu::always_inline]] void recall(std::size_t key) {
    if (key >= memo_.size()) fail(kDamaged);
    push(memo_[key]);
  }

  std::string_view bytes_;
  std::size_t at_ = 0;
  DumpValue tree_;
  std::vector<Index> stack_;
  std::vector<std::size_t> marks_;
  std::vector<Index> memo_;
};

Result<DumpValue> DumpValue::from_pickle(std::string_view bytes, std::size_t memory) {
  return PickleReader(bytes, memory).read();
}

}  // namespace whichrank::diagnosis
