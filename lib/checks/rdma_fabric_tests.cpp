#include "lib/checks/rdma_fabric_tests.h"

#include <algorithm>
#include <cmath>

#include "lib/checks/finding_builder.h"
#include "lib/checks/traffic.h"
#include "lib/fabric/pairing.h"

namespace whichrank::checks {
namespace {

constexpr Seconds kTimeForOtherPorts = 15s;  // of one node
constexpr Seconds kPauseBetweenRetries = 2s;
constexpr Seconds kLongestRetrying = 60s;

// NCCL waits 4.096 microseconds times 2^NCCL_IB_TIMEOUT for each try, and for ever if that is 0: 34 s by default.
Seconds nccl_retry_time(const PodFacts& pod) {
  const auto timeout = static_cast<double>(parse_int(setting(pod, "NCCL_IB_TIMEOUT")).value_or(20));
  const auto retries = static_cast<double>(parse_int(setting(pod, "NCCL_IB_RETRY_CNT")).value_or(7));
  if (timeout <= 0) return kLongestRetrying;
  return std::min<Seconds>(4.096us * std::exp2(timeout) * (std::clamp(retries, 0.0, 7.0) + 1), kLongestRetrying);
}

bool has_untried_ports(const FabricTests::WithNode& test, std::size_t i) {
  return test.measurements[i].result == fabric::Delivery::unreachable && !test.its_ends[i].others.empty();
}

class FabricTester {
 public:
  FabricTester(const Inputs& inputs, const FabricAccess& access)
      : inputs_(inputs), access_(access), ends_(ends_of_job(inputs)), began_(access.now()) {}

  FabricTests run(const std::vector<std::string>& nodes) && {
    if (ends_.empty()) return {};
    for (const std::string& node : nodes) {
      Result<FabricTests::WithNode> tested = test(node, ends_);
      if (!tested) {
        tests_.error = node + ": " + tested.error().message;
        return std::move(tests_);
      }
      FabricTests::WithNode& with_node = tests_.with_nodes.emplace_back(*std::move(tested));
      try_other_ports(with_node);
      if (std::ranges::none_of(with_node.measurements, &fabric::Measurement::failed)) break;
    }
    if (tests_.with_nodes.size() == 2) {
      tests_.between_them = access_.witness(nodes[0], nodes[1]);
      retry_like_nccl(tests_.with_nodes.front());
    }
    return std::move(tests_);
  }

 private:
  // A further test of the pod's port number `index`.
  struct Retry {
    std::size_t index = 0;
    EndChoice end;
    std::vector<std::string> ignored;  // the job's variables that it goes without
  };

  Result<FabricTests::WithNode> test(const std::string& node, const std::vector<EndChoice>& ends) const {
    Result<FabricTests::WithNode> tested = access_.test(node, ends);
    if (tested && (tested->measurements.size() != ends.size() || tested->its_ends.size() != ends.size()))
      return Error{"it answered for another number of ports"};
    return tested;
  }

  Result<FabricTests::WithNode> test(const std::string& node, const std::vector<Retry>& retries) const {
    std::vector<EndChoice> ends;
    ends.reserve(retries.size());
    for (const Retry& retry : retries) ends.push_back(retry.end);
    return test(node, ends);
  }

  Retry retry_with(std::size_t index, const std::string& port) const {
    Retry retry{index, ends_[index]};
    retry.end.invitation.wanted = port;
    return retry;
  }

  // The first answer may have come from another rail.
  void try_other_ports(FabricTests::WithNode& first) const {
    for (const SteadyTime deadline = access_.now() + kTimeForOtherPorts; access_.now() < deadline;) {
      std::vector<Retry> retries;
      for (std::size_t i = 0; i < ends_.size(); ++i) {
        if (!has_untried_ports(first, i)) continue;
        for (const std::string& port : first.its_ends[i].others) retries.push_back(retry_with(i, port));
      }
      if (retries.empty()) return;
      retries.resize(std::min(retries.size(), fabric::kMostPorts));
      const Result<FabricTests::WithNode> again = test(first.node, retries);
      if (!again) return;
      for (std::size_t r = 0; r < retries.size(); ++r) {
        const std::size_t i = retries[r].index;
        const fabric::Measurement& measured = again->measurements[r];
        if (measured.result == fabric::Delivery::untested && !again->own_ends[r].error.empty()) return;
        std::erase(first.its_ends[i].others, retries[r].end.invitation.wanted);
        if (measured.result != fabric::Delivery::ok || !first.measurements[i].failed()) continue;
        first.measurements[i] = measured;
        if (fabric::is_same_rail(first.own_ends[i], first.its_ends[i])) {
          first.measurements[i].caveat =
              fmt::format("{} reaches {} of {}, but not {}, which seems to be on its rail.", measured.port,
                          again->its_ends[r].port, first.node, first.its_ends[i].port);
        }
        first.own_ends[i] = again->own_ends[r];
        first.its_ends[i] = again->its_ends[r];
      }
    }
  }

  // Each port that would block the pod; and again without the job's own settings, if it has any.
  std::vector<Retry> blocking_ports(const FabricTests::WithNode& first) const {
    std::vector<Retry> retries;
    for (std::size_t i = 0; i < ends_.size(); ++i) {
      if (!is_cut_off(inputs_, tests_, i) || first.measurements[i].result == fabric::Delivery::corrupts) continue;
      retries.push_back(retry_with(i, first.its_ends[i].port));
      auto [plain, variables] = end_by_default(inputs_, ends_[i]);
      plain.invitation.wanted = first.its_ends[i].port;
      if (!variables.empty()) retries.push_back({i, std::move(plain), std::move(variables)});
    }
    retries.resize(std::min(retries.size(), fabric::kMostPorts));
    return retries;
  }

  // One test gives up after half a second, which a pause or a link's flap can outlast.
  void retry_like_nccl(FabricTests::WithNode& first) const {
    for (bool is_last = false; !is_last;) {
      const std::vector<Retry> retries = blocking_ports(first);
      if (retries.empty()) return;
      access_.wait(kPauseBetweenRetries);
      const Seconds waited = access_.now() - began_;
      is_last = waited >= nccl_retry_time(inputs_.pod);
      const Result<FabricTests::WithNode> again = test(first.node, retries);
      for (std::size_t r = 0; r < retries.size(); ++r) {
        fabric::Measurement& kept = first.measurements[retries[r].index];
        if (!kept.failed()) continue;
        if (!again || again->measurements[r].result == fabric::Delivery::untested) {
          kept.caveat = "It could not be tried for as long as NCCL would try.";
        } else if (again->measurements[r].failed()) {
          continue;
        } else if (!retries[r].ignored.empty()) {
          kept.caveat = fmt::format("It works without the job's {}.", listed(retries[r].ignored));
        } else {
          kept = again->measurements[r];
          kept.caveat = fmt::format("{} reached {} only after {:.0f} s.", kept.port, first.node, waited.count());
        }
      }
    }
  }

  const Inputs& inputs_;
  const FabricAccess& access_;
  const std::vector<EndChoice> ends_;
  const SteadyTime began_;
  FabricTests tests_;
};

// Whether the port that answered is surely one that the pod's port should reach.
bool met_its_partner(const Inputs& inputs, const FabricTests::WithNode& test, std::size_t i) {
  const fabric::Invitation& own = test.own_ends.at(i);
  const fabric::Invitation& its = test.its_ends.at(i);
  if (has_untried_ports(test, i) || !fabric::is_same_rail(own, its)) return false;
  if (fabric::fit_of(own, its).same_subnet) return true;
  // An agent has the node's own address. A pod on a RoCE network of its own may reach its peers, and no agent.
  if (!own.gid_type.empty() && !(inputs.peers && inputs.peers->self.host_network)) return false;
  // One more card can shift PCI addresses too. Then that port turns out to be the partner of another of the pod's.
  for (std::size_t other = 0; other < test.measurements.size(); ++other) {
    const bool took_it =
        test.measurements[other].result == fabric::Delivery::ok && test.its_ends.at(other).port == its.port;
    if (took_it || has_untried_ports(test, other)) return false;
  }
  return true;
}

}  // namespace

FabricTests run_fabric_tests(const Inputs& inputs, const std::vector<std::string>& nodes, const FabricAccess& access) {
  return FabricTester(inputs, access).run(nodes);
}

bool partners_reach_each_other(const FabricTests& tests, std::size_t i) {
  const std::string& first = tests.with_nodes.front().its_ends.at(i).port;
  const std::string& second = tests.with_nodes.back().its_ends.at(i).port;
  // The operator may test in either direction. One of release 0.1.0 pairs by name, and gives no peer_port.
  return std::ranges::any_of(tests.between_them, [&](const fabric::Measurement& measured) {
    const std::string& peer = measured.peer_port.empty() ? measured.port : measured.peer_port;
    return measured.result == fabric::Delivery::ok && std::minmax(measured.port, peer) == std::minmax(first, second);
  });
}

bool is_cut_off(const Inputs& inputs, const FabricTests& tests, std::size_t i) {
  const auto failed_it = [&](const FabricTests::WithNode& test) {
    return i < test.measurements.size() && test.measurements[i].failed() && test.measurements[i].caveat.empty() &&
           met_its_partner(inputs, test, i);
  };
  return tests.with_nodes.size() == 2 && std::ranges::all_of(tests.with_nodes, failed_it) &&
         partners_reach_each_other(tests, i) && uses_rdma(inputs) == Answer::yes;
}

}  // namespace whichrank::checks
