#include "agent/routes.h"

#include <fcntl.h>

#include "lib/checks/xid.h"
#include "lib/host/logs/pod_logs.h"
#include "lib/jobs/kernel_lines.h"
#include "lib/monitor/all_threads.h"
#include "lib/protocol/output.h"
#include "lib/protocol/stacks.h"

namespace whichrank::agent {
namespace {

using http::Response;

constexpr std::size_t kChunkBytes = 512 << 10;
constexpr Seconds kLongestWait = 10s;
constexpr std::size_t kLargestStacks = 128 << 10;

}  // namespace

Response Routes::operator()(const kube::Caller& caller, const http::Request& request) const {
  if (request.method == "POST" && request.path.starts_with(fabric::kRoutes)) return test_fabric(caller, request);
  if (caller.node != node_) return Response::text(403, "this agent serves only the pods of its own node");
  if (request.method == "POST" && request.path == protocol::kOutputPath) return output(caller, request);
  if (request.method == "POST" && request.path == protocol::kStacksPath) return stacks(caller, request);
  if (request.method != "GET" || request.path != "/v1/facts") return Response::text(404, "no such route");
  NodeFacts facts = monitor_.facts();
  facts.kernel_log = jobs::kernel_lines_for(caller.uid, facts.kernel_log);
  // The preflight picks the faults of its own GPUs. What other pods' programs did is none of its business.
  std::erase_if(facts.kernel_log, [](const KernelLine& line) {
    return jobs::is_gpu_line(line.text) && !checks::hardware_xid(line.text);
  });
  return {.body = dump_json(to_json(facts))};
}

Response Routes::output(const kube::Caller& caller, const http::Request& request) const {
  const auto body = parse_json(request.body);
  if (!body) return Response::text(400, body.error().message);
  const protocol::OutputRequest asked = protocol::output_request_from_json(*body);

  const Descriptor root(::open(pod_logs_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  const Descriptor folder =
      host::open_beneath(root, caller.kube_namespace + "_" + caller.pod + "_" + caller.uid, O_DIRECTORY);
  if (!folder) return Response::text(404, "this node holds no output of the pod");
  const auto batch = host::read_pod_logs(folder, asked.containers, asked.cursor, kChunkBytes);
  if (!batch) return Response::text(500, batch.error().message);

  if (batch->chunks.empty() && request.waited < std::min(asked.wait, kLongestWait)) return Response::not_yet();
  return {200, protocol::encode_batch(*batch), "application/octet-stream"};
}

Response Routes::test_fabric(const kube::Caller& caller, const http::Request& request) const {
  const auto body = parse_json(request.body);
  if (!body) return Response::text(400, body.error().message);
  const bool is_operator =
      caller.kube_namespace == operator_.kube_namespace && caller.service_account == operator_.service_account;
  const auto [status, answer] = fabric_.handle(request.path, *body, is_operator ? "" : caller.uid);
  return status == 200 ? Response{.body = dump_json(answer)} : Response::text(status, json_string(answer, {}));
}

Response Routes::stacks(const kube::Caller& caller, const http::Request& request) const {
  const auto body = parse_json(request.body);
  if (!body) return Response::text(400, body.error().message);
  const StackQuery query = protocol::stack_query_from_json(*body);
  std::optional<Activity> seen = stacks_.read(caller.uid, query);
  if (seen && query.with_threads) return {.body = dump_all_threads(*std::move(seen))};
  if (seen) return {.body = dump_json(to_json(*seen, kLargestStacks))};
  return request.waited < kLongestWait ? Response::not_yet() : Response::text(503, "it is busy with other pods");
}

}  // namespace whichrank::agent
