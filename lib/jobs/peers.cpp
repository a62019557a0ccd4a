#include "lib/jobs/peers.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "lib/jobs/job.h"

namespace whichrank::jobs {
namespace {

constexpr std::size_t kMaxTwins = 16;
constexpr std::size_t kMaxProfiles = 16;

std::string hostname_of(const Json& pod) {
  if (json_bool(pod, {"spec", "hostNetwork"})) return json_string(pod, {"spec", "nodeName"});
  std::string name = json_string(pod, {"spec", "hostname"}, json_string(pod, {"metadata", "name"}));
  name = json_string(pod, {"spec", "hostnameOverride"}, name.substr(0, 63));
  name.erase(name.find_last_not_of("-.") + 1);
  const std::string subdomain = json_string(pod, {"spec", "subdomain"});
  // The cluster's domain is not in the object, so only the pod itself can tell the whole of such a name.
  if (json_bool(pod, {"spec", "setHostnameAsFQDN"}) && !subdomain.empty()) name += "." + subdomain;
  return name;
}

std::string_view short_name(std::string_view hostname) { return hostname.substr(0, hostname.find('.')); }

}  // namespace

Peer peer_of(const Json& pod) {
  const std::string phase = json_string(pod, {"status", "phase"});
  const JobRef job = job_ref_of(pod);
  return {.pod = json_string(pod, {"metadata", "name"}),
          .uid = json_string(pod, {"metadata", "uid"}),
          .node = json_string(pod, {"spec", "nodeName"}),
          .hostname = hostname_of(pod),
          .nccl_host_id = literal_setting(pod, "NCCL_HOSTID"),
          .created = json_string(pod, {"metadata", "creationTimestamp"}),
          .attempt = job.attempt,
          .host_network = json_bool(pod, {"spec", "hostNetwork"}),
          .finished =
              phase == "Succeeded" || phase == "Failed" || !json_at(pod, {"metadata", "deletionTimestamp"}).is_null(),
          .independent = job.workload.is_independent};
}

Peer with_observations(Peer listed, const Peer& seen) {
  if (!seen.hostname.empty()) listed.hostname = seen.hostname;
  if (!seen.nccl_host_id.empty()) listed.nccl_host_id = seen.nccl_host_id;
  listed.boot_id = seen.boot_id;
  listed.profile = seen.profile;
  return listed;
}

std::vector<Peer> relevant_peers(const Peer& self, std::span<const Peer* const> job) {
  std::vector<const Peer*> live;
  std::copy_if(job.begin(), job.end(), std::back_inserter(live), [&](const Peer* peer) {
    return peer->uid != self.uid && !peer->finished && peer->attempt == self.attempt;
  });
  std::sort(live.begin(), live.end(),
            [](const Peer* a, const Peer* b) { return std::tie(a->created, a->uid) < std::tie(b->created, b->uid); });

  std::vector<Peer> relevant;
  std::set<decltype(Peer::profile)> profiles;
  std::size_t twins = 0;
  for (const Peer* peer : live) {
    const bool is_twin = short_name(peer->hostname) == short_name(self.hostname) ||
                         (!self.nccl_host_id.empty() && peer->nccl_host_id == self.nccl_host_id);
    const bool is_new_profile = profiles.size() < kMaxProfiles && profiles.insert(peer->profile).second;
    if ((is_twin && ++twins <= kMaxTwins) || is_new_profile) relevant.push_back(*peer);
  }
  return relevant;
}

}  // namespace whichrank::jobs
