#include "lib/jobs/pending.h"

#include "lib/jobs/refusals.h"
#include "tests/lib/jobs/generated_pods.h"

namespace whichrank::jobs {
namespace {

using ::testing::HasSubstr;

struct StuckPeer {
  Json object;
  std::string quoted;  // what the verdict must say
  bool is_slow = false;
};

StuckPeer stuck_peer(PodMaker& make, const std::string& kind) {
  Json pod = patched(make.running(kind, "stuck"), "status: {phase: Pending}");
  const std::string words = "words " + std::to_string(make.between(0, 9999));
  const auto wait = [&](const std::string& reason, const std::string& message = "") {
    Json state = {{"waiting", {{"reason", reason}}}};
    if (!message.empty()) state["waiting"]["message"] = message;
    for (Json& status : pod["status"]["containerStatuses"]) status = {{"name", status["name"]}, {"state", state}};
  };
  wait("PodInitializing");
  Json init = {{"name", "fetch"}};
  switch (make.between(0, 6)) {
    case 0:
      pod["spec"].erase("nodeName");
      PodMaker::set_condition(pod, "PodScheduled", false, 0, make.one_of({"Unschedulable", "SchedulingGated"}), words);
      return {pod, words};
    case 1:
      return {patched(pod, "{spec: {nodeName: null}, status: {conditions: null}}"), "cannot be scheduled"};
    case 2:
      wait(make.one_of({"ImagePullBackOff", "InvalidImageName", "CreateContainerConfigError", "NotYetInvented"}),
           words);
      return {pod, words};
    case 3:
      PodMaker::set_condition(pod, "PodReadyToStartContainers", false, 0);
      return {pod, "lacks a volume"};
    case 4:
      init["state"]["waiting"]["reason"] = "CrashLoopBackOff";
      init["lastState"]["terminated"] = PodMaker::end(7, "Error", 9, kUsersSecret);
      pod["status"]["initContainerStatuses"].push_back(init);
      return {pod, "init container fetch ended with exit code 7"};
    case 5:
      init["state"]["running"]["startedAt"] = stamp_of(2);
      pod["status"]["initContainerStatuses"].push_back(init);
      return {pod, "init container fetch is still running", true};
    default:
      return {pod, "has not started", true};
  }
}

std::string real_gang(PodMaker& make) {
  const std::string with_subdomain = std::string("{") + kIndexedJob + ", spec: {subdomain: a}}";
  return make.one_of({with_subdomain, kStatefulGang, kLwsLeader, kJobSetWorker});
}

std::optional<Verdict> verdict_at(int second, const std::vector<Json>& objects, const GangFacts& facts = {}) {
  std::vector<Pod> pods(objects.size());
  std::ranges::transform(objects, pods.begin(), pod_of);
  std::vector<const Pod*> gang(pods.size());
  std::ranges::transform(pods, gang.begin(), [](const Pod& pod) { return &pod; });
  return pending_verdict(gang, facts, at_second(second));
}

TEST(PendingPeer, IsNamedWhateverStopsIt) {
  for_each_pod_seed([](PodMaker& make) {
    const std::string kind = real_gang(make);
    const Json holder = make.running(kind);
    const StuckPeer peer = stuck_peer(make, kind);
    const int due = peer.is_slow ? 300 : 60;
    const GangFacts facts{.is_seen_waiting = make.maybe()};
    const std::optional<Verdict> verdict = verdict_at(due, {holder, peer.object}, facts);
    ASSERT_TRUE(verdict) << peer.object;
    EXPECT_THAT(verdict->summary, AllOf(HasSubstr("Pod stuck "), HasSubstr(peer.quoted), Not(HasSubstr(kUsersSecret))));
    ASSERT_EQ(verdict->culprits.size(), 1U);
    EXPECT_EQ(verdict->culprits[0].pod, "stuck");
    const bool has_clusters_word = !peer.is_slow && verdict->summary.find(" says: ") != std::string::npos;
    EXPECT_EQ(verdict->certainty.is_proven(), facts.is_seen_waiting && has_clusters_word);

    EXPECT_FALSE(verdict_at(due - 1, {holder, peer.object}, facts));
    EXPECT_FALSE(verdict_at(9000, {holder, peer.object}, {.is_seen_working = true}));
    EXPECT_FALSE(verdict_at(9000, {peer.object, peer.object}, facts)) << "all are alike, so none waits for another";
    EXPECT_FALSE(verdict_at(9000, {holder, make.running(kind, "q")}, facts));
  });
}

TEST(PendingPeer, IsNotOneThatWaitsForItsTurn) {
  for_each_pod_seed([](PodMaker& make) {
    const std::string kind = make.one_of({kIndexedJob, kRayWorker});
    const std::vector<Json> pods = {make.running(kind), stuck_peer(make, kind).object};
    EXPECT_FALSE(verdict_at(make.between(0, 90000), pods));
    EXPECT_EQ(verdict_at(300, pods, {.spans_pods = true}).has_value(), kind == kIndexedJob);
    const std::optional<Verdict> seen = verdict_at(300, pods, {.is_seen_waiting = true});
    ASSERT_TRUE(seen);
    EXPECT_FALSE(kind == kRayWorker && seen->certainty.is_proven());
  });
}

TEST(PendingPeer, IsNotTheOneThatWaitsForItInAnInitContainer) {
  Json worker = patched(PodMaker(1).running(kJobSetWorker, "worker"), R"(status: {phase: Pending, containerStatuses: [],
      initContainerStatuses: [{name: await-master, state: {running: {}}}]})");
  const Json master = patched(worker, "{metadata: {name: master}, spec: {nodeName: null}, status: {conditions: null}}");
  const std::optional<Verdict> verdict = verdict_at(900, {worker, master});
  ASSERT_TRUE(verdict);
  EXPECT_THAT(verdict->summary, testing::StartsWith("Pod master cannot be scheduled, while 1 pod holds"));
}

TEST(PendingPeer, MayBeShownByALastLineOfRendezvous) {
  const auto ends = [](const std::vector<std::string>& lines) { return ends_in_rendezvous({.last_lines = lines}); };
  EXPECT_TRUE(ends({"loading", "I0105 api.py:685] [default] Rendezvous'ing worker group"}));
  EXPECT_TRUE(ends({"Initializing distributed: GLOBAL_RANK: 0, MEMBER: 1/16"}));
  EXPECT_FALSE(ends({"[default] Rendezvous'ing worker group", "scored 50 prompts"}));
  EXPECT_FALSE(ends({"[default] Rendezvous complete for workers. Result:"}));
  EXPECT_FALSE(ends({}));
}

Json failed_create(const std::string& kind, const std::string& name, int first, int last) {
  return {{"metadata", {{"namespace", "team"}, {"name", name + "." + std::to_string(first)}}},
          {"involvedObject", {{"kind", kind}, {"name", name}}},
          {"reason", "FailedCreate"},
          {"message", "Error creating: exceeded quota at " + std::to_string(last)},
          {"firstTimestamp", stamp_of(first)},
          {"lastTimestamp", stamp_of(last)}};
}

std::optional<Refusal> refusal_for(const Json& object, const std::vector<Json>& events) {
  Refusals refusals;
  for (const Json& event : events) refusals.see(event);
  const Pod pod = pod_of(object);
  return refusals.of(std::array{&pod});
}

TEST(RefusedPeer, IsFoundByWhatCreatesItAndByNothingElse) {
  struct Case {
    const char* pod;
    const char* kind;
    const char* creator;
    std::vector<std::string> others;
  };
  for (const Case& test :
       {Case{kIndexedJob, "Job", "a", {"a2", "a-2", "b"}}, Case{kStatefulGang, "StatefulSet", "a", {"a-0"}},
        Case{kLwsLeader, "StatefulSet", "a-1", {"a", "a-0", "a-11"}},
        Case{kJobSetWorker, "Job", "a-workers-12", {"a", "a-workers-x-0", "a-workers-"}}}) {
    const Json pod = PodMaker(1).running(test.pod);
    const Json event = failed_create(test.kind, test.creator, 1, 9);
    EXPECT_TRUE(refusal_for(pod, {event})) << test.creator;
    for (const char* change : {"metadata: {namespace: other}", "involvedObject: {kind: DaemonSet}",
                               "reason: SuccessfulCreate", "message: pods \"a-1\" already exists"}) {
      EXPECT_FALSE(refusal_for(pod, {patched(event, change)})) << change;
    }
    for (const std::string& other : test.others) {
      EXPECT_FALSE(refusal_for(pod, {failed_create(test.kind, other, 1, 9)})) << other;
    }
  }
}

TEST(RefusedPeer, IsNamedWhileItsControllerKeepsFailing) {
  for_each_pod_seed([](PodMaker& make) {
    const Json holder = patched(make.running(kIndexedJob), "spec: {subdomain: a}");
    // A generated name makes each try an Event of its own, and they come in any order.
    const int last = make.between(2, 60);
    std::vector<Json> events = {failed_create("Job", "a", 0, 0), failed_create("Job", "a", 1, last)};
    if (make.maybe()) std::ranges::reverse(events);
    const GangFacts facts{.refusal = refusal_for(holder, events), .is_seen_waiting = make.maybe()};
    const std::optional<Verdict> verdict = verdict_at(60, {holder}, facts);
    ASSERT_TRUE(verdict);
    EXPECT_THAT(verdict->summary, testing::EndsWith("says: exceeded quota at " + std::to_string(last)));
    EXPECT_EQ(verdict->certainty.is_proven(), facts.is_seen_waiting);
    EXPECT_TRUE(verdict->culprits.empty());

    EXPECT_FALSE(verdict_at(59, {holder}, facts));
    EXPECT_FALSE(verdict_at(last + 1201, {holder}, facts));
    Json admitted = holder;
    admitted["metadata"]["creationTimestamp"] = stamp_of(last + make.between(0, 30));
    EXPECT_FALSE(verdict_at(200, {holder, admitted}, facts));
    EXPECT_FALSE(verdict_at(200, {make.running(kIndexedJob)}, {.refusal = facts.refusal})) << "a sweep under a quota";
  });
}

TEST(RefusedPeer, IsForgottenWithItsEvent) {
  Refusals refusals;
  refusals.see(failed_create("Job", "a", 1, 5));
  refusals.see(failed_create("Job", "a", 1, 9));
  EXPECT_FALSE(refusals.empty());
  refusals.forget(failed_create("Job", "a", 1, 9));
  EXPECT_TRUE(refusals.empty());
}

}  // namespace
}  // namespace whichrank::jobs
