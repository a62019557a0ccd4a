#pragma once

#include "lib/kube/api.h"
#include "lib/kube/event.h"
#include "lib/rules/catalogue.h"
#include "sidecar/publish/report_sender.h"

namespace whichrank::sidecar {

// Annotates and labels the pod, and posts one Event for each alarm or failure.
Publish publish_to_pod(const kube::Api& api, const kube::ObjectRef& pod, const diagnosis::Catalogue& catalogue);

}  // namespace whichrank::sidecar
