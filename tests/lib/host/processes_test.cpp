#include "lib/host/ranks/processes.h"

#include <gmock/gmock.h>
#include <pthread.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <future>
#include <thread>

#include "lib/base/text.h"
#include "lib/host/ranks/stack_reader.h"
#include "lib/host/ranks/thread_watch.h"
#include "lib/model/counter_file.h"
#include "tests/support/scratch.h"
#include "tests/support/shell.h"

namespace whichrank::host {
namespace {

TEST(Processes, APodCannotNameItsCgroupAfterAnother) {
  const std::string own = "0a1b2c3d-0000-4000-8000-00000000000a";
  EXPECT_EQ(pod_uid_in("0::/kubepods/burstable/pod" + own + "/abc/pod11111111-1111-4111-8111-111111111111\n"), own);
  EXPECT_EQ(pod_uid_in("0::/kubepods.slice/kubepods-pod0a1b2c3d_0000_4000_8000_00000000000a.slice/cri.scope\n"), own);
  EXPECT_EQ(pod_uid_in("0::/system.slice/kubelet.service\n"), "");
}

// A copy of this process that waits for ever. It has our memory as it was, at the same addresses.
struct PausedCopy {
  explicit PausedCopy(void (*wait)() = [] { ::pause(); }) : pid(::fork()) {
    if (pid != 0) return;
    ::prctl(PR_SET_PTRACER, ::getppid());  // under Yama, as the NCCL plugin does
    while (true) wait();
  }
  PausedCopy(const PausedCopy&) = delete;
  PausedCopy& operator=(const PausedCopy&) = delete;
  ~PausedCopy() {
    ::kill(pid, SIGKILL);
    ::waitpid(pid, nullptr, 0);
  }

  RankActivity read(const StackQuery::Rank& wanted, const StackTools& tools = {}) const {
    return read_stacks({pid}, {.ranks = {{pid, wanted}}}, tools, 60s).ranks.at(0);
  }

  const pid_t pid;
};

TEST(StackReader, CountersProveNothingOnceNcclsMaskLacksCalls) {
  static const std::uint32_t kMasks[] = {6, 0x706, 0, 2, 64};
  const auto is_uncounted = [copy = PausedCopy()](const void* mask) {
    return copy.read({.mask_address = reinterpret_cast<std::uintptr_t>(mask)}).stack.value().is_uncounted;
  };
  for (int i = 0; i < std::ssize(kMasks); ++i) EXPECT_EQ(is_uncounted(&kMasks[i]), i >= 2) << kMasks[i];
  EXPECT_FALSE(is_uncounted(nullptr)) << "an older plugin gives no address";
}

TEST(StackReader, ARankThatMovesIsListedButNotRead) {
  const PausedCopy copy;
  EXPECT_FALSE(copy.read({.is_skipped = true}).stack);
  EXPECT_TRUE(copy.read({}).stack);
}

TEST(StackReader, AStoppedRankIsFrozen) {
  const PausedCopy copy;
  ::kill(copy.pid, SIGSTOP);
  ::waitpid(copy.pid, nullptr, WUNTRACED);
  const Stack stack = copy.read({.stuck_key = ""}).stack.value();
  EXPECT_EQ(stack.state, Stack::State::frozen);
  EXPECT_EQ(stack.doing, "stopped by a signal");
}

[[gnu::noinline]] void lock_twice() {
  static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
  ::pthread_mutex_lock(&mutex);
  ::pthread_mutex_lock(&mutex);
  ::pause();  // so that the call before is no tail call
}

TEST(StackReader, AStuckRankWithoutPythonHasItsOwnFunction) {
  const PausedCopy copy(lock_twice);
  const StackTools tools{.inspector = INSPECTOR, .time_limit = 30s};
  while (copy.read({}).stack.value().wait != Stack::Wait::blocked) continue;
  EXPECT_FALSE(copy.read({}, tools).stack.value().is_inspected);
  const Stack stack = copy.read({.stuck_key = ""}, tools).stack.value();
  EXPECT_THAT(stack.place, ::testing::HasSubstr("lock_twice"));
  EXPECT_EQ(stack.detail, "inside pthread_mutex_lock");
  EXPECT_EQ(stack.state, Stack::State::busy);
}

TEST(StackReader, OfThreeContainersFirstProcessesOnlyTheCountedOneIsTheRank) {
  if (test::shell("unshare -Urpf true").status != 0) GTEST_SKIP() << "this test needs PID namespaces";
  for (const std::string order : {"0 1 2", "2 1 0", "1 2 0"}) {
    const test::Scratch folder;
    const test::Outcome started =
        test::shell("cd " + folder.path() + "; stem=" + counter_file::kStem + "; order='" + order + R"sh('
      cp "$(command -v sleep)" pause
      commands=('exec ./pause 60' 'exec sleep 60' "exec sleep 60 3>${stem}0")
      for rank in $order; do
        RANK=$rank setsid unshare -Urpf sh -c "${commands[rank]}" >/dev/null 2>&1 &
        until pgrep -P $! -x 'sleep|pause'; do sleep 0.01; done
      done)sh");
    std::vector<int> pids;
    for (const std::string& pid : split(started.out, '\n')) pids.push_back(std::stoi(pid));
    const Activity seen = read_stacks(pids, {.ranks = {{1, {}}}}, {}, 60s);
    for (const int pid : pids) ::kill(pid, SIGKILL);
    ASSERT_EQ(seen.ranks.size(), 1) << order;
    EXPECT_EQ(seen.ranks[0].rank, 2) << order;
  }
}

// As before Python 3.11, and in a C++ rank.
TEST(ThreadWatch, FindsAThreadByItsPthreadIdAlone) {
  std::promise<int> tid;
  std::promise<void> end;
  std::thread other([&] {
    ::pthread_setname_np(::pthread_self(), "pt_autograd_0");
    tid.set_value(::gettid());
    end.get_future().wait();
  });
  const int expected = tid.get_future().get();
  const std::uint64_t id = other.native_handle();
  const ThreadWatch watch(read_process(::getpid()).value());
  const SeenProcess python = watch.finish({{.is_main = true}, {.id = id}}, {}, false);
  const SeenProcess native = watch.finish({}, {.caller = id}, false);
  end.set_value();
  other.join();

  EXPECT_EQ(python.threads.at(1).tid, expected);
  EXPECT_TRUE(python.threads.at(1).is_autograds);
  EXPECT_FALSE(python.main().is_asleep) << "it is the one that watches";
  for (const Thread& thread : native.threads) EXPECT_EQ(thread.is_caller, thread.tid == expected);
}

TEST(ThreadWatch, TellsANewThreadAndOneThatHasWorkedFromADormantOne) {
  for (const int sleeps : {0, 50}) {
    std::promise<void> is_parked;
    std::promise<void> end;
    std::thread other([&] {
      for (int i = 0; i < sleeps; ++i) std::this_thread::sleep_for(1ms);
      is_parked.set_value();
      end.get_future().wait();
    });
    is_parked.get_future().wait();
    std::this_thread::sleep_for(1.1s);
    const auto seen_after = [&](Seconds still_for) {
      const std::vector<Thread> python{{.is_main = true}, {.id = other.native_handle(), .frames = {{"listen"}}}};
      const Thread seen =
          ThreadWatch(read_process(::getpid()).value()).finish(python, {.still_for = still_for}, false).threads.at(1);
      return std::pair(seen.is_new, seen.is_dormant);
    };
    EXPECT_EQ(seen_after(0s), std::pair(false, sleeps == 0));
    EXPECT_EQ(seen_after(10min), std::pair(true, false));
    end.set_value();
    other.join();
  }
}

}  // namespace
}  // namespace whichrank::host
