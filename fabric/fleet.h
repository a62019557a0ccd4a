#pragma once

#include <functional>
#include <map>

#include "lib/fabric/faults.h"
#include "lib/fabric/outcome.h"
#include "lib/http/client.h"
#include "lib/kube/api.h"

namespace whichrank::fabric {

// The nodes to test, and where each answers.
struct Fleet {
  std::vector<Node> nodes;  // their ports are not known yet
  std::map<std::string, http::Endpoint> endpoints;
  std::map<std::string, std::string> uids;
  // The nodes that were named, or are known to have RDMA ports, with how many they have had active.
  std::map<std::string, std::int64_t> expected_ports;
  std::vector<Untested> untested;
};

// `release` is the name of the chart's objects. With no `names`, all nodes that have an agent.
Result<Fleet> find_fleet(const kube::Api& api, const std::string& release, const std::vector<std::string>& names,
                         const std::string& switch_label);

// Returns the report. Busy nodes are put under load only if `force`.
Json survey_fleet(Fleet fleet, Seconds load_time, bool force,
                  const std::function<void(const std::string&)>& show_progress);

}  // namespace whichrank::fabric
