#pragma once

#include "lib/http/client.h"
#include "lib/monitor/rank_monitor.h"
#include "lib/protocol/sidecar_report.h"
#include "sidecar/publish/report_sender.h"

namespace whichrank::sidecar {

using PostReport = std::function<Result<Json>(const Json& body, Seconds timeout, const std::stop_token&)>;
PostReport post_to(const http::Endpoint& service);

// Sends the digest to the operator, which judges the whole job and writes for us. Each report takes the newest
// activity from `ranks`, which may be null, so it needs no new snapshot.
Publish publish_to_operator(PostReport post, const RankMonitor* ranks,
                            std::function<void(const protocol::SidecarReply&)> on_reply);

}  // namespace whichrank::sidecar
