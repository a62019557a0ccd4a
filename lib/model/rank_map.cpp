#include "lib/model/rank_map.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"

namespace whichrank {
namespace {

constexpr auto kStateNames = std::to_array<std::string_view>({"stuck", "late", "waiting", "idle", "moving", "unknown"});
constexpr std::size_t kMostGroups = 64;
constexpr std::size_t kMostRanges = 8;

}  // namespace

std::string_view to_string(RankGroup::State state) { return kStateNames.at(static_cast<std::size_t>(state)); }

std::string name_of(const RankGroup& group) {
  if (group.ranks.empty()) return std::to_string(group.count) + (group.count == 1 ? " process" : " processes");
  return (group.ranks.size() == 1 ? "rank " : "ranks ") + group.ranks.text(kMostRanges);
}

Json to_json(const RankMap& map) {
  Json list = Json::array();
  for (const RankGroup& group : map) {
    Json& entry = list.emplace_back(Json::object());
    entry["state"] = to_string(group.state);
    entry["ranks"] = group.ranks.encode();
    entry["count"] = group.count;
    if (!group.where.empty()) entry["where"] = group.where;
    if (!group.frames.empty()) entry["frames"] = group.frames;
    if (group.last_heard) entry["last_heard"] = format_time(*group.last_heard);
  }
  return list;
}

RankMap rank_map_from_json(const Json& json) {
  RankMap map;
  for (const Json& entry : json_array(json, {})) {
    const auto* const state = std::ranges::find(kStateNames, json_string(entry, {"state"}));
    if (state == kStateNames.end() || map.size() == kMostGroups) continue;
    map.push_back({.state = static_cast<RankGroup::State>(state - kStateNames.begin()),
                   .ranks = RankSet::parse(json_string(entry, {"ranks"})),
                   .count = static_cast<int>(std::clamp<std::int64_t>(json_int(entry, {"count"}), 0, kMaxRank)),
                   .where = printable(json_string(entry, {"where"})),
                   .last_heard = parse_time(json_string(entry, {"last_heard"}))});
    for (const Json& frame : json_array(entry, {"frames"}))
      map.back().frames.push_back(printable(json_string(frame, {})));
  }
  return map;
}

}  // namespace whichrank
