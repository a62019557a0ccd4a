// Reduces one rank's flight-recorder dump to where that rank stands in each of its process groups.

#include <algorithm>
#include <map>

#include "lib/evidence/reports/dump_value.h"
#include "lib/evidence/reports/report.h"
#include "lib/evidence/user_code.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

using namespace std::string_view_literals;
using Value = DumpValue::Value;

constexpr std::size_t kMostGroups = 32;
constexpr std::size_t kGroupsWithHistory = 2;
constexpr std::size_t kHistory = 6;
constexpr std::size_t kLongestName = 64;

std::string name_of(Value value) { return printable(value.text().substr(0, kLongestName)); }

// "nccl:all_reduce" gives "all_reduce".
std::string_view without_backend(Value profiling_name) {
  const std::string_view name = profiling_name.text().substr(0, 80);
  return name.substr(name.find(':') + 1);
}

bool is_transfer(std::string_view name, Value is_p2p) {
  return is_p2p.integer() == 1 || name.starts_with("send") || name.starts_with("recv");
}

std::int64_t count_of(Value value) { return std::clamp<std::int64_t>(value.integer().value_or(0), 0, 1LL << 40); }

class DumpReader {
 public:
  explicit DumpReader(const DumpValue& dump) : dump_(dump) {
    const auto configs = dump.items(dump.field(dump.root(), "pg_config"));
    for (std::size_t i = 0; i + 1 < configs.size(); i += 2) configs_[name_of(configs[i])] = configs[i + 1];
    entries_ = dump.items(dump.field(dump.root(), "entries"));
    for (std::size_t i = 0; i < entries_.size(); ++i) read_entry(i);
    read_counters();
  }

  Digest digest(int rank, const std::string& source) const {
    std::vector<std::pair<const std::string*, const Group*>> order;
    order.reserve(groups_.size());
    for (const auto& [name, group] : groups_) order.emplace_back(&name, &group);
    std::stable_sort(order.begin(), order.end(),
                     [](const auto& a, const auto& b) { return a.second->key() < b.second->key(); });
    order.resize(std::min(order.size(), kMostGroups));

    Digest digest;
    FlightRecord& trace = digest.traces.emplace_back(FlightRecord{.rank = rank, .source = source});
    for (const auto& [name, group] : order) {
      const ProcessGroup config = config_of(*name);
      if (const auto last = config.members.at(config.members.size() - 1)) {
        digest.world_size = std::max(digest.world_size.value_or(0), std::min(*last + 1, kMaxRank));
      }
      if (config.members.size() == 1) continue;
      GroupProgress progress{*name, group->enqueued, group->completed, group->last_entry.has_value()};
      if (const auto pending = group->oldest_pending()) {
        progress.pending = operation(entries_[*pending], config.members);
        digest.groups[*name] = config;
        if (trace.code.empty()) trace.code = place_of(*pending);
      }
      if (trace.groups.size() < kGroupsWithHistory) {
        for (const std::size_t index : group->history) progress.recent.push_back(operation(entries_[index], {}));
      }
      trace.groups.push_back(std::move(progress));
    }
    if (entries_.empty()) return digest;
    if (trace.code.empty()) trace.code = place_of(entries_.size() - 1);
    if (dump_.field(entries_.front(), "record_id").integer() == 0) trace.began = created(entries_.front());
    trace.newest = created(entries_.back());
    return digest;
  }

 private:
  struct Group {
    std::int64_t enqueued = 0;
    std::int64_t completed = 0;
    std::optional<std::size_t> last_entry;
    std::optional<std::size_t> pending_collective;
    std::optional<std::size_t> pending_transfer;
    std::vector<std::size_t> history;

    std::optional<std::size_t> oldest_pending() const {
      if (!pending_collective || !pending_transfer) return pending_collective ? pending_collective : pending_transfer;
      return std::min(pending_collective, pending_transfer);
    }

    // Waiting longest first, then used last.
    std::pair<int, std::int64_t> key() const {
      if (const auto pending = oldest_pending()) return {0, *pending};
      return {last_entry ? 1 : 2, -static_cast<std::int64_t>(last_entry.value_or(0))};
    }
  };

  std::int64_t sequence(Value entry, const char* key) const {
    const Value number = dump_.field(entry, key);
    return count_of(number.kind == Value::Kind::none ? dump_.field(entry, "seq_id") : number);
  }

  // The fields that are read from every entry, found in one pass.
  struct Entry {
    Value process_group;
    Value pg_id;
    Value state;
    Value profiling_name;
    Value retired;
    Value is_p2p;
    Value collective_seq_id;
    Value seq_id;
  };

  Entry fields_of(Value dictionary) const {
    Entry entry;
    if (dictionary.kind != Value::Kind::dictionary) return entry;
    const auto pairs = dump_.items(dictionary, 2 * DumpValue::kMostKeys);
    for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) {
      const std::string_view key = pairs[i].text();
      const Value value = pairs[i + 1];
      if (key == "process_group"sv) entry.process_group = value;
      if (key == "pg_id"sv) entry.pg_id = value;
      if (key == "state"sv) entry.state = value;
      if (key == "profiling_name"sv) entry.profiling_name = value;
      if (key == "retired"sv) entry.retired = value;
      if (key == "is_p2p"sv) entry.is_p2p = value;
      if (key == "collective_seq_id"sv) entry.collective_seq_id = value;
      if (key == "seq_id"sv) entry.seq_id = value;
    }
    return entry;
  }

  // Null once there are too many groups.
  std::pair<const std::string, Group>* group_named(Value name) {
    constexpr std::size_t kMostKnownGroups = 4096;
    const std::string_view raw = name.text().substr(0, kLongestName);
    if (const auto known = by_raw_name_.find(raw); known != by_raw_name_.end()) return known->second;
    if (by_raw_name_.size() >= kMostKnownGroups) return nullptr;
    return by_raw_name_[raw] = &*groups_.try_emplace(name_of(name)).first;
  }

  void read_entry(std::size_t index) {
    const Entry entry = fields_of(entries_[index]);
    const auto names = dump_.items(entry.process_group);
    auto* const named = names.empty() ? nullptr : group_named(names[0]);
    if (named == nullptr) return;
    Group& group = named->second;
    if (const auto id = entry.pg_id.integer()) names_by_id_[*id] = named->first;
    group.last_entry = index;
    // Gloo has no events to poll, so its entries are retired without ever being marked completed.
    const bool retired_by_gloo = entry.profiling_name.text().starts_with("gloo:") && entry.retired.integer() == 1;
    const bool done = entry.state.text() == "completed" || retired_by_gloo;
    const bool has_sequence = entry.collective_seq_id.kind != Value::Kind::none;
    const std::int64_t collectives = count_of(has_sequence ? entry.collective_seq_id : entry.seq_id);
    group.enqueued = std::max(group.enqueued, collectives);
    const std::string_view name = without_backend(entry.profiling_name);
    if (name == "coalesced") {
      // The parts of a batch stay "scheduled" for ever; this entry speaks for them.
      if (done) group.pending_transfer = group.pending_collective = std::nullopt;
    } else if (is_transfer(name, entry.is_p2p)) {
      if (!done && !group.pending_transfer) group.pending_transfer = index;
    } else if (done) {
      group.pending_collective.reset();
      if (group.history.size() == kHistory) group.history.erase(group.history.begin());
      group.history.push_back(index);
    } else if (!group.pending_collective) {
      group.pending_collective = index;
      group.completed = collectives - 1;
    }
    if (!group.pending_collective) group.completed = group.enqueued;
  }

  // Counters go by an id that only entries translate. Ids and names are both given in order of creation, though.
  void read_counters() {
    std::map<std::int64_t, Value> counters;
    const auto statuses = dump_.items(dump_.field(dump_.root(), "pg_status"));
    for (std::size_t i = 0; i + 1 < statuses.size(); i += 2)
      counters[statuses[i].integer().value_or(-1)] = statuses[i + 1];
    std::map<std::int64_t, std::string> names;
    for (const auto& [name, config] : configs_) {
      if (const auto number = parse_int(name)) names[*number] = name;
    }
    if (names.size() != counters.size()) return;
    std::vector<std::pair<std::string, Value>> paired;
    auto name = names.begin();
    for (const auto& [id, counter] : counters) {
      if (const auto known = names_by_id_.find(id); known != names_by_id_.end() && known->second != name->second)
        return;
      paired.emplace_back(name++->second, counter);
    }
    for (const auto& [group_name, counter] : paired) {
      groups_.try_emplace(group_name, Group{count_of(dump_.field(counter, "last_enqueued_collective")),
                                            count_of(dump_.field(counter, "last_completed_collective"))});
    }
  }

  ProcessGroup config_of(const std::string& name) const {
    const auto config = configs_.find(name);
    if (config == configs_.end()) return {};
    const Value listed = dump_.field(config->second, "ranks");
    std::vector<int> ranks;
    for (const Value rank : dump_.items(listed))
      ranks.push_back(static_cast<int>(std::min<std::int64_t>(count_of(rank), kMaxRank)));
    for (Cursor cursor(listed.text().substr(0, 8 << 20)); !cursor.rest().empty();) {
      cursor.take_while([](char c) { return !is_digit(c); });
      if (const auto rank = cursor.number()) ranks.push_back(*rank);
    }
    const std::string description = name_of(dump_.field(config->second, "desc"));
    return {description == "undefined" ? "" : description, RankSet(std::move(ranks))};
  }

  Operation operation(Value entry, const RankSet& members) const {
    const std::string_view full_name = without_backend(dump_.field(entry, "profiling_name"));
    Cursor cursor(full_name);
    cursor.skip("_");
    std::string_view name = cursor.take_while([](char c) { return is_letter(c) || c == '_'; });
    if (name.ends_with("_base")) name.remove_suffix(5);
    if (is_transfer(full_name, dump_.field(entry, "is_p2p"))) {
      // "send 1->2" and "recv 1<-2" both end in the peer's rank within the group.
      cursor.take_while([](char c) { return c != '>' && c != '<'; });
      cursor.take_while([](char c) { return !is_digit(c); });
      const int peer = members.at(cursor.number().value_or(-1)).value_or(-1);
      return {sequence(entry, "p2p_seq_id"), std::string(name), "", peer};
    }
    const bool even = name == "all_reduce" || name == "broadcast" || name == "reduce" || name == "all_gather" ||
                      name == "reduce_scatter";
    return {sequence(entry, "collective_seq_id"), std::string(name), even ? shape(entry) : ""};
  }

  std::string shape(Value entry) const {
    constexpr std::size_t kMostDimensions = 64;
    const auto tensors = dump_.items(dump_.field(entry, "input_sizes"));
    if (tensors.size() != 1) return "";
    std::uint64_t elements = 1;
    for (const Value size : dump_.items(tensors[0], kMostDimensions)) elements *= count_of(size);
    const auto types = dump_.items(dump_.field(entry, "input_dtypes"));
    return std::to_string(elements) + (types.empty() ? "" : " " + name_of(types[0]));
  }

  // Autograd's thread, which reduces DDP's gradients, has no Python frames. The last call that had some stands in.
  std::string place_of(std::size_t index) const {
    std::string code = user_code(entries_[index]);
    if (!code.empty() || !dump_.field(entries_[index], "thread_name").text().starts_with("pt_autograd")) return code;
    while (code.empty() && index > 0) code = user_code(entries_[--index]);
    return code.empty() ? "backward()" : "backward(), after " + code;
  }

  // The innermost frame that is the user's, or else the innermost outside PyTorch.
  std::string user_code(Value entry) const {
    constexpr std::size_t kMostFrames = 256;
    const auto frames = dump_.items(dump_.field(entry, "frames"), kMostFrames);
    for (const bool strict : {true, false}) {
      for (const Value frame : frames) {
        const std::string_view file = dump_.field(frame, "filename").text().substr(0, 4096);
        if (!file.ends_with(".py") || (strict ? is_library_code(file) : contains(file, "/torch/"))) continue;
        return code_place(file, std::to_string(count_of(dump_.field(frame, "line"))),
                          dump_.field(frame, "name").text());
      }
    }
    return "";
  }

  std::optional<WallTime> created(Value entry) const {
    const auto nanoseconds = dump_.field(entry, "time_created_ns").integer();
    return nanoseconds ? std::optional(from_unix_seconds(static_cast<double>(*nanoseconds) / 1e9)) : std::nullopt;
  }

  const DumpValue& dump_;
  DumpValue::Items entries_;
  std::map<std::string, Value> configs_;
  std::map<std::string, Group> groups_;
  std::map<std::string_view, std::pair<const std::string, Group>*> by_raw_name_;
  std::map<std::int64_t, std::string_view> names_by_id_;
};

}  // namespace

std::optional<int> rank_in_name(std::string_view name) {
  name.remove_prefix(name.rfind('/') + 1);
  const std::size_t last = name.find_last_of("0123456789");
  if (last == std::string_view::npos) return std::nullopt;
  const std::size_t first = name.find_last_not_of("0123456789", last) + 1;
  const std::optional<int> rank = Cursor(name.substr(first)).number();
  return rank <= kMaxRank ? rank : std::nullopt;
}

Result<Digest> read_flight_record(const std::string& name, const DumpValue& dump) {
  if (!dump.field(dump.root(), "entries").is_container() && !dump.field(dump.root(), "pg_status").is_container()) {
    return Error{"not a flight-recorder dump"};
  }
  const std::optional<int> rank = rank_in_name(name);
  if (!rank) return Error{"the name of a flight-recorder dump must end in its rank"};
  return DumpReader(dump).digest(*rank, name);
}

}  // namespace whichrank::diagnosis
