#pragma once

#include <optional>

#include "lib/model/activity.h"
#include "lib/model/digest.h"
#include "lib/model/finding.h"
#include "lib/model/progress.h"

// POST /v1/digest, from a sidecar to the operator. Neighbouring releases must understand each other's.

namespace whichrank::protocol {

inline constexpr const char* kDigestPath = "/v1/digest";

// The same from a node's agent, for a pod without a sidecar. The pod's UID follows. An empty object says that the agent
// has stopped watching it, so that its silence is not taken for the node's.
inline constexpr std::string_view kDigestOfPodPath = "/v1/digest-of/";
inline constexpr std::size_t kLargestReport = 48 << 10;

// Heartbeats grow apart with the size of the job, up to this.
inline constexpr Seconds kLongestHeartbeat = 60s;

// Every process gives the same RAS report, and each question is a risk.
inline constexpr int kPodsThatAskRas = 4;

struct SidecarReport {
  Digest digest;
  std::uint64_t hash = 0;  // of the digest as it was received
  bool sees_output = true;
  bool is_last = false;
  ProgressReport progress;
  std::int64_t epoch = 0;  // the id of the Epoch that the digest is scoped to
  std::optional<PreflightReport> preflight;
  std::optional<Activity> activity;
};

// The time since the job last recovered. Its start travels as an age, like every time, so it needs an id.
struct Epoch {
  std::int64_t id = 0;
  SteadyTime began;
};

struct SidecarReply {
  Seconds again_in{};
  bool hold = false;  // keep the pod from ending: a Job's podFailurePolicy reads its conditions only then
  SamplingDirective directive;
  std::optional<Epoch> epoch;
  bool job_failed = false;   // so the errors in the pod's output are more than notes
  bool is_stopping = false;  // the pod has been deleted or is past its deadline, so its grace period runs
  std::optional<int> place;  // among the pods that run, for the first kPodsThatAskRas; they may have no index
};

Json to_json(const SidecarReport& report, SteadyTime now);
Json to_json(const SidecarReply& reply, SteadyTime now);
Result<SidecarReport> sidecar_report_from_json(const Json& json, SteadyTime now);
SidecarReply sidecar_reply_from_json(const Json& json, SteadyTime now);

}  // namespace whichrank::protocol
