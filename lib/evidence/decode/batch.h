#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "lib/evidence/decode/envelope.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {

// Consecutive lines of one pod from one source, side by side so that one pass can search them all.
class Batch {
 public:
  struct Line {
    Line(std::size_t from, std::size_t to, std::int64_t place) : begin(from), end(to), number(place) {}

    std::uint32_t begin = 0;
    std::uint32_t end = 0;
    std::int64_t number = 0;
    std::optional<int> task;
    std::uint8_t stamp_size = 0;
    std::array<char, 35> stamp_text;

    std::string_view stamp() const { return {stamp_text.data(), stamp_size}; }
  };

  void add(const Record& record, std::int64_t number) {
    const std::size_t end = size_ + record.text.size();
    if (end >= text_.size()) text_.resize(2 * end + 1);
    std::copy(record.text.begin(), record.text.end(), text_.data() + size_);
    text_[end] = '\n';
    // Open MPI 5 breaks this message between the rank and its signal.
    if (record.text.starts_with("signal ") && text().ends_with(" exited on\n")) {
      text_[size_ - 1] = ' ';
      lines_.back().end = end;
      size_ = end + 1;
      return;
    }
    Line& line = lines_.emplace_back(size_, end, number);
    size_ = end + 1;
    if (!record.task.empty()) line.task = Cursor(record.task).number();
    line.stamp_size = std::min(record.stamp.size(), line.stamp_text.size());
    record.stamp.copy(line.stamp_text.data(), line.stamp_size);
  }

  void clear() {
    size_ = 0;
    lines_.clear();
  }

  // Small enough to stay in the processor's cache between the copy and the search.
  bool full() const { return size_ >= (48 << 10) || lines_.size() >= 1024; }

  const std::vector<Line>& lines() const { return lines_; }
  std::string_view text() const { return {text_.data(), size_}; }
  std::string_view text(const Line& line) const { return text().substr(line.begin, line.end - line.begin); }

  // The line that holds the byte before `end`, searching from line `first`.
  std::size_t line_before(std::size_t end, std::size_t first) const {
    const auto is_earlier = [&](const Line& line) { return line.end + 1 < end; };
    if (!is_earlier(lines_[first])) return first;
    if (!is_earlier(lines_[first + 1])) return first + 1;
    return std::partition_point(lines_.begin() + static_cast<std::ptrdiff_t>(first), lines_.end(), is_earlier) -
           lines_.begin();
  }

 private:
  std::string text_;
  std::size_t size_ = 0;
  std::vector<Line> lines_;
};

}  // namespace whichrank::diagnosis
