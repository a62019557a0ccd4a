#include "agent/routes.h"

#include <fcntl.h>

#include "lib/host/logs/pod_logs.h"
#include "lib/jobs/kernel_lines.h"

namespace whichrank::agent {
namespace {

using http::Response;

constexpr std::size_t kChunkBytes = 512 << 10;
constexpr std::int64_t kMaxWaitSeconds = 10;

}  // namespace

Response Routes::operator()(const kube::Caller& caller, const http::Request& request) const {
  if (caller.node != node_) return Response::text(403, "this agent serves only the pods of its own node");
  if (request.method == "POST" && request.path == "/v1/output") return output(caller, request);
  if (request.method != "GET" || request.path != "/v1/facts") return Response::text(404, "no such route");
  NodeFacts facts = monitor_.facts();
  facts.kernel_log = jobs::kernel_lines_for(caller.uid, facts.kernel_log);
  return {.body = dump_json(to_json(facts))};
}

Response Routes::output(const kube::Caller& caller, const http::Request& request) const {
  const auto body = parse_json(request.body);
  if (!body) return Response::text(400, body.error().message);
  std::vector<std::string> containers;
  for (const Json& name : json_array(*body, {"containers"})) containers.push_back(json_string(name, {}));

  const Descriptor root(::open(pod_logs_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const Descriptor folder =
      host::open_beneath(root, caller.kube_namespace + "_" + caller.pod + "_" + caller.uid, O_DIRECTORY);
  if (!folder) return Response::text(404, "this node holds no output of the pod");
  const auto batch =
      host::read_pod_logs(folder, containers, host::cursor_from_json(json_at(*body, {"cursor"})), kChunkBytes);
  if (!batch) return Response::text(500, batch.error().message);

  const auto wait = static_cast<double>(std::min(json_int(*body, {"wait"}), kMaxWaitSeconds));
  if (batch->chunks.empty() && request.waited < wait) return Response::not_yet();
  return {200, host::encode_batch(*batch), "application/octet-stream"};
}

}  // namespace whichrank::agent
