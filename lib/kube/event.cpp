#include "lib/kube/event.h"

#include <fmt/core.h>

#include "lib/model/clock.h"
#include "lib/model/text.h"

namespace whichrank::kube {

Reply post_event(const Api& api, const Event& event) {
  const ObjectRef& about = event.about;
  const std::string now = format_time(wall_seconds());
  const std::string name = fmt::format("whichrank.{:016x}", stable_hash(about.name + about.uid + "/" + event.key));
  const Json object = {{"metadata", {{"name", name}}},
                       {"involvedObject",
                        {{"apiVersion", about.api_version},
                         {"kind", about.kind},
                         {"namespace", about.kube_namespace},
                         {"name", about.name},
                         {"uid", about.uid}}},
                       {"type", event.warning ? "Warning" : "Normal"},
                       {"reason", shorten(event.reason, 128)},
                       {"message", shorten(printable(event.message), 1024)},
                       {"source", {{"component", "whichrank"}}},
                       {"firstTimestamp", now},
                       {"lastTimestamp", now},
                       {"count", 1}};
  const std::string kube_namespace = about.kube_namespace.empty() ? "default" : about.kube_namespace;
  Reply reply = api.create(object_path("v1", kube_namespace, "events"), object);
  return reply.status == 409 ? Reply{.status = 200} : reply;
}

}  // namespace whichrank::kube
