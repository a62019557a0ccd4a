// A verdict is proven only by a fact that admits no other reading.

#include <fmt/core.h>

#include <array>

#include "lib/rules/cursor.h"
#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

using diagnosis::contains;

constexpr WallTime kRaisedAt(1735725600s);
constexpr auto kUncaught = Certainty::proven_by(Proof::uncaught_exception);
const std::string kKeyError = "KeyError: 'text'";
const std::string kOutOfMemory = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.";

struct Exit {
  PodOutcome outcome = PodOutcome::failed;
  std::optional<int> code;
  bool is_from_outside = false;
};

constexpr Exit kExit1{.code = 1};
constexpr auto kExits = std::to_array<Exit>({
    kExit1,
    {.code = 2},
    {.code = 134},
    {.code = 139},
    {.code = 255},
    {},
    {.code = 137, .is_from_outside = true},
    {.code = 143, .is_from_outside = true},
    {PodOutcome::oom_killed, 137, true},
    {PodOutcome::evicted, 1, true},
    {PodOutcome::preempted, 1, true},
    {PodOutcome::node_lost, 255, true},
    {PodOutcome::deleted},
    {PodOutcome::running},
});

// One pod's output. Times are from kRaisedAt.
class Output {
 public:
  explicit Output(bool has_stamps = true) : has_stamps_(has_stamps) {}

  Output& prints(Seconds at, const std::string& lines) {
    for (std::size_t begin = 0; begin < lines.size();) {
      const std::size_t end = std::min(lines.find('\n', begin), lines.size());
      text_ += (has_stamps_ ? format_time(kRaisedAt + at, true) + " " : "") + lines.substr(begin, end - begin) + "\n";
      begin = end + 1;
    }
    return *this;
  }

  // Lines that no rule and no reader of steps knows, evenly spread up to `until`.
  Output& works(int lines, Seconds until) {
    for (int line = 1; line <= lines; ++line) prints(until * line / lines, fmt::format("wrote shard {}", line));
    return *this;
  }

  Output& loses_worker(Seconds at, int exit_code, int local_rank = 0) {
    return prints(at,
                  fmt::format("E0101 10:00:00.000000 1 api.py:869] failed (exitcode: {}) local_rank: {} (pid: 7{})\n"
                              "Root Cause (first observed failure):\n  rank      : {} (local_rank: {})\n"
                              "  exitcode  : {} (pid: 7{})\n",
                              exit_code, local_rank, local_rank, local_rank, local_rank, exit_code, local_rank));
  }

  // As a sidecar reads it and sends it.
  Digest digest() const { return *digest_from_json(to_json(digest_of("w", text_))); }
  Verdict watched(const Exit& exit, Seconds at) const { return watched(digest(), exit, at); }
  Verdict as_file() const { return diagnose({{"w.log", text_}}); }
  Verdict as_file(const Exit& exit, Seconds at) const { return diagnose({{"w.log", text_}}, {state(exit, at)}); }

  Verdict with_calls_until(Seconds last_call, const Exit& exit, Seconds at) const {
    const Digest sent = digest();
    PodState pod = state(exit, at);
    pod.called_at = kRaisedAt + last_call;
    return diagnosis::judge(catalogue(), std::array{&sent}, std::array{pod}, diagnosis::Watched{}, {});
  }

  static Verdict watched(const Digest& digest, const Exit& exit, Seconds at) {
    return diagnosis::judge(catalogue(), std::array{&digest}, std::array{state(exit, at)}, diagnosis::Watched{}, {});
  }

 private:
  static PodState state(const Exit& exit, Seconds at) {
    const auto ended_at = exit.outcome == PodOutcome::running ? std::nullopt : std::optional(kRaisedAt + at);
    return {.pod = "w", .outcome = exit.outcome, .exit_code = exit.code, .ended_at = ended_at};
  }

  bool has_stamps_;
  std::string text_;
};

std::string printed(const std::string& exception) { return traceback("", "embed.py", exception); }
std::string hooked(int rank, const std::string& exception) {
  return traceback(fmt::format("[rank{}]: ", rank), "train.py", exception);
}

std::vector<std::string> handled_forms(const std::string& exception) {
  return {
      printed(exception),                                          // traceback.print_exc
      "ERROR:embed:skipping a bad record\n" + printed(exception),  // logging.exception
      "Exception in thread Thread-1:\n" + printed(exception),
      traceback("[ERROR] ", "embed.py", exception),
      traceback("[default0]:", "embed.py", exception),
      exception + "\n",
  };
}

bool blames_the_error(const Verdict& verdict) {
  return contains(verdict.summary, "KeyError") || verdict.reason == "GpuOutOfMemory";
}

void expect_no_proof_by_the_log(const Verdict& verdict, const Exit& exit) {
  if (!verdict.certainty.is_proven()) return;
  EXPECT_EQ(verdict.certainty.proof(), Proof::cluster_outcome) << verdict.summary;
  EXPECT_NE(exit.outcome, PodOutcome::failed) << verdict.summary;
}

struct Sequel {
  int lines = 0;
  Seconds lasts{};
};

TEST(HandledError, IsNeverProvenAndIsNoCauseOnceTheProcessIsSeenToGoOn) {
  constexpr auto kSequels =
      std::to_array<Sequel>({{0, 30s}, {0, 85s}, {1, 1s}, {6, 0s}, {6, 5s}, {6, 30s}, {399, 85s}});
  for (const std::string& exception : {kKeyError, kOutOfMemory}) {
    for (const std::string& form : handled_forms(exception)) {
      for (const auto& [lines, lasts] : kSequels) {
        for (const bool has_stamps : {true, false}) {
          const Digest digest = Output(has_stamps).prints(0s, form).works(lines, lasts).digest();
          const bool is_exception = exception == kKeyError || contains(form, "Traceback");
          const bool went_on = has_stamps && lines >= 6 && lasts >= 30s;
          for (const Exit& exit : kExits) {
            SCOPED_TRACE(fmt::format("{}{} lines in {} s, stamps {}, outcome {}, exit {}", form, lines, lasts.count(),
                                     has_stamps, static_cast<int>(exit.outcome), exit.code.value_or(-1)));
            const Verdict verdict = Output::watched(digest, exit, lasts);
            expect_no_proof_by_the_log(verdict, exit);
            if (is_exception && (went_on || exit.is_from_outside)) {
              EXPECT_FALSE(blames_the_error(verdict)) << verdict.summary;
            }
          }
        }
      }
    }
  }
}

TEST(HandledError, IsNeverProvenByALaunchersReportOrInAFile) {
  for (const std::string& form : handled_forms(kKeyError)) {
    for (const auto& [lines, lasts] : {Sequel{0, 85s}, Sequel{6, 1s}, Sequel{6, 30s}}) {
      for (const bool has_stamps : {true, false}) {
        SCOPED_TRACE(fmt::format("{}{} lines in {} s, stamps {}", form, lines, lasts.count(), has_stamps));
        Output output = Output(has_stamps).prints(0s, form).works(lines, lasts);
        EXPECT_FALSE(output.as_file().certainty.is_proven());
        EXPECT_FALSE(output.as_file(kExit1, lasts).certainty.is_proven());
        EXPECT_EQ(Output(output).loses_worker(lasts, -9).as_file().reason, "ProcessKilled");
        output.loses_worker(lasts, 1);
        EXPECT_FALSE(output.as_file().certainty.is_proven());
        EXPECT_FALSE(output.watched(kExit1, lasts).certainty.is_proven());
      }
    }
  }
}

TEST(HandledError, BeforeAKillIsANoteAndTheVerdictIsOnTheKill) {
  const Verdict verdict = Output().prints(0s, printed(kKeyError)).works(6, 30s).watched({.code = 137}, 30s);
  EXPECT_EQ(verdict.summary, "Pod w was killed by SIGKILL.");
  EXPECT_THAT(verdict.notes, ElementsAre(testing::AllOf(HasSubstr("went on from"), HasSubstr("KeyError"))));
}

TEST(HandledError, IsNotProvenByTheExceptionThatFollowsIt) {
  const std::string during = "\nDuring handling of the above exception, another exception occurred:\n\n";
  for (const std::string& next : {printed("OSError: [Errno 116] Stale file handle"), printed("TypeError: no len()"),
                                  during + printed("ConnectionError: refused")}) {
    EXPECT_FALSE(Output().prints(0s, printed(kKeyError) + next).watched(kExit1, 1s).certainty.is_proven()) << next;
  }
}

TEST(HandledError, DoesNotHideALaterUncaughtOne) {
  const Verdict verdict = Output()
                              .prints(0s, printed(kKeyError))
                              .works(6, 30s)
                              .prints(31s, printed("TypeError: no len()"))
                              .watched(kExit1, 32s);
  EXPECT_THAT(verdict.summary, HasSubstr("TypeError"));
  EXPECT_EQ(verdict.certainty, kUncaught);
}

TEST(UncaughtException, IsProvenByExitCode1AndByNoOtherEnd) {
  for (const std::string& exception : {kKeyError, kOutOfMemory}) {
    for (const std::string& form : {printed(exception), hooked(0, exception)}) {
      const Output output = Output().prints(-1s, steps(3)).prints(0s, form);
      for (const Exit& exit : kExits) {
        const bool fits = exit.outcome == PodOutcome::failed && exit.code == 1;
        EXPECT_EQ(output.watched(exit, 2s).certainty == kUncaught, fits) << form << exit.code.value_or(-1);
        EXPECT_EQ(output.as_file(exit, 2s).certainty == kUncaught, fits) << form << exit.code.value_or(-1);
      }
      EXPECT_EQ(output.as_file().certainty, Certainty::likely);
    }
  }
}

TEST(UncaughtException, UnderTorchrunIsProvenByItsReportUnlessTheContainerDisagrees) {
  for (const std::string& form : {printed(kKeyError), hooked(0, kKeyError)}) {
    const Output output = Output().prints(0s, form).loses_worker(3s, 1);
    EXPECT_EQ(output.as_file().certainty, kUncaught) << form;
    for (const Exit& exit : kExits) {
      const bool fits = exit.outcome == PodOutcome::failed && exit.code == 1;
      EXPECT_EQ(output.watched(exit, 4s).certainty == kUncaught, fits) << form << exit.code.value_or(-1);
    }
    EXPECT_FALSE(output.watched(kExit1, 10min).certainty.is_proven()) << "the script around torchrun went on";
    EXPECT_FALSE(Output().prints(0s, form).loses_worker(3s, -11).as_file().certainty.is_proven());
  }
}

TEST(UncaughtException, ThatPyTorchMarksIsProvenWhileOtherRanksPrint) {
  for (const bool has_stamps : {true, false}) {
    const Output raised = Output(has_stamps).prints(0s, hooked(1, kKeyError)).works(6, 3s);
    EXPECT_EQ(Output(raised).loses_worker(4s, 1, 1).as_file().certainty, kUncaught);
    EXPECT_EQ(Output(raised).loses_worker(4s, 1, 0).as_file().certainty, Certainty::likely) << "another rank's exit";
  }
}

TEST(UncaughtException, OfAnAttemptThatWasRetriedDoesNotExplainTheContainersExit) {
  Output output = Output().prints(0s, hooked(0, kKeyError));
  output.prints(1s, "E0101 10:00:00.000000 1 api.py:869] failed (exitcode: 1) local_rank: 0 (pid: 9)\n");
  output.prints(2s, "[default] Worker group FAILED. 1/1 attempts left; will restart worker group\n");
  EXPECT_EQ(Output(output).prints(9s, hooked(0, kKeyError)).loses_worker(10s, 1).watched(kExit1, 11s).certainty,
            kUncaught);
  EXPECT_EQ(output.prints(9s, hooked(0, "OSError: stale")).loses_worker(10s, 1).watched(kExit1, 11s).certainty,
            Certainty::likely);
}

TEST(UncaughtException, InNativeCodeIsProvenByAnAbort) {
  const Output output = Output().prints(0s,
                                        "terminate called after throwing an instance of 'c10::OutOfMemoryError'\n"
                                        "  what():  CUDA out of memory.\nframe #0: c10::Error::Error\n");
  for (const Exit& exit : kExits) {
    EXPECT_EQ(output.watched(exit, 1s).certainty == kUncaught, exit.code == 134) << exit.code.value_or(-1);
  }
}

TEST(UncaughtException, StaysTheCauseThroughASlowShutdown) {
  Output syncs = Output().prints(0s, printed(kKeyError));
  for (const Seconds at : {10s, 20s, 30s, 40s}) syncs.prints(at, "wandb: uploading artifacts");
  EXPECT_TRUE(blames_the_error(syncs.watched(kExit1, 41s)));

  const Output others_fail =
      Output()
          .prints(0s, printed(kKeyError))
          .prints(30s, printed("ConnectionResetError: reset") + "frame #0: a\nframe #1: b\nframe #2: c\n");
  EXPECT_TRUE(blames_the_error(others_fail.watched(kExit1, 31s)));

  const Output hangs = Output().prints(0s, hooked(0, kKeyError));
  EXPECT_TRUE(blames_the_error(hangs.watched({.code = 137}, 10min)));
}

TEST(UncaughtException, InAContainerThatLivesOnIsNotSaidToBeSurvived) {
  const Verdict verdict = Output().prints(0s, printed(kKeyError)).watched({PodOutcome::running}, 0s);
  EXPECT_THAT(verdict.notes, ElementsAre(HasSubstr("No container has died of this error")));
}

TEST(FatalMessage, IsProvenUnlessThePodWorksOn) {
  const std::string ecc = "RuntimeError: CUDA error: uncorrectable ECC error encountered\n";
  EXPECT_EQ(Output().prints(0s, ecc).as_file().certainty, Certainty::proven_by(Proof::fatal_message));
  EXPECT_EQ(Output().prints(0s, ecc).works(6, 30s).as_file().certainty, Certainty::likely);
  EXPECT_EQ(Output().prints(0s, ecc + steps(3)).as_file().certainty, Certainty::likely);
}

TEST(ClusterOutcome, IsProvenByKubernetesOwnWordAndNotByAnExitCode) {
  for (const Exit& exit : kExits) {
    const bool is_told = exit.is_from_outside && exit.outcome != PodOutcome::failed;
    EXPECT_EQ(Output().works(3, 1s).watched(exit, 2s).certainty.proof(),
              is_told ? std::optional(Proof::cluster_outcome) : std::nullopt)
        << exit.code.value_or(-1);
  }
}

TEST(ClusterOutcome, PassesOnTheKubeletsWords) {
  const std::string complaint = "executable file `pyhton` not found in $PATH";
  const Verdict typo = diagnose(
      {}, {{.pod = "w", .outcome = PodOutcome::failed, .exit_code = 128, .message = complaint, .never_ran = true}});
  EXPECT_EQ(gist(typo), "ContainerCannotStart config proven; waiting ; culprits -1; container-spec confirmed");
  EXPECT_EQ(typo.summary, "Pod w could not start its command: " + complaint + ".");

  const Verdict reboot =
      diagnose({}, {{.pod = "w", .node = "n", .outcome = PodOutcome::node_lost, .message = "the node rebooted"}});
  EXPECT_EQ(reboot.summary, "Pod w (node n) was lost with its node (the node rebooted).");
  EXPECT_EQ(reboot.owner, Owner::node);
}

TEST(ClusterOutcome, ALostNodeExplainsEarlierTimeoutsButNoEarlierException) {
  const std::string stamp = format_time(kRaisedAt) + " ";
  const std::vector<PodState> pods{{.pod = "a"},
                                   {.pod = "b", .outcome = PodOutcome::node_lost, .ended_at = kRaisedAt + 3min}};
  EXPECT_THAT(diagnose({{"a.log", stamp + timeout_of(0)}}, pods).summary, HasSubstr("was lost with its node"));
  EXPECT_EQ(diagnose({{"a.log", stamp + "[rank0]: KeyError: 'x'\n"}}, pods).reason, "ApplicationError");
}

TEST(ClusterOutcome, APodThatItsKubeletRejectedOrEndedIsNotSaidToHaveExited) {
  const auto verdict_on = [](const std::string& message) {
    const Verdict verdict = diagnose({}, {{.pod = "w", .outcome = PodOutcome::failed, .message = message}});
    EXPECT_THAT(verdict.summary, testing::EndsWith("by its kubelet (" + message + ")."));
    return fmt::format("{} {}", verdict.reason, to_string(verdict.owner));
  };
  EXPECT_EQ(verdict_on("UnexpectedAdmissionError: Pod was rejected: no healthy devices"), "ContainerCannotStart node");
  EXPECT_EQ(verdict_on("OutOfcpu: Pod was rejected: not enough cpu"), "ContainerCannotStart unknown");
  EXPECT_EQ(verdict_on("DeadlineExceeded: Pod was active too long"), "ProcessKilled unknown");
}

TEST(LaterNcclCalls, LeaveNoErrorProven) {
  const std::string ecc = "monitor: stale line: CUDA error: uncorrectable ECC error encountered";
  for (const std::string& error : {printed(kKeyError), printed(kOutOfMemory), ecc}) {
    Output output;
    output.prints(0s, error);
    EXPECT_TRUE(output.with_calls_until(0s, kExit1, 1s).certainty.is_proven()) << error;
    for (const Seconds last_call : {2s, 4s, 8s, 60s}) {
      for (const Exit& exit : kExits) {
        const Verdict verdict = output.with_calls_until(last_call, exit, last_call + 1s);
        EXPECT_THAT(verdict.certainty.proof(), testing::AnyOf(std::nullopt, Proof::cluster_outcome)) << verdict.summary;
      }
    }
  }
}

TEST(AThreadsException, IsNoProofOfWhyItsProcessExited) {
  Output output;
  output.prints(0s,
                "Exception in thread Thread-1:\nTraceback (most recent call last):\n"
                "  File \"/usr/lib/python3.11/threading.py\", line 1038, in _bootstrap_inner\n    self.run()\n"
                "  File \"/workspace/upload.py\", line 9, in send\n    row['text']\nKeyError: 'text'");
  EXPECT_EQ(output.watched(kExit1, 2s).certainty, Certainty::likely);
}

TEST(AContainerThatNeverRan, IsTheSpecsFaultUnlessARuntimeHookRefusedIt) {
  const auto given = [](const std::string& message) {
    return diagnose({}, {{.pod = "w", .outcome = PodOutcome::failed, .message = message, .never_ran = true}});
  };
  EXPECT_EQ(given("exec: \"pyhton\": executable file not found in $PATH").owner, Owner::config);
  const Verdict refused = given("error running prestart hook #0: nvidia-container-cli: driver not loaded");
  EXPECT_EQ(refused.owner, Owner::unknown);
  EXPECT_EQ(refused.certainty, Certainty::likely);
}

TEST(FailedCheck, IsProofAndAWarningIsNot) {
  const std::string error = "NET/IB : Got completion from peer 10.0.0.9<4000> with error 4, opcode 0, len 0\n";
  for (const Status status : {Status::fail, Status::warn}) {
    const PodState pod{.pod = "w", .findings = {{.id = "acs", .status = status, .confirms = {"acs-enabled"}}}};
    EXPECT_EQ(diagnose({{"w.log", error}}, {pod}).certainty,
              status == Status::fail ? Certainty::proven_by(Proof::failed_check) : Certainty::likely);
  }
}

TEST(UnreadOutput, IsNotSaidToHoldNoError) {
  const PodState failed{.pod = "w", .kube_namespace = "research", .outcome = PodOutcome::failed, .exit_code = 1};
  const Verdict verdict = diagnose({}, {failed});
  EXPECT_EQ(verdict.summary, "Pod w exited with 1; its output was not read.");
  EXPECT_EQ(verdict.next, "Read its output: kubectl -n research logs w --tail 50");
  EXPECT_THAT(diagnose({{"w.log", ""}}, {failed}).summary, HasSubstr("printed no known error"));

  const Verdict running = diagnose({{"a.log", steps(2)}}, {{.pod = "a"}, {.pod = "b"}, {.pod = "c"}});
  EXPECT_EQ(running.summary, "No failure found in 2 lines, but the output of pod b and 1 more was not read.");
  EXPECT_EQ(running.unread_pods, 2);
  EXPECT_EQ(diagnose({{"a.log", steps(2)}}, {{.pod = "a"}}).unread_pods, 0);
}

}  // namespace
}  // namespace whichrank::test
