#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "lib/evidence/exports/layout.h"

// The syntaxes in which log stores write their records.
namespace whichrank::diagnosis {

inline constexpr std::size_t kMostTitleLines = 10;  // above an export: a title, a comment or a Markdown fence

class RecordSink {
 public:
  virtual ~RecordSink() = default;
  // Returns whether the record holds a line of a log, with a time if `needs_time`.
  virtual bool take_record(const ExportRecord& record, std::int64_t number, bool needs_time) = 0;
  // A line that is part of no record.
  virtual void take_line(std::string_view line, std::int64_t number) = 0;
};

class RecordParser {
 public:
  virtual ~RecordParser() = default;
  // Removes the whole records from the start of `text`.
  virtual Result<> parse(std::string_view& text, bool is_end, RecordSink& sink) = 0;
};

// The first records of a file, as a parser finds them.
class RecordSample final : public RecordSink {
 public:
  RecordSample(RecordParser&& parser, std::string_view head, bool is_whole);

  bool take_record(const ExportRecord& record, std::int64_t number, bool needs_time) override;
  void take_line(std::string_view line, std::int64_t number) override;

  std::vector<ExportRecord> records;
  std::size_t other_lines = 0;  // that are neither blank nor a fence
  std::int64_t last_other_line = 0;
  bool is_valid = true;
};

// What the start of a file shows.
struct Recognition {
  std::unique_ptr<RecordParser> parser;  // null for a log that is read from the top
  std::optional<ExportLayout> layout;
  bool has_mac_lines = false;  // they end in a carriage return alone, as some spreadsheets save them
  bool is_data = false;        // records in which no field is a log's text, such as a table of metrics
};

Recognition recognise_json(std::string_view head, bool is_whole);
Recognition recognise_yaml(std::string_view head, bool is_whole);
Recognition recognise_csv(std::string_view head, bool is_whole);
Recognition recognise_stamped_lines(std::string_view head);

// Removes a line from `text`. Empty if the line has not ended yet.
inline std::optional<std::string_view> take_whole_line(std::string_view& text, bool is_end) {
  const std::size_t end = text.find('\n');
  if (text.empty() || (end == std::string_view::npos && !is_end)) return std::nullopt;
  const std::string_view line = text.substr(0, end);
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line.ends_with('\r') ? line.substr(0, line.size() - 1) : line;
}

}  // namespace whichrank::diagnosis
