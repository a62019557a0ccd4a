#pragma once

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "lib/host/ranks/counter_reader.h"
#include "tests/support/paths.h"
#include "tests/support/scratch.h"

namespace whichrank::test {

// A process that has loaded the plugin and follows a script (driver/script.h), and a reader of its counters.
class ScriptedRank {
 public:
  // `before` is shell text. The plugin is built with AddressSanitizer.
  explicit ScriptedRank(int version = 5, const std::string& before = "")
      : command_(fmt::format("cd {0}; export WHICHRANK_COUNTERS={1} FAKE_CUDA=$PWD/libcuda.so; {2} exec setarch -R "
                             "./drive_address ./libprofiler_address.so {3} script",
                             build_path("tests/profiler"), folder_.path(), before, version)) {
    start();
  }
  ScriptedRank(const ScriptedRank&) = delete;
  ScriptedRank& operator=(const ScriptedRank&) = delete;
  ~ScriptedRank() { stop(); }

  void restart() {
    stop();
    start();
  }

  // Follows the script, polls the counters, and returns whether the rank has moved.
  bool run(const std::string& script) {
    const std::string line = script + " markers\n";
    EXPECT_EQ(::send(socket_.get(), line.data(), line.size(), MSG_NOSIGNAL), static_cast<ssize_t>(line.size()));
    std::string answer;
    for (char c = 0; ::read(socket_.get(), &c, 1) == 1 && c != '\n';) answer += c;
    markers_ = std::stoi(answer);
    return reader_.poll()[pid_];
  }

  // All that the plugin has queued.
  int markers() const { return markers_; }

  CommunicatorCount count(std::int64_t id = 1) const {
    for (const RankActivity& rank : reader_.ranks({pid_}, std::nullopt)) {
      const auto found = std::ranges::find(rank.communicators, id, &CommunicatorCount::id);
      if (rank.pid == pid_ && found != rank.communicators.end()) return *found;
    }
    ADD_FAILURE() << "there is no communicator " << id;
    return {};
  }

  bool has_just_queued() const { return reader_.ranks({pid_}, std::nullopt).front().has_just_queued; }

  std::string file() const { return folder_.path() + "/counters.0"; }

 private:
  void start() {
    std::array<int, 2> ends{};
    EXPECT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), 0);
    socket_ = Descriptor(ends[0]);
    const Descriptor theirs(ends[1]);
    pid_ = ::fork();
    if (pid_ != 0) return;
    ::dup2(theirs.get(), STDIN_FILENO);
    ::dup2(theirs.get(), STDOUT_FILENO);
    ::execl("/bin/sh", "sh", "-c", command_.c_str(), nullptr);
    ::_exit(1);
  }

  void stop() {
    socket_ = Descriptor();
    int status = -1;
    ::waitpid(pid_, &status, 0);
    EXPECT_EQ(status, 0);
  }

  Scratch folder_;
  std::string command_;
  host::CounterReader reader_{folder_.path()};
  Descriptor socket_;
  pid_t pid_ = 0;
  int markers_ = 0;
};

}  // namespace whichrank::test
