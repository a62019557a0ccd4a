#include "lib/evidence/exports/export.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/evidence/decode/stamps.h"
#include "lib/evidence/limits.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kFewestLinesOfALog = 4;  // fewer, beside no record, are the title of an empty export

bool is_padding(std::string_view line) { return trim(line).empty() || line.starts_with("```"); }

}  // namespace

RecordSample::RecordSample(RecordParser&& parser, std::string_view head, bool is_whole) {
  is_valid = static_cast<bool>(std::move(parser).parse(head, is_whole, *this));
}

bool RecordSample::take_record(const ExportRecord& record, std::int64_t, bool needs_time) {
  constexpr std::size_t kMostSampledRecords = 64;
  if (!needs_time && records.size() < kMostSampledRecords) records.push_back(record);
  return !needs_time;
}

void RecordSample::take_line(std::string_view line, std::int64_t number) {
  if (is_padding(line)) return;
  ++other_lines;
  last_other_line = number;
}

Recognition recognise_export(std::string_view head, bool is_whole) {
  std::string converted(contains(head, "\n") ? "" : head);
  std::ranges::replace(converted, '\r', '\n');
  for (const auto recognise : {recognise_json, recognise_yaml, recognise_csv}) {
    Recognition found = recognise(converted.empty() ? head : converted, is_whole);
    found.has_mac_lines = contains(converted, "\n");
    if (found.parser || found.is_data) return found;
  }
  return recognise_stamped_lines(head);
}

std::optional<WallTime> time_of_line(std::string_view line, Unwrapper& unwrapper) {
  Record record = unwrapper.unwrap(line);
  peel_prefixes(record, LabelStyle::none);
  const bool starts_with_date = record.stamp.empty() && record.text.size() > 4 && record.text[4] == '-';
  return parse_stamp(starts_with_date ? record.text : record.stamp);
}

void Export::feed(std::string_view text) {
  if (problem_) return;
  unparsed_ += text;
  if (has_mac_lines_) std::replace(unparsed_.end() - std::ssize(text), unparsed_.end(), '\r', '\n');
  if (unparsed_.size() >= parse_at_size_) parse(false);
}

void Export::parse(bool is_end) {
  std::string_view rest = unparsed_;
  if (const Result<> parsed = parser_->parse(rest, is_end, *this); !parsed) problem_ = parsed.error();
  unparsed_.erase(0, unparsed_.size() - rest.size());
  if (unparsed_.size() > kMaxReport)
    problem_ = Error{"one of its records is larger than " + std::to_string(kMaxReport >> 20) + " MiB"};
  // A long record is scanned again only when twice as much of it has come.
  parse_at_size_ = std::min(2 * unparsed_.size(), kMaxReport);
}

void Export::store(const ExportRow& row) {
  if (problem_) return;
  if (const Result<> added = rows_.add(row); !added) problem_ = added.error();
}

bool Export::take_record(const ExportRecord& record, std::int64_t number, bool needs_time) {
  if (!layout_) return false;
  ExportRow row = layout_->row_of(record);
  if (row.text.empty() || (needs_time && !is_a_time(row.time))) return false;
  row.number = number;
  has_lines_ = true;
  store(row);
  return true;
}

// Titles and the like are read too, in case they are part of a log.
void Export::take_line(std::string_view line, std::int64_t number) {
  if (is_padding(line)) return;
  const std::optional<WallTime> time = time_of_line(line, unwrapper_);
  has_lines_ = has_lines_ || !layout_ || ++loose_lines_ > kFewestLinesOfALog;
  store({.text = std::string(line), .time = {time, time}, .number = number, .is_line = true});
}

Result<> Export::finish(LineReader& reader) {
  if (!problem_) parse(true);
  if (const Result<> ordered = rows_.check_order(); !ordered) return ordered.error();
  std::string head;
  Result<> replayed = rows_.replay([&](const ExportRow& row, std::optional<WallTime>) {
    head.append(row.text).append(row.text.ends_with('\n') ? "" : "\n");
    return head.size() < kHeadSize;
  });
  reader.learn_labels(head);
  if (replayed) {
    replayed = rows_.replay([&](const ExportRow& row, std::optional<WallTime> time) {
      if (row.is_line) {
        reader.take_line(row.text, row.number);
      } else {
        const std::string stamp = time ? format_time(*time, true) : "";
        reader.take_record({.text = row.text, .stamp = stamp, .pod = row.pod, .host = row.host}, row.number);
      }
      return true;
    });
  }
  return problem_ ? *problem_ : replayed;
}

}  // namespace whichrank::diagnosis
