#pragma once

#include "lib/judge/job_judge.h"

// The keys and words of the stored format. Add to them, but never rename one, or change a field's default.
namespace whichrank::recording {

template <typename T>
struct Type {};

void fields(auto& io, Type<judge::JudgePolicy>) {
  using T = judge::JudgePolicy;
  io("alarm_seconds", &T::alarm_seconds)("samples_before_alarm", &T::samples_before_alarm);
  io("sees_exit_codes", &T::sees_exit_codes)("memory_span", &T::memory_span)("print_commands", &T::print_commands);
}
void fields(auto& io, Type<judge::Standing>) {
  using T = judge::Standing;
  io("verdict", &T::verdict)("began", &T::began)("given_at", &T::given_at)("digests", &T::digests);
  io("inherited", &T::is_inherited);
}
void fields(auto& io, Type<judge::JobMemory>) {
  using T = judge::JobMemory;
  io("longest_pause", &T::longest_pause)("epoch", &T::epoch)("later_epochs", &T::later_epochs);
  io("standing", &T::standing);
}

// Its `pods` are stored one by one.
void fields(auto& io, Type<judge::JobEvidence>) {
  using T = judge::JobEvidence;
  io("siblings", &T::siblings)("refusal", &T::refusal)("link", &T::link)("heartbeat", &T::heartbeat);
  io("clock_error", &T::clock_error)("listening_since", &T::listening_since)("final", &T::is_final);
}
void fields(auto& io, Type<judge::Siblings>) {
  using T = judge::Siblings;
  io("last_move", &T::last_move)("replaced", &T::is_replaced)("pods", &T::pods);
}
void fields(auto& io, Type<jobs::Refusal>) {
  using T = jobs::Refusal;
  io("message", &T::message)("first_at", &T::first_at)("last_at", &T::last_at);
}
void fields(auto& io, Type<judge::LinkEvidence>) {
  using T = judge::LinkEvidence;
  io("nodes", &T::nodes)("measurements", &T::measurements);
}
void fields(auto& io, Type<judge::NodePair>) { io("from", &judge::NodePair::first)("to", &judge::NodePair::second); }
void fields(auto& io, Type<fabric::Measurement>) {
  using T = fabric::Measurement;
  io("port", &T::port)("peer_port", &T::peer_port)("result", &T::result)("detail", &T::detail);
  io("gigabits", &T::gigabits)("nominal_gigabits", &T::nominal_gigabits)("microseconds", &T::microseconds);
  io("mtu", &T::mtu)("peer_mtu", &T::peer_mtu)("caveat", &T::caveat);
}

void fields(auto& io, Type<judge::PodEvidence>) {
  using T = judge::PodEvidence;
  io("object", &T::pod)("failures", &T::failures)("gone_since", &T::gone_since)("report", &T::report);
  io("heard_at", &T::heard_at)("activity", &T::activity)("preflight", &T::preflight)("node_evidence", &T::node);
}
void fields(auto& io, Type<judge::PodReport>) {
  using T = judge::PodReport;
  io("digest", &T::digest)("sees_output", &T::sees_output)("last", &T::is_last)("epoch", &T::epoch);
  io("progress", &T::progress);
}
void fields(auto& io, Type<ProgressReport>) {
  using T = ProgressReport;
  io("moves", &T::moves)("printed_at", &T::printed_at)("changed_at", &T::changed_at)("quiet_since", &T::quiet_since);
  io("can_sample", &T::can_sample)("sampling", &T::sampling)("held_for", &T::held_for)("sampled_at", &T::sampled_at);
  io("longest_pause", &T::longest_pause)("evaluation", &T::prints_evaluation);
}
void fields(auto& io, Type<judge::NodeEvidence>) {
  using T = judge::NodeEvidence;
  io("lost", &T::is_lost)("rebooted_at", &T::rebooted_at)("findings", &T::findings)("kernel_log", &T::kernel_log);
}

// What whichrank has written on a pod is a conclusion, and is left out.
void fields(auto& io, Type<jobs::Pod>) {
  using T = jobs::Pod;
  io("uid", &T::uid)("created", &T::created)("job", &T::job)("peer", &T::peer)("state", &T::state);
  io("state_since_restart", &T::state_since_restart)("deleting", &T::deleting)("work_ended", &T::work_ended);
  io("past_deadline", &T::past_deadline)("gpus", &T::gpus)("pending", &T::pending)("scheduled_at", &T::scheduled_at);
  io("up_since", &T::up_since)("ready_since", &T::ready_since)("alarm_seconds", &T::alarm_seconds);
  io("on_stall", &T::on_stall)("preflight_exit", &T::preflight_exit)("preflight_message", &T::preflight_message);
  io("sidecar_running_since", &T::sidecar_running_since)("sidecar_message", &T::sidecar_message);
  io("restarts", &T::restarts)("drained", &T::drained)("on_idle", &T::on_idle);
  io("watched_by_agent", &T::is_watched_by_agent)("injected", &T::is_injected);
  io("gpus_by_limits", &T::gpus_by_limits)("claims", &T::claims);
}
void fields(auto& io, Type<jobs::Pending>) {
  using T = jobs::Pending;
  io("cause", &T::cause)("message", &T::message)("since", &T::since);
}
void fields(auto& io, Type<jobs::JobRef>) {
  using T = jobs::JobRef;
  io("api_version", &T::api_version)("kind", &T::kind)("name", &T::name)("uid", &T::uid)("group", &T::key);
  io("selector", &T::selector)("attempt", &T::attempt)("slot", &T::slot)("index", &T::index);
  io("launches", &T::launches)("workload", &T::workload)("workload_declared", &T::workload_declared);
  io("needs_all_pods", &T::needs_all_pods)("rolled", &T::is_rolled)("slot_attempt", &T::slot_attempt);
  io("creator", &T::creator)("owner", &T::owner)("queue", &T::queue)("left_at", &T::left_at);
}
void fields(auto& io, Type<jobs::Workload>) {
  io("independent", &jobs::Workload::is_independent)("may_idle", &jobs::Workload::may_idle);
}
void fields(auto& io, Type<Peer>) {
  using T = Peer;
  io("pod", &T::pod)("uid", &T::uid)("node", &T::node)("hostname", &T::hostname)("nccl_host_id", &T::nccl_host_id);
  io("boot_id", &T::boot_id)("created", &T::created)("attempt", &T::attempt)("host_network", &T::host_network);
  io("finished", &T::finished)("independent", &T::independent)("profile", &T::profile);
}
void fields(auto& io, Type<PodState>) {
  using T = PodState;
  io("pod", &T::pod)("namespace", &T::kube_namespace)("node", &T::node)("address", &T::address)("index", &T::index);
  io("outcome", &T::outcome)("exit_code", &T::exit_code)("message", &T::message)("ended_at", &T::ended_at);
  io("never_ran", &T::never_ran)("called_at", &T::called_at)("local", &T::is_local)("findings", &T::findings)(
      "kernel_log", &T::kernel_log);
}

void words(auto& io, Type<PodOutcome>) {
  using enum PodOutcome;
  io("starting", starting)("running", running)("succeeded", succeeded)("failed", failed)("oom-killed", oom_killed);
  io("evicted", evicted)("preempted", preempted)("deleted", deleted)("unschedulable", unschedulable);
  io("node-lost", node_lost)("blocked", blocked);
}
void words(auto& io, Type<jobs::Pending::Cause>) {
  using enum jobs::Pending::Cause;
  io("scheduler", scheduler)("image", image)("sandbox", sandbox)("init-container", init_container);
  io("kubelet", kubelet)("slow", slow);
}
void words(auto& io, Type<fabric::Delivery>) {
  using enum fabric::Delivery;
  io("untested", untested)("ok", ok)("unreachable", unreachable)("drops-large", drops_large)("corrupts", corrupts);
}

// Makes `visit(key, value)` the `io` of the functions above.
template <typename Visit>
struct Visitor {
  Visit visit;
  Visitor& operator()(const char* key, auto value) {
    visit(key, value);
    return *this;
  }
};

template <typename T, typename Visit>
void for_each_field(Visit visit) {
  Visitor<Visit> io{visit};
  fields(io, Type<T>());
}

template <typename Enum, typename Visit>
void for_each_word(Visit visit) {
  Visitor<Visit> io{visit};
  words(io, Type<Enum>());
}

}  // namespace whichrank::recording
