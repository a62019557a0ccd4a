#include <algorithm>

#include "lib/checks/finding_builder.h"
#include "lib/checks/rdma_fabric_tests.h"
#include "lib/checks/traffic.h"

namespace whichrank::checks {
namespace {

using fabric::Delivery;
using fabric::Measurement;

constexpr double kFastEnoughGigabits = 10;  // above it, a test of 1 MiB measures the scheduler as much as the link

Problem failure_of(const Inputs& inputs, std::size_t i) {
  const std::vector<FabricTests::WithNode>& tests = inputs.fabric.with_nodes;
  const Measurement& first = tests.front().measurements[i];
  const Measurement* second =
      tests.size() > 1 && i < tests.back().measurements.size() ? &tests.back().measurements[i] : nullptr;
  const bool both_failed = second != nullptr && second->failed();
  const std::string nodes = tests.front().node + (both_failed ? " or " + tests.back().node : "");
  const std::string own_node = inputs.peers ? inputs.peers->self.node : "";

  Problem problem{.summary = fmt::format("No RDMA write from {} (GID {}) reaches {}.", first.port,
                                         tests.front().own_ends.at(i).gid, nodes),
                  .next = fmt::format("kubectl whichrank fabric {} {} {}", own_node, tests.front().node,
                                      tests.size() > 1 ? tests.back().node : "")};
  problem.next = trim(problem.next);
  if (first.result == Delivery::drops_large) {
    problem.summary = fmt::format("Small RDMA writes from {} reach {}, but packets of {} bytes do not.", first.port,
                                  nodes, std::min(first.mtu, first.peer_mtu));
  } else if (first.result == Delivery::corrupts) {
    problem.summary = fmt::format("Data that {} wrote to {} came back wrong.", first.port, nodes);
  }
  if (second != nullptr && second->result == Delivery::ok) {
    problem.summary +=
        fmt::format(" It reaches {}, so the fault is on that link or at {}.", tests.back().node, tests.front().node);
  }
  if (!both_failed || !partners_reach_each_other(inputs.fabric, i)) return problem;

  problem.summary += " Those two reach each other.";
  if (!first.caveat.empty()) {
    problem.summary += " " + first.caveat;
    return problem;
  }
  if (!is_cut_off(inputs, inputs.fabric, i)) {
    if (uses_rdma(inputs) == Answer::yes) problem.summary += " The pod may be on a network that only its peers are on.";
    return problem;
  }
  problem.status = Status::fail;
  problem.cause = first.result == Delivery::drops_large ? "mtu-mismatch" : "link-fault";
  return problem;
}

}  // namespace

Finding judge_rdma_fabric(const Inputs& inputs, const Thresholds& thresholds) {
  if (inputs.pod.captured) return skipped("It needs a live RDMA device.");
  const Ports ports = ports_in_use(inputs);
  if (ports.empty()) return skipped("This job would use no active RDMA port.");
  if (std::ranges::all_of(ports, [](const RdmaPort* port) { return port->is_efa() || port->iwarp; })) {
    return skipped("EFA and iWARP cards do not offer the kind of connection that this test makes.");
  }
  const FabricTests& tests = inputs.fabric;
  if (tests.with_nodes.empty() && tests.error.empty()) return skipped("No other node's agent is known to answer.");
  if (tests.with_nodes.empty()) {
    return {.summary = "No other node answered: " + tests.error, .next = "kubectl whichrank doctor"};
  }

  const FabricTests::WithNode& test = tests.with_nodes.front();
  FindingBuilder builder;
  builder.details["links"] = to_json(test.measurements);
  for (std::size_t i = 0; i < test.measurements.size(); ++i) {
    const Measurement& measured = test.measurements[i];
    double fastest = 0;
    for (const Measurement& other : test.measurements) {
      if (other.nominal_gigabits == measured.nominal_gigabits) fastest = std::max(fastest, other.gigabits);
    }
    const std::string next = "kubectl whichrank fabric";
    if (measured.failed()) {
      builder.add(failure_of(inputs, i));
    } else if (measured.result == Delivery::untested) {
      builder.add({Status::unknown,
                   fmt::format("{} could not be tested with {}: {}.", measured.port, test.node, measured.detail),
                   next});
    } else if (!measured.caveat.empty()) {
      builder.add({Status::warn, measured.caveat, next});
    } else if (measured.mtu != measured.peer_mtu) {
      builder.add({Status::warn,
                   fmt::format("{} has an MTU of {}, and {} has {}.", measured.port, measured.mtu, test.node,
                               measured.peer_mtu),
                   next});
    } else if (measured.gigabits <
               std::min(thresholds.at("min_bandwidth_percent") / 100 * fastest, kFastEnoughGigabits)) {
      builder.add({Status::warn,
                   fmt::format("{} wrote to {} at {:.2g} Gb/s, and another port at {:.2g}.", measured.port, test.node,
                               measured.gigabits, fastest),
                   next});
    }
  }
  return builder.finish(fmt::format("Verified a write to {} and a read from it, through {}.", test.node,
                                    counted(test.measurements.size(), "port")));
}

}  // namespace whichrank::checks
