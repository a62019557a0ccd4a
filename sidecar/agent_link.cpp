#include "sidecar/agent_link.h"

#include "lib/base/text.h"
#include "lib/kube/pod_link.h"
#include "lib/protocol/local_call.h"

namespace whichrank::sidecar {
namespace {

const Descriptor& inherited_socket() {
  static const Descriptor socket(static_cast<int>(parse_int(environment(protocol::kAgentSocketVariable)).value_or(-1)));
  return socket;
}

Result<std::string> naming_the_agent(Result<std::string> answer) {
  if (!answer) return Error{"the agent: " + answer.error().message};
  return answer;
}

}  // namespace

bool is_run_by_agent() { return static_cast<bool>(inherited_socket()); }

AgentLink link_to_agent() {
  if (is_run_by_agent()) {
    return [](const std::string& path, const std::string& body, Seconds timeout, const std::stop_token& stop) {
      return naming_the_agent(protocol::call_agent(inherited_socket(), path, body, timeout, stop));
    };
  }
  const std::optional<http::Endpoint> agent = kube::own_service("WHICHRANK_AGENT");
  if (!agent) return nullptr;
  return [client = http::Client(*agent)](const std::string& path, std::string body, Seconds timeout,
                                         std::stop_token stop) {
    return naming_the_agent(kube::body_of(client.send(
        {.method = "POST", .path = path, .body = std::move(body), .timeout = timeout, .stop = std::move(stop)})));
  };
}

}  // namespace whichrank::sidecar
