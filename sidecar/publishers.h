#pragma once

#include "lib/jobs/notice.h"
#include "lib/kube/api.h"
#include "lib/kube/event.h"
#include "sidecar/courier.h"
#include "sidecar/mailbox.h"

namespace whichrank::sidecar {

jobs::Notice notice_of(const Snapshot& snapshot);

// Annotates and labels the pod, and posts one Event.
Publish publish_to_pod(const kube::Api& api, const kube::ObjectRef& pod);

// Sends the digest to the operator, which judges the whole job and writes for us.
Publish publish_to_operator(const kube::Endpoint& service, Mailbox& mailbox);

// What `kubectl describe` shows once the sidecar has ended. A short digest follows, for an operator that was down.
std::string termination_message(const Snapshot& last, bool with_digest);

}  // namespace whichrank::sidecar
