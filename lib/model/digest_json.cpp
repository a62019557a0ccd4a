#include <algorithm>
#include <cmath>

#include "lib/base/text.h"
#include "lib/model/digest.h"

namespace whichrank {
namespace {

// Raised only when a field changes its meaning: readers skip the fields that they do not know.
constexpr int kVersion = 1;

constexpr std::size_t kMaxName = 253;
constexpr std::size_t kMaxText = 400;
constexpr std::size_t kMaxItems = 512;
constexpr std::size_t kMaxFields = 16;
constexpr std::int64_t kMaxNumber = std::int64_t{1} << 40;  // sums of these cannot overflow

// Each type lists its fields once, for the writer and the reader.
template <typename T, typename Type>
concept Is = std::is_same_v<std::remove_const_t<T>, Type>;

void fields(auto& io, Is<Observation> auto& o) {
  io("rule", o.rule)("reason", o.reason)("w", o.weight)("src", o.source)("line", o.line)("text", o.text);
  io("n", o.count)("rank", o.rank)("local", o.local_rank)("pid", o.pid)("host", o.host)("order", o.order);
  io("time", o.time)("clock", o.clock)("attempt", o.attempt)("after", o.steps_after)("uncaught", o.uncaught);
  io("handled", o.handled)("f", o.fields)("last", o.repeated_at)("moved", o.progress_before);
}
void fields(auto& io, Is<Operation> auto& o) { io("n", o.sequence)("op", o.name)("of", o.shape)("peer", o.peer); }
void fields(auto& io, Is<GroupProgress> auto& g) {
  io("g", g.group)("e", g.enqueued)("c", g.completed)("x", g.exact)("p", g.pending)("r", g.recent);
}
void fields(auto& io, Is<FlightRecord> auto& t) {
  io("rank", t.rank)("src", t.source)("groups", t.groups)("code", t.code)("began", t.began)("newest", t.newest);
}
void fields(auto& io, Is<ProcessGroup> auto& g) { io("d", g.description)("m", g.members); }
void fields(auto& io, Is<RasSuspect> auto& s) {
  io("state", s.state)("rank", s.rank)("pid", s.pid)("address", s.address)("op", s.operation);
}
void fields(auto& io, Is<RasSample> auto& s) { io("src", s.source)("processes", s.processes)("suspects", s.suspects); }
void fields(auto& io, Is<Process> auto& p) { io("pid", p.pid)("rank", p.rank)("stopped", p.stopped); }
void fields(auto& io, Is<Finding> auto& f) {
  io("id", f.id)("status", f.status)("summary", f.summary)("next", f.next);
  io("confirms", f.confirms)("rules_out", f.rules_out);
}
void fields(auto& io, Is<Digest> auto& d) {
  io("pod", d.pod)("src", d.source)("index", d.index)("world", d.world_size)("lines", d.lines)("is_pod", d.is_pod)(
      "excerpt", d.excerpt);
  io("ranks", d.ranks)("waiting", d.waiting)("processes", d.processes)("hosts", d.hosts)("addresses", d.addresses);
  io("repeated_host", d.repeated_host)("observations", d.observations)("groups", d.groups)("traces", d.traces);
  io("confirmed", d.traces_confirmed)("unresponsive", d.unresponsive);
  io("ras", d.ras)("findings", d.findings)("step", d.last_step)("progress_at", d.last_progress_at);
  io("last_lines", d.last_lines)("transport", d.transport)("rdma_errors", d.rdma_errors)("notes", d.notes);
}

template <typename T>
concept Time = Is<T, WallTime> || Is<T, LogTime>;
template <typename T>
concept Map = requires { typename T::mapped_type; };
template <typename T>
concept List = Is<T, std::vector<typename T::value_type>>;
template <typename T>
concept Optional = Is<T, std::optional<typename T::value_type>>;

// Leaves out what is empty or zero, which is most fields of most records.
struct Writer {
  Json object = Json::object();

  template <typename T>
  Writer& operator()(const char* key, const T& value) {
    if constexpr (Optional<T>) {
      if (value) object[key] = write(*value);
    } else if constexpr (requires { value.empty(); }) {
      if (!value.empty()) object[key] = write(value);
    } else if (value != T{}) {
      object[key] = write(value);
    }
    return *this;
  }

  template <typename T>
  static Json write(const T& value) {
    if constexpr (Time<T>) {
      return std::round(value.time_since_epoch().count() * 1000) / 1000;
    } else if constexpr (std::is_enum_v<T>) {
      return static_cast<int>(value);
    } else if constexpr (std::is_arithmetic_v<T> || Is<T, std::string>) {
      return value;
    } else if constexpr (Is<T, RankSet>) {
      return value.encode();
    } else if constexpr (List<T>) {
      Json list = Json::array();
      for (const auto& item : value) list.push_back(write(item));
      return list;
    } else if constexpr (Map<T>) {
      Json map = Json::object();
      for (const auto& [key, item] : value) map[key_text(key)] = write(item);
      return map;
    } else {
      Writer writer;
      fields(writer, value);
      return std::move(writer.object);
    }
  }

  static std::string key_text(const std::string& key) { return key; }
  static std::string key_text(int key) { return std::to_string(key); }
};

std::string clean(std::string_view text, std::size_t limit) {
  return shorten(printable(text.substr(0, 2 * limit)), limit);
}

struct Reader {
  const Json& object;

  template <typename T>
  Reader& operator()(const char* key, T& value) {
    value = T{};
    if (const auto found = object.find(key); found != object.end()) read(*found, value);
    return *this;
  }

  template <typename T>
  static bool read(const Json& json, T& value) {
    if constexpr (Optional<T>) {
      if (!read(json, value.emplace())) value.reset();
    } else if constexpr (Is<T, bool>) {
      value = json.is_boolean() && json.get<bool>();
    } else if constexpr (Time<T>) {
      if (!json.is_number() || !(std::abs(json.get<double>()) < kMaxNumber)) return false;
      value = T(Seconds(json.get<double>()));
    } else if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
      if (!json.is_number_integer()) return false;
      const std::int64_t number = json.get<std::int64_t>();
      if (number < (std::is_signed_v<T> ? -1 : 0) || number > largest(value)) return false;
      value = static_cast<T>(number);
    } else if constexpr (Is<T, std::string>) {
      if (!json.is_string()) return false;
      value = clean(json.get_ref<const std::string&>(), kMaxText);
    } else if constexpr (Is<T, RankSet>) {
      if (json.is_string() && json.get_ref<const std::string&>().size() <= kDigestLimit) {
        value = RankSet::parse(json.get_ref<const std::string&>());
      }
    } else if constexpr (List<T>) {
      if (!json.is_array()) return false;
      for (std::size_t i = 0; i < std::min(json.size(), kMaxItems); ++i) {
        if (!read(json[i], value.emplace_back())) value.pop_back();
      }
    } else if constexpr (Map<T>) {
      if (!json.is_object()) return false;
      for (auto item = json.begin(); item != json.end() && value.size() < kMaxItems; ++item) {
        if (typename T::key_type key; read_key(item.key(), key)) read(*item, value[key]);
      }
    } else {
      if (!json.is_object()) return false;
      Reader reader{json};
      fields(reader, value);
    }
    return true;
  }

  static std::int64_t largest(Status) { return static_cast<int>(Status::unknown); }
  static std::int64_t largest(RasSuspect::State) { return static_cast<int>(RasSuspect::State::dead); }
  static std::int64_t largest(int) { return 1 << 30; }
  static std::int64_t largest(std::int64_t) { return kMaxNumber; }
  static std::int64_t largest(std::uint64_t) { return kMaxNumber; }

  static bool read_key(const std::string& text, std::string& key) {
    key = clean(text, kMaxName);
    return true;
  }
  static bool read_key(const std::string& text, int& key) {
    const std::int64_t number = parse_int(text).value_or(-1);
    key = static_cast<int>(number);
    return number >= 0 && number < 32;
  }
};

void drop_unless_rank(std::optional<int>& rank) {
  if (rank && (*rank < 0 || *rank > kMaxRank)) rank.reset();
}

}  // namespace

Json to_json(const Digest& digest) {
  Json json = Writer::write(digest);
  json["version"] = kVersion;
  return json;
}

Result<Digest> digest_from_json(const Json& json) {
  const std::int64_t version = json_int(json, {"version"});
  if (version == 0) return Error{"not a digest"};
  if (version != kVersion) return Error{"a digest of version " + std::to_string(version) + " cannot be read"};
  Digest digest;
  Reader::read(json, digest);
  digest.pod = shorten(digest.pod, kMaxName);
  drop_unless_rank(digest.index);
  drop_unless_rank(digest.world_size);
  for (Observation& observation : digest.observations) {
    drop_unless_rank(observation.rank);
    drop_unless_rank(observation.local_rank);
    observation.count = std::max<std::int64_t>(observation.count, 1);
    while (observation.fields.size() > kMaxFields) observation.fields.erase(std::prev(observation.fields.end()));
  }
  for (Process& process : digest.processes) drop_unless_rank(process.rank);
  for (RasSample& sample : digest.ras) {
    for (RasSuspect& suspect : sample.suspects) drop_unless_rank(suspect.rank);
  }
  std::erase_if(digest.traces, [](const FlightRecord& trace) { return trace.rank < 0 || trace.rank > kMaxRank; });
  return digest;
}

}  // namespace whichrank
