#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "lib/evidence/decode/envelope.h"
#include "lib/evidence/decode/labels.h"
#include "lib/evidence/decode/wrapping.h"

namespace whichrank::diagnosis {

// Turns one stream's text into the lines that its programs printed.
class LineReader {
 public:
  // The number is that of the line in the file.
  using Sink = std::function<void(const Record&, std::int64_t number)>;

  explicit LineReader(Sink sink) : sink_(std::move(sink)) {}

  // Learns of wrapped lines and of labels from the start of a file, which must still be fed.
  void learn(std::string_view head);

  void feed(std::string_view text);
  void finish();

  // In place of learn() and feed(), for an export, whose lines come one by one.
  void learn_labels(std::string_view head);
  void take_line(std::string_view line, std::int64_t number);
  void take_record(Record record, std::int64_t number);

  std::int64_t lines() const { return lines_; }
  bool cut_a_line() const { return cut_a_line_; }

 private:
  struct Fragments {
    std::string text;
    std::string stamp;
    std::int64_t number = 0;
  };

  void learn_style(const std::vector<std::string_view>& lines);
  void hold(std::string_view text);
  void append(std::string_view text);
  void take_raw(std::string_view line);
  void take_rejoined(std::string_view line, std::int64_t number);
  void flush_wrapped();
  void flush_fragments(Fragments& fragments);
  void emit(Record& record, std::int64_t number, bool may_have_controls);
  void deliver(const Record& record, std::int64_t number);

  Sink sink_;
  Wrapping wrapping_;
  LabelStyle style_ = LabelStyle::none;
  bool awaits_labels_ = false;
  LateLabels late_labels_;
  Unwrapper unwrapper_;

  std::int64_t lines_ = 0;
  bool is_live_ = true;      // only a whole file's head is learned from
  bool is_redrawn_ = false;  // a part of this line has been taken
  bool cut_a_line_ = false;
  bool may_have_controls_ = true;  // escapes or carriage returns: looked for once a chunk, not once a line
  std::string unfinished_;
  std::string wrapped_;
  std::size_t last_piece_ = 0;
  std::int64_t wrapped_number_ = 0;
  std::array<Fragments, 2> fragments_;  // of stdout and stderr
  std::string plain_;
};

}  // namespace whichrank::diagnosis
