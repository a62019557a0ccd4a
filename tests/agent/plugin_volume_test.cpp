#include "agent/plugin_volume.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "lib/base/daemon.h"
#include "lib/host/ranks/counter_handover.h"
#include "lib/host/ranks/counter_reader.h"
#include "tests/support/paths.h"
#include "tests/support/scratch.h"

namespace whichrank::agent {
namespace {

// One pod's volume, as the kubelet mounts it and as the pod's containers see it.
class DeliveredPlugin : public ::testing::Test {
 protected:
  void SetUp() override {
    if (::geteuid() != 0) GTEST_SKIP() << "this needs root";
    ASSERT_EQ(::unshare(CLONE_NEWNS), 0);
    ASSERT_EQ(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), 0);
    for (const std::string& folder : {on_host, in_pod}) std::filesystem::create_directories(folder);
    ASSERT_EQ(::mount("none", on_host.c_str(), "tmpfs", 0, nullptr), 0);
    ASSERT_EQ(::mount(on_host.c_str(), in_pod.c_str(), nullptr, MS_BIND, nullptr), 0);
    // This program is not installed beside the plugin, so the plugin is there already, as after an agent's restart.
    std::filesystem::copy_file(test::build_path("lib/whichrank/") + counter_file::kPluginName, plugin());
    for (const std::string& folder : {on_host, in_pod})
      ASSERT_EQ(::mount(nullptr, folder.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY, nullptr), 0);
    start_agent();
    ASSERT_NE(volume->folder(20s, {}), nullptr);
  }

  void TearDown() override {
    for (const int pid : running) stop_rank(pid);
    for (const std::string& folder : {on_host, in_pod}) ::umount(folder.c_str());
  }

  std::string plugin() const { return in_pod + "/" + counter_file::kPluginName; }

  void start_agent() {
    volume.reset();
    volume.emplace(
        "abc",
        [this] {
          const std::lock_guard lock(mutex);
          return own_pids;
        },
        [](const std::string&) {});
  }

  int start_rank(int rank, bool is_of_pod = true) {
    const std::string command = fmt::format(
        "WHICHRANK_COUNTERS={} NCCL_PROFILER_PLUGIN={} RANK={} STEPS=9999 exec /usr/bin/python3 -S {} {} 9 -1", in_pod,
        plugin(), rank, test::source_path("tests/support/silent_rank.py"), rank);
    const std::lock_guard lock(mutex);
    const int pid = ::fork();
    if (pid == 0) ::_exit(::execl("/bin/sh", "sh", "-c", command.c_str(), nullptr));
    if (is_of_pod) own_pids.push_back(pid);
    return running.emplace_back(pid);
  }

  static void stop_rank(int pid) {
    if (::waitpid(pid, nullptr, WNOHANG) == 0 && ::kill(pid, SIGKILL) == 0) ::waitpid(pid, nullptr, 0);
  }

  // The live ranks that the reader shows, once they are `wanted` or after 20 s.
  static std::set<int> await_ranks(host::CounterReader& reader, const std::set<int>& wanted) {
    std::set<int> live;
    for (const SteadyTime end = steady_now() + 20s; live != wanted && steady_now() < end; sleep_for(20ms)) {
      reader.poll();
      live.clear();
      for (const RankActivity& rank : reader.ranks({}, std::nullopt)) {
        if (!rank.has_exited) live.insert(rank.rank.value_or(-1));
      }
    }
    return live;
  }

  test::Scratch root;
  const std::string on_host = root.path("pods/abc/volumes/kubernetes.io~projected/whichrank-nccl");
  const std::string in_pod = root.path("pod");
  std::mutex mutex;
  std::vector<int> own_pids;
  std::vector<int> running;
  std::optional<PluginVolume> volume;
};

TEST_F(DeliveredPlugin, EachReaderGetsTheCountersOfThePodsOwnRanksAsTheyComeAndGo) {
  using Ranks = std::set<int>;
  host::CounterReader reader(in_pod);
  reader.poll();
  start_rank(7, false);
  const int first = start_rank(0);
  start_rank(1);
  EXPECT_EQ(await_ranks(reader, {0, 1}), (Ranks{0, 1}));

  stop_rank(first);
  volume.reset();
  start_rank(2);
  EXPECT_EQ(await_ranks(reader, {1}), (Ranks{1}));
  start_agent();
  EXPECT_EQ(await_ranks(reader, {1, 2}), (Ranks{1, 2}));
  EXPECT_EQ(reader.ranks({}, std::nullopt).size(), 2);
  host::CounterReader second(in_pod);
  EXPECT_EQ(await_ranks(second, {1, 2}), (Ranks{1, 2}));
}

TEST_F(DeliveredPlugin, TheKubeletCanUnmountTheVolumeWhileTheAgentServesIt) { EXPECT_EQ(::umount(on_host.c_str()), 0); }

TEST_F(DeliveredPlugin, AFileThatOnlyHasTheNameOfTheCountersIsNotOpened) {
  const std::string file = root.write("memfd:whichrank", "secret");
  const Descriptor locked(::open(file.c_str(), O_RDWR));
  struct flock whole{.l_type = F_WRLCK};
  ASSERT_EQ(::fcntl(locked.get(), F_OFD_SETLK, &whole), 0);
  // A file on a mount that has been detached is named from that mount's root.
  ASSERT_EQ(::mount(root.path().c_str(), in_pod.c_str(), nullptr, MS_BIND, nullptr), 0);
  const Descriptor lookalike(::open((in_pod + "/memfd:whichrank").c_str(), O_RDONLY));
  ASSERT_EQ(::umount2(in_pod.c_str(), MNT_DETACH), 0);
  ASSERT_EQ(std::filesystem::read_symlink(fmt::format("/proc/self/fd/{}", lookalike.get())), "/memfd:whichrank");
  EXPECT_TRUE(host::open_sealed_counters({::getpid()}).empty());
}

}  // namespace
}  // namespace whichrank::agent
