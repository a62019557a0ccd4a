#include "cli/cluster/gpu_pods.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/cluster/item_reader.h"
#include "cli/cluster/namespaces.h"
#include "cli/job/logs.h"
#include "lib/base/daemon.h"
#include "lib/base/text.h"
#include "lib/jobs/kinds.h"

namespace whichrank::cli {
namespace {

constexpr std::chrono::seconds kWatchRound = 5s;
constexpr Seconds kShortestRelisting = 30s;
constexpr std::size_t kMostNamespacesListed = 100;
constexpr std::size_t kNamespacesAtOnce = 8;
constexpr std::size_t kLongestNamespaceList = 200;

using PodsByUid = std::map<std::string, GpuPod>;

std::string pods_path(const std::string& kube_namespace) {
  return kube_namespace.empty() ? "/api/v1/pods" : "/api/v1/namespaces/" + kube_namespace + "/pods";
}

// `kubectl get --raw` passes the server's bytes on. With -o json it decodes and encodes each object, for much longer.
Result<std::string> read_raw(const Kubectl& kubectl, const std::string& path, ItemReader reader) {
  const Result<> ran = kubectl.stream({"get", "--raw=" + path}, [&](std::string_view bytes) { reader.feed(bytes); });
  if (!ran) return ran.error();
  return reader.finish();
}

void keep_if_needed(Json object, PodsByUid& pods) {
  jobs::Pod pod = jobs::pod_of(object);
  const std::string uid = pod.uid;
  const bool is_marked = pod.ranks_hash != 0 || !pod.reason_label.empty();
  if (pod.gpus > 0 || pod.job.launches || is_marked)
    pods.insert_or_assign(uid, GpuPod{std::move(pod), std::move(object)});
}

}  // namespace

Result<GpuPods> GpuPods::list(const Kubectl& kubectl, bool everywhere) {
  GpuPods pods(kubectl);
  Result<> listed = pods.list_in({everywhere ? "" : current_namespace(kubectl)});
  if (everywhere && !listed && is_forbidden(listed.error())) listed = pods.list_where_allowed();
  if (!listed) return listed.error();
  pods.list_claims();
  return pods;
}

Result<> GpuPods::list_in(const std::vector<std::string>& namespaces) {
  for (const std::string& name : namespaces) {
    if (!name.empty() && !jobs::is_object_name(name)) return Error{"no namespace can be called " + printable(name)};
  }
  listed_at_ = steady_now();
  std::vector<PodsByUid> found(namespaces.size());
  std::vector<Result<std::string>> versions(namespaces.size(), std::string());
  for_each_pod(namespaces.size(), kNamespacesAtOnce, [&](std::size_t i) {
    // Version 0 is served from the API server's cache, and costs etcd nothing.
    versions[i] = read_raw(kubectl_, pods_path(namespaces[i]) + "?resourceVersion=0",
                           {ItemReader::Form::list, [&](Json pod) { keep_if_needed(std::move(pod), found[i]); }});
  });
  std::vector<std::string> allowed;
  PodsByUid all;
  for (std::size_t i = 0; i < namespaces.size(); ++i) {
    if (!versions[i] && !is_forbidden(versions[i].error())) return versions[i].error();
    if (!versions[i]) continue;
    allowed.push_back(namespaces[i]);
    all.merge(found[i]);
    version_ = allowed.size() == 1 ? *versions[i] : "";
  }
  if (allowed.empty()) return versions.front().error();
  namespaces_ = std::move(allowed);
  pods_ = std::move(all);
  current_at_ = wall_now();
  return {};
}

Result<> GpuPods::list_where_allowed() {
  std::vector<std::string> names{current_namespace(kubectl_)};
  const std::vector<std::string> others = visible_namespaces(kubectl_);
  const bool tries_others = !others.empty() && others.size() <= kMostNamespacesListed;
  for (const std::string& other : others) {
    if (tries_others && other != names.front()) names.push_back(other);
  }
  if (const Result<> listed = list_in(names); !listed) return listed;
  scope_note_ = fmt::format("You may not list the pods of all namespaces, so these are the jobs of {}.{}",
                            shorten(join(namespaces_, ", "), kLongestNamespaceList),
                            tries_others ? "" : " Name another namespace with -n.");
  return {};
}

void GpuPods::list_claims() {
  const auto has_claims = [](const auto& entry) { return !entry.second.pod.claims.empty(); };
  if (std::ranges::none_of(pods_, has_claims) || claims_listed_at_ > steady_now() - kShortestRelisting) return;
  claims_listed_at_ = steady_now();
  claims_note_.clear();
  jobs::DeviceClaims claims;
  for (const std::string& name : namespaces_) {
    std::vector<std::string> words{"resourceclaims.resource.k8s.io"};
    if (name.empty()) words.emplace_back("--all-namespaces");
    const Result<Json> listed = kubectl_.in(name).list(std::move(words));
    if (!listed) {
      claims_note_ = "ResourceClaims were not read, so each counts as one GPU: " + listed.error().message;
      continue;
    }
    for (const Json& claim : *listed) claims.changed(claim);
  }
  claims_ = std::move(claims);
}

Result<> GpuPods::watch() {
  if (!jobs::is_object_name(version_)) return Error{"the list has no usable version"};
  Result<> told;
  const auto take = [&](Json event) {
    const std::string type = json_string(event, {"type"});
    if (type == "ERROR" || !json_at(event, {"object"}).is_object()) {
      told = Error{printable(json_string(event, {"object", "message"}, "the watch failed"))};
      return;
    }
    version_ = json_string(event, {"object", "metadata", "resourceVersion"}, version_);
    pods_.erase(json_string(event, {"object", "metadata", "uid"}));
    if (type == "ADDED" || type == "MODIFIED") keep_if_needed(std::move(event["object"]), pods_);
  };
  const std::string path = fmt::format("{}?watch=1&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
                                       pods_path(namespaces_.front()), kWatchRound.count(), version_);
  Kubectl impatient = kubectl_;
  impatient.patience = std::chrono::duration_cast<std::chrono::seconds>(kShortestRelisting);
  if (const Result<std::string> read = read_raw(impatient, path, {ItemReader::Form::events, take}); !read)
    return read.error();
  if (told) current_at_ = wall_now();
  return told;
}

void GpuPods::follow() {
  const SteadyTime round_ends = steady_now() + kWatchRound;
  if (!version_.empty()) {
    const Result<> watched = watch();
    trouble_ = watched || is_forbidden(watched.error()) ? "" : watched.error().message;
    if (!watched) version_.clear();
  }
  if (version_.empty() && steady_now() - listed_at_ >= kShortestRelisting) {
    const Result<> listed = list_in(std::vector(namespaces_));
    trouble_ = listed ? "" : listed.error().message;
  }
  if (trouble_.empty()) list_claims();
  if (const Seconds rest = round_ends - steady_now(); rest > 0s) sleep_for(rest);
}

std::vector<std::string> GpuPods::notes() const {
  std::vector<std::string> notes{scope_note_, claims_note_};
  if (!trouble_.empty())
    notes.push_back(
        fmt::format("The pods are as they were at {}, and will be read again: {}", format_time(current_at_), trouble_));
  std::erase(notes, "");
  return notes;
}

}  // namespace whichrank::cli
