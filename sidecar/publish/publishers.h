#pragma once

#include "lib/jobs/verdict_summary.h"
#include "lib/kube/api.h"
#include "lib/kube/event.h"
#include "lib/monitor/rank_monitor.h"
#include "sidecar/publish/directive_inbox.h"
#include "sidecar/publish/report_sender.h"

namespace whichrank::sidecar {

jobs::VerdictSummary summary_of(const Snapshot& snapshot);

// Annotates and labels the pod, and posts one Event.
Publish publish_to_pod(const kube::Api& api, const kube::ObjectRef& pod);

// Sends the digest to the operator, which judges the whole job and writes for us.
Publish publish_to_operator(const http::Endpoint& service, DirectiveInbox& inbox, const RankMonitor* ranks);

// What `kubectl describe` shows once the sidecar has ended. A short digest follows, for an operator that was down.
std::string termination_message(const Snapshot& last, bool with_digest);

}  // namespace whichrank::sidecar
