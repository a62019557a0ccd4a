#pragma once

#include <functional>
#include <stop_token>

#include "lib/host/logs/file_follower.h"
#include "lib/host/logs/pod_logs.h"
#include "sidecar/agent_link.h"

namespace whichrank::sidecar {

// The output of this pod's containers, as one stream for each run of each.
class PodOutput {
 public:
  // May wait `wait` seconds for something new.
  using Fetch = std::function<Result<LogBatch>(const LogCursor&, double wait, const std::stop_token&)>;

  static Fetch from_folder(const std::string& folder, const std::vector<std::string>& containers);
  static Fetch from_agent(AgentLink agent, const std::vector<std::string>& containers);

  // `on_restart` is called between the output of a container and that of its next run.
  PodOutput(
      Fetch fetch, host::StreamSink& sink, std::function<void()> on_restart = [] {})
      : fetch_(std::move(fetch)), sink_(sink), on_restart_(std::move(on_restart)) {}

  // Returns the number of bytes that were new.
  std::size_t poll(double wait, const std::stop_token& stop);
  void finish();

  // False while the output cannot be read, when the pod's silence means nothing.
  bool is_visible() const { return visible_; }

 private:
  struct Run {
    std::int64_t restart = 0;
    std::size_t stream = 0;
  };

  Fetch fetch_;
  host::StreamSink& sink_;
  std::function<void()> on_restart_;
  LogCursor cursor_;
  std::map<std::string, Run> runs_;
  bool visible_ = false;
};

}  // namespace whichrank::sidecar
