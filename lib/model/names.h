#pragma once

// The names that whichrank gives to things in a cluster. Users' scripts depend on them.
namespace whichrank::names {

inline constexpr const char* kPreflightContainer = "whichrank-preflight";
inline constexpr const char* kSidecarContainer = "whichrank-sidecar";

// Set by users.
inline constexpr const char* kInjectLabel = "whichrank.dev/inject";
inline constexpr const char* kJobLabel = "whichrank.dev/job";
inline constexpr const char* kAttemptLabel = "whichrank.dev/attempt";
inline constexpr const char* kIndexLabel = "whichrank.dev/index";
inline constexpr const char* kLogsAnnotation = "whichrank.dev/logs";
inline constexpr const char* kDumpsAnnotation = "whichrank.dev/dumps";
inline constexpr const char* kPluginAnnotation = "whichrank.dev/nccl-plugin";
inline constexpr const char* kSkipAnnotation = "whichrank.dev/skip";
inline constexpr const char* kEnvironmentAnnotation = "whichrank.dev/environment";
inline constexpr const char* kEvidenceAnnotation = "whichrank.dev/evidence";
inline constexpr const char* kOnStallAnnotation = "whichrank.dev/on-stall";
inline constexpr const char* kAlarmAnnotation = "whichrank.dev/stall-alarm-seconds";
inline constexpr const char* kOnIdleAnnotation = "whichrank.dev/on-idle";
inline constexpr const char* kOwnerAnnotation = "whichrank.dev/owner";  // or a label
inline constexpr const char* kWorkloadAnnotation = "whichrank.dev/workload";

// Set by whichrank.
inline constexpr const char* kInjectedLabel = "whichrank.dev/injected";
inline constexpr const char* kUnreportedLabel = "whichrank.dev/unreported";
inline constexpr const char* kUnwatchedLabel = "whichrank.dev/unwatched";   // and an annotation, which says why
inline constexpr const char* kWatchedByLabel = "whichrank.dev/watched-by";  // "agent", once that has reported
inline constexpr const char* kCreatedByAnnotation = "whichrank.dev/created-by";
inline constexpr const char* kLeftOutLabel = "whichrank.dev/left-out";
inline constexpr const char* kReasonLabel = "whichrank.dev/reason";
inline constexpr const char* kVerdictLabel = "whichrank.dev/verdict";
inline constexpr const char* kPreflightAnnotation = "whichrank.dev/preflight";
inline constexpr const char* kDiagnosisAnnotation = "whichrank.dev/diagnosis";
inline constexpr const char* kStragglerAnnotation = "whichrank.dev/straggler";
inline constexpr const char* kRanksAnnotation = "whichrank.dev/ranks";
inline constexpr const char* kNoteAnnotation = "whichrank.dev/note";
inline constexpr const char* kAuthorityAnnotation = "whichrank.dev/ca";
inline constexpr const char* kNodeFault = "whichrank.dev/NodeFault";
inline constexpr const char* kFabricFault = "whichrank.dev/FabricFault";
inline constexpr const char* kCodeFault = "whichrank.dev/CodeFault";
inline constexpr const char* kFaultTaint = "whichrank.dev/node-fault";

// On nodes.
inline constexpr const char* kStateLabel = "whichrank.dev/state";
inline constexpr const char* kRecordAnnotation = "whichrank.dev/record";
inline constexpr const char* kCheckedAnnotation = "whichrank.dev/checked";
inline constexpr const char* kRequestAnnotation = "whichrank.dev/request";  // by an administrator

// On the operator's Lease: the nodes whose stored health may be out of date, with commas between them.
inline constexpr const char* kOutdatedNodesAnnotation = "whichrank.dev/outdated-nodes";
inline constexpr const char* kEveryNode = "*";

// On the pods and Jobs that check or repair a node.
inline constexpr const char* kNodeTaskLabel = "whichrank.dev/node-task";

inline constexpr int kImageUser = 65532;
inline constexpr const char* kTokenAudience = "whichrank.dev";

}  // namespace whichrank::names
