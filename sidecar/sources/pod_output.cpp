#include "sidecar/sources/pod_output.h"

#include <fcntl.h>
#include <fmt/core.h>

#include "lib/protocol/output.h"

namespace whichrank::sidecar {

PodOutput::Fetch PodOutput::from_folder(const std::string& folder, const std::vector<std::string>& containers) {
  return [=](const LogCursor& cursor, double, const std::stop_token&) -> Result<LogBatch> {
    const Descriptor opened(::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!opened) return system_error("read", folder);
    return host::read_pod_logs(opened, containers, cursor, 512 << 10);
  };
}

PodOutput::Fetch PodOutput::from_agent(AgentLink agent, const std::vector<std::string>& containers) {
  return [post = std::move(agent), containers, has_answered = false](
             const LogCursor& cursor, double wait, const std::stop_token& stop) mutable -> Result<LogBatch> {
    // An agent that has never answered is likely cut off by a network policy, and must not delay the pod's end. Only
    // the last read can do that, so the others leave a busy node time for its handshake.
    const double patience = has_answered || stop.stop_possible() ? 8 : 2;
    const protocol::OutputRequest request{.cursor = cursor, .containers = containers, .wait = Seconds(wait)};
    const auto body = post(protocol::kOutputPath, dump_json(to_json(request)), Seconds(wait + patience), stop);
    if (!body) return body.error();
    has_answered = true;
    return protocol::decode_batch(*body);
  };
}

std::size_t PodOutput::poll(double wait, const std::stop_token& stop) {
  Result<LogBatch> batch = fetch_(cursor_, wait, stop);
  if (stop.stop_requested()) return 0;
  visible_ = static_cast<bool>(batch);
  if (!batch) {
    sink_.error(batch.error().message);
    return 0;
  }
  std::size_t total = 0;
  for (const LogChunk& chunk : batch->chunks) {
    if (chunk.after_gap) sink_.error("some output of " + chunk.container + " was deleted before it was read");
    auto run = runs_.find(chunk.container);
    if (run == runs_.end() || run->second.restart != chunk.restart || chunk.after_gap) {
      if (run != runs_.end()) sink_.close(run->second.stream);
      if (run != runs_.end() && run->second.restart != chunk.restart) on_restart_();
      const std::size_t stream = sink_.open(fmt::format("{}/{}.log", chunk.container, chunk.restart));
      run = runs_.insert_or_assign(chunk.container, Run{chunk.restart, stream}).first;
    }
    sink_.feed(run->second.stream, chunk.bytes);
    total += chunk.bytes.size();
  }
  cursor_ = std::move(batch->cursor);
  return total;
}

void PodOutput::finish() {
  for (const auto& [container, run] : std::exchange(runs_, {})) sink_.close(run.stream);
}

}  // namespace whichrank::sidecar
