#include "preflight/fabric_probe.h"

#include <algorithm>

#include "lib/checks/finding_builder.h"
#include "lib/checks/selection.h"
#include "lib/checks/traffic.h"
#include "lib/kube/fabric_client.h"
#include "lib/kube/pod_link.h"
#include "lib/probes/link_ends.h"

namespace whichrank::preflight {
namespace {

using probes::LinkEnds;

std::vector<LinkEnds::Choice> choices_of(const checks::Inputs& inputs) {
  const auto pkey_index = static_cast<int>(parse_int(checks::setting(inputs.pod, "NCCL_IB_PKEY")).value_or(0));
  std::vector<LinkEnds::Choice> choices;
  for (const RdmaPort* port : checks::ports_in_use(inputs)) {
    const Gid* gid = port->is_roce() ? checks::gid_in_force(*port, inputs.pod) : nullptr;
    if (probes::is_testable(*port) && (gid != nullptr || !port->is_roce())) choices.push_back({port, gid, pkey_index});
  }
  choices.resize(std::min(choices.size(), fabric::kMostPorts));
  return choices;
}

}  // namespace

checks::FabricTests test_fabric(const checks::Inputs& inputs, const std::vector<protocol::Responder>& responders,
                                ClusterLink& cluster) {
  checks::FabricTests tests;
  const std::vector<LinkEnds::Choice> choices = choices_of(inputs);
  std::optional<http::Endpoint> agent = kube::own_service("WHICHRANK_AGENT");
  if (choices.empty() || !agent) return tests;
  Seconds patience = network_budget() / 2;
  for (const protocol::Responder& responder : responders) {
    agent->url = responder.url;
    const kube::FabricClient client(*agent, patience);
    LinkEnds ends(choices, LinkEnds::Role::initiator);
    const Result<fabric::Session> session = client.answer(ends.invitations());
    if (!session) {
      tests.error = responder.node + ": " + session.error().message;
      return tests;
    }
    tests.with_nodes.push_back({responder.node, ends.invitations(), session->ends, ends.measure(session->ends, 0s)});
    client.close(*session);
    if (std::ranges::none_of(tests.with_nodes.back().measurements, &fabric::Measurement::failed)) return tests;
    patience = kFabricFaultPatience;
  }
  if (tests.with_nodes.size() == 2)
    tests.between_them = cluster.ask_witness(responders.front().node, responders.back().node);
  return tests;
}

}  // namespace whichrank::preflight
