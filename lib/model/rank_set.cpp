#include "lib/model/rank_set.h"

#include <algorithm>

#include "lib/base/text.h"

namespace whichrank {

RankSet::RankSet(std::vector<int> ranks) {
  std::erase_if(ranks, [](int rank) { return rank < 0 || rank > kMaxRank; });
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  for (std::size_t i = 0; i < ranks.size();) {
    const int step = i + 1 < ranks.size() ? ranks[i + 1] - ranks[i] : 1;
    std::size_t end = i + 1;
    while (end < ranks.size() && ranks[end] - ranks[end - 1] == step) ++end;
    if (step != 1 && end - i < 3) end = i + 1;
    runs_.push_back({ranks[i], ranks[end - 1], end - i == 1 ? 1 : step});
    i = end;
  }
}

RankSet RankSet::parse(std::string_view text) {
  RankSet set;
  for (const std::string& piece : split(text, ',')) {
    const std::string_view range = std::string_view(piece).substr(0, piece.find(':'));
    const std::size_t dash = range.find('-');
    const auto first = parse_int(range.substr(0, dash));
    const auto last = dash == std::string_view::npos ? first : parse_int(range.substr(dash + 1));
    const auto step = range.size() == piece.size() ? 1 : parse_int(piece.substr(range.size() + 1));
    if (!first || !last || !step || *last < *first || *last > kMaxRank || *step < 1 || *step > kMaxRank) return {};
    if ((*last - *first) % *step != 0 || (!set.empty() && *first <= set.runs_.back().last)) return {};
    set.runs_.push_back({static_cast<int>(*first), static_cast<int>(*last), static_cast<int>(*step)});
  }
  return set;
}

int RankSet::size() const {
  int size = 0;
  for (const Run& run : runs_) size += run.size();
  return size;
}

bool RankSet::contains(int rank) const {
  const auto run = std::partition_point(runs_.begin(), runs_.end(), [&](const Run& r) { return r.last < rank; });
  return run != runs_.end() && run->first <= rank && (rank - run->first) % run->step == 0;
}

std::optional<int> RankSet::at(int index) const {
  if (index < 0) return std::nullopt;
  for (const Run& run : runs_) {
    if (index < run.size()) return run.first + index * run.step;
    index -= run.size();
  }
  return std::nullopt;
}

std::vector<int> RankSet::ranks() const {
  std::vector<int> ranks;
  ranks.reserve(size());
  for (const Run& run : runs_) {
    for (int rank = run.first; rank <= run.last; rank += run.step) ranks.push_back(rank);
  }
  return ranks;
}

std::string RankSet::encode() const {
  std::string text;
  for (const Run& run : runs_) {
    text += (text.empty() ? "" : ",") + std::to_string(run.first);
    if (run.last != run.first) text += "-" + std::to_string(run.last);
    if (run.step != 1) text += ":" + std::to_string(run.step);
  }
  return text;
}

std::string RankSet::text(std::size_t most_ranges) const {
  const std::vector<int> all = ranks();
  std::vector<std::string> ranges;
  std::size_t i = 0;
  while (i < all.size() && ranges.size() < most_ranges) {
    std::size_t end = i + 1;
    while (end < all.size() && all[end] == all[end - 1] + 1) ++end;
    if (end - i == 2) end = i + 1;
    ranges.push_back(std::to_string(all[i]) + (end - i > 1 ? "-" + std::to_string(all[end - 1]) : ""));
    i = end;
  }
  return join(ranges, ", ") + (i < all.size() ? " and " + std::to_string(all.size() - i) + " more" : "");
}

}  // namespace whichrank
