#include "tests/operator/simulated_cluster.h"

#include <fmt/core.h>

#include "lib/evidence/reports/report.h"
#include "lib/model/names.h"
#include "tests/operator/job.h"
#include "tests/support/yaml.h"

namespace whichrank::op {
namespace {

const Digest& recorded_dump(int rank) {
  static std::map<int, Digest> dumps;
  if (!dumps.contains(rank)) {
    const std::string name = "trace_" + std::to_string(rank);
    dumps[rank] =
        *diagnosis::read_report(name, *read_file(test::source_path("tests/recordings/jobs/stall/input/" + name)));
  }
  return dumps.at(rank);
}

void merge_conditions(Json& pod, const Json& conditions) {
  for (const Json& condition : conditions) {
    Json& all = pod["status"]["conditions"];
    const auto same =
        std::find_if(all.begin(), all.end(), [&](const Json& c) { return c["type"] == condition["type"]; });
    if (same != all.end()) all.erase(same);
    all.push_back(condition);
  }
}

}  // namespace

SimulatedCluster::SimulatedCluster(unsigned seed, bool restarts_in_place, const Losses& losses, const JobPolicy& policy)
    : random_(seed), restarts_in_place_(restarts_in_place), losses_(losses), policy_(policy) {
  for (int index = 0; index < kPods; ++index) pods_.push_back(create(index));
}

SimulatedCluster::Pod SimulatedCluster::create(int index) {
  static const Json blank = test::yaml(R"(
    metadata:
      namespace: research
      labels: {batch.kubernetes.io/job-name: llm}
      annotations: {whichrank.dev/stall-alarm-seconds: "10"}
      ownerReferences: [{controller: true, kind: Job, name: llm, uid: job}]
    spec: {containers: [{name: trainer, resources: {limits: {nvidia.com/gpu: 1}}}, {name: shipper}]}
    status:
      phase: Running
      conditions: []
      initContainerStatuses: [{name: whichrank-sidecar}]
      containerStatuses: [{name: trainer}, {name: shipper}])");
  Json object = blank;
  const std::string name = fmt::format("llm-{}-{}", index, created_++);
  object["metadata"]["name"] = name;
  object["metadata"]["uid"] = fmt::format("{}-{}", random(1000), name);
  object["metadata"]["creationTimestamp"] = format_time(now_.wall);
  object["metadata"]["annotations"][names::kAlarmAnnotation] = "10";
  object["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"] = std::to_string(index);
  object["spec"]["nodeName"] = fmt::format("gpu-{}", index);
  object["spec"]["restartPolicy"] = restarts_in_place_ ? "OnFailure" : "Never";
  for (const char* list : {"initContainerStatuses", "containerStatuses"}) {
    for (Json& status : object["status"][list]) status["state"]["running"]["startedAt"] = format_time(now_.wall);
  }
  changed(object);

  Pod pod{.object = std::move(object),
          .digester = diagnosis::Digester(catalogue(), name),
          .rank = {.rank = index, .size = kPods}};
  pod.digester.set_environment(
      {{"JOB_COMPLETION_INDEX", std::to_string(index)}, {"WORLD_SIZE", std::to_string(kPods)}});
  pod.stream = pod.digester.open("trainer/0.log");
  pod.report_at = now_.steady + Seconds(random(5));
  return pod;
}

void SimulatedCluster::changed(const Json& pod) {
  if (!leader_) return;
  const jobs::Pod seen = jobs::pod_of(pod);
  const int delay = random(1 + losses_.pods.at(*seen.state.index).longest_watch_delay);
  watch_.emplace_back(now_.steady + Seconds(delay), [this, seen] { leader_->pod_changed(seen, now_); });
}

void SimulatedCluster::node_changed(int index) {
  const std::string name = fmt::format("gpu-{}", index);
  NodeObject node;
  node.name = node.uid = name;
  node.lost = pods_.at(index).is_node_lost;
  if (leader_) watch_.emplace_back(now_.steady, [this, node] { nodes_->node_changed(node); });
}

void SimulatedCluster::hold_up(int culprit, SimulatedRank::Doing doing) {
  for (Pod& pod : pods_) pod.rank.stop(pod.rank.rank == culprit ? doing : SimulatedRank::Doing::waiting, now_.steady);
}

void SimulatedCluster::kill_node(int index) { pods_.at(index).is_node_dead = true; }

void SimulatedCluster::mark_node_lost(int index) {
  pods_.at(index).is_node_lost = true;
  node_changed(index);
}

void SimulatedCluster::boot_node(int index) {
  pods_.at(index).is_node_lost = false;
  node_changed(index);
  Json& status = pods_.at(index).object["status"];
  status["phase"] = "Failed";
  status["initContainerStatuses"][0]["state"] = {{"terminated", {{"exitCode", 255}, {"reason", "Unknown"}}}};
  end_container(index, 255, "Unknown");
}

void SimulatedCluster::print(int index, const std::string& line) {
  Pod& pod = pods_.at(index);
  now_ = {now_.steady + 1ms, now_.wall + 1ms};
  pod.digester.feed(pod.stream, format_time(now_.wall, true) + " stdout F " + line + "\n");
}

void SimulatedCluster::end_container(int index, int exit_code, const std::string& reason) {
  pods_.at(index).rank.doing = SimulatedRank::Doing::exited;
  container(index)["state"] = {
      {"terminated", {{"exitCode", exit_code}, {"reason", reason}, {"finishedAt", format_time(now_.wall)}}}};
  changed(pod(index));
}

void SimulatedCluster::restart_container(int index) {
  container(index)["lastState"] = container(index)["state"];
  container(index)["state"] = {{"running", {{"startedAt", format_time(now_.wall)}}}};
  pods_.at(index).digester.on_container_restart();
  changed(pod(index));
}

void SimulatedCluster::restart_helper(int index) {
  container(index, 1)["lastState"]["terminated"] = {
      {"exitCode", 137}, {"reason", "OOMKilled"}, {"finishedAt", format_time(now_.wall)}};
  changed(pod(index));
}

void SimulatedCluster::begin_deletion(int index) {
  Json& metadata = pods_.at(index).object["metadata"];
  metadata["deletionTimestamp"] = format_time(now_.wall + 30s);
  metadata["deletionGracePeriodSeconds"] = 30;
  changed(pod(index));
}

void SimulatedCluster::evict(int index) {
  pods_.at(index).object["status"]["conditions"].push_back({{"type", "DisruptionTarget"},
                                                            {"status", "True"},
                                                            {"reason", "EvictionByEvictionAPI"},
                                                            {"lastTransitionTime", format_time(now_.wall)}});
  begin_deletion(index);
  end_container(index, 143);
}

void SimulatedCluster::fail(int index) {
  Json& old = pods_.at(index).object;
  old["status"]["phase"] = "Failed";
  old["status"]["initContainerStatuses"][0]["state"] = {
      {"terminated", {{"message", "\n" + encode_digest(pods_.at(index).digester.digest(), 1700)}}}};
  changed(old);
}

void SimulatedCluster::replace(int index) {
  fail(index);
  ended_pods_.push_back(pod(index));
  Pod replacement = create(index);
  std::swap(pods_.at(index), replacement);
}

void SimulatedCluster::remove(int index) {
  pods_.at(index).is_removed = true;
  const std::string uid = json_string(pod(index), {"metadata", "uid"});
  if (leader_) watch_.emplace_back(now_.steady, [this, uid] { leader_->pod_deleted(uid, now_); });
}

void SimulatedCluster::set_alarm(int seconds) {
  for (Pod& pod : pods_) {
    pod.object["metadata"]["annotations"][names::kAlarmAnnotation] = std::to_string(seconds);
    changed(pod.object);
  }
}

void SimulatedCluster::depose(int seconds) {
  leader_.reset();
  watch_.clear();
  network_.clear();
  election_at_ = now_.steady + Seconds(seconds);
}

void SimulatedCluster::elect() {
  nodes_.emplace(NodePolicy{}, kube::ObjectRef{});
  leader_.emplace(catalogue(), policy_, *nodes_, JobCounters{.error = [](const std::string& why) { FAIL() << why; }});
  for (const Json& pod : ended_pods_) leader_->pod_changed(jobs::pod_of(pod), now_);
  for (const Pod& pod : pods_) {
    if (!pod.is_removed) leader_->pod_changed(jobs::pod_of(pod.object), now_);
  }
  for (const auto& [name, diagnosis] : diagnoses_) leader_->diagnosis_changed(diagnosis);
  for (int index = 0; index < kPods; ++index) node_changed(index);
  leader_->open(now_);
  leader_->start_leading(now_);
}

void SimulatedCluster::report(int index) {
  Pod& pod = pods_.at(index);
  pod.report_at = now_.steady + 3s;
  const PodLosses& lost = losses_.pods.at(index);
  const bool is_silent =
      pod.is_node_dead || pod.is_removed || (lost.silent_after && now_.steady >= kStart + *lost.silent_after);
  if (!leader_ || is_silent || happens(losses_.reports_per_loss)) return;
  pod.report_at += 2s;

  SidecarReport sent{.digest = pod.digester.digest(), .progress = pod.progress, .epoch = pod.epoch};
  if (!lost.counters || !lost.stacks) sent.activity = pod.rank.activity(!lost.counters, !lost.stacks, now_);
  if (pod.progress.printed_at && now_.steady > *pod.progress.printed_at + 3s) {
    sent.progress.quiet_since = *pod.progress.printed_at + 3s;
  }
  sent.progress.can_sample = hung_since_.has_value();
  if (pod.is_sampling && hung_since_) {
    sent.progress.sampling = true;
    sent.progress.held_for = now_.steady - *hung_since_;
    sent.progress.sampled_at = now_.steady;
    add_report(sent.digest, recorded_dump(index));
    sent.digest.traces.back().newest = now_.to_wall(*hung_since_);
    sent.digest.traces.back().began.reset();
    sent.digest.traces_confirmed = true;
  }
  if (lost.output) sent = {.sees_output = false, .epoch = pod.epoch, .activity = sent.activity};
  const std::string uid = json_string(pod.object, {"metadata", "uid"});
  pod.arrives_at = std::max(pod.arrives_at, now_.steady + Seconds(random(1 + lost.longest_report_delay)));
  network_.emplace(pod.arrives_at, [this, index, uid, body = to_json(sent, now_.steady)] {
    if (leader_->find(uid) == nullptr) return;
    const SidecarAdvice advice = leader_->on_report(uid, *protocol::sidecar_report_from_json(body, now_.steady), now_);
    Pod& sender = pods_.at(index);
    if (json_string(sender.object, {"metadata", "uid"}) != uid || happens(losses_.reports_per_loss)) return;
    const auto reply = protocol::sidecar_reply_from_json(to_json(advice.reply, now_.steady), now_.steady);
    sender.report_at = std::min(sender.report_at, now_.steady + reply.again_in);
    sender.is_sampling = reply.directive.sample.value_or(sender.is_sampling);
    if (reply.epoch && reply.epoch->id != sender.epoch) {
      sender.epoch = reply.epoch->id;
      sender.digester.forget_before(now_.to_wall(reply.epoch->began));
    }
  });
}

void SimulatedCluster::apply(const Write& write) {
  if (!write.is_wanted()) return;
  if (!is_calm_ && happens(losses_.writes_per_refusal)) return write.report(403);
  write.report(200);
  on_write(write);
  if (write.key.starts_with("diagnosis/")) {
    const std::string name = write.path.substr(write.path.rfind('/') + 1);
    if (write.verb == Write::Verb::remove) {
      diagnoses_.erase(name);
      watch_.emplace_back(now_.steady, [this, name] { leader_->diagnosis_deleted(name); });
      return;
    }
    Json& diagnosis = diagnoses_[name];
    if (write.verb == Write::Verb::apply) diagnosis = {{"metadata", {{"uid", name}}}};
    diagnosis.merge_patch(write.body);
    watch_.emplace_back(now_.steady + Seconds(random(3)), [this, diagnosis] { leader_->diagnosis_changed(diagnosis); });
  }
  if (write.path.find("/pods/") == std::string::npos || write.event) return;
  const auto patch = [&](Json& pod) {
    if (pod["metadata"]["uid"] != write.body["metadata"]["uid"]) return;
    pod["metadata"].merge_patch(write.body["metadata"]);
    if (write.body.contains("spec")) pod["spec"].merge_patch(write.body["spec"]);
    merge_conditions(pod, json_array(write.body, {"status", "conditions"}));
    saw_code_fault_ |= write.body.contains("status") && jobs::pod_of(pod).fault_condition == names::kCodeFault;
    changed(pod);
  };
  for (Json& pod : ended_pods_) patch(pod);
  for (Pod& pod : pods_) {
    if (!pod.is_removed) patch(pod.object);
  }
}

void SimulatedCluster::tick() {
  now_ = {now_.steady + 1s, now_.wall + 1s};
  if (leader_ && !is_calm_ && happens(losses_.seconds_per_leader_change)) depose(random(10));
  if (!leader_ && now_.steady >= election_at_) elect();
  for (int index = 0; index < kPods; ++index) {
    Pod& pod = pods_.at(index);
    const bool is_overdue = !losses_.pods.at(index).counters && pod.rank.is_overdue(now_.steady);
    if (std::exchange(pod.was_overdue, is_overdue) != is_overdue || now_.steady >= pod.report_at) report(index);
  }
  if (!leader_) return;

  for (; !watch_.empty() && watch_.front().first <= now_.steady; watch_.pop_front()) watch_.front().second();
  while (!network_.empty() && network_.begin()->first <= now_.steady) network_.extract(network_.begin()).mapped()();
  Writes writes;
  leader_->reconcile(now_, writes);
  leader_->sweep(now_);
  for (const Write& write : writes) apply(write);
  for (const Attempt* attempt : leader_->inventory().running) on_status(attempt->status());
}

void SimulatedCluster::pass(int seconds) {
  for (int second = 0; second < seconds; ++second) tick();
}

void SimulatedCluster::train(int seconds) {
  hung_since_.reset();
  for (int second = 0; second < seconds; ++second) {
    print(0, fmt::format("step {} loss 0.5", ++step_));
    for (Pod& pod : pods_) pod.rank.step(now_.steady);
    ++pods_.front().progress.moves;
    pods_.front().progress.printed_at = now_.steady;
    tick();
  }
}

void SimulatedCluster::hang(int seconds) {
  if (!hung_since_) hung_since_ = now_.steady;
  pass(seconds);
}

}  // namespace whichrank::op
