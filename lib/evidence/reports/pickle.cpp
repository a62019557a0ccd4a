#include <fmt/core.h>

#include <unordered_map>

#include "lib/evidence/limits.h"
#include "lib/evidence/reports/dump_value.h"

namespace whichrank::diagnosis {

// The opcodes of protocols 2 to 5 that build plain values. PyTorch writes 2; Python writes the rest.
class PickleReader {
 public:
  explicit PickleReader(std::string_view bytes) : size_(bytes.size()), rest_(bytes) {}

  Result<DumpValue> read() {
    while (problem_.empty()) {
      const char opcode = static_cast<char>(take_number(1));
      if (!problem_.empty()) break;
      if (opcode == '.' && stack_.size() == 1) {
        tree_.root_ = stack_.back();
        return std::move(tree_);
      }
      run(opcode);
    }
    return Error{fmt::format("the pickle {} at byte {}", problem_, size_ - rest_.size())};
  }

 private:
  using Value = DumpValue::Value;
  using Kind = Value::Kind;

  void run(char opcode) {
    // clang-format off
    switch (opcode) {
      case '\x80': take(1); break;  // PROTO
      case '\x95': take(8); break;  // FRAME
      case 'N': push({}); break;
      case '\x88': push(Value::of(1)); break;
      case '\x89': push(Value::of(0)); break;
      case 'K': push(Value::of(take_number(1))); break;
      case 'M': push(Value::of(take_number(2))); break;
      case 'J': push(Value::of(take_signed(4))); break;
      case '\x8a': push(Value::of(take_signed(take_number(1)))); break;  // LONG1
      case 'G': take(8), push({}); break;  // a float, which nothing here needs
      case 'X': case 'B': case 'T': push(Value::of(take(take_number(4)))); break;
      case '\x8c': case 'C': case 'U': push(Value::of(take(take_number(1)))); break;
      case '}': push(tree_.add_container(Kind::dictionary)); break;
      case ']': case ')': push(tree_.add_container(Kind::list)); break;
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
      case '\x94': remember(static_cast<std::int64_t>(memo_.size())); break;
      case 'h': recall(take_number(1)); break;
      case 'j': recall(take_number(4)); break;
      default: fail(fmt::format("holds more than plain data (opcode 0x{:02x})", static_cast<unsigned char>(opcode)));
    }
    // clang-format on
  }

  void fail(const std::string& problem) {
    if (problem_.empty()) problem_ = problem;
  }

  std::string_view take(std::size_t size) {
    if (size > rest_.size()) return fail("ends early"), std::string_view();
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return taken;
  }

  std::int64_t take_number(std::size_t size) {
    const std::string_view bytes = take(size).substr(0, 8);
    std::uint64_t number = 0;
    for (std::size_t i = 0; i < bytes.size(); ++i)
      number |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << 8 * i;
    return static_cast<std::int64_t>(number);
  }

  std::int64_t take_signed(std::size_t size) {
    const std::int64_t number = take_number(size);
    if (size == 0 || size >= 8) return number;
    const std::int64_t sign = std::int64_t{1} << (8 * size - 1);
    return (number ^ sign) - sign;
  }

  void push(Value value) {
    if (!tree_.spend(1)) fail("holds too many values");
    stack_.push_back(value);
  }

  void mark() {
    if (marks_.size() >= kMaxReportDepth) fail(fmt::format("is nested more than {} deep", kMaxReportDepth));
    marks_.push_back(stack_.size());
  }

  std::size_t since_mark() {
    if (marks_.empty() || marks_.back() > stack_.size()) return fail("is damaged"), 0;
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return count;
  }

  void move_top(std::size_t count, Value container) {
    std::vector<Value>& items = tree_.containers_[container.number];
    items.insert(items.end(), stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
  }

  void make_tuple(std::size_t count) {
    if (count > stack_.size()) return fail("is damaged");
    const Value tuple = tree_.add_container(Kind::list);
    move_top(count, tuple);
    push(tuple);
  }

  void extend(std::size_t count, Kind kind) {
    if (count >= stack_.size() || (kind == Kind::dictionary && count % 2 != 0)) return fail("is damaged");
    const Value container = stack_[stack_.size() - count - 1];
    container.kind == kind ? move_top(count, container) : fail("is damaged");
  }

  void remember(std::int64_t key) {
    if (stack_.empty()) return fail("is damaged");
    if (!tree_.spend(2)) return fail("holds too many values");
    memo_[key] = stack_.back();
  }

  void recall(std::int64_t key) {
    const auto found = memo_.find(key);
    found == memo_.end() ? fail("is damaged") : push(found->second);
  }

  std::size_t size_;
  std::string_view rest_;
  DumpValue tree_;
  std::vector<Value> stack_;
  std::vector<std::size_t> marks_;
  std::unordered_map<std::int64_t, Value> memo_;
  std::string problem_;
};

Result<DumpValue> DumpValue::from_pickle(std::string_view bytes) { return PickleReader(bytes).read(); }

}  // namespace whichrank::diagnosis
