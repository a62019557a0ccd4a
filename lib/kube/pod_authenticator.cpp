#include "lib/kube/pod_authenticator.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/kube/base64.h"
#include "lib/model/names.h"

namespace whichrank::kube {
namespace {

constexpr std::size_t kMaxTokenBytes = 4096;
constexpr std::size_t kMaxRemembered = 32768;
constexpr Seconds kLongestRemembered = 1h;
constexpr Seconds kSweepInterval = 10s;
constexpr double kBadTokensPerSecond = 0.5;  // from one address
constexpr double kBadTokenBurst = 10;

std::string extra(const Json& user, const std::string& key) {
  const Json& values = json_array(user, {"extra", "authentication.kubernetes.io/" + key});
  return values.empty() ? "" : json_string(values.front(), {});
}

}  // namespace

std::optional<Caller> PodAuthenticator::remembered(const std::string& token) {
  const std::lock_guard lock(mutex_);
  forget_old();
  const auto found = tokens_.find(token);
  if (found == tokens_.end() || found->second.expires <= wall_now()) return std::nullopt;
  return found->second.caller;
}

void PodAuthenticator::forget_old() {
  const SteadyTime now = steady_now();
  if (now - swept_ < kSweepInterval) return;
  swept_ = now;
  std::erase_if(tokens_, [wall = wall_now()](const auto& entry) { return entry.second.expires <= wall; });
  for (auto* allowances : {&by_pod_, &bad_tokens_by_source_}) {
    for (auto entry = allowances->begin(); entry != allowances->end();) {
      entry = entry->second.is_full(now) ? allowances->erase(entry) : std::next(entry);
    }
  }
}

std::optional<http::Response> PodAuthenticator::review(const http::Request& request, Caller& caller) {
  http::Response refusal =
      http::Response::text(401, std::string("this needs a pod's token for ") + names::kTokenAudience);
  const std::vector<std::string> parts = split(request.token, '.');
  if (parts.size() != 3 || request.token.size() > kMaxTokenBytes) return refusal;
  const auto bad_tokens = [&]() -> TokenBucket& {
    return bad_tokens_by_source_.try_emplace(request.source, kBadTokensPerSecond, kBadTokenBurst).first->second;
  };
  if (const std::lock_guard lock(mutex_); !bad_tokens().has_some(steady_now())) {
    return http::Response::text(429, "too many bad tokens");
  }

  const Reply reply = api_.create("/apis/authentication.k8s.io/v1/tokenreviews",
                                  {{"spec", {{"token", request.token}, {"audiences", {names::kTokenAudience}}}}});
  if (!reply.ok()) return http::Response::text(503, "cannot review the token: " + reply.error);
  const Json& user = json_at(reply.body, {"status", "user"});
  const std::vector<std::string> name = split(json_string(user, {"username"}), ':');
  const bool valid = json_bool(reply.body, {"status", "authenticated"}) &&
                     json_array(reply.body, {"status", "audiences"}) == Json::array({names::kTokenAudience}) &&
                     name.size() == 4 && name[0] == "system" && name[1] == "serviceaccount" &&
                     !extra(user, "pod-uid").empty();

  const std::lock_guard lock(mutex_);
  if (!valid) {
    bad_tokens().take(steady_now());
    return refusal;
  }
  caller = {.kube_namespace = name[2],
            .service_account = name[3],
            .pod = extra(user, "pod-name"),
            .uid = extra(user, "pod-uid"),
            .node = extra(user, "node-name")};
  const Json claims = parse_json(from_base64(parts[1])).value_or({});
  const WallTime expires(Seconds(json_int(claims, {"exp"})));
  if (tokens_.size() < kMaxRemembered) {
    tokens_[request.token] = {caller, std::min(expires, wall_now() + kLongestRemembered)};
  }
  return std::nullopt;
}

http::Response PodAuthenticator::pass(const http::Request& request, const Handler& handler) {
  std::optional<Caller> caller = remembered(request.token);
  if (!caller) {
    if (std::optional<http::Response> refusal = review(request, caller.emplace())) return *std::move(refusal);
  }
  if (request.waited == 0s) {
    const std::lock_guard lock(mutex_);
    TokenBucket& allowance =
        by_pod_.try_emplace(payer_ ? payer_(*caller, request) : caller->uid, per_pod_).first->second;
    if (!allowance.take(steady_now())) return http::Response::text(429, "too many requests");
  }
  return handler(*caller, request);
}

}  // namespace whichrank::kube
