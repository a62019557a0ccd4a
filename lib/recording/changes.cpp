#include "lib/recording/changes.h"

#include <fmt/core.h>

#include <unordered_map>

#include "lib/model/record_json.h"
#include "lib/recording/fields.h"

namespace whichrank::recording {
namespace {

using record::Is;
using record::List;
using record::Map;
using record::Optional;

constexpr std::size_t kLongestString = 64 << 10;

template <typename T>
concept Pointer = Is<T, std::shared_ptr<typename T::element_type>>;
template <typename T>
concept Instant = Is<T, WallTime> || Is<T, SteadyTime>;
template <typename T>
concept Record = requires(int io) { fields(io, Type<T>()); };

template <typename T>
bool is_same(const T& before, const T& after) {
  if constexpr (Optional<T>) {
    return before && after ? is_same(*before, *after) : !before && !after;
  } else if constexpr (List<T>) {
    return std::ranges::equal(before, after, is_same<typename T::value_type>);
  } else if constexpr (Is<T, Finding>) {
    return whichrank::to_json(before) == whichrank::to_json(after);
  } else if constexpr (Record<T>) {
    bool same = true;
    for_each_field<T>([&](const char*, auto field) { same = same && is_same(before.*field, after.*field); });
    return same;
  } else {
    return before == after;
  }
}

template <typename T>
Json write(const T& after, const T& before = {}) {
  if constexpr (Optional<T>) {
    return !after ? Json() : before ? write(*after, *before) : write(*after);
  } else if constexpr (Pointer<T>) {
    return after ? write(*after) : Json();
  } else if constexpr (Instant<T>) {
    return after.time_since_epoch().count();
  } else if constexpr (Is<T, Seconds>) {
    return after.count();
  } else if constexpr (std::is_enum_v<T>) {
    Json found;
    for_each_word<T>([&](const char* word, T value) { found = value == after ? Json(word) : found; });
    return found;
  } else if constexpr (std::is_arithmetic_v<T> || Is<T, std::string>) {
    return after;
  } else if constexpr (List<T>) {
    Json list = Json::array();
    for (const auto& item : after) list.push_back(write(item));
    return list;
  } else if constexpr (Map<T>) {
    Json map = Json::object();
    for (const auto& [key, item] : after) map[key] = write(item);
    return map;
  } else if constexpr (Record<T>) {
    Json object = Json::object();
    for_each_field<T>([&](const char* key, auto field) {
      if (!is_same(before.*field, after.*field)) object[key] = write(after.*field, before.*field);
    });
    return object;
  } else if constexpr (Is<T, stall::ReportedActivity>) {
    Json json = whichrank::to_json(after.activity(), std::numeric_limits<std::size_t>::max());
    json["placed_at"] = write(after.at());
    return json;
  } else {
    return whichrank::to_json(after);
  }
}

std::string printable_lines(std::string_view text) {
  std::string lines;
  for (std::size_t end = 0; (end = text.find('\n')) != std::string_view::npos; text.remove_prefix(end + 1))
    lines += printable(text.substr(0, end)) + "\n";
  return lines + printable(text);
}

double number_in(const Json& json, double largest) {
  return json.is_number() ? std::clamp(json.get<double>(), -largest, largest) : 0;
}

void read(const Json& json, Digest& value) { value = digest_from_json(json).value_or({}); }
void read(const Json& json, Finding& value) { value = finding_from_json(json); }
void read(const Json& json, PreflightReport& value) { value = report_from_json(json).value_or({}); }
void read(const Json& json, Verdict& value) { value = verdict_from_json(json); }
void read(const Json& json, bool& value) { value = json_bool(json, {}); }
void read(const Json& json, std::string& value) {
  value = shorten(printable_lines(json_string(json, {})), kLongestString);
}
void read(const Json& json, stall::ReportedActivity& value) {
  Activity activity = activity_from_json(json).value_or(Activity());
  // `set` places no reading later than its arrival, so this gives exactly the stored time.
  activity.sent_at = activity.at - 1s;
  value.set(std::move(activity), SteadyTime(Seconds(number_in(json_at(json, {"placed_at"}), record::kMaxNumber))));
}

template <typename T>
void read(const Json& json, T& value) {
  if constexpr (Optional<T>) {
    if (json.is_null()) return value.reset();
    read(json, value ? *value : value.emplace());
  } else if constexpr (Pointer<T>) {
    auto fresh = json.is_null() ? nullptr : std::make_shared<std::remove_const_t<typename T::element_type>>();
    if (fresh) read(json, *fresh);
    value = std::move(fresh);
  } else if constexpr (Instant<T>) {
    value = T(Seconds(number_in(json, record::kMaxNumber)));
  } else if constexpr (Is<T, Seconds>) {
    value = Seconds(number_in(json, Seconds::max().count()));
  } else if constexpr (std::is_enum_v<T>) {
    for_each_word<T>([&](const char* word, T named) { value = json == word ? named : value; });
  } else if constexpr (std::is_arithmetic_v<T>) {
    value = static_cast<T>(number_in(json, Is<T, int> ? 1 << 30 : record::kMaxNumber));
  } else if constexpr (List<T>) {
    const Json& items = json_array(json, {});
    value = T(std::min(items.size(), Pointer<typename T::value_type> ? kMostPods : record::kMaxItems));
    for (std::size_t i = 0; i < value.size(); ++i) read(items[i], value[i]);
  } else if constexpr (Map<T>) {
    value.clear();
    for (const auto& [key, item] : json_object(json, {}).items()) {
      if (value.size() < kMostPods) read(item, value[printable(key)]);
    }
  } else {
    for_each_field<T>([&](const char* key, auto field) {
      if (const auto found = json.find(key); found != json.end()) read(*found, value.*field);
    });
  }
}

bool has_its_pointers(const judge::PodEvidence& pod) { return pod.pod && (!pod.report || pod.report->digest); }

const std::string& uid_of(const judge::PodEvidence& evidence) { return evidence.pod->uid; }

// For each pod of `after`, its index in `before`, or -1.
std::vector<int> earlier_indexes(const judge::JobEvidence& before, const judge::JobEvidence& after) {
  std::unordered_map<std::string_view, int> by_uid;
  for (const judge::PodEvidence& pod : before.pods) by_uid.emplace(uid_of(pod), &pod - before.pods.data());
  std::vector<int> indexes;
  for (const judge::PodEvidence& pod : after.pods) {
    const auto found = by_uid.extract(uid_of(pod));
    indexes.push_back(found ? found.mapped() : -1);
  }
  return indexes;
}

}  // namespace

std::optional<std::string> encode_changes(const judge::JobEvidence& before, const judge::JobEvidence& after,
                                          std::size_t limit) {
  if (after.pods.size() > kMostPods) return std::nullopt;
  Json job = write(after, before);
  std::vector<int> order;
  if (!std::ranges::equal(before.pods, after.pods, {}, uid_of, uid_of))
    job["order"] = order = earlier_indexes(before, after);

  // Pod by pod, so that a large job is never held as a tree.
  std::string pods;
  const judge::PodEvidence none;
  for (std::size_t i = 0; i < after.pods.size() && pods.size() <= limit; ++i) {
    const int index = order.empty() ? static_cast<int>(i) : order[i];
    const judge::PodEvidence& earlier = index < 0 ? none : before.pods[index];
    if (is_same(earlier, after.pods[i])) continue;
    pods += fmt::format("{}\"{}\":{}", pods.empty() ? "" : ",", i, dump_json(write(after.pods[i], earlier)));
  }
  std::string text = dump_json(job);
  if (!pods.empty()) text.insert(text.size() - 1, fmt::format("{}\"pods\":{{{}}}", job.empty() ? "" : ",", pods));
  return text.size() <= limit ? std::optional(std::move(text)) : std::nullopt;
}

Result<> apply_changes(const Json& changes, judge::JobEvidence& evidence) {
  read(changes, evidence);
  if (changes.contains("order")) {
    const Json& order = json_array(changes, {"order"});
    if (order.size() > kMostPods) return Error{fmt::format("it has more than {} pods", kMostPods)};
    std::vector<judge::PodEvidence> pods(order.size());
    for (std::size_t i = 0; i < pods.size(); ++i) {
      const std::int64_t index = json_int(order[i], {}, -1);
      if (index >= 0 && index < std::ssize(evidence.pods)) pods[i] = std::move(evidence.pods[index]);
    }
    evidence.pods = std::move(pods);
  }
  for (const auto& [key, pod] : json_object(changes, {"pods"}).items()) {
    const std::int64_t index = parse_int(key).value_or(-1);
    if (index < 0 || index >= std::ssize(evidence.pods)) return Error{"it changes a pod that is not there"};
    read(pod, evidence.pods[index]);
  }
  if (!std::ranges::all_of(evidence.pods, has_its_pointers) || std::ranges::count(evidence.siblings.pods, nullptr) > 0)
    return Error{"a pod lacks its object or its digest"};
  return {};
}

Json to_json(const judge::JudgePolicy& policy) { return write(policy); }
Json to_json(const judge::JobMemory& memory) { return write(memory); }
Json to_json(const jobs::Refusal& refusal) { return write(refusal); }

jobs::Refusal refusal_from_json(const Json& json) {
  jobs::Refusal refusal;
  read(json, refusal);
  return refusal;
}

judge::JudgePolicy policy_from_json(const Json& json) {
  judge::JudgePolicy policy;
  read(json, policy);
  return policy;
}

judge::JobMemory memory_from_json(const Json& json) {
  judge::JobMemory memory;
  read(json, memory);
  if (memory.standing && !memory.standing->verdict) memory.standing.reset();
  return memory;
}

}  // namespace whichrank::recording
