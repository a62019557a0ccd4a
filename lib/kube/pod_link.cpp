#include "lib/kube/pod_link.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/base/text.h"

namespace whichrank::kube {

std::optional<ObjectRef> own_pod() {
  ObjectRef pod{.kube_namespace = environment("WHICHRANK_POD_NAMESPACE"),
                .name = environment("WHICHRANK_POD_NAME"),
                .uid = environment("WHICHRANK_POD_UID")};
  if (pod.kube_namespace.empty() || pod.name.empty()) return std::nullopt;
  return pod;
}

std::optional<http::Endpoint> own_service(const char* variable) {
  const std::string value = environment(variable);
  const std::size_t at = value.find('@');
  if (at == std::string::npos) return std::nullopt;
  std::string ca_pem = environment("WHICHRANK_CA");
  std::ranges::replace(ca_pem, ';', '\n');  // the webhook puts it on one line
  return http::Endpoint{.url = "https://" + value.substr(at + 1),
                        .ca_pem = std::move(ca_pem),
                        .token_file = environment("WHICHRANK_TOKEN_FILE"),
                        .server_name = value.substr(0, at)};
}

Result<std::string> body_of(Result<http::Answer> answer) {
  if (!answer) return answer.error();
  if (answer->status == 200) return std::move(answer->body);
  return Error{fmt::format("answered {}: {}", answer->status, shorten(printable(trim(answer->body)), 200))};
}

Result<Json> OperatorLink::post(const std::string& path, const Json& body, Seconds timeout,
                                const std::stop_token& stop) {
  constexpr int kNotTheLeader = 421;
  const SteadyTime deadline = steady_now() + timeout;
  http::Call call{.method = "POST", .path = path, .body = dump_json(body), .timeout = timeout, .stop = stop};
  Result<http::Answer> answer = leader_.value_or(service_).send(call);
  if (answer && answer->status == kNotTheLeader) {
    http::Endpoint leader = endpoint_;
    leader.url = json_string(parse_json(answer->body).value_or({}), {"leader"});
    if (!leader.url.starts_with("https://")) return Error{"the operator named no leader"};
    leader_.emplace(leader);
    call.timeout = deadline - steady_now();
    answer = leader_->send(call);
  }
  const auto text = body_of(std::move(answer));
  if (text) return parse_json(*text);
  leader_.reset();
  return Error{"the operator: " + text.error().message};
}

}  // namespace whichrank::kube
