#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/json.h"

namespace whichrank::cli {

using Sink = std::function<void(std::string_view)>;

// The CLI's only way to a cluster, so that it has the user's own logins and rights. What is empty, kubectl chooses.
struct Kubectl {
  std::string kube_namespace;
  std::string context;
  std::string kubeconfig;
  std::chrono::seconds patience = 120s;  // silent for longer, kubectl is taken to hang

  // The error is kubectl's last line of complaint. Safe in several threads at once.
  Result<> stream(const std::vector<std::string>& arguments, const Sink& output) const;

  Result<std::string> text(const std::vector<std::string>& arguments) const;
  Result<Json> json(std::vector<std::string> arguments) const;

  // The items of `kubectl get ARGUMENTS`.
  Result<Json> list(std::vector<std::string> arguments) const;

  // In every namespace if the user chose none and may; `everywhere` says which it was.
  Result<Json> list_widely(std::vector<std::string> arguments, bool& everywhere) const;

  Kubectl in(std::string other_namespace) const;

  // How a command that the user is to paste begins, with no namespace.
  std::string command() const;
};

// The cluster has no such object, or no such type.
bool is_absent(const Error& error);
bool is_forbidden(const Error& error);

}  // namespace whichrank::cli
