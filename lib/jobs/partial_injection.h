#pragma once

#include <string>

#include "lib/jobs/injection.h"

namespace whichrank::jobs {

// What a pod does without, because it would be refused with it. `volumes` are our emptyDirs, and `devices` the
// preflight's.
enum class Omission { none, volumes, sidecar, devices, both };

// As injection_patch. The pod's note quotes `refusal`, which is what the API server said to the whole injection.
Json partial_injection_patch(const Json& pod, const InjectionSettings& settings, const NamespaceLimits& limits,
                             Omission omission, const std::string& refusal);

// How the note gives that reason, and `doctor` knows it.
inline constexpr const char* kRefusedIfInjected = "a dry run of the injected pod failed";

}  // namespace whichrank::jobs
