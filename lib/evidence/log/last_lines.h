#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/evidence/decode/batch.h"

namespace whichrank::diagnosis {

// The end of a pod's output so far.
class LastLines {
 public:
  struct Line {
    std::int64_t order = 0;
    std::int64_t number = 0;
    std::string text;
  };

  // `order` is that of the batch's first line.
  void take(const Batch& batch, std::int64_t order) {
    const std::size_t size = batch.lines().size();
    for (std::size_t i = size - std::min(size, kMost); i < size; ++i) {
      const Batch::Line& line = batch.lines()[i];
      if (lines_.size() < kMost) {
        lines_.emplace_back();
      } else {
        oldest_ = (oldest_ + 1) % kMost;
      }
      Line& kept = lines_[(oldest_ + lines_.size() - 1) % lines_.size()];
      kept.order = order + static_cast<std::int64_t>(i);
      kept.number = line.number;
      kept.text = start_of(batch.text(line));
    }
  }

  // A rule has said what this line means.
  void explain(std::int64_t order) { explained_[order % kMost] = order; }
  bool is_explained(const Line& line) const { return explained_[line.order % kMost] == line.order; }

  // At most `count`, oldest first.
  std::vector<const Line*> last(std::size_t count) const {
    std::vector<const Line*> lines;
    for (std::size_t i = lines_.size() - std::min(count, lines_.size()); i < lines_.size(); ++i)
      lines.push_back(&lines_[(oldest_ + i) % lines_.size()]);
    return lines;
  }

 private:
  static constexpr std::size_t kMost = 24;
  static constexpr std::size_t kLongest = 400;

  // A long line is cut between words, because half a secret is not recognised.
  static std::string_view start_of(std::string_view line) {
    if (line.size() <= kLongest) return line;
    const std::size_t space = line.rfind(' ', kLongest);
    return line.substr(0, space != std::string_view::npos && space > kLongest / 2 ? space : 4 * kLongest);
  }

  std::vector<Line> lines_;  // a ring
  std::size_t oldest_ = 0;
  std::array<std::optional<std::int64_t>, kMost> explained_;
};

}  // namespace whichrank::diagnosis
