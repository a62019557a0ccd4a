#pragma once

#include "lib/evidence/decode/line_reader.h"
#include "lib/evidence/exports/syntax.h"

namespace whichrank::diagnosis {

// From the first bytes of a file: whether it is what a log store's "download" button gives.
Recognition recognise_export(std::string_view head, bool is_whole);

// The collector's stamp, or else the date and time that the line begins with.
std::optional<WallTime> time_of_line(std::string_view line, Unwrapper& unwrapper);

// Reads an export of any size in bounded memory.
class Export final : private RecordSink {
 public:
  Export(Recognition recognition, OpenBlockStore open_store)
      : parser_(std::move(recognition.parser)),
        layout_(std::move(recognition.layout)),
        has_mac_lines_(recognition.has_mac_lines),
        rows_(std::move(open_store)) {}

  void feed(std::string_view text);

  // Gives `reader` the lines, oldest first. After an error it has had those that could be read and ordered.
  Result<> finish(LineReader& reader);

  bool has_lines() const { return has_lines_; }
  const RowStore& rows() const { return rows_; }

 private:
  bool take_record(const ExportRecord& record, std::int64_t number, bool needs_time) override;
  void take_line(std::string_view line, std::int64_t number) override;
  void parse(bool is_end);
  void store(const ExportRow& row);

  std::unique_ptr<RecordParser> parser_;
  std::optional<ExportLayout> layout_;
  bool has_mac_lines_;
  std::string unparsed_;
  std::size_t parse_at_size_ = 0;
  Unwrapper unwrapper_;
  RowStore rows_;
  std::size_t loose_lines_ = 0;
  bool has_lines_ = false;
  std::optional<Error> problem_;
};

}  // namespace whichrank::diagnosis
