#include "lib/protocol/peers.h"

namespace whichrank::protocol {

Json to_json(const PeersRequest& request) { return to_json(request.self); }

Json to_json(const PeersReply& reply) {
  Json json = {{"peers", to_json(reply.peers)}, {"demoted", reply.demoted}};
  for (const Responder& responder : reply.responders)
    json["responders"].push_back({{"node", responder.node}, {"url", responder.url}});
  return json;
}

PeersRequest peers_request_from_json(const Json& json) { return {.self = peer_from_json(json)}; }

PeersReply peers_reply_from_json(const Json& json) {
  PeersReply reply{.peers = peer_group_from_json(json_at(json, {"peers"}))};
  for (const Json& id : json_array(json, {"demoted"})) reply.demoted.push_back(json_string(id, {}));
  for (const Json& responder : json_array(json, {"responders"})) {
    reply.responders.push_back({json_string(responder, {"node"}), json_string(responder, {"url"})});
  }
  return reply;
}

}  // namespace whichrank::protocol
