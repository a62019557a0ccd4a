#include "lib/evidence/decode/envelope.h"

#include <algorithm>

#include "lib/base/json.h"
#include "lib/evidence/decode/stamps.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kMaxName = 253;

bool is_pod_character(char c) { return is_lower(c) || is_digit(c) || c == '-' || c == '.'; }

bool peel_stamp(Record& record) {
  const std::size_t size = stamp_size(record.text);
  if (size == 0) return false;
  record.stamp = record.text.substr(0, size);
  record.text.remove_prefix(std::min(size + 1, record.text.size()));
  const std::string_view rest = record.text;
  const bool is_stderr = rest.starts_with("stderr ");
  if (rest.size() >= 8 && (is_stderr || rest.starts_with("stdout ")) && (rest[7] == 'F' || rest[7] == 'P') &&
      (rest.size() == 8 || rest[8] == ' ')) {
    record.partial = rest[7] == 'P';
    record.from_stderr = is_stderr;
    record.text.remove_prefix(std::min<std::size_t>(9, rest.size()));
  }
  return true;
}

// "[pod/NAME/CONTAINER] " from kubectl, and "[1,RANK]<stderr>:" from mpirun.
bool peel_bracket(Record& record) {
  Cursor cursor(record.text);
  if (!cursor.skip("[")) return false;
  if (cursor.skip("pod/")) {
    const std::string_view pod = cursor.take_while(is_pod_character);
    if (!cursor.skip("/") || cursor.take_while(is_pod_character).empty() || !cursor.skip("]")) return false;
    record.pod = pod.substr(0, kMaxName);
  } else {
    if (!cursor.number_then(",")) return false;
    const std::string_view task = cursor.take_while(is_digit);
    if (task.empty() || task.size() > 7 || !(cursor.skip("]<stdout>:") || cursor.skip("]<stderr>:"))) return false;
    record.task = task;
  }
  if (!record.pod.empty()) cursor.skip(" ");
  record.text = cursor.rest();
  return true;
}

bool peel_stern(Record& record, bool with_namespace) {
  Cursor cursor(record.text);
  if (with_namespace && (cursor.take_while(is_pod_character).empty() || !cursor.skip(" "))) return false;
  const std::string_view pod = cursor.take_while(is_pod_character);
  if (!record.pod.empty() || !contains(pod, "-") || !is_lower(pod[0]) || !cursor.skip(" ")) return false;
  if (!is_lower(cursor.peek())) return false;
  cursor.take_while(is_pod_character);
  if (!cursor.skip(" ") && !cursor.rest().empty()) return false;
  record.pod = pod.substr(0, kMaxName);
  record.text = cursor.rest();
  return true;
}

// "LABEL: ", which some launchers write twice.
bool peel_label(Record& record, LabelStyle style) {
  Cursor cursor(record.text);
  const bool is_task = style == LabelStyle::srun;
  if (is_task) cursor.skip_spaces();
  const std::string_view label = is_task ? cursor.take_while(is_digit) : cursor.take_while(is_host_character);
  std::string_view& field = is_task ? record.task : record.host;
  if (label.empty() || label.size() > (is_task ? 7 : kMaxName) || (!field.empty() && field != label)) return false;
  if (!cursor.skip(":") || (!cursor.skip(" ") && !cursor.rest().empty())) return false;
  if (!is_task && (std::none_of(label.begin(), label.end(), is_digit) && !contains(label, "-"))) return false;
  field = label;
  record.text = cursor.rest();
  return true;
}

bool peel_styled(Record& record, LabelStyle style) {
  switch (style) {
    case LabelStyle::none:
      return false;
    case LabelStyle::stern:
    case LabelStyle::stern_with_namespace:
      return peel_stern(record, style == LabelStyle::stern_with_namespace);
    default:
      return peel_label(record, style);
  }
}

// Docker's own spelling of a line that needed no escapes, which is most lines.
bool unwrap_plain_docker(std::string_view line, Record& record) {
  Cursor cursor(line);
  if (!cursor.skip(R"({"log":")")) return false;
  const std::string_view text = cursor.rest().substr(0, cursor.rest().find('\\'));
  if (contains(text, "\"")) return false;
  cursor = Cursor(cursor.rest().substr(text.size()));
  if (!cursor.skip(R"(\n","stream":"std)")) return false;
  const bool is_stderr = cursor.skip("err");
  if ((!is_stderr && !cursor.skip("out")) || !cursor.skip(R"(","time":")")) return false;
  const std::size_t quote = cursor.rest().find('"');
  if (quote == std::string_view::npos || cursor.rest().substr(quote) != "\"}") return false;
  record = {.text = text, .stamp = cursor.rest().substr(0, quote), .from_stderr = is_stderr};
  return true;
}

const std::string* first_string(const Json& json, std::initializer_list<JsonPath> paths) {
  for (const JsonPath path : paths) {
    if (const Json& value = json_at(json, path); value.is_string()) return &value.get_ref<const std::string&>();
  }
  return nullptr;
}

}  // namespace

Record Unwrapper::unwrap(std::string_view line) {
  Record record{.text = line};
  if (line.starts_with('{')) {
    if (!unwrap_plain_docker(line, record)) unwrap_json(line, record);
  } else {
    peel_stamp(record);
  }
  return record;
}

bool Unwrapper::unwrap_json(std::string_view line, Record& record) {
  const auto has = [&](std::string_view key) { return contains(line, key); };
  if (!has("\"log\"") && !has("\"line\"") && !has("Payload\"") && !has("\"message\"")) return false;
  const Result<Json> json = parse_json(line);
  if (!json) return false;
  const std::string* pod = first_string(*json, {{"resource", "labels", "pod_name"},
                                                {"labels", "pod"},
                                                {"labels", "pod_name"},
                                                {"labels", "k8s_pod_name"},
                                                {"fields", "pod"},
                                                {"kubernetes", "pod_name"},
                                                {"kubernetes", "pod", "name"},
                                                {"podName"},
                                                {"pod"}});
  const std::string* text = first_string(*json, {{"log"}, {"line"}, {"textPayload"}, {"jsonPayload", "message"}});
  // A program's own JSON has "message" too, and keeps its traceback in another field.
  if (text == nullptr && pod != nullptr) text = first_string(*json, {{"message"}});
  if (text == nullptr) return false;
  const std::string* stamp = first_string(*json, {{"time"}, {"timestamp"}, {"@timestamp"}, {"ts"}, {"date"}});
  text_ = *text;
  stamp_ = stamp != nullptr ? *stamp : "";
  pod_ = pod != nullptr ? pod->substr(0, kMaxName) : "";
  const std::string stream = json_string(*json, {"stream"});
  record = {.text = text_, .stamp = stamp_, .pod = pod_, .from_stderr = stream == "stderr", .decoded = true};
  if (record.text.ends_with('\n')) {
    record.text.remove_suffix(1);
  } else {
    record.partial = pod == nullptr && !stream.empty() && json->contains("log");
  }
  return true;
}

void peel_prefixes(Record& record, LabelStyle style) {
  while (peel_stamp(record) || peel_bracket(record) || peel_styled(record, style)) {
  }
}

void strip_escapes(std::string_view text, std::string& out) {
  out.clear();
  for (std::size_t escape = 0; (escape = text.find('\x1b')) != std::string_view::npos;) {
    out += text.substr(0, escape);
    Cursor cursor(text.substr(escape + 1));
    if (cursor.skip("[")) {
      cursor.take_while([](char c) { return c >= 0x20 && c < 0x40; });
      cursor.skip(cursor.rest().substr(0, 1));
    } else {
      cursor.skip("(B");
    }
    text = cursor.rest();
  }
  out += text;
}

}  // namespace whichrank::diagnosis
