#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/http/server.h"
#include "lib/kube/api.h"

namespace whichrank::kube {

struct Secret {
  std::map<std::string, std::string> data;  // decoded
  std::string version;
};

Result<Secret> read_secret(const Api& api, const std::string& kube_namespace, const std::string& name);

// Fails if someone else has changed it since it was read.
Result<> write_secret(const Api& api, const std::string& kube_namespace, const std::string& name, const Secret& secret);

// Makes the servers present the Secret's tls.crt and tls.key, and returns it. It is read from the API server, not from
// a volume, so that a pod can start before the Secret is filled and sees a change at once.
Result<Secret> serve_secret(const Api& api, const std::string& kube_namespace, const std::string& name,
                            const std::vector<http::Server*>& servers);

}  // namespace whichrank::kube
