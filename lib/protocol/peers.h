#pragma once

#include "lib/model/peer.h"

namespace whichrank::protocol {

// A preflight asks the operator, any replica of it, about the other pods of its job.
inline constexpr const char* kPeersPath = "/v1/peers";

struct PeersRequest {
  Peer self;  // what only the pod can see, such as its boot id
};

// A node whose agent answers RDMA tests.
struct Responder {
  std::string node;
  std::string url;
};

// A preflight that its two responders have failed asks whether they reach each other: {"nodes": [A, B]}. The reply is
// fabric::Measurements.
inline constexpr const char* kWitnessPath = "/v1/witness";

struct PeersReply {
  PeerGroup peers;
  std::vector<std::string> demoted;   // the checks that the circuit breaker lets only warn
  std::vector<Responder> responders;  // at most two, on other nodes
};

Json to_json(const PeersRequest& request);
Json to_json(const PeersReply& reply);
PeersRequest peers_request_from_json(const Json& json);
PeersReply peers_reply_from_json(const Json& json);

}  // namespace whichrank::protocol
