#include "lib/host/ranks/process_totals.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>
#include <thread>

#include "lib/host/ranks/proc_files.h"
#include "lib/host/ranks/stack_reader.h"

namespace whichrank::host {
namespace {

// A process that does `work` and then waits, or becomes `sleep`.
struct Sleeper {
  explicit Sleeper(const std::function<void()>& work, bool becomes_sleep = false) {
    std::array<int, 2> ready{};
    if (::pipe2(ready.data(), O_CLOEXEC) != 0) return;
    pid = ::fork();
    if (pid == 0) {
      work();
      if (becomes_sleep) ::execlp("sleep", "sleep", "600", nullptr);
      ::close(ready[1]);
      while (true) ::pause();
    }
    ::close(ready[1]);
    char nothing = 0;
    EXPECT_EQ(::read(ready[0], &nothing, 1), 0);
    ::close(ready[0]);
    while (stat_fields(pid, pid).at(0) != "S") std::this_thread::sleep_for(5ms);
  }
  Sleeper(const Sleeper&) = delete;
  Sleeper& operator=(const Sleeper&) = delete;
  ~Sleeper() {
    if (pid <= 0) return;
    ::kill(pid, SIGKILL);
    ::waitpid(pid, nullptr, 0);
  }

  pid_t pid = 0;
};

TEST(ProcessTotals, OnlyShellsAndSleepsAreParked) {
  const Sleeper sleep([] {}, true);
  const Sleeper program([] {});
  const ProcessTotals parked = read_stacks({sleep.pid}, {.with_totals = true}, {}, 60s).totals.value();
  EXPECT_TRUE(parked.is_parked);
  EXPECT_FALSE(parked.has_gpu_open);
  EXPECT_THAT(parked.programs, testing::ElementsAre("sleep"));
  EXPECT_LT(parked.newest_age, 60s);
  EXPECT_FALSE(read_totals(std::array{sleep.pid, program.pid}).value().is_parked);
  EXPECT_FALSE(read_stacks({sleep.pid}, {}, {}, 60s).totals);
  EXPECT_FALSE(read_totals({})) << "to see no process is not to see an idle one";
}

TEST(ProcessTotals, WorkOfAnyThreadCounts) {
  const Sleeper worker([] {
    std::jthread([] {
      const std::string block(1 << 20, ' ');
      if (::write(::open("/dev/null", O_WRONLY), block.data(), block.size()) < 0) return;
      while (std::clock() < CLOCKS_PER_SEC / 10) {
      }
    }).join();
  });
  const ProcessTotals totals = read_totals(std::array{worker.pid}).value();
  EXPECT_GE(totals.cpu, 50ms);
  EXPECT_GE(totals.io_kib, 1024);
}

TEST(ProcessTotals, AnOpenGpuIsSeenInAnotherMountNamespace) {
  const Sleeper user([] {
    // An empty /dev of its own, which leaves the machine's as it is.
    if (::unshare(CLONE_NEWNS) != 0 && ::unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return;
    if (::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) return;
    if (::mount("none", "/dev", "tmpfs", 0, nullptr) == 0) ::dup2(::creat("/dev/nvidia0", 0600), 99);
  });
  if (proc_link(user.pid, "fd/99").empty()) GTEST_SKIP() << "a process cannot have a /dev of its own here";
  const Sleeper sleep([] {}, true);
  EXPECT_TRUE(read_totals(std::array{sleep.pid, user.pid}).value().has_gpu_open);
}

TEST(ProcessTotals, GpusAreKnownByTheirDevices) {
  for (const char* path : {"/dev/nvidia7", "/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/kfd", "/dev/dri/renderD128"})
    EXPECT_TRUE(is_gpu_device(path)) << path;
  for (const char* path : {"/dev/null", "/dev/infiniband/uverbs0", "/tmp/dev/nvidia0", "socket:[7]", ""})
    EXPECT_FALSE(is_gpu_device(path)) << path;
}

}  // namespace
}  // namespace whichrank::host
