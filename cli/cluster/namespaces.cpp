#include "cli/cluster/namespaces.h"

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace whichrank::cli {

std::string current_namespace(const Kubectl& kubectl) {
  if (!kubectl.kube_namespace.empty()) return kubectl.kube_namespace;
  Result<std::string> name = kubectl.text({"config", "view", "--minify", "--output=jsonpath={..namespace}"});
  if (!name) name = read_file("/var/run/secrets/kubernetes.io/serviceaccount/namespace");  // in a pod, with no context
  const std::string found(trim(name.value_or("")));
  return found.empty() ? "default" : found;
}

std::vector<std::string> visible_namespaces(const Kubectl& kubectl) {
  std::vector<std::string> names = split(kubectl.text({"get", "namespaces", "--output=name"}).value_or(""), '\n');
  for (std::string& name : names) name.erase(0, name.find('/') + 1);
  return names;
}

}  // namespace whichrank::cli
