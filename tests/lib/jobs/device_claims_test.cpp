#include "lib/jobs/device_claims.h"

#include <gmock/gmock.h>

#include <random>

#include "lib/jobs/pod.h"
#include "tests/support/yaml.h"

namespace whichrank::jobs {
namespace {

using test::yaml;

Json claim_named(const std::string& name, const std::string& rest) {
  Json claim = yaml(rest);
  claim["metadata"] = {{"namespace", "team"}, {"name", name}, {"uid", name}};
  return claim;
}

// Both containers use every claim, each of which was made from a template.
Pod pod_claiming(const std::vector<std::string>& names) {
  Json pod = yaml("{metadata: {namespace: team}, spec: {containers: [{name: a}, {name: b}]}}");
  for (const std::string& name : names) {
    for (Json& container : pod["spec"]["containers"]) container["resources"]["claims"].push_back({{"name", name}});
    pod["spec"]["resourceClaims"].push_back({{"name", name}, {"resourceClaimTemplateName", "template"}});
    pod["status"]["resourceClaimStatuses"].push_back({{"name", name}, {"resourceClaimName", "made-" + name}});
  }
  return pod_of(pod);
}

TEST(DeviceClaims, APodHasItsShareOfTheGpusThatWereAllocatedAndOfNoOtherDevice) {
  constexpr std::array kDrivers = {"gpu.nvidia.com", "gpu.amd.com", "compute-domain.nvidia.com", "dra.net"};
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    DeviceClaims claims;
    std::vector<std::string> names(1 + random() % 3);
    double expected = 0;
    for (std::size_t i = 0; i < names.size(); ++i) {
      names[i] = std::to_string(i);
      Json claim = claim_named("made-" + names[i], "{status: {allocation: {}}}");
      const std::size_t sharers = 1U << random() % 3;
      claim["status"]["reservedFor"] = std::vector<Json>(sharers, Json::object());
      for (auto devices = random() % 9; devices > 0; --devices) {
        const std::size_t driver = random() % kDrivers.size();
        const bool is_admin = random() % 8 == 0;
        claim["status"]["allocation"]["devices"]["results"].push_back(
            {{"driver", kDrivers.at(driver)}, {"adminAccess", is_admin}});
        expected += driver < 2 && !is_admin ? 1.0 / static_cast<double>(sharers) : 0;
      }
      claims.changed(claim);
    }
    EXPECT_EQ(claims.gpus_of(pod_claiming(names)), expected) << "seed " << seed;
  }
}

TEST(DeviceClaims, AClaimCountsWhatItAsksForUntilItIsAllocatedAndWhatItHeldAfterwards) {
  const Pod pod = pod_claiming({"gpus"});
  EXPECT_EQ(pod.gpus, 1);
  DeviceClaims claims;
  EXPECT_EQ(claims.gpus_of(pod), std::nullopt);
  Json claim = claim_named("made-gpus", R"({spec: {devices: {requests: [
      {exactly: {deviceClassName: gpu.nvidia.com, count: 4}}, {deviceClassName: mig.nvidia.com},
      {exactly: {deviceClassName: compute-domain-default-channel.nvidia.com}},
      {firstAvailable: [{deviceClassName: gpu.amd.com, count: 2}, {deviceClassName: gpu.amd.com, count: 8}]}]}}})");
  claims.changed(claim);
  EXPECT_EQ(claims.gpus_of(pod), 7);
  claim["status"] = yaml("allocation: {devices: {results: [{driver: gpu.nvidia.com}, {driver: gpu.nvidia.com}]}}");
  claims.changed(claim);
  claim.erase("status");
  claims.changed(claim);
  EXPECT_EQ(claims.gpus_of(pod), 2);

  Pod of_other_team = pod;
  of_other_team.state.kube_namespace = "other";
  EXPECT_EQ(claims.gpus_of(of_other_team), std::nullopt);
}

}  // namespace
}  // namespace whichrank::jobs
