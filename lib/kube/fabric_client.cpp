#include "lib/kube/fabric_client.h"

#include "lib/fabric/pairing.h"
#include "lib/kube/pod_link.h"

namespace whichrank::kube {
namespace {

using fabric::Measurement;

// A failure between ports that need not reach each other says nothing.
void drop_if_mismatched(const fabric::Invitation& own, const fabric::Invitation& peer, Measurement& measured) {
  const bool is_partner = own.wanted.empty() ? fabric::is_same_rail(own, peer) : own.wanted == peer.port;
  if (is_partner || measured.result != fabric::Delivery::unreachable) return;
  measured.result = fabric::Delivery::untested;
  measured.detail = "the port that answered, " + peer.port + ", may be on another rail";
}

Result<std::vector<Measurement>> test_one_way(const FabricClient& from, const FabricClient& to,
                                              const std::vector<fabric::PortPair>& pairs, Seconds load_time) {
  Json request = Json::object();
  for (const fabric::PortPair& pair : pairs) request["ports"].push_back(pair.from);
  const Result<Json> opened = from.call(fabric::kOpenPath, request);
  if (!opened) return opened.error();
  fabric::Session initiator = fabric::session_from_json(*opened);
  for (fabric::Invitation& end : initiator.ends) {
    if (const auto pair = std::ranges::find(pairs, end.port, &fabric::PortPair::from); pair != pairs.end())
      end.wanted = pair->to;
  }
  Result<fabric::Session> responder = to.answer(initiator.ends);
  if (!responder) {
    from.close(initiator);
    return responder.error();
  }
  for (fabric::Invitation& end : responder->ends) end.others.clear();  // to stay within the size of a request
  request["id"] = initiator.id;
  request["peer"] = to_json(*responder);
  request["load_seconds"] = load_time.count();
  const Result<Json> answer = from.call(fabric::kRunPath, request);
  to.close(*responder);
  if (!answer) return answer.error();
  std::vector<Measurement> measured = fabric::measurements_from_json(*answer);
  measured.resize(std::min({measured.size(), initiator.ends.size(), responder->ends.size()}));
  for (std::size_t i = 0; i < measured.size(); ++i) {
    measured[i].peer_port = responder->ends[i].port;
    drop_if_mismatched(initiator.ends[i], responder->ends[i], measured[i]);
  }
  return measured;
}

}  // namespace

Result<Json> FabricClient::call(const char* path, const Json& body) const {
  const auto answer =
      body_of(client_.send({.method = "POST", .path = path, .body = dump_json(body), .timeout = timeout_}));
  return answer ? parse_json(*answer) : answer.error();
}

Result<fabric::Session> FabricClient::answer(const std::vector<fabric::Invitation>& ends) const {
  const Result<Json> answered = call(fabric::kAnswerPath, to_json(fabric::Session{.ends = ends}));
  if (!answered) return answered.error();
  return fabric::session_from_json(*answered);
}

void FabricClient::close(const fabric::Session& session) const {
  std::ignore = call(fabric::kClosePath, to_json(fabric::Session{.id = session.id}));  // or else it expires
}

Result<std::vector<Measurement>> test_pair(const FabricClient& from, const FabricClient& to,
                                           const std::vector<fabric::PortPair>& pairs, Seconds load_time) {
  Result<std::vector<Measurement>> there = test_one_way(from, to, pairs, load_time);
  if (!there || load_time == 0s || std::ranges::all_of(*there, &Measurement::failed)) return there;
  std::vector<fabric::PortPair> reversed;
  for (const Measurement& measured : *there) reversed.push_back({measured.peer_port, measured.port});
  const Result<std::vector<Measurement>> back = test_one_way(to, from, reversed, load_time);
  if (!back) return back.error();
  for (Measurement& measured : *there) {
    const Measurement* other = fabric::find_port(*back, measured.peer_port);
    if (other == nullptr || other->result == fabric::Delivery::untested || measured.result != fabric::Delivery::ok)
      continue;
    measured.result = other->result;
    measured.gigabits = std::min(measured.gigabits, other->gigabits);
  }
  return there;
}

}  // namespace whichrank::kube
