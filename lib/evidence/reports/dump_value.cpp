#include "lib/evidence/reports/dump_value.h"

#include <algorithm>

#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/evidence/limits.h"

namespace whichrank::diagnosis {

std::optional<std::int64_t> DumpValue::Value::integer() const {
  if (kind == Kind::number) return number;
  return kind == Kind::text && size <= 20 ? parse_int(text()) : std::nullopt;
}

DumpValue::Items DumpValue::items(Value container, std::size_t most) const {
  if (!container.is_container()) return {};
  return {values_.data(), std::span(items_).subspan(container.number, std::min<std::size_t>(container.size, most))};
}

DumpValue::Value DumpValue::field(Value dictionary, std::string_view key) const {
  const Items pairs = dictionary.kind == Value::Kind::dictionary ? items(dictionary, 2 * kMostKeys) : Items();
  for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) {
    if (pairs[i].text() == key) return pairs[i + 1];
  }
  return {};
}

bool DumpValue::append(Index container, std::span<const Index> added) {
  Value& held = values_[container];
  const std::size_t begin = held.number;
  const std::size_t end = items_.size();
  const bool must_move = begin + held.size != end;
  if (must_move) {
    items_.resize(end + held.size);
    std::copy_n(items_.data() + begin, held.size, items_.data() + end);
    held.number = static_cast<std::int64_t>(end);
  }
  items_.insert(items_.end(), added.begin(), added.end());
  held.size += added.size();
  return spend(0);
}

DumpValue::DumpValue(std::size_t size, std::size_t memory) : memory_(memory) {
  constexpr std::size_t kBytesPerItem = 2;  // most items of a dump are references to earlier values
  items_.reserve(std::min(size / kBytesPerItem, memory / sizeof(Index)));
  values_.reserve(std::min(size / kBytesPerItem, memory / sizeof(Value)));
}

// nlohmann's event interface, which needs a fraction of the memory of its document.
class JsonReader {
 public:
  using Value = DumpValue::Value;

  JsonReader(std::size_t size, std::size_t memory) : tree(size, memory) {}

  bool null() { return add({}); }
  bool boolean(bool value) { return add(Value::of(value ? 1 : 0)); }
  bool number_integer(std::int64_t value) { return add(Value::of(value)); }
  bool number_unsigned(std::uint64_t value) { return add(Value::of(static_cast<std::int64_t>(value))); }
  bool number_float(double, const std::string&) { return add({}); }
  bool binary(const Json::binary_t&) { return add({}); }
  bool key(const std::string& text) { return string(text); }
  bool start_object(std::size_t) { return open(Value::Kind::dictionary); }
  bool start_array(std::size_t) { return open(Value::Kind::list); }
  bool end_object() { return end_array(); }

  bool string(const std::string& text) {
    const auto [kept, is_new] = tree.texts_.try_emplace(text);
    if (is_new) kept->second = tree.add(Value::of(kept->first));
    return tree.spend(is_new ? kBytesPerText + text.size() : 0) && push(kept->second);
  }

  bool end_array() {
    const std::size_t first = open_.back();
    open_.pop_back();
    const bool fits = tree.append(stack_[first - 1], std::span(stack_).subspan(first));
    stack_.resize(first);
    return fits;
  }

  bool parse_error(std::size_t byte, const std::string&, const Json::exception&) {
    problem = "not valid JSON at byte " + std::to_string(byte);
    return false;
  }

  DumpValue tree;
  std::string problem = "it holds too many values for the memory allowed";

 private:
  using Index = DumpValue::Index;

  static constexpr std::size_t kBytesPerText = 96;  // of an entry in a hash table

  bool add(Value value) { return push(tree.add(value)); }

  bool push(Index value) {
    if (stack_.empty()) tree.root_ = value;
    const bool grows = stack_.size() == stack_.capacity();
    stack_.push_back(value);
    return tree.spend(grows ? stack_.capacity() * sizeof(Index) : 0);
  }

  bool open(Value::Kind kind) {
    if (open_.size() >= kMaxReportDepth) {
      problem = "it is nested more than " + std::to_string(kMaxReportDepth) + " deep";
      return false;
    }
    const bool added = add({.kind = kind});
    open_.push_back(stack_.size());
    return added;
  }

  std::vector<Index> stack_;       // each open container, followed by its items so far
  std::vector<std::size_t> open_;  // where those items start
};

Result<DumpValue> DumpValue::from_json(std::string_view text, std::size_t memory) {
  JsonReader reader(text.size(), memory);
  if (!Json::sax_parse(text, &reader, Json::input_format_t::json, false)) return Error{reader.problem};
  return std::move(reader.tree);
}

}  // namespace whichrank::diagnosis
