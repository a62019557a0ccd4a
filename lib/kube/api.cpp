#include "lib/kube/api.h"

#include <fmt/core.h>

#include <cctype>

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace whichrank::kube {
namespace {

constexpr std::size_t kLongestServerMessage = 400;  // of the API server's, in our errors

}  // namespace

std::string url_encode(std::string_view text) {
  std::string encoded;
  for (const unsigned char c : text) {
    const bool plain = std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_';
    encoded += plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return encoded;
}

std::string object_path(std::string_view api_version, std::string_view kube_namespace, std::string_view plural,
                        std::string_view name) {
  std::string path = fmt::format("/{}/{}", api_version == "v1" ? "api" : "apis", api_version);
  if (!kube_namespace.empty()) path += "/namespaces/" + url_encode(kube_namespace);
  path += fmt::format("/{}", plural);
  if (!name.empty()) path += "/" + url_encode(name);
  return path;
}

Result<Api> Api::in_cluster() {
  const std::string address = environment("KUBERNETES_SERVICE_HOST");
  const std::string port = environment("KUBERNETES_SERVICE_PORT");
  if (address.empty() || port.empty()) return Error{"KUBERNETES_SERVICE_HOST and _PORT are not set"};
  std::string folder = environment("WHICHRANK_SERVICE_ACCOUNT");
  if (folder.empty()) folder = "/var/run/secrets/kubernetes.io/serviceaccount";
  const auto ca = read_file(folder + "/ca.crt");
  if (!ca) return ca.error();
  return Api({.url = http::https_url(address, port), .ca_pem = *ca, .token_file = folder + "/token"});
}

Api Api::within(Seconds timeout) const {
  Api api = *this;
  api.timeout_ = timeout;
  return api;
}

Api Api::until(std::stop_token stop) const {
  Api api = *this;
  api.stop_ = std::move(stop);
  return api;
}

Reply Api::call(http::Call request) const {
  if (stop_.stop_requested()) return {.error = "stopped"};
  request.stop = stop_;
  request.timeout = timeout_;
  const auto answer = client_.send(request);
  if (!answer) return {.error = answer.error().message};
  auto body = parse_json(answer->body);
  Reply reply{.status = answer->status, .body = body ? *std::move(body) : Json()};
  if (!reply.ok()) {
    reply.error =
        fmt::format("the API server said {}: {}", reply.status,
                    shorten(printable(json_string(reply.body, {"message"}, answer->body)), kLongestServerMessage));
  }
  return reply;
}

Reply Api::get(const std::string& path) const { return call({"GET", path}); }
Reply Api::remove(const std::string& path) const { return call({"DELETE", path}); }
Result<> Api::list(const std::string& path, const std::string& query,
                   const std::function<void(const Json&)>& visit) const {
  const std::string first_page = path + "?" + query + "&limit=250&continue=";
  std::string next;
  do {
    const Reply page = get(first_page + url_encode(next));
    if (!page.ok()) return Error{page.error};
    for (const Json& item : json_array(page.body, {"items"})) visit(item);
    next = json_string(page.body, {"metadata", "continue"});
  } while (!next.empty());
  return {};
}

Reply Api::create(const std::string& path, const Json& object) const { return call({"POST", path, dump_json(object)}); }
Reply Api::replace(const std::string& path, const Json& object) const { return call({"PUT", path, dump_json(object)}); }

Reply Api::apply(const std::string& path, const Json& object) const {
  return call(
      {"PATCH", path + "?fieldManager=whichrank&force=true", dump_json(object), "application/apply-patch+yaml"});
}

Reply Api::merge_patch(const std::string& path, const Json& patch) const {
  return call({"PATCH", path, dump_json(patch), "application/merge-patch+json"});
}

Reply Api::strategic_patch(const std::string& path, const Json& patch) const {
  return call({"PATCH", path, dump_json(patch), "application/strategic-merge-patch+json"});
}

}  // namespace whichrank::kube
