#include "operator/routes.h"

#include "lib/base/text.h"
#include "lib/protocol/node.h"
#include "lib/protocol/peers.h"

namespace whichrank::op {
namespace {

using http::Response;

constexpr std::size_t kMaxPeerBytes = 8 << 10;
constexpr Seconds kLongestWitnessWait = 9s;
constexpr Seconds kLongestWatchDelay = 750ms;

// A watch may be a moment behind the caller. A report that was answered with 200 is not sent again, so it must wait.
bool may_wait_for_watch(const http::Request& request) { return request.waited < kLongestWatchDelay; }

Response not_found(const http::Request& request, const char* why) {
  return may_wait_for_watch(request) ? Response::not_yet() : Response::text(404, why);
}

Response unknown_pod(const http::Request& request) { return not_found(request, "the pod is not watched, or has gone"); }

}  // namespace

Response Routes::answer(const kube::Caller& caller, const http::Request& request) const {
  if (request.method != "POST") return Response::text(405, "use POST");
  const auto body = parse_json(request.body);
  if (!body) return Response::text(400, body.error().message);
  if (request.path == protocol::kPeersPath) return tell_peers(caller, request, *body);
  if (request.path == protocol::kWitnessPath) return witness(caller, request, *body);
  if (!state_.is_leading) return Response::text(503, "no replica leads just now");
  if (request.path == protocol::kDigestPath || request.path.starts_with(protocol::kDigestOfPodPath))
    return on_sidecar_report(caller, request, *body);
  if (request.path == "/v1/preflight") return on_preflight_report(caller, request, *body);
  if (request.path == protocol::kNodePath) return on_agent_report(caller, request, *body);
  return Response::text(404, "no such route");
}

bool Routes::is_agent(const kube::Caller& caller) const {
  return caller.kube_namespace == settings_.kube_namespace && caller.service_account == settings_.agent_name();
}

std::string Routes::pod_spoken_for(const kube::Caller& caller, const http::Request& request) const {
  const bool is_for_another = is_agent(caller) && request.path.starts_with(protocol::kDigestOfPodPath);
  return is_for_another ? request.path.substr(protocol::kDigestOfPodPath.size()) : caller.uid;
}

Response Routes::on_agent_report(const kube::Caller& caller, const http::Request& request, const Json& body) const {
  if (!is_agent(caller)) return Response::text(403, "only the agent speaks for a node");
  const std::lock_guard lock(state_.mutex);
  if (!state_.nodes.knows(caller.node)) return not_found(request, "the agent's Node object is not known");
  state_.nodes.on_agent_report(caller.node, protocol::node_report_from_json(body), both_clocks());
  const jobs::InjectionSettings& injection = settings_.injection;
  const protocol::WatcherSettings watchers{.rules = injection.rules,
                                           .quote_logs = injection.quote_logs,
                                           .detect_stalls = injection.detect_stalls,
                                           .has_plugin = injection.nccl_plugin != jobs::PluginMode::disabled};
  return {.body = dump_json(to_json(watchers))};
}

Response Routes::tell_peers(const kube::Caller& caller, const http::Request& request, const Json& body) const {
  if (request.body.size() > kMaxPeerBytes) return Response::text(413, "the body is too large");
  const Peer seen = protocol::peers_request_from_json(body).self;
  const std::lock_guard lock(state_.mutex);
  const TrackedPod* tracked = state_.jobs.find(caller.uid);
  if (tracked == nullptr) return unknown_pod(request);
  const protocol::PeersReply reply{.peers = state_.jobs.peers_of(caller.uid, seen),
                                   .demoted = state_.nodes.demoted(caller.kube_namespace),
                                   .responders = state_.nodes.give_responders(
                                       *tracked->pod, state_.jobs.nodes_of_neighbours(caller.uid), steady_now())};
  return {.body = dump_json(to_json(reply))};
}

Response Routes::witness(const kube::Caller& caller, const http::Request& request, const Json& body) const {
  const Json& nodes = json_array(body, {"nodes"});
  if (nodes.size() != 2) return Response::text(400, "name two nodes");
  const std::string node = json_string(nodes[0], {});
  const std::string other = json_string(nodes[1], {});
  const std::lock_guard lock(state_.mutex);
  const TrackedPod* tracked = state_.jobs.find(caller.uid);
  if (tracked == nullptr) return unknown_pod(request);
  if (!state_.nodes.may_witness(*tracked->pod, state_.jobs.nodes_of_neighbours(caller.uid), {node, other}))
    return Response::text(403, "those are not this pod's responders");
  const LinkTest test = state_.nodes.test_link(node, other);
  if (test) return {.body = dump_json(fabric::to_json(*test))};
  return request.waited < kLongestWitnessWait ? Response::not_yet() : Response::text(503, "the test has not ended");
}

Response Routes::on_preflight_report(const kube::Caller& caller, const http::Request& request, const Json& body) const {
  auto report = report_from_json(body);
  if (!report) return Response::text(400, report.error().message);
  const std::lock_guard lock(state_.mutex);
  TrackedPod* tracked = state_.jobs.find(caller.uid);
  if (tracked == nullptr) return unknown_pod(request);
  // Without its node, the report still gives the job its verdict.
  if (report->blocked && !state_.nodes.knows(tracked->pod->state.node) && may_wait_for_watch(request))
    return Response::not_yet();
  state_.jobs.set_preflight(*tracked, *std::move(report));
  state_.nodes.on_preflight_report(tracked->pod->state, *tracked->preflight, both_clocks());
  return {.body = "{}"};
}

Response Routes::on_sidecar_report(const kube::Caller& caller, const http::Request& request, const Json& body) const {
  if (dump_json(json_at(body, {"digest"})).size() > kDigestLimit) return Response::text(413, "the digest is too large");
  auto report = protocol::sidecar_report_from_json(body, steady_now());
  const bool is_for_another = request.path != protocol::kDigestPath;
  if (is_for_another && !is_agent(caller)) return Response::text(403, "only the agent speaks for another pod");
  if (!report && !(is_for_another && body.empty())) return Response::text(400, report.error().message);

  const std::string uid = pod_spoken_for(caller, request);
  const std::lock_guard lock(state_.mutex);
  TrackedPod* tracked = state_.jobs.find(uid);
  if (tracked == nullptr) return unknown_pod(request);
  if (is_for_another && (!tracked->pod->is_watched_by_agent || tracked->pod->state.node != caller.node))
    return Response::text(403, "an agent speaks only for the pods of its own node that have no sidecar");
  if (!report) {
    if (tracked->report && !tracked->report->is_last) tracked->report.reset();
    tracked->heard_at.reset();
    tracked->activity.reset();
    return {.body = "{}"};
  }
  // A sidecar runs only once the preflight has passed, so a report that blocked the pod is out of date.
  const bool is_outdated = !tracked->preflight || tracked->preflight->blocked;
  if (report->preflight && is_outdated) state_.jobs.set_preflight(*tracked, *std::move(report->preflight));
  const SidecarAdvice advice = state_.jobs.on_report(uid, *std::move(report), both_clocks());
  return {.body = dump_json(to_json(advice.reply, steady_now())), .hang_up = advice.hang_up};
}

}  // namespace whichrank::op
