#pragma once

#include <optional>
#include <string>

#include "lib/base/json.h"
#include "lib/http/client.h"
#include "lib/kube/event.h"

namespace whichrank::kube {

// This pod, from WHICHRANK_POD_NAME, _NAMESPACE and _UID.
std::optional<ObjectRef> own_pod();

// From WHICHRANK_AGENT or WHICHRANK_OPERATOR, which hold NAME@HOST:PORT, with WHICHRANK_CA and WHICHRANK_TOKEN_FILE.
// The host is an address where it can be, because hostNetwork pods often cannot resolve a Service's name.
std::optional<http::Endpoint> own_service(const char* variable);

// The body of a 200 answer; any other is an error.
Result<std::string> body_of(Result<http::Answer> answer);

// Calls the operator's leading replica, to which the others point. For one thread.
class OperatorLink {
 public:
  explicit OperatorLink(const http::Endpoint& service) : endpoint_(service), service_(service) {}

  Result<Json> post(const std::string& path, const Json& body, Seconds timeout, const std::stop_token& stop = {});

 private:
  http::Endpoint endpoint_;
  http::Client service_;
  std::optional<http::Client> leader_;
};

}  // namespace whichrank::kube
