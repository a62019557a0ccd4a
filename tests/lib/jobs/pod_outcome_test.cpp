#include "lib/jobs/attempts.h"
#include "tests/lib/jobs/generated_pods.h"

namespace whichrank::jobs {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Json any_running_pod(PodMaker& make) {
  return make.running(make.one_of({kIndexedJob, kStatefulGang, kLwsLeader, kJobSetWorker, kRayWorker, "{}"}));
}

Json missing_end() {
  return PodMaker::end(137, "ContainerStatusUnknown", std::nullopt, "The container could not be located");
}

TEST(LostContainers, HaveNoExitCodeAndBlameTheNode) {
  for_each_pod_seed([](PodMaker& make) {
    Json pod = any_running_pod(make);
    const int second = make.between(10, 9000);
    make.end_main(pod, make.maybe() ? PodMaker::end(255, "Unknown", second, kUsersSecret) : missing_end(), second);
    const PodState state = pod_of(pod).state;
    EXPECT_EQ(state.outcome, PodOutcome::node_lost);
    EXPECT_EQ(state.exit_code, std::nullopt);
    EXPECT_GE(state.ended_at, at_second(second));
    EXPECT_THAT(state.message, AllOf(HasSubstr("did not exit"), Not(HasSubstr(kUsersSecret))));
  });
}

TEST(LostContainers, AreToldFromAProgramThatExitsWithTheSameCode) {
  for_each_pod_seed([](PodMaker& make) {
    Json pod = any_running_pod(make);
    const int code = std::stoi(make.one_of({"255", "137", "128", "1"}));
    make.end_main(pod, PodMaker::end(code, "Error", 60, kUsersSecret), 60);
    const PodState state = pod_of(pod).state;
    EXPECT_EQ(state.outcome, PodOutcome::failed);
    EXPECT_EQ(state.exit_code, code);
    EXPECT_FALSE(state.never_ran);
    EXPECT_THAT(state.message, Not(HasSubstr(kUsersSecret)));
  });
}

TEST(LostContainers, DoNotBlameTheNodeWhereThePodSaysWhyItEnded) {
  for_each_pod_seed([](PodMaker& make) {
    Json pod = any_running_pod(make);
    make.end_main(pod, missing_end(), 60);
    Json deleted = pod;
    PodMaker::remove(deleted, make.between(30, 90), false);
    EXPECT_EQ(pod_of(deleted).state.outcome, PodOutcome::deleted);
    EXPECT_EQ(pod_of(patched(pod, "status: {phase: Failed, reason: Evicted}")).state.outcome, PodOutcome::evicted);

    const std::string reason = make.one_of(
        {"UnexpectedAdmissionError", "OutOfnvidia.com/gpu", "NodeAffinity", "DeadlineExceeded", "NewReason"});
    const std::string refusal = "status: {phase: Failed, reason: " + reason + ", message: its words}";
    const PodState refused = pod_of(patched(pod, refusal)).state;
    EXPECT_EQ(refused.outcome, PodOutcome::failed);
    EXPECT_EQ(refused.exit_code, std::nullopt);
    EXPECT_EQ(refused.message, reason + ": its words");

    PodMaker::main_of(pod)["state"] = {{"terminated", PodMaker::end(255, "Unknown", 60)}};
    const PodState rebooted = pod_of(patched(pod, refusal)).state;
    EXPECT_EQ(rebooted.outcome, PodOutcome::node_lost);
    EXPECT_THAT(rebooted.message, HasSubstr(reason + ": its words"));
  });
}

TEST(LostContainers, DoNotHideTheInitContainerThatFailed) {
  Json pod = patched(PodMaker(1).running(kIndexedJob), "status: {phase: Failed, containerStatuses: []}");
  pod["status"]["initContainerStatuses"] = {
      {{"name", "fetch"}, {"state", {{"terminated", PodMaker::end(3, "Error", 9)}}}},
      {{"name", "unpack"}, {"state", {{"terminated", missing_end()}}}}};
  EXPECT_EQ(pod_of(pod).state.exit_code, 3);
}

TEST(NodeShutdown, IsTheNodesHoweverTheContainersEnd) {
  for_each_pod_seed([](PodMaker& make) {
    Json pod = any_running_pod(make);
    PodMaker::main_of(pod)["state"] = {{"terminated", PodMaker::end(make.between(0, 143), "Error", 60)}};
    const std::string words = "Pod was terminated in response to imminent node shutdown.";
    if (make.maybe()) {
      PodMaker::set_condition(pod, "DisruptionTarget", true, make.between(50, 70), "TerminationByKubelet", words);
    }
    const PodState state =
        pod_of(patched(pod, "status: {phase: Failed, reason: Terminated, message: " + words + "}")).state;
    EXPECT_EQ(state.outcome, PodOutcome::node_lost);
    EXPECT_EQ(state.exit_code, std::nullopt);
    EXPECT_EQ(state.message, words);
  });
}

TEST(ContainersThatNeverRan, HaveTheRuntimesWords) {
  for_each_pod_seed([](PodMaker& make) {
    Json pod = any_running_pod(make);
    const std::string words = "executable file `x" + std::to_string(make.between(0, 999)) + "` not found in $PATH";
    if (make.maybe()) {
      make.end_main(pod, PodMaker::end(128, make.one_of({"StartError", "ContainerCannotRun"}), 6, words), 6);
    } else {
      const std::string reason = make.one_of({"CreateContainerError", "RunContainerError"});
      PodMaker::main_of(pod)["state"] = {{"waiting", {{"reason", reason}, {"message", words}}}};
    }
    const PodState state = pod_of(pod).state;
    EXPECT_EQ(state.outcome, PodOutcome::failed);
    EXPECT_TRUE(state.never_ran);
    EXPECT_EQ(state.exit_code, std::nullopt);
    EXPECT_EQ(state.message, words);
    EXPECT_TRUE(state.ended_at);
  });
}

TEST(ContainersThatNeverRan, HaveNotFailedWhileTheKubeletOnlyWaits) {
  for (const char* waiting : {"{reason: CreateContainerError, message: context deadline exceeded}",
                              "{reason: CreateContainerConfigError, message: secret not found}"}) {
    Json pod = patched(PodMaker(1).running(kIndexedJob), "status: {phase: Pending}");
    PodMaker::main_of(pod)["state"] = {{"waiting", test::yaml(waiting)}};
    EXPECT_EQ(pod_of(pod).state.outcome, PodOutcome::starting) << waiting;
  }
}

TEST(RestartsInPlace, LeaveAFailureBehindWhateverThePodsPolicy) {
  for_each_pod_seed([](PodMaker& make) {
    Json pod = any_running_pod(make);
    const int restarts = make.between(1, 50);
    PodMaker::main_of(pod).merge_patch({{"restartCount", restarts},
                                        {"state", {{"running", {{"startedAt", stamp_of(61)}}}}},
                                        {"lastState", {{"terminated", PodMaker::end(42, "Error", 60)}}}});
    const Pod read = pod_of(pod);
    EXPECT_EQ(read.restarts, restarts);
    EXPECT_EQ(state_in_epoch(read, at_second(59)).exit_code, 42);
    EXPECT_EQ(state_in_epoch(read, at_second(70)).outcome, PodOutcome::running);

    // A container that its own policy leaves down stays failed.
    pod["spec"]["containers"].back()["restartPolicy"] = "Never";
    PodMaker::main_of(pod)["state"] = {{"terminated", PodMaker::end(1, "Error", 65)}};
    EXPECT_EQ(state_in_epoch(pod_of(pod), at_second(70)).outcome, PodOutcome::failed);
  });
}

TEST(RestartsInPlace, OfAllContainersAreNoFailureOfTheirOwn) {
  for_each_pod_seed([](PodMaker& make) {
    Json pod = make.running(kJobSetWorker);
    const Pod before = pod_of(pod);
    const bool is_up = make.maybe();
    const int attempt = make.between(1, 9);
    pod["status"]["initContainerStatuses"] = Json::array({{{"name", "whichrank-preflight"}}});
    for (const char* list : {"containerStatuses", "initContainerStatuses"}) {
      for (Json& status : pod["status"][list]) {
        status["lastState"] = {{"terminated", PodMaker::end(137, "RestartingAllContainers", std::nullopt)}};
        if (!is_up) status["state"] = {{"waiting", {{"reason", "RestartingAllContainers"}}}};
      }
    }
    if (!is_up) pod["status"]["phase"] = "Pending";
    PodMaker::set_condition(pod, "Ready", is_up, 600);
    pod["metadata"]["annotations"]["jobset.sigs.k8s.io/in-place-restart-attempt"] = std::to_string(attempt);
    const Pod after = pod_of(pod);
    EXPECT_EQ(after.state.outcome, is_up ? PodOutcome::running : PodOutcome::starting);
    EXPECT_EQ(after.preflight_exit, std::nullopt);
    EXPECT_EQ(after.restarts, attempt);
    // Pods count their restarts at different moments, and stay one job meanwhile.
    EXPECT_FALSE(begins_attempt_after(after, before, std::nullopt));
    EXPECT_EQ(after.pending ? after.pending->since : WallTime(), is_up ? WallTime() : at_second(600));
  });
}

TEST(RestartsOfOneChildJob, BeginAnAttemptOnlyForItsOwnPods) {
  const auto pod = [](const std::string& child, const std::string& attempt) {
    return pod_of(patched(PodMaker(1).running(kJobSetWorker),
                          "metadata: {labels: {jobset.sigs.k8s.io/job-index: '" + child +
                              "', jobset.sigs.k8s.io/job-restart-attempt: '" + attempt + "'}}"));
  };
  EXPECT_TRUE(begins_attempt_after(pod("0", "1"), pod("0", "0"), std::nullopt));
  EXPECT_FALSE(begins_attempt_after(pod("0", "1"), pod("1", "0"), std::nullopt));
}

}  // namespace
}  // namespace whichrank::jobs
