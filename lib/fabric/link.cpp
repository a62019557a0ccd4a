#include "lib/fabric/link.h"

#include <algorithm>

#include "lib/base/text.h"

namespace whichrank::fabric {
namespace {

std::string text_at(const Json& json, std::string_view key) {
  return shorten(printable(json_string(json, {key})), 200);
}
int int_at(const Json& json, std::string_view key) { return static_cast<int>(json_int(json, {key})); }

std::vector<std::string> port_names_at(const Json& json, std::string_view key) {
  std::vector<std::string> names;
  for (const Json& name : json_array(json, {key})) {
    if (names.size() < kMostPorts) names.push_back(shorten(printable(json_string(name, {})), 200));
  }
  return names;
}

}  // namespace

double json_amount(const Json& json, std::string_view key) {
  const Json& value = json_at(json, {key});
  return value.is_number() ? std::max(value.get<double>(), 0.0) : 0;
}

Json to_json(const Session& session) {
  Json json = Json::object();
  json["id"] = session.id;
  for (const Invitation& end : session.ends) {
    Json& entry = json["ends"].emplace_back(Json::object());
    entry["port"] = end.port;
    entry["place"] = end.place;
    entry["gid"] = end.gid;
    entry["gid_type"] = end.gid_type;
    entry["class"] = end.traffic_class;
    entry["level"] = end.service_level;
    entry["lid"] = end.lid;
    entry["pkey"] = end.pkey;
    entry["mtu"] = end.mtu;
    entry["gigabits"] = end.gigabits;
    entry["queue_pair"] = end.queue_pair;
    entry["key"] = end.key;
    entry["address"] = static_cast<std::int64_t>(end.address);
    entry["wanted"] = end.wanted;
    entry["others"] = end.others;
    entry["error"] = end.error;
    entry["no_route"] = end.has_no_route;
  }
  return json;
}

Session session_from_json(const Json& json) {
  Session session{.id = text_at(json, "id")};
  for (const Json& entry : json_array(json, {"ends"})) {
    if (session.ends.size() == kMostPorts) break;
    session.ends.push_back({.port = text_at(entry, "port"),
                            .place = text_at(entry, "place"),
                            .gid = text_at(entry, "gid"),
                            .gid_type = text_at(entry, "gid_type"),
                            .traffic_class = int_at(entry, "class"),
                            .service_level = int_at(entry, "level"),
                            .lid = int_at(entry, "lid"),
                            .pkey = int_at(entry, "pkey"),
                            .mtu = int_at(entry, "mtu"),
                            .gigabits = json_amount(entry, "gigabits"),
                            .queue_pair = static_cast<std::uint32_t>(json_int(entry, {"queue_pair"})),
                            .key = static_cast<std::uint32_t>(json_int(entry, {"key"})),
                            .address = static_cast<std::uint64_t>(json_int(entry, {"address"})),
                            .wanted = text_at(entry, "wanted"),
                            .others = port_names_at(entry, "others"),
                            .error = text_at(entry, "error"),
                            .has_no_route = json_bool(entry, {"no_route"})});
  }
  return session;
}

Json to_json(const std::vector<Measurement>& measurements) {
  Json json = Json::array();
  for (const Measurement& measured : measurements) {
    Json& entry = json.emplace_back(Json::object());
    entry["port"] = measured.port;
    entry["peer_port"] = measured.peer_port;
    entry["result"] = static_cast<int>(measured.result);
    entry["detail"] = measured.detail;
    entry["gigabits"] = measured.gigabits;
    entry["nominal"] = measured.nominal_gigabits;
    entry["microseconds"] = measured.microseconds;
    entry["mtu"] = measured.mtu;
    entry["peer_mtu"] = measured.peer_mtu;
  }
  return json;
}

std::vector<Measurement> measurements_from_json(const Json& json) {
  std::vector<Measurement> measurements;
  for (const Json& entry : json_array(json, {})) {
    const int result = int_at(entry, "result");
    const bool is_known = result >= 0 && result <= static_cast<int>(Delivery::corrupts);
    measurements.push_back({.port = text_at(entry, "port"),
                            .peer_port = text_at(entry, "peer_port"),
                            .result = is_known ? static_cast<Delivery>(result) : Delivery::untested,
                            .detail = text_at(entry, "detail"),
                            .gigabits = json_amount(entry, "gigabits"),
                            .nominal_gigabits = json_amount(entry, "nominal"),
                            .microseconds = json_amount(entry, "microseconds"),
                            .mtu = int_at(entry, "mtu"),
                            .peer_mtu = int_at(entry, "peer_mtu")});
  }
  return measurements;
}

const Measurement* find_port(const std::vector<Measurement>& measurements, const std::string& port) {
  const auto found = std::ranges::find(measurements, port, &Measurement::port);
  return found == measurements.end() ? nullptr : &*found;
}

}  // namespace whichrank::fabric
