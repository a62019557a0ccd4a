// JSON that holds records: as objects one after another, or in an array at any depth of a document.

#include <algorithm>

#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/evidence/decode/envelope.h"
#include "lib/evidence/decode/stamps.h"
#include "lib/evidence/exports/syntax.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kJsonLookAhead = 64;

// The size of the string, object or array that `text` starts with. Empty if it has not ended yet.
std::optional<std::size_t> json_value_size(std::string_view text) {
  std::size_t depth = 0;
  bool in_string = false;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (in_string) {
      i += c == '\\' ? 1 : 0;
      in_string = c != '"';
    } else {
      in_string = c == '"';
      depth += c == '[' || c == '{' ? 1 : 0;
      depth -= c == ']' || c == '}' ? 1 : 0;
    }
    if (!in_string && depth == 0) return i + 1;
  }
  return std::nullopt;
}

// "[rank0]:" and Python's "{'loss': 1}" do not.
bool starts_json(std::string_view text) {
  if (!text.starts_with('{') && !text.starts_with('[')) return false;
  const std::string_view next = trim(text.substr(1, kJsonLookAhead)).substr(0, 1);
  return !next.empty() && contains(text[0] == '{' ? "\"}" : "{[\"]", next);
}

void flatten_json(const Json& object, const std::string& path, ExportRecord& record) {
  for (const auto& [key, value] : object.items()) {
    if (value.is_object()) flatten_json(value, path + key + ".", record);
    if (value.is_string()) record.push_back({path + key, value.get<std::string>()});
    if (value.is_number()) record.push_back({path + key, dump_json(value), false});
  }
}

// [TIME, LINE], in a list that shares the labels beside it.
bool is_timed_line(const Json& entry) {
  return entry.is_array() && entry.size() >= 2 && entry[0].is_string() && entry[1].is_string() &&
         (entry.size() == 2 || entry[2].is_object()) && is_a_time(read_export_time(entry[0].get<std::string>()));
}

// A record as a list of {"field": NAME, "value": VALUE}, from CloudWatch Logs Insights.
bool starts_list_of_fields(std::string_view text) {
  Cursor cursor(text.substr(0, kJsonLookAhead));
  const auto skip_token = [&](std::string_view token) {
    cursor.take_while([](char c) { return c > 0 && c <= ' '; });
    return cursor.skip(token);
  };
  return skip_token("[") && skip_token("{") && (skip_token("\"field\"") || skip_token("\"value\""));
}

Json object_of_fields(const Json& list) {
  Json object = Json::object();
  for (const Json& entry : list) {
    if (entry.is_object() && entry.contains("field") && entry["field"].is_string() && entry.contains("value"))
      object[entry["field"].get<std::string>()] = entry["value"];
  }
  return object;
}

class JsonParser final : public RecordParser {
 public:
  enum class Records { one_a_line, top_level, in_arrays };

  explicit JsonParser(Records records) : records_(records) {}

  Result<> parse(std::string_view& text, bool is_end, RecordSink& sink) override {
    for (std::size_t size = SIZE_MAX; !text.empty() && text.size() < size;) {
      size = text.size();
      if (const Result<> step = open_.empty() ? step_outside(text, is_end, sink) : step_inside(text, is_end, sink);
          !step)
        return step.error();
    }
    if (is_end && (!text.empty() || !open_.empty())) return Error{"its JSON ends early"};
    return {};
  }

 private:
  void pass(std::string_view& text, std::size_t size) {
    line_ += std::ranges::count(text.substr(0, size), '\n');
    text.remove_prefix(size);
  }

  Result<> step_outside(std::string_view& text, bool is_end, RecordSink& sink) {
    if (text.size() <= kJsonLookAhead && !is_end) return {};
    const std::size_t indent = std::min(text.substr(0, kJsonLookAhead / 2).find_first_not_of(" \t"), text.size());
    const bool is_json = starts_json(text.substr(indent));
    if (is_json && records_ != Records::one_a_line) {
      text.remove_prefix(indent);
      return records_ == Records::top_level ? take_value(text, sink) : step_inside(text, is_end, sink);
    }
    const std::optional<std::string_view> line = take_whole_line(text, is_end);
    if (!line) return {};
    const Result<Json> json = is_json ? parse_json(*line) : Error{};
    if (!json || !take_object(*json, line_, sink)) sink.take_line(*line, line_);
    ++line_;
    return {};
  }

  Result<> step_inside(std::string_view& text, bool is_end, RecordSink& sink) {
    const char c = text[0];
    if (c == '{' && open_.ends_with('[')) return take_value(text, sink);
    if (c == '[' && open_.ends_with('[')) {
      if (text.size() <= kJsonLookAhead && !is_end) return {};
      if (starts_list_of_fields(text)) return take_value(text, sink);
    }
    if (c == '{' || c == '[') open_ += c;
    if (c == '}' || c == ']') open_.pop_back();
    if (open_.size() > kMaxJsonDepth) return Error{"its JSON is nested too deep"};
    pass(text, c == '"' ? json_value_size(text).value_or(0) : 1);
    return {};
  }

  Result<> take_value(std::string_view& text, RecordSink& sink) {
    const std::optional<std::size_t> size = json_value_size(text);
    if (!size) return {};
    const Result<Json> json = parse_json(text.substr(0, *size));
    if (!json) return Error{"the record on line " + std::to_string(line_) + " is not valid JSON"};
    const bool is_in_array = records_ == Records::in_arrays;
    if (is_in_array && json->is_array()) take_object(object_of_fields(*json), 0, sink);
    take_object(*json, is_in_array ? 0 : line_, sink);
    pass(text, *size);
    return {};
  }

  // Without a line's number, records are numbered in their order.
  bool take_object(const Json& object, std::int64_t line, RecordSink& sink) {
    if (!object.is_object()) return false;
    ExportRecord record;
    flatten_json(object, "", record);
    const auto take = [&] { return sink.take_record(record, line > 0 ? line : ++count_, false); };
    const auto lines = std::find_if(object.begin(), object.end(), [](const Json& value) {
      return value.is_array() && !value.empty() && is_timed_line(value[0]);
    });
    if (lines == object.end()) return take();
    record.insert(record.begin(), {{.name = "timestamp"}, {.name = "line"}});
    for (const Json& entry : *lines) {
      if (!is_timed_line(entry)) continue;
      record[0].value = entry[0].get<std::string>();
      record[1].value = entry[1].get<std::string>();
      take();
    }
    return true;
  }

  Records records_;
  std::string open_;  // the brackets around the records
  std::int64_t line_ = 1;
  std::int64_t count_ = 0;
};

// Unwrapper reads such lines as they come, and joins the pieces of a runtime's long lines.
bool is_known_envelope(std::string_view line, const ExportLayout& layout) {
  Unwrapper unwrapper;
  const Record record = unwrapper.unwrap(line);
  return record.text.data() != line.data() && (parse_stamp(record.stamp) || !layout.has_time()) &&
         (!record.pod.empty() || !layout.has_origin());
}

}  // namespace

Recognition recognise_json(std::string_view head, bool is_whole) {
  using Records = JsonParser::Records;
  constexpr std::size_t kJsonLinesSample = 16 << 10;
  std::size_t titles = 0;
  std::string_view json = trim(head);
  for (; !starts_json(json); json = trim(json)) {
    if (++titles > kMostTitleLines || !take_whole_line(json, true)) return {};
  }
  const std::optional<std::size_t> size = json_value_size(json);
  const std::string_view first = json.substr(0, size.value_or(0));
  const bool is_line = size && !contains(first, "\n");
  const Records objects = is_line ? Records::one_a_line : Records::top_level;
  const std::size_t sampled = std::max(first.size() + 2 * kJsonLookAhead, kJsonLinesSample);
  const RecordSample outer(JsonParser(objects), json.substr(0, sampled), is_whole && json.size() <= sampled);
  ExportLayout layout(outer.records);
  if (is_line && is_known_envelope(first, layout)) return {};
  // A program's own lines of JSON say nothing of their pod or host, and are read as they stand.
  const bool is_mostly_records = outer.other_lines <= outer.records.size();
  if (outer.is_valid && layout.has_text() && layout.has_time() && is_mostly_records &&
      (!is_line || layout.has_origin()))
    return {.parser = std::make_unique<JsonParser>(objects), .layout = std::move(layout)};

  const std::string_view after = size ? trim(json.substr(*size)) : "";
  if (outer.records.size() > 1 && outer.other_lines == 0 && titles == 0 && layout.has_time() && !layout.has_prose() &&
      !layout.names_text())
    return {.is_data = true};
  const RecordSample inner(JsonParser(Records::in_arrays), size ? first : json, size.has_value());
  ExportLayout inner_layout(inner.records);
  // A log may print JSON too, such as its settings or a chat's messages.
  const bool follows_text = titles > 0 && !head.starts_with("```") && !head.starts_with('#');
  const bool stands_alone = !follows_text && (after.empty() || after == "```");
  const bool holds_log = inner_layout.has_text() && (inner_layout.has_time() || stands_alone);
  const std::string_view second_line = json.substr(std::min(json.find('\n'), json.size() - 1) + 1, 1);
  const bool is_cut_line = !size && !second_line.empty() && !contains(" \t\"{[", second_line);
  if (is_cut_line || (!holds_log && (!stands_alone || layout.names_text()))) return {};
  return {.parser = std::make_unique<JsonParser>(Records::in_arrays), .layout = std::move(inner_layout)};
}

}  // namespace whichrank::diagnosis
