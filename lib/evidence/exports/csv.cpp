// RFC 4180, with the separator that the header uses: spreadsheets also save with semicolons and tabs.

#include <algorithm>

#include "lib/base/text.h"
#include "lib/evidence/exports/syntax.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kCsvSampleBytes = 32 << 10;
constexpr std::size_t kLongestColumnName = 128;

// Removes a row from `text`. False if the row has not ended yet.
bool take_csv_row(std::string_view& text, char separator, bool is_end, std::vector<std::string>& cells) {
  cells.assign(1, {});
  for (std::size_t at = 0;;) {
    const bool is_quoted = text.substr(at).starts_with('"');
    for (bool is_doubled = is_quoted; is_doubled;) {
      const std::size_t mark = std::min(text.find('"', at + 1), text.size());
      cells.back() += text.substr(at + 1, mark - at - 1);
      at = std::min(mark + 1, text.size());
      is_doubled = text.substr(at).starts_with('"');
      if (is_doubled) cells.back() += '"';
    }
    const std::string_view bare =
        Cursor(text.substr(at)).take_while([&](char c) { return c != separator && c != '\n'; });
    at += bare.size();
    const bool ends_row = at == text.size() || text[at] == '\n';
    cells.back() += ends_row && bare.ends_with('\r') ? bare.substr(0, bare.size() - 1) : bare;
    if (ends_row) {
      if (at == text.size() && !is_end) return false;
      text.remove_prefix(std::min(at + 1, text.size()));
      return true;
    }
    cells.emplace_back();
    ++at;
  }
}

struct CsvHeader {
  std::int64_t line = 0;
  char separator = ',';
  ExportRecord columns;
};

std::optional<CsvHeader> as_csv_header(std::string_view line, std::int64_t number) {
  CsvHeader header{.line = number};
  for (const char separator : {';', '\t'}) {
    if (std::ranges::count(line, separator) > std::ranges::count(line, header.separator)) header.separator = separator;
  }
  std::vector<std::string> cells;
  if (line.size() > kCsvSampleBytes || !take_csv_row(line, header.separator, true, cells) || cells.size() < 2)
    return {};
  for (const std::string& cell : cells) {
    const std::string_view name = trim(cell);
    if (name.size() > kLongestColumnName || (!name.empty() && is_digit(name[0])) ||
        name.find_first_of("\"{}:=") != std::string_view::npos)
      return {};
    header.columns.push_back({.name = std::string(name)});
  }
  return header;
}

class CsvParser final : public RecordParser {
 public:
  explicit CsvParser(CsvHeader header) : header_(std::move(header)), record_(header_.columns) {}

  Result<> parse(std::string_view& text, bool is_end, RecordSink& sink) override {
    for (; line_ <= header_.line; ++line_) {
      const std::optional<std::string_view> title = take_whole_line(text, is_end);
      if (!title) return {};
      if (line_ < header_.line) sink.take_line(*title, line_);
    }
    for (std::string_view row = text; !text.empty() && take_csv_row(text, header_.separator, is_end, cells_);
         row = text) {
      row.remove_suffix(text.size());
      take_row(row, sink);
      line_ += std::ranges::count(row, '\n');
    }
    return {};
  }

 private:
  void take_row(std::string_view row, RecordSink& sink) {
    for (std::size_t i = 0; i < record_.size(); ++i) record_[i].value = i < cells_.size() ? std::move(cells_[i]) : "";
    for (std::size_t i = record_.size(); i < cells_.size(); ++i) record_.back().value += header_.separator + cells_[i];
    const bool is_odd = cells_.size() != record_.size();
    if (sink.take_record(record_, line_, is_odd) || !is_odd) return;
    for (std::int64_t number = line_; const auto line = take_whole_line(row, true);) sink.take_line(*line, number++);
  }

  CsvHeader header_;
  ExportRecord record_;
  std::vector<std::string> cells_;
  std::int64_t line_ = 1;
};

}  // namespace

Recognition recognise_csv(std::string_view head, bool is_whole) {
  is_whole = is_whole && head.size() <= kCsvSampleBytes;
  head = head.substr(0, kCsvSampleBytes);
  std::vector<CsvHeader> headers;
  std::string_view rest = head;
  for (std::size_t number = 1; number <= kMostTitleLines + 1; ++number) {
    const std::optional<std::string_view> line = take_whole_line(rest, is_whole);
    std::optional<CsvHeader> header = line ? as_csv_header(*line, static_cast<std::int64_t>(number)) : std::nullopt;
    if (!header) continue;
    ExportLayout named({header->columns});
    if (named.names_text() && named.names_time())
      return {.parser = std::make_unique<CsvParser>(*header), .layout = std::move(named)};
    const auto is_unnamed = [](const ExportField& column) { return column.name.empty(); };
    if (std::none_of(header->columns.begin() + 1, header->columns.end(), is_unnamed)) headers.push_back(*header);
  }
  // Without those names, it is a table only if every row has the header's columns.
  for (const CsvHeader& header : headers) {
    RecordSample sample(CsvParser(header), head, is_whole);
    if (sample.last_other_line > header.line) continue;
    const bool has_rows = !sample.records.empty();
    ExportLayout layout(has_rows ? sample.records : std::vector<ExportRecord>{header.columns});
    if (layout.has_text() && has_rows)
      return {.parser = std::make_unique<CsvParser>(header), .layout = std::move(layout)};
    if ((layout.has_time() || layout.names_text() || sample.records.size() > 1) && !layout.has_prose())
      return {.is_data = true};
  }
  return {};
}

}  // namespace whichrank::diagnosis
