#include "lib/kube/fabric_client.h"

#include "lib/kube/pod_link.h"

namespace whichrank::kube {
namespace {

using fabric::Measurement;

Result<std::vector<Measurement>> test_one_way(const FabricClient& from, const FabricClient& to,
                                              const std::vector<std::string>& ports, Seconds load_time) {
  Json request = Json::object();
  request["ports"] = ports;
  const Result<Json> opened = from.call(fabric::kOpenPath, request);
  if (!opened) return opened.error();
  const fabric::Session initiator = fabric::session_from_json(*opened);
  const Result<fabric::Session> responder = to.answer(initiator.ends);
  if (!responder) {
    from.close(initiator);
    return responder.error();
  }
  request["id"] = initiator.id;
  request["peer"] = to_json(*responder);
  request["load_seconds"] = load_time.count();
  const Result<Json> measured = from.call(fabric::kRunPath, request);
  to.close(*responder);
  if (!measured) return measured.error();
  return fabric::measurements_from_json(*measured);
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
                                           const std::vector<std::string>& ports, Seconds load_time) {
  Result<std::vector<Measurement>> there = test_one_way(from, to, ports, load_time);
  if (!there || load_time == 0s || std::ranges::all_of(*there, &Measurement::failed)) return there;
  const Result<std::vector<Measurement>> back = test_one_way(to, from, ports, load_time);
  if (!back) return back.error();
  for (Measurement& measured : *there) {
    const Measurement* other = fabric::find_port(*back, measured.port);
    if (other == nullptr || other->result == fabric::Delivery::untested || measured.result != fabric::Delivery::ok)
      continue;
    measured.result = other->result;
    measured.gigabits = std::min(measured.gigabits, other->gigabits);
  }
  return there;
}

}  // namespace whichrank::kube
