#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/base/clock.h"
#include "lib/base/json.h"

// Questions about a pod's `status`, and about one container's entry there.

namespace whichrank::jobs {

// The kubelet's reasons for the ends that it makes up, both with exit code 137.
inline constexpr std::string_view kContainerMissing = "ContainerStatusUnknown";
inline constexpr std::string_view kRestartingAll = "RestartingAllContainers";

// Null if the list has no such entry.
const Json& entry_named(const Json& list, std::string_view key, std::string_view value);
const Json& condition_of(const Json& pod, std::string_view type);
std::optional<WallTime> true_since(const Json& condition);

// When the pod last became Ready or ceased to be. It stands in for the time of an event that has none.
std::optional<WallTime> last_transition(const Json& pod);

// How a container last ended, even if it has been restarted since. Null if it never has.
const Json& last_end(const Json& container_status);

// The container was gone when the runtime or the kubelet looked for it, as after a reboot.
bool is_lost_end(const Json& end);

// Whether the exit code came from the container's own start or process.
bool is_real_exit(const Json& end);

// A message of the cluster's, made fit to print and to store.
std::string cluster_words(std::string_view message);

}  // namespace whichrank::jobs
