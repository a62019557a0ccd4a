#include "lib/jobs/routine_stop.h"

#include "tests/lib/jobs/generated_pods.h"

namespace whichrank::jobs {
namespace {

bool is_routine(const Json& one, const Json& other, int failed_at) {
  const std::array pods{pod_of(one), pod_of(other)};
  return follows_routine_stop(std::array{&pods.front(), &pods.back()}, at_second(failed_at));
}

TEST(Drains, AreFailuresOnlyOfBatchJobs) {
  for_each_pod_seed([](PodMaker& make) {
    const auto drained = [&](const std::string& kind) {
      Json pod = make.running(kind);
      PodMaker::remove(pod, 600, true);
      if (make.maybe())
        PodMaker::main_of(pod)["state"] = {{"terminated", PodMaker::end(make.between(0, 143), "Error", 601)}};
      return pod_of(pod).state.outcome;
    };
    const std::string moved = make.one_of({kLwsLeader, kStatefulGang, "spec: {restartPolicy: OnFailure}",
                                           "metadata: {labels: {ray.io/cluster: a, ray.io/serve: 'true'}}"});
    EXPECT_EQ(drained(moved), PodOutcome::deleted) << moved;
    EXPECT_EQ(drained(make.one_of({kIndexedJob, kJobSetWorker, "spec: {restartPolicy: Never}"})), PodOutcome::evicted);
  });
}

TEST(RoutineStops, ExplainOnlyThePeersErrorsThatSoonFollow) {
  for_each_pod_seed([](PodMaker& make) {
    const std::string kind = make.one_of({kStatefulGang, kLwsLeader, kIndexedJob, kJobSetWorker});
    const bool is_rolled = kind == kStatefulGang || kind == kLwsLeader;
    Json stopped = make.running(kind, "stopped");
    // It may itself have lost a peer to an earlier step of the rollout.
    if (is_rolled && make.maybe()) make.end_main(stopped, PodMaker::end(1, "Error", 300), 300);
    PodMaker::remove(stopped, 600, make.maybe());
    const auto with_peer = [&](int second, const Json& end) {
      Json peer = make.running(kind);
      make.end_main(peer, end, second);
      return is_routine(stopped, peer, second);
    };
    const auto with_error = [&](int second) { return with_peer(second, PodMaker::end(1, "Error", second)); };
    EXPECT_EQ(with_error(make.between(601, 720)), is_rolled);
    EXPECT_FALSE(with_error(make.between(1, 599)));
    EXPECT_FALSE(with_error(make.between(722, 9000)));
    EXPECT_FALSE(
        with_peer(610, make.maybe() ? PodMaker::end(137, "OOMKilled", 610) : PodMaker::end(255, "Unknown", 610)));
  });
}

TEST(RoutineStops, AreNotTheDeletionsByWhichALeaderWorkerSetAnswersACrash) {
  const auto in_same_second = [](const char* kind, bool by_drain) {
    PodMaker make(1);
    Json leader = make.running(kind, "leader");
    Json worker = make.running(kind);
    PodMaker::remove(leader, 600, by_drain);
    make.end_main(worker, PodMaker::end(1, "Error", 600), 600);
    return is_routine(leader, worker, 600);
  };
  EXPECT_FALSE(in_same_second(kLwsLeader, false));
  EXPECT_TRUE(in_same_second(kLwsLeader, true));
  EXPECT_TRUE(in_same_second(kStatefulGang, false));
}

TEST(RoutineStops, DoNotExplainTheCrashOfAGroupThatWasMadeAnew) {
  for_each_pod_seed([](PodMaker& make) {
    const std::string kind = make.one_of({kLwsLeader, kStatefulGang});
    const int created = make.between(603, 630);
    const int crashed = created + make.between(1, 80);
    std::vector<Pod> pods;
    for (const char* name : {"leader", "worker"}) {
      Json old = make.running(kind, name);
      PodMaker::remove(old, make.between(600, 602), make.maybe());
      Json fresh = make.running(kind, name);
      fresh["metadata"]["creationTimestamp"] = stamp_of(created);
      make.end_main(fresh, PodMaker::end(1, "Error", crashed), crashed);
      pods.insert(pods.end(), {pod_of(old), pod_of(fresh)});
    }
    std::vector<const Pod*> job(pods.size());
    std::ranges::transform(pods, job.begin(), [](const Pod& pod) { return &pod; });
    EXPECT_FALSE(follows_routine_stop(job, at_second(crashed)));
  });
}

TEST(RoutineStops, NeverLeaveAReplacementToBeBlamed) {
  for_each_pod_seed([](PodMaker& make) {
    Json survivor = make.running(kStatefulGang);
    make.end_main(survivor, PodMaker::end(1, "Error", 600), 600);
    Json peer = make.running(kStatefulGang, "peer");
    EXPECT_FALSE(is_routine(survivor, peer, 600)) << "nothing was replaced";
    peer["metadata"]["creationTimestamp"] = stamp_of(make.between(600, 720));
    EXPECT_TRUE(is_routine(survivor, peer, 600));
  });
}

}  // namespace
}  // namespace whichrank::jobs
