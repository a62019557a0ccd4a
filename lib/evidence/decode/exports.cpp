#include "lib/evidence/decode/exports.h"

#include <algorithm>
#include <cctype>

#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/evidence/decode/envelope.h"
#include "lib/evidence/decode/stamps.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kSampledLines = 200;
constexpr std::size_t kLongestHeader = 16 << 10;

struct Row {
  std::string line;
  std::int64_t number = 0;
};

std::string_view take_line(std::string_view& text) {
  const std::size_t end = std::min(text.find('\n'), text.size());
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(std::min(end + 1, text.size()));
  return line.ends_with('\r') ? line.substr(0, line.size() - 1) : line;
}

Row make_row(std::string_view text, std::string_view stamp, std::string_view pod, std::int64_t number) {
  Json record{{"line", text}, {"timestamp", stamp}};
  if (!pod.empty()) record["pod"] = pod;
  return {.line = dump_json(record), .number = number};
}

// Counts how often time runs forwards and backwards from one line to the next.
class Direction {
 public:
  void see(std::string_view line) {
    Record record = unwrapper_.unwrap(line);
    peel_prefixes(record, LabelStyle::none);
    const std::optional<WallTime> time = parse_stamp(record.stamp);
    if (!time) return;
    if (last_ && *time > *last_) ++forwards_;
    if (last_ && *time < *last_) ++backwards_;
    last_ = time;
  }

  // Two streams of one container step back in time now and then, so one step back proves nothing.
  bool is_newest_first() const { return backwards_ > kMargin * forwards_ + 1; }

 private:
  static constexpr std::size_t kMargin = 4;

  Unwrapper unwrapper_;
  std::optional<WallTime> last_;
  std::size_t forwards_ = 0;
  std::size_t backwards_ = 0;
};

// RFC 4180, with the separator that the header uses: spreadsheets also save with semicolons and tabs.
class CsvReader {
 public:
  explicit CsvReader(std::string_view text) : rest_(text) {
    if (rest_.starts_with("sep=")) {
      take_line(rest_);
      ++line_;
    }
    const std::size_t separator = rest_.substr(0, kLongestHeader).find_first_of(",;\t\n");
    if (separator != std::string_view::npos && rest_[separator] != '\n') separator_ = rest_[separator];
    header_ = next();
    for (std::string& name : header_) {
      std::transform(name.begin(), name.end(), name.begin(), [](unsigned char c) { return std::tolower(c); });
    }
  }

  bool done() const { return rest_.empty(); }
  std::int64_t line() const { return line_; }

  std::vector<std::string> next() {
    std::vector<std::string> cells(1);
    bool quoted = false;
    bool at_start = true;
    for (Cursor cursor(rest_); !cursor.rest().empty(); rest_ = cursor.rest()) {
      const char c = cursor.peek();
      cursor.skip(cursor.rest().substr(0, 1));
      if (c == '\n') ++line_;
      const bool is_doubled_quote = c == '"' && quoted && cursor.skip("\"");
      if (c == '"' && !is_doubled_quote && (quoted || at_start)) {
        quoted = !quoted;
      } else if (c == '\n' && !quoted) {
        rest_ = cursor.rest();
        break;
      } else if (c == separator_ && !quoted) {
        cells.emplace_back();
      } else if (c != '\r' || quoted) {
        cells.back() += c;
      }
      at_start = c == separator_ && !quoted;
    }
    return cells;
  }

  std::vector<std::size_t> text_columns() const {
    return columns({"textpayload", "jsonpayload.message", "line", "log", "message", "@message", "content"});
  }
  std::vector<std::size_t> time_columns() const {
    return columns({"tsns", "timestamp", "@timestamp", "time", "date", "ts", "_time"});
  }
  std::vector<std::size_t> pod_columns() const {
    return columns({"resource.labels.pod_name", "kubernetes.pod_name", "pod", "pod_name", "podname", "k8s_pod_name"});
  }

 private:
  std::vector<std::size_t> columns(std::initializer_list<std::string_view> names) const {
    std::vector<std::size_t> found;
    for (const std::string_view name : names) {
      const auto column = std::find(header_.begin(), header_.end(), name);
      if (column != header_.end()) found.push_back(column - header_.begin());
    }
    return found;
  }

  std::string_view rest_;
  char separator_ = ',';
  std::int64_t line_ = 1;
  std::vector<std::string> header_;
};

std::vector<Row> csv_rows(std::string_view whole) {
  CsvReader reader(whole);
  const std::vector<std::size_t> texts = reader.text_columns();
  const std::vector<std::size_t> times = reader.time_columns();
  const std::vector<std::size_t> pods = reader.pod_columns();
  std::vector<Row> rows;
  while (!reader.done()) {
    const std::int64_t number = reader.line();
    const std::vector<std::string> cells = reader.next();
    const auto first_filled = [&](const std::vector<std::size_t>& columns) -> std::string_view {
      for (const std::size_t column : columns) {
        if (column < cells.size() && !cells[column].empty()) return cells[column];
      }
      return "";
    };
    if (!first_filled(texts).empty())
      rows.push_back(make_row(first_filled(texts), first_filled(times), first_filled(pods), number));
  }
  return rows;
}

Result<std::vector<Row>> json_rows(std::string_view whole) {
  Result<Json> array = parse_json(whole);
  if (!array) return array.error();
  std::vector<Row> rows;
  for (Json& record : *array) {
    if (!record.is_object()) continue;
    if (json_at(record, {"timestamp"}).is_number()) record["timestamp"] = dump_json(record["timestamp"]);
    for (const char* key : {"message", "@message"}) {
      if (!record.contains("line") && record.contains(key)) record["line"] = json_string(record, {key});
    }
    rows.push_back({.line = dump_json(record), .number = std::ssize(rows) + 1});
  }
  return rows;
}

// Grafana puts one or two times before each entry, each followed by a tab. Returns the first.
std::string_view peel_grafana_times(std::string_view& line) {
  constexpr std::size_t kLongestTime = 36;
  std::string_view first;
  for (int times = 0; times < 2; ++times) {
    const std::size_t tab = line.substr(0, kLongestTime).find('\t');
    if (tab == std::string_view::npos || !parse_stamp(line.substr(0, tab))) break;
    if (first.empty()) first = line.substr(0, tab);
    line.remove_prefix(tab + 1);
  }
  return first;
}

std::vector<Row> grafana_rows(std::string_view whole) {
  std::vector<Row> rows;
  for (std::int64_t number = 1; !whole.empty();) {
    const std::int64_t first_number = number++;
    std::string_view first_line = take_line(whole);
    const std::string_view stamp = peel_grafana_times(first_line);
    if (stamp.empty()) continue;  // the heading
    std::string text(first_line);
    for (std::string_view rest = whole; !rest.empty(); whole = rest) {
      std::string_view line = take_line(rest);
      if (!peel_grafana_times(line).empty()) break;
      text.append("\n").append(line);
      ++number;
    }
    rows.push_back(make_row(text, stamp, "", first_number));
  }
  return rows;
}

std::vector<Row> plain_rows(std::string_view whole) {
  std::vector<Row> rows;
  while (!whole.empty()) rows.push_back({.line = std::string(take_line(whole)), .number = std::ssize(rows) + 1});
  return rows;
}

bool is_json_array(std::string_view head) {
  head = trim(head);
  if (!head.starts_with('[') || !trim(head.substr(1)).starts_with('{')) return false;
  const auto has = [&](std::string_view key) { return contains(head, key); };
  return has("\"line\"") || has("\"log\"") || has("Payload\"") || has("message\"");
}

}  // namespace

ExportKind export_kind(std::string_view head) {
  if (is_json_array(head)) return ExportKind::json_array;
  if (head.starts_with("Common labels: ")) return ExportKind::grafana_text;
  const CsvReader csv(head.substr(0, kLongestHeader));
  if (!csv.text_columns().empty() && !csv.time_columns().empty()) return ExportKind::csv;
  Direction direction;
  std::size_t lines = 0;
  std::size_t grafana_lines = 0;
  for (; lines < kSampledLines && !head.empty(); ++lines) {
    std::string_view line = take_line(head);
    direction.see(line);
    if (!peel_grafana_times(line).empty()) ++grafana_lines;
  }
  if (lines > 1 && grafana_lines == lines) return ExportKind::grafana_text;
  return direction.is_newest_first() ? ExportKind::newest_first : ExportKind::none;
}

Result<ExportedLines> read_export(ExportKind kind, std::string_view whole) {
  Result<std::vector<Row>> rows = kind == ExportKind::json_array     ? json_rows(whole)
                                  : kind == ExportKind::csv          ? csv_rows(whole)
                                  : kind == ExportKind::grafana_text ? grafana_rows(whole)
                                                                     : plain_rows(whole);
  if (!rows) return rows.error();
  if (rows->empty()) return Error{"it looks like an export from a log store, but holds no line of a log"};
  Direction direction;
  for (const Row& row : *rows) direction.see(row.line);
  if (direction.is_newest_first()) std::reverse(rows->begin(), rows->end());
  ExportedLines lines;
  for (const Row& row : *rows) {
    lines.text.append(row.line).append("\n");
    lines.numbers.push_back(row.number);
  }
  return lines;
}

}  // namespace whichrank::diagnosis
