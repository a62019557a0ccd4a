#include "preflight/cluster_link.h"

#include <algorithm>
#include <future>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/jobs/job.h"
#include "lib/jobs/peers.h"
#include "lib/kube/api.h"
#include "lib/kube/pod_link.h"
#include "lib/protocol/peers.h"

namespace whichrank::preflight {
namespace {

Result<NodeFacts> ask_agent(const http::Endpoint& agent, Seconds timeout) {
  const auto body = kube::body_of(http::Client(agent).send({.path = "/v1/facts", .timeout = timeout}));
  const auto json = body ? parse_json(*body) : Result<Json>(body.error());
  if (!json) return Error{"the agent: " + json.error().message};
  return node_facts_from_json(*json);
}

// Without an operator each pod lists its job's pods, which suits jobs of up to some hundreds.
Result<PeerGroup> ask_api_server(const kube::ObjectRef& self, const Peer& seen_here, Seconds timeout) {
  const SteadyTime deadline = steady_now() + timeout;
  const auto api = kube::Api::in_cluster();
  if (!api) return api.error();
  const std::string pods = kube::object_path("v1", self.kube_namespace, "pods");
  const kube::Reply own = api->within(timeout).get(pods + "/" + kube::url_encode(self.name));
  if (!own.ok()) return Error{own.error};

  PeerGroup group{self.kube_namespace, jobs::with_observations(jobs::peer_of(own.body), seen_here)};
  const jobs::JobRef job = jobs::job_ref_of(own.body);
  if (job.selector.empty()) return group;
  const kube::Reply listed =
      api->within(deadline - steady_now()).get(pods + "?labelSelector=" + kube::url_encode(job.selector));
  if (!listed.ok()) return Error{listed.error};
  for (const Json& pod : json_array(listed.body, {"items"})) {
    Peer peer = jobs::peer_of(pod);
    if (peer.uid != group.self.uid && jobs::job_ref_of(pod).key == job.key) group.others.push_back(std::move(peer));
  }
  return group;
}

}  // namespace

Seconds network_budget() {
  const auto seconds = parse_int(environment("WHICHRANK_NETWORK_SECONDS"));
  return Seconds(std::clamp<std::int64_t>(seconds.value_or(2), 1, 60));
}

struct ClusterLink::State {
  std::optional<kube::ObjectRef> pod = kube::own_pod();
  std::optional<kube::OperatorLink> to_operator;
  Seconds budget = network_budget();
};

ClusterLink::ClusterLink() : state_(std::make_unique<State>()) {}
ClusterLink::~ClusterLink() = default;

bool ClusterLink::configured() const { return state_->pod.has_value(); }

ClusterView ClusterLink::ask(const Peer& seen_here) {
  if (!state_->pod) return {.error = "not in a cluster"};
  const SteadyTime began = steady_now();
  ClusterView view;
  std::vector<std::string> errors;

  std::future<Result<NodeFacts>> facts;
  if (const auto agent = kube::own_service("WHICHRANK_AGENT")) {
    facts = std::async(std::launch::async, ask_agent, *agent, state_->budget);
  }
  if (const auto service = kube::own_service("WHICHRANK_OPERATOR")) {
    const auto reply = state_->to_operator.emplace(*service).post(
        protocol::kPeersPath, to_json(protocol::PeersRequest{seen_here}), state_->budget);
    if (reply) {
      protocol::PeersReply answer = protocol::peers_reply_from_json(*reply);
      view.peers = std::move(answer.peers);
      view.responders = std::move(answer.responders);
      view.demoted = std::move(answer.demoted);
    } else {
      errors.push_back(reply.error().message);
    }
  } else if (auto group = ask_api_server(*state_->pod, seen_here, state_->budget)) {
    view.peers = *std::move(group);
  } else {
    errors.push_back(group.error().message);
  }
  if (facts.valid()) {
    Result<NodeFacts> node = facts.get();
    if (!node) errors.push_back(node.error().message);
    if (node) view.node = *std::move(node);
  }

  state_->budget -= steady_now() - began;
  view.error = join(errors, "; ");
  return view;
}

std::vector<fabric::Measurement> ClusterLink::ask_witness(const std::string& node, const std::string& other) {
  if (!state_->to_operator) return {};
  Json request = Json::object();
  request["nodes"] = std::vector{node, other};
  return fabric::measurements_from_json(
      state_->to_operator->post(protocol::kWitnessPath, request, kFabricFaultPatience).value_or({}));
}

// If this is lost, the operator has the report from the sidecar, or the termination message.
void ClusterLink::tell(const PreflightReport& report) {
  if (!state_->to_operator || state_->budget <= 0s) return;
  PreflightReport brief = report;
  for (Finding& finding : brief.checks) finding.details = Json::object();
  std::ignore = state_->to_operator->post("/v1/preflight", to_json(brief), state_->budget);
}

}  // namespace whichrank::preflight
