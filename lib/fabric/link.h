#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lib/base/json.h"

// One test between two RDMA ports. The caller carries each end's Invitation to the other, so the ends share nothing
// but the fabric.
namespace whichrank::fabric {

// Any pod may ask a node to answer its test, and to close that. The others take the operator's token.
inline constexpr const char* kRoutes = "/v1/fabric/";
inline constexpr const char* kAnswerPath = "/v1/fabric/answer";
inline constexpr const char* kClosePath = "/v1/fabric/close";
inline constexpr const char* kPortsPath = "/v1/fabric/ports";
inline constexpr const char* kOpenPath = "/v1/fabric/open";
inline constexpr const char* kRunPath = "/v1/fabric/run";

inline constexpr std::size_t kMostPorts = 32;

// What the other end needs to connect to a queue pair, and to reach its buffer.
struct Invitation {
  std::string port;   // "mlx5_0:1"
  std::string place;  // "0000:19:00.0/1": the PCI address of its card or physical function, and its number
  std::string gid;
  std::string gid_type;   // empty on InfiniBand
  int traffic_class = 0;  // both ends use the caller's
  int service_level = 0;
  int lid = 0;
  int pkey = 0;
  int mtu = 0;
  double gigabits = 0;  // the port's nominal rate
  std::uint32_t queue_pair = 0;
  std::uint32_t key = 0;
  std::uint64_t address = 0;

  std::string wanted;               // the caller's: the port that should answer, or empty for the likeliest
  std::vector<std::string> others;  // the responder's: its other ports that could have answered

  std::string error;  // why there is no queue pair
  bool has_no_route = false;
};

// The ends that one caller has opened on one node.
struct Session {
  std::string id;
  std::vector<Invitation> ends;
};

// A port of the node that writes, and the port that it writes to.
struct PortPair {
  std::string from;
  std::string to;
};

enum class Delivery { untested, ok, unreachable, drops_large, corrupts };

struct Measurement {
  std::string port;
  std::string peer_port;
  Delivery result = Delivery::untested;
  std::string detail;
  double gigabits = 0;
  double nominal_gigabits = 0;  // of the slower port
  double microseconds = 0;      // for a small write and its acknowledgement
  int mtu = 0;
  int peer_mtu = 0;
  std::string caveat;  // a sentence: what further tests showed. It is not sent

  bool failed() const { return result != Delivery::untested && result != Delivery::ok; }
};

Json to_json(const Session& session);
Json to_json(const std::vector<Measurement>& measurements);
// For untrusted input.
Session session_from_json(const Json& json);
std::vector<Measurement> measurements_from_json(const Json& json);

// Null if there is none.
const Measurement* find_port(const std::vector<Measurement>& measurements, const std::string& port);

// A number that others wrote; 0 if it is none, or negative.
double json_amount(const Json& json, std::string_view key);

}  // namespace whichrank::fabric
