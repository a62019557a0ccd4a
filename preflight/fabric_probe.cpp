#include "preflight/fabric_probe.h"

#include <algorithm>

#include "lib/base/daemon.h"
#include "lib/checks/rdma_fabric_tests.h"
#include "lib/kube/fabric_client.h"
#include "lib/kube/pod_link.h"
#include "lib/probes/link_ends.h"

namespace whichrank::preflight {

checks::FabricTests test_fabric(const checks::Inputs& inputs, const std::vector<protocol::Responder>& responders,
                                ClusterLink& cluster) {
  std::optional<http::Endpoint> agent = kube::own_service("WHICHRANK_AGENT");
  if (!agent) return {};
  Seconds patience = network_budget() / 2;
  const auto test = [&](const std::string& node,
                        const std::vector<checks::EndChoice>& choices) -> Result<checks::FabricTests::WithNode> {
    agent->url = std::ranges::find(responders, node, &protocol::Responder::node)->url;
    // Any test but the first follows a failure.
    const kube::FabricClient client(*agent, std::exchange(patience, kFabricFaultPatience));
    probes::LinkEnds ends(choices, probes::LinkEnds::Role::initiator);
    const Result<fabric::Session> session = client.answer(ends.invitations());
    if (!session) return session.error();
    checks::FabricTests::WithNode tested{node, ends.invitations(), session->ends, ends.measure(session->ends, 0s)};
    client.close(*session);
    return tested;
  };

  std::vector<std::string> nodes;
  nodes.reserve(responders.size());
  for (const protocol::Responder& responder : responders) nodes.push_back(responder.node);
  return checks::run_fabric_tests(inputs, nodes,
                                  {.test = test,
                                   .witness = std::bind_front(&ClusterLink::ask_witness, &cluster),
                                   .now = steady_now,
                                   .wait = [](Seconds time) { sleep_for(time); }});
}

}  // namespace whichrank::preflight
