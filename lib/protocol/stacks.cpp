#include "lib/protocol/stacks.h"

namespace whichrank::protocol {

Json to_json(const StackQuery& query) {
  Json json = Json::object();
  json["stacks"] = query.with_stacks;
  for (const auto& [pid, thread] : query.ranks) {
    Json& rank = json["ranks"].emplace_back(Json::object());
    rank["pid"] = pid;
    rank["thread"] = static_cast<std::int64_t>(thread);
  }
  return json;
}

StackQuery stack_query_from_json(const Json& json) {
  StackQuery query{.with_stacks = json_bool(json, {"stacks"}, true)};
  for (const Json& rank : json_array(json, {"ranks"})) {
    query.ranks[static_cast<int>(json_int(rank, {"pid"}))] = static_cast<std::uint64_t>(json_int(rank, {"thread"}));
  }
  return query;
}

}  // namespace whichrank::protocol
