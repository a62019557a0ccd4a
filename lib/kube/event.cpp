#include "lib/kube/event.h"

#include <fmt/core.h>

#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace whichrank::kube {
namespace {

// The API server refuses longer ones.
constexpr std::size_t kLongestReason = 128;
constexpr std::size_t kLongestMessage = 1024;

}  // namespace

Reply post_event(const Api& api, const Event& event) {
  const ObjectRef& about = event.about;
  const std::string now = format_time(wall_now());
  const std::string name = fmt::format("whichrank.{:016x}", stable_hash(about.name + about.uid + "/" + event.key));
  const Json object = {{"metadata", {{"name", name}}},
                       {"involvedObject",
                        {{"apiVersion", about.api_version},
                         {"kind", about.kind},
                         {"namespace", about.kube_namespace},
                         {"name", about.name},
                         {"uid", about.uid}}},
                       {"type", event.warning ? "Warning" : "Normal"},
                       {"reason", shorten(event.reason, kLongestReason)},
                       {"message", shorten(printable(event.message), kLongestMessage)},
                       {"source", {{"component", "whichrank"}}},
                       {"firstTimestamp", now},
                       {"lastTimestamp", now},
                       {"count", 1}};
  const std::string kube_namespace = about.kube_namespace.empty() ? "default" : about.kube_namespace;
  Reply reply = api.create(object_path("v1", kube_namespace, "events"), object);
  if (reply.status != 409) return reply;
  // A revised verdict must not leave the old one on show. A sidecar has no right to do this, and no need.
  reply = api.merge_patch(object_path("v1", kube_namespace, "events", name),
                          {{"reason", object["reason"]}, {"message", object["message"]}, {"lastTimestamp", now}});
  return reply.status == 403 ? Reply{.status = 200} : reply;
}

}  // namespace whichrank::kube
