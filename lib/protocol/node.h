#pragma once

#include <map>

#include "lib/base/clock.h"
#include "lib/model/finding.h"

namespace whichrank::protocol {

// An agent tells the leading operator about its node. The reply holds the WatcherSettings.
inline constexpr const char* kNodePath = "/v1/node";

// What the agent counts on its node. Counts, because names and addresses can change with a reboot or a new card.
struct Hardware {
  std::int64_t gpus = 0;                // on the PCI bus
  std::int64_t rdma_cards = 0;          // without virtual functions, which come and go with pods
  std::int64_t active_ports = 0;        // of those cards
  std::vector<std::string> dead_ports;  // down, though they were set up; such as "mlx5_0:1"

  // A device that the node has lent is out of the agent's sight, and has not vanished.
  std::int64_t passed_through_gpus = 0;  // to virtual machines; `gpus` leaves them out
  bool may_lend_cards = false;           // RDMA is in exclusive mode, so a pod can take a card

  bool operator==(const Hardware&) const = default;
};

struct NodeReport {
  struct KernelLine {
    Seconds age = 0s;  // not a time, because the node's clock may be off; sent in whole seconds
    std::string text;
    std::map<std::string, int> owners;  // of a GPU's line: pods' UIDs, as lib/jobs/kernel_lines.h describes them
  };

  std::vector<Finding> findings;
  std::vector<KernelLine> kernel_log;
  std::string fabric_url;  // where it answers RDMA tests; empty if it has no port for them
  std::optional<Hardware> hardware;
};

// What an injected sidecar would be told. They come from the operator, which has checked them.
struct WatcherSettings {
  std::string rules;
  bool quote_logs = true;
  bool detect_stalls = true;
  bool has_plugin = true;  // unless a pod says otherwise
};

Json to_json(const WatcherSettings& settings);
// Empty for the reply of an operator that takes no reports on pods from an agent.
std::optional<WatcherSettings> watcher_settings_from_json(const Json& json);

Json to_json(const Hardware& hardware);
Hardware hardware_from_json(const Json& json);
Json to_json(const NodeReport& report);
NodeReport node_report_from_json(const Json& json);

}  // namespace whichrank::protocol
