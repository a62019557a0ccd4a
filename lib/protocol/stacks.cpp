#include "lib/protocol/stacks.h"

namespace whichrank::protocol {
namespace {

void write_still_for(std::optional<Seconds> still_for, Json& json) {
  if (still_for) json["still_ms"] = static_cast<std::int64_t>(*still_for / 1ms);
}

std::optional<Seconds> still_for_in(const Json& json) {
  if (!json_at(json, {"still_ms"}).is_number()) return std::nullopt;
  return Seconds(1ms) * json_int(json, {"still_ms"});
}

}  // namespace

Json to_json(const StackQuery& query) {
  Json json = Json::object();
  json["stacks"] = query.with_stacks;
  json["threads"] = query.with_threads;
  json["totals"] = query.with_totals;
  write_still_for(query.still_for, json);
  for (const auto& [pid, wanted] : query.ranks) {
    Json& rank = json["ranks"].emplace_back(Json::object());
    rank["pid"] = pid;
    rank["thread"] = static_cast<std::int64_t>(wanted.caller);
    rank["mask"] = static_cast<std::int64_t>(wanted.mask_address);
    rank["skipped"] = wanted.is_skipped;
    if (wanted.stuck_key) rank["stuck"] = *wanted.stuck_key;
    write_still_for(wanted.still_for, rank);
  }
  return json;
}

StackQuery stack_query_from_json(const Json& json) {
  StackQuery query{.with_stacks = json_bool(json, {"stacks"}, true),
                   .with_threads = json_bool(json, {"threads"}),
                   .with_totals = json_bool(json, {"totals"}),
                   .still_for = still_for_in(json)};
  for (const Json& rank : json_array(json, {"ranks"})) {
    StackQuery::Rank& wanted = query.ranks[static_cast<int>(json_int(rank, {"pid"}))];
    wanted = {.caller = static_cast<std::uint64_t>(json_int(rank, {"thread"})),
              .mask_address = static_cast<std::uint64_t>(json_int(rank, {"mask"})),
              .is_skipped = json_bool(rank, {"skipped"})};
    if (json_at(rank, {"stuck"}).is_string()) wanted.stuck_key = json_string(rank, {"stuck"});
    wanted.still_for = still_for_in(rank);
  }
  return query;
}

}  // namespace whichrank::protocol
