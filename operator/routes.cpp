#include "operator/routes.h"

#include "lib/model/text.h"

namespace whichrank::op {
namespace {

using kube::Response;

constexpr std::size_t kMaxPeerBytes = 8 << 10;

// The watch may be a moment behind the pod.
Response unknown_pod(const kube::Request& request) {
  return request.waited < 0.75 ? Response::not_yet() : Response::text(404, "the pod was not injected, or has gone");
}

}  // namespace

Response Routes::answer(const kube::Caller& caller, const kube::Request& request, bool leading) const {
  if (request.method != "POST") return Response::text(405, "use POST");
  const auto body = parse_json(request.body);
  if (!body) return Response::text(400, body.error().message);
  if (request.path == "/v1/peers") return tell_peers(caller, request, *body);
  if (!leading) return Response::text(503, "no replica leads just now");
  if (request.path == "/v1/digest") return hear_sidecar(caller, request, *body);
  if (request.path == "/v1/preflight") return hear_preflight(caller, request, *body);
  if (request.path == "/v1/node") return hear_agent(caller, *body);
  return Response::text(404, "no such route");
}

Response Routes::hear_agent(const kube::Caller& caller, const Json& body) const {
  if (caller.kube_namespace != settings_.kube_namespace || caller.service_account != settings_.agent_name()) {
    return Response::text(403, "only the agent speaks for a node");
  }
  const std::lock_guard lock(books_.mutex);
  books_.nodes.hear_agent(caller.node, body, now());
  return {.body = "{}"};
}

Response Routes::tell_peers(const kube::Caller& caller, const kube::Request& request, const Json& body) const {
  if (request.body.size() > kMaxPeerBytes) return Response::text(413, "the body is too large");
  const Peer seen = peer_from_json(body);
  const std::lock_guard lock(books_.mutex);
  if (books_.jobs.find(caller.uid) == nullptr) return unknown_pod(request);
  return {.body = dump_json({{"peers", to_json(books_.jobs.peers_of(caller.uid, seen))},
                             {"demoted", books_.nodes.demoted(caller.kube_namespace)}})};
}

Response Routes::hear_preflight(const kube::Caller& caller, const kube::Request& request, const Json& body) const {
  auto report = report_from_json(body);
  if (!report) return Response::text(400, report.error().message);
  const std::lock_guard lock(books_.mutex);
  Member* member = books_.jobs.find(caller.uid);
  if (member == nullptr) return unknown_pod(request);
  set_preflight(*member, *std::move(report));
  books_.nodes.hear_preflight(member->pod.state, *member->preflight, now());
  return {.body = "{}"};
}

Response Routes::hear_sidecar(const kube::Caller& caller, const kube::Request& request, const Json& body) const {
  const std::string sent = dump_json(json_at(body, {"digest"}));
  if (sent.size() > kDigestLimit) return Response::text(413, "the digest is too large");
  auto digest = digest_from_json(json_at(body, {"digest"}));
  if (!digest) return Response::text(400, digest.error().message);
  digest->observations.shrink_to_fit();  // thousands are kept
  SidecarReport report{*std::move(digest),          stable_hash(sent),
                       json_bool(body, {"failed"}), json_bool(body, {"sees_output"}, true),
                       json_bool(body, {"last"}),   pulse_from_json(json_at(body, {"pulse"}), now().steady)};

  const std::lock_guard lock(books_.mutex);
  Member* member = books_.jobs.find(caller.uid);
  if (member == nullptr) return unknown_pod(request);
  if (!member->preflight) {
    if (auto preflight = report_from_json(json_at(body, {"preflight"}))) set_preflight(*member, *std::move(preflight));
  }
  const SidecarAdvice advice = books_.jobs.hear(caller.uid, std::move(report), now());
  return {.body = dump_json(
              {{"again_in", advice.again_in}, {"hold", advice.hold}, {"job", to_json(advice.guidance, now().steady)}}),
          .hang_up = advice.hang_up};
}

}  // namespace whichrank::op
