#include "lib/evidence/reports/dump_value.h"

#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/evidence/limits.h"

namespace whichrank::diagnosis {

std::optional<std::int64_t> DumpValue::Value::integer() const {
  if (kind == Kind::number) return number;
  return kind == Kind::text && size <= 20 ? parse_int(text()) : std::nullopt;
}

std::span<const DumpValue::Value> DumpValue::items(Value container) const {
  return container.is_container() ? containers_[container.number] : std::span<const Value>();
}

DumpValue::Value DumpValue::field(Value dictionary, std::string_view key) const {
  const auto pairs = dictionary.kind == Value::Kind::dictionary ? items(dictionary) : std::span<const Value>();
  for (std::size_t i = 0; i + 1 < std::min<std::size_t>(pairs.size(), 128); i += 2) {
    if (pairs[i].text() == key) return pairs[i + 1];
  }
  return {};
}

DumpValue::Value DumpValue::add_container(Value::Kind kind) {
  containers_.emplace_back();
  values_ += 2;
  return {.kind = kind, .number = static_cast<std::int64_t>(containers_.size() - 1)};
}

bool DumpValue::spend(std::size_t values) { return (values_ += values) <= kMaxReportValues; }

// nlohmann's event interface, which needs a fraction of the memory of its document.
class JsonReader {
 public:
  using Value = DumpValue::Value;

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
    const auto [kept, is_new] = tree.texts_.insert(text);
    return tree.spend(is_new ? 4 : 0), add(Value::of(*kept));
  }

  bool end_array() {
    open_.pop_back();
    return true;
  }

  bool parse_error(std::size_t byte, const std::string&, const Json::exception&) {
    problem = "not valid JSON at byte " + std::to_string(byte);
    return false;
  }

  DumpValue tree;
  std::string problem = "it holds too many values";

 private:
  bool add(Value value) {
    open_.empty() ? void(tree.root_ = value) : tree.containers_[open_.back()].push_back(value);
    return tree.spend(1);
  }

  bool open(Value::Kind kind) {
    if (open_.size() >= kMaxReportDepth) {
      problem = "it is nested more than " + std::to_string(kMaxReportDepth) + " deep";
      return false;
    }
    const Value container = tree.add_container(kind);
    const bool added = add(container);
    open_.push_back(container.number);
    return added;
  }

  std::vector<std::int64_t> open_;
};

Result<DumpValue> DumpValue::from_json(std::string_view text) {
  JsonReader reader;
  if (!Json::sax_parse(text, &reader, Json::input_format_t::json, false)) return Error{reader.problem};
  return std::move(reader.tree);
}

}  // namespace whichrank::diagnosis
