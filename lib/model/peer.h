#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/base/json.h"

namespace whichrank {

// A pod of a job, as the checks that compare pods see it. An empty string means "not known".
struct Peer {
  std::string pod;
  std::string uid;
  std::string node;
  std::string hostname;
  std::string nccl_host_id;  // NCCL_HOSTID
  std::string boot_id;
  std::string created;  // RFC 3339 in UTC, so that text order is time order
  std::string attempt;
  bool host_network = false;
  bool finished = false;
  bool independent = false;                    // known to form no process group with the job's other pods
  std::map<std::string, std::string> profile;  // what should be equal across the job: driver, GPU model, settings
};

// This pod and other pods of its job. In a large job `others` holds the twins, and one pod for each profile.
struct PeerGroup {
  std::string kube_namespace;
  Peer self;
  std::vector<Peer> others;
};

Json to_json(const Peer& peer);
Json to_json(const PeerGroup& group);
Peer peer_from_json(const Json& json);
PeerGroup peer_group_from_json(const Json& json);

}  // namespace whichrank
