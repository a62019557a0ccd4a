#pragma once

#include "lib/monitor/rank_monitor.h"
#include "lib/protocol/sidecar_report.h"
#include "sidecar/publish/report_sender.h"

namespace whichrank::sidecar {

using PostReport = std::function<Result<Json>(const Json& body, Seconds timeout, const std::stop_token&)>;
// Straight to the operator, or through the agent that runs this watcher. Null without an operator.
PostReport link_to_operator();

// Sends the digest to the operator, which judges the whole job and writes for us. Each report takes the newest
// activity from `ranks`, which may be null, so it needs no new snapshot.
Publish publish_to_operator(PostReport post, const RankMonitor* ranks,
                            std::function<void(const protocol::SidecarReply&)> on_reply);

}  // namespace whichrank::sidecar
