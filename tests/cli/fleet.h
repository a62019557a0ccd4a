#pragma once

#include "lib/jobs/stored_health.h"
#include "tests/cli/fake_cluster.h"

namespace whichrank::test {

// The objects of a cluster in which whichrank works.
class Fleet : public FakeCluster {
 protected:
  static jobs::NodeHealth good_health() {
    return {.results = {{"driver", {Status::pass}}, {"gpu-health", {Status::pass}}, {"rdma-ports", {Status::pass}}},
            .hardware = protocol::Hardware{.gpus = 8, .rdma_cards = 2, .active_ports = 2},
            .boot_id = "first",
            .had = {.gpus = 8, .advertised_gpus = 8, .rdma_cards = 2, .active_ports = 2}};
  }

  static Json node(const std::string& name, const jobs::NodeHealth& health = good_health()) {
    Json node = with({}, R"(status: {capacity: {nvidia.com/gpu: '8'}, allocatable: {nvidia.com/gpu: '8'},
      nodeInfo: {bootID: first}, conditions: [{type: Ready, status: 'True'}]})");
    node["metadata"]["name"] = name;
    node["metadata"]["annotations"][jobs::kHealthAnnotation] = dump_json(to_json(health));
    return node;
  }

  // A ready pod of the chart's.
  static Json part(const std::string& component, const std::string& node = "gpu-0") {
    Json pod = with({}, R"({metadata: {namespace: ours, labels: {app.kubernetes.io/name: whichrank}},
      status: {podIP: 10.0.0.1, conditions: [{type: Ready, status: 'True'}]}})");
    pod["metadata"]["name"] = component;
    pod["metadata"]["labels"]["app.kubernetes.io/component"] = component;
    pod["metadata"]["labels"]["app.kubernetes.io/version"] = WHICHRANK_VERSION;
    pod["spec"]["nodeName"] = node;
    pod["spec"]["containers"].push_back({{"name", component}, {"image", "i"}});
    return pod;
  }

  static Json lease(WallTime renewed_at = wall_now()) {
    return with(part("operator"),
                "spec: {holderIdentity: 'https://10.0.0.1:8443', renewTime: '" + format_time(renewed_at, true) + "'}");
  }

  // A list of that one Lease.
  static Json lease_with_outdated(const std::string& nodes) {
    return Json::array({with(lease(), "metadata: {annotations: {whichrank.dev/outdated-nodes: '" + nodes + "'}}")});
  }
};

}  // namespace whichrank::test
