#include "preflight/plugin.h"

#include <filesystem>

#include "lib/base/daemon.h"
#include "lib/host/installed.h"
#include "lib/model/counter_file.h"

namespace whichrank::preflight {

void deliver_plugin(const std::string& folder) {
  namespace fs = std::filesystem;
  // By a rename, because loading half a library would kill the job.
  const fs::path partial = fs::path(folder) / "partial";
  std::error_code error;
  fs::copy_file(host::installed_file(counter_file::kPluginName), partial, fs::copy_options::overwrite_existing, error);
  if (!error) fs::rename(partial, fs::path(folder) / counter_file::kPluginName, error);
  if (error) log("cannot copy the NCCL plugin to " + folder + ": " + error.message());
}

void await_plugin(const std::string& folder, SteadyTime deadline) {
  constexpr Seconds kPollInterval = 20ms;
  const std::filesystem::path plugin = std::filesystem::path(folder) / counter_file::kPluginName;
  for (std::error_code ignored; !std::filesystem::exists(plugin, ignored); sleep_for(kPollInterval)) {
    if (steady_now() >= deadline) return log("the node's agent has not delivered the NCCL plugin; going on without it");
  }
}

}  // namespace whichrank::preflight
