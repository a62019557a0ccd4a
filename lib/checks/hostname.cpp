#include <tuple>

#include "lib/checks/finding_builder.h"
#include "lib/checks/peers.h"

namespace whichrank::checks {
namespace {

enum class Place { same_node, other_node, not_known };

Place place_of(const Peer& self, const Peer& other) {
  if (!self.node.empty() && !other.node.empty()) return self.node == other.node ? Place::same_node : Place::other_node;
  if (self.boot_id.empty() || other.boot_id.empty()) return Place::not_known;
  return self.boot_id == other.boot_id ? Place::same_node : Place::other_node;
}

bool equal_and_known(const std::string& a, const std::string& b) { return !a.empty() && a == b; }

// NCCL hashes NCCL_HOSTID, or else the hostname and the boot id.
bool same_nccl_host(const Peer& a, const Peer& b) {
  if (!a.nccl_host_id.empty() || !b.nccl_host_id.empty()) return a.nccl_host_id == b.nccl_host_id;
  return equal_and_known(a.hostname, b.hostname) && equal_and_known(a.boot_id, b.boot_id);
}

Problem describe_twin(const PeerGroup& group, const Peer& twin) {
  const Peer& self = group.self;
  const std::string other =
      twin.node.empty() ? "Pod " + twin.pod : fmt::format("Pod {} on node {}", twin.pod, twin.node);
  if (equal_and_known(self.nccl_host_id, twin.nccl_host_id)) {
    return {.summary = fmt::format("{} has the same NCCL_HOSTID, '{}', so NCCL will take the two nodes for one.", other,
                                   self.nccl_host_id),
            .next = "Remove NCCL_HOSTID from the pod template, or set it from the field spec.nodeName.",
            .fault = Fault::job};
  }
  const std::string effect = same_nccl_host(self, twin)
                                 ? " and the same boot id, so NCCL will take the two nodes for one"
                                 : ". NCCL tells them apart since 2.5.6, but launchers such as mpirun merge them";
  Problem problem{.summary = fmt::format("{} has the same hostname, '{}'{}.", other, self.hostname, effect)};
  if (self.host_network && twin.host_network) {
    problem.next = fmt::format("These pods take their nodes' names. On one node run `hostnamectl set-hostname {}`",
                               shell_word(self.node));
    return problem;
  }
  problem.fault = Fault::job;
  problem.next = fmt::format(
      "Remove spec.hostname from the pod template, or shorten the job's name (hostnames are cut "
      "at 63 characters). Compare: `kubectl {}get pod {} {} -o "
      "custom-columns=POD:.metadata.name,HOSTNAME:.spec.hostname`",
      group.kube_namespace.empty() ? "" : "-n " + shell_word(group.kube_namespace) + " ", shell_word(twin.pod),
      shell_word(self.pod));
  return problem;
}

}  // namespace

Finding judge_hostname(const Inputs& inputs, const Thresholds& /*thresholds*/) {
  if (!inputs.peers) return without_peers(inputs);
  const Peer& self = inputs.peers->self;
  if (self.independent) return skipped("This pod forms no process group with other pods, so its name may repeat.");
  FindingBuilder builder;
  builder.details["hostname"] = self.hostname;
  if (self.hostname.empty())
    builder.add({.status = Status::unknown,
                 .summary = "This pod's hostname could not be read.",
                 .next = "Run `hostname` in this pod."});
  std::size_t compared = 0;
  for (const Peer& other : inputs.peers->others) {
    if (!is_current_peer(self, other)) continue;
    ++compared;
    const Place place = place_of(self, other);
    if (place == Place::same_node || (!equal_and_known(self.hostname, other.hostname) && !same_nccl_host(self, other)))
      continue;

    Problem problem = describe_twin(*inputs.peers, other);
    if (place == Place::not_known) {
      problem.summary += " Whether it will run on another node is not known yet.";
    } else {
      const bool later = std::tie(self.created, self.uid) >= std::tie(other.created, other.uid);
      problem.status = later ? Status::fail : Status::warn;
      problem.cause = "duplicate-hostname";
      if (!later) problem.summary += " That pod is the later one, so this one may run.";
    }
    builder.add(std::move(problem));
  }
  // The first pod of a job has seen nobody, so it rules nothing out.
  if (compared > 0 && builder.empty()) builder.rule_out("duplicate-hostname");
  return builder.finish(fmt::format("No pod seen so far on another node is also called '{}'.", self.hostname));
}

}  // namespace whichrank::checks
