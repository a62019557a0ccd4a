#include "lib/model/peer.h"

#include "lib/base/text.h"

namespace whichrank {

Json to_json(const Peer& peer) {
  return {{"pod", peer.pod},
          {"uid", peer.uid},
          {"node", peer.node},
          {"hostname", peer.hostname},
          {"nccl_host_id", peer.nccl_host_id},
          {"boot_id", peer.boot_id},
          {"created", peer.created},
          {"attempt", peer.attempt},
          {"host_network", peer.host_network},
          {"finished", peer.finished},
          {"independent", peer.independent},
          {"profile", peer.profile}};
}

Json to_json(const PeerGroup& group) {
  Json others = Json::array();
  for (const Peer& peer : group.others) others.push_back(to_json(peer));
  return {{"namespace", group.kube_namespace}, {"self", to_json(group.self)}, {"others", std::move(others)}};
}

Peer peer_from_json(const Json& json) {
  const auto text = [&](std::string_view key) { return printable(json_string(json, {key})); };
  Peer peer{.pod = text("pod"),
            .uid = text("uid"),
            .node = text("node"),
            .hostname = text("hostname"),
            .nccl_host_id = text("nccl_host_id"),
            .boot_id = text("boot_id"),
            .created = text("created"),
            .attempt = text("attempt"),
            .host_network = json_bool(json, {"host_network"}),
            .finished = json_bool(json, {"finished"}),
            .independent = json_bool(json, {"independent"})};
  for (const auto& [key, value] : json_object(json, {"profile"}).items()) {
    peer.profile[printable(key)] = printable(json_string(value, {}));
  }
  return peer;
}

PeerGroup peer_group_from_json(const Json& json) {
  PeerGroup group{.kube_namespace = printable(json_string(json, {"namespace"})),
                  .self = peer_from_json(json_at(json, {"self"}))};
  for (const Json& other : json_array(json, {"others"})) group.others.push_back(peer_from_json(other));
  return group;
}

}  // namespace whichrank
