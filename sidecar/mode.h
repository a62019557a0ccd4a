#pragma once

#include "lib/http/metrics.h"
#include "lib/monitor/rank_monitor.h"
#include "lib/protocol/sidecar_report.h"
#include "sidecar/options.h"
#include "sidecar/pod_judge.h"
#include "sidecar/publish/operator_publisher.h"

namespace whichrank::sidecar {

// All that differs between a sidecar with an operator and one on its own: who gives the directives, and who is told.
class Mode {
 public:
  // All of it must outlive the Mode.
  struct Context {
    const Options& options;
    const diagnosis::Catalogue& catalogue;
    const RankMonitor* ranks;  // null if they are not watched
    Wakeup& wakeup;            // notified when a reply has come
    http::Metrics& metrics;
  };

  struct Judgement {
    judge::JobStatus status;
    std::optional<protocol::SidecarReply> reply;  // if there is a new one to follow
  };

  virtual ~Mode() = default;

  virtual Judgement judge(const PodReading& reading, const std::shared_ptr<const Activity>& activity,
                          const Now& now) = 0;

  // Whether the digest drops the failures that the pod's own progress has passed.
  virtual bool forgets_passed_failures() const = 0;
  // Null if there is nobody to tell.
  virtual ReportSender* sender() = 0;
  virtual std::string termination_message(const Snapshot& last) const = 0;
};

std::unique_ptr<Mode> with_operator(const Mode::Context& context, PostReport post);
std::unique_ptr<Mode> on_its_own(const Mode::Context& context);

}  // namespace whichrank::sidecar
