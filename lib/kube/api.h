#pragma once

#include <string>
#include <string_view>

#include "lib/base/json.h"
#include "lib/http/client.h"

namespace whichrank::kube {

struct Reply {
  int status = 0;  // 0 if the server was not reached
  Json body;
  std::string error;  // one line, if not ok()

  bool ok() const { return status >= 200 && status < 300; }
  bool worth_retrying() const { return status == 0 || status == 401 || status == 429 || status >= 500; }
};

// Percent-encodes a path segment or a query value.
std::string url_encode(std::string_view text);

// "/api/v1/namespaces/NAMESPACE/PLURAL[/NAME]", or the like for another API version or without a namespace.
std::string object_path(std::string_view api_version, std::string_view kube_namespace, std::string_view plural,
                        std::string_view name = "");

// The Kubernetes API server, in JSON.
class Api {
 public:
  // From the pod's service account, or from the folder that WHICHRANK_SERVICE_ACCOUNT names.
  static Result<Api> in_cluster();
  explicit Api(http::Endpoint endpoint) : client_(std::move(endpoint)) {}

  // The same connections, with another deadline for each call.
  Api within(Seconds timeout) const;
  // The same connections, but each call ends as soon as a stop is asked for.
  Api until(std::stop_token stop) const;

  Reply get(const std::string& path) const;
  // Each item of a collection, a page at a time. `query` may be empty.
  Result<> list(const std::string& path, const std::string& query, const std::function<void(const Json&)>& visit) const;
  Reply create(const std::string& path, const Json& object) const;
  Reply replace(const std::string& path, const Json& object) const;
  Reply remove(const std::string& path) const;
  Reply apply(const std::string& path, const Json& object) const;  // creates or replaces, in one call
  Reply merge_patch(const std::string& path, const Json& patch) const;
  Reply strategic_patch(const std::string& path, const Json& patch) const;

  const http::Client& client() const { return client_; }

 private:
  Reply call(http::Call request) const;

  http::Client client_;
  Seconds timeout_ = 10s;
  std::stop_token stop_;
};

}  // namespace whichrank::kube
