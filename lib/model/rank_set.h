#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace whichrank {

// Larger numbers are not taken for ranks, which bounds what a forged digest can make us allocate.
inline constexpr int kMaxRank = (1 << 20) - 1;

// Ranks as evenly spaced runs: the groups of a parallel layout take a few bytes at any size.
class RankSet {
 public:
  RankSet() = default;
  explicit RankSet(std::vector<int> ranks);

  // Reads what encode() and text() write. Anything else gives an empty set.
  static RankSet parse(std::string_view text);

  bool empty() const { return runs_.empty(); }
  int size() const;
  bool contains(int rank) const;
  std::optional<int> at(int index) const;
  std::vector<int> ranks() const;

  std::string encode() const;  // "0-56:8,63"
  // "0-18, 20-63". Past `most_ranges` it ends in "and N more".
  std::string text(std::size_t most_ranges = 32) const;

  bool operator==(const RankSet&) const = default;

 private:
  struct Run {
    int first = 0;
    int last = 0;
    int step = 1;
    int size() const { return (last - first) / step + 1; }
    bool operator==(const Run&) const = default;
  };
  std::vector<Run> runs_;
};

}  // namespace whichrank
