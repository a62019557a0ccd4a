#include "lib/fabric/link.h"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <bit>

#include "lib/base/text.h"

namespace whichrank::fabric {
namespace {

std::string text_at(const Json& json, std::string_view key) {
  return shorten(printable(json_string(json, {key})), 200);
}
int int_at(const Json& json, std::string_view key) { return static_cast<int>(json_int(json, {key})); }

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
    entry["gid"] = end.gid;
    entry["gid_type"] = end.gid_type;
    entry["lid"] = end.lid;
    entry["pkey"] = end.pkey;
    entry["mtu"] = end.mtu;
    entry["gigabits"] = end.gigabits;
    entry["queue_pair"] = end.queue_pair;
    entry["key"] = end.key;
    entry["address"] = static_cast<std::int64_t>(end.address);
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
                            .gid = text_at(entry, "gid"),
                            .gid_type = text_at(entry, "gid_type"),
                            .lid = int_at(entry, "lid"),
                            .pkey = int_at(entry, "pkey"),
                            .mtu = int_at(entry, "mtu"),
                            .gigabits = json_amount(entry, "gigabits"),
                            .queue_pair = static_cast<std::uint32_t>(json_int(entry, {"queue_pair"})),
                            .key = static_cast<std::uint32_t>(json_int(entry, {"key"})),
                            .address = static_cast<std::uint64_t>(json_int(entry, {"address"})),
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

int common_bits(std::string_view gid, std::string_view other) {
  std::array<std::uint8_t, 16> a{};
  std::array<std::uint8_t, 16> b{};
  if (::inet_pton(AF_INET6, std::string(gid).c_str(), a.data()) != 1 ||
      ::inet_pton(AF_INET6, std::string(other).c_str(), b.data()) != 1)
    return 0;
  const auto [in_a, in_b] = std::ranges::mismatch(a, b);
  return 8 * static_cast<int>(in_a - a.begin()) +
         (in_a == a.end() ? 0 : std::countl_zero(static_cast<std::uint8_t>(*in_a ^ *in_b)));
}

}  // namespace whichrank::fabric
