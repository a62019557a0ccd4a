#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>

#include "lib/model/digest.h"
#include "lib/model/pod_state.h"
#include "lib/model/verdict.h"
#include "lib/rules/catalogue.h"

namespace whichrank::diagnosis {

// For each source that is no plain file, the shell command that prints it. Empty if it cannot be read again.
using PrintCommands = std::map<std::string, std::string>;

// A job that is followed as it runs. An error is then only a note until a container dies, a collective fails or a
// launcher loses a worker.
struct Watched {
  std::optional<WallTime> last_progress_at;  // in case the pod that printed it is not among the digests
};

// The verdict on one attempt of a job. The order of digests and pods does not matter, and any may be missing.
Verdict judge(const Catalogue& catalogue, std::span<const Digest> digests, std::span<const PodState> pods = {},
              const PrintCommands& print_commands = {});
Verdict judge(const Catalogue& catalogue, std::span<const Digest* const> digests, std::span<const PodState> pods,
              std::optional<Watched> watched, const PrintCommands& print_commands);

}  // namespace whichrank::diagnosis
