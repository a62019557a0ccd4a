#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "lib/base/token_bucket.h"
#include "lib/http/server.h"
#include "lib/kube/api.h"

namespace whichrank::kube {

// The pod that a token is bound to, in the API server's own words.
struct Caller {
  std::string kube_namespace;
  std::string service_account;
  std::string pod;
  std::string uid;
  std::string node;
};

// Lets through requests that carry a pod's token for our audience, and come no faster than `per_pod` allows.
class PodAuthenticator {
 public:
  using Handler = std::function<http::Response(const Caller&, const http::Request&)>;

  // The UID of the pod whose allowance a request counts against. Without one, that is the caller.
  using Payer = std::function<std::string(const Caller&, const http::Request&)>;

  PodAuthenticator(const Api& api, TokenBucket per_pod, Payer payer = nullptr)
      : api_(api.within(5s)), per_pod_(per_pod), payer_(std::move(payer)) {}

  http::Response pass(const http::Request& request, const Handler& handler);

 private:
  struct Reviewed {
    Caller caller;
    WallTime expires;
  };

  std::optional<Caller> remembered(const std::string& token);
  std::optional<http::Response> review(const http::Request& request, Caller& caller);
  void forget_old();

  const Api api_;
  const TokenBucket per_pod_;
  const Payer payer_;
  std::mutex mutex_;
  std::unordered_map<std::string, Reviewed> tokens_;
  std::map<std::string, TokenBucket> by_pod_;
  std::map<std::string, TokenBucket> bad_tokens_by_source_;
  SteadyTime swept_;
};

}  // namespace whichrank::kube
