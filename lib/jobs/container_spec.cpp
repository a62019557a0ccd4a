#include "lib/jobs/container_spec.h"

#include "lib/jobs/container.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

// The kubelet would expand $(NAME) in it.
std::string literal(const std::string& text) {
  std::string escaped;
  for (const char c : text) escaped.append(c == '$' ? 2 : 1, c);
  return escaped;
}

}  // namespace

Json named(const std::string& name) {
  Json object = Json::object();
  object["name"] = name;
  return object;
}

void set(Json& container, const char* name, const std::string& value) {
  if (!value.empty()) container["env"].emplace_back(named(name))["value"] = literal(value);
}

Json mount(const char* volume, const char* path, bool read_only) {
  Json entry = named(volume);
  entry["mountPath"] = path;
  entry["readOnly"] = read_only;
  return entry;
}

bool relies_on_root(const Json& pod, const Json& main) {
  const Json& own = json_at(main, {"securityContext"});
  for (const Json* context : {&own, &json_at(pod, {"spec", "securityContext"})}) {
    if (!json_at(*context, {"runAsUser"}).is_null() || json_bool(*context, {"runAsNonRoot"})) return false;
  }
  return json_bool(own, {"privileged"}) || !json_array(own, {"capabilities", "add"}).empty();
}

void drop_privileges(const Json& pod, const Json& main, Json& context) {
  context["runAsNonRoot"] = true;
  context["allowPrivilegeEscalation"] = false;
  context["capabilities"]["drop"].push_back("ALL");
  // Pod Security is content if the job's container needed none, and some of OpenShift's constraints forbid any.
  if (!json_at(main, {"securityContext", "seccompProfile"}).is_null()) {
    context["seccompProfile"]["type"] = "RuntimeDefault";
  }
  for (const char* key : {"runAsUser", "runAsGroup"}) {
    if (const auto id = security_id(pod, main, key)) context[key] = *id == 0 ? names::kImageUser : *id;
  }
}

}  // namespace whichrank::jobs
