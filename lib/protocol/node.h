#pragma once

#include "lib/base/clock.h"
#include "lib/model/finding.h"

namespace whichrank::protocol {

// An agent tells the leading operator about its node. The reply is an empty object.
inline constexpr const char* kNodePath = "/v1/node";

struct NodeReport {
  struct KernelLine {
    Seconds age = 0s;  // not a time, because the node's clock may be off; sent in whole seconds
    std::string text;
  };

  std::vector<Finding> findings;
  std::vector<KernelLine> kernel_log;
  std::string fabric_url;  // where it answers RDMA tests; empty if it has no port for them
};

Json to_json(const NodeReport& report);
NodeReport node_report_from_json(const Json& json);

}  // namespace whichrank::protocol
