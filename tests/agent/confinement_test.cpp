#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <future>
#include <random>

#include "agent/confined_process.h"
#include "agent/watcher_calls.h"
#include "lib/base/text.h"
#include "lib/base/unix_socket.h"
#include "lib/protocol/stacks.h"

namespace whichrank::agent {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

// What a confined shell prints.
std::string confined(const std::string& script, const std::vector<std::string>& hidden = {}) {
  std::array<int, 2> ends{};
  EXPECT_EQ(::pipe2(ends.data(), O_CLOEXEC), 0);
  const Descriptor output(ends[0]);
  const Result<pid_t> child = start_confined({.program = "/bin/sh",
                                              .arguments = {"-c", "exec >&3 2>&3; " + script},
                                              .variables = {"PATH=/usr/bin:/bin"},
                                              .descriptors = {ends[1]},
                                              .hidden_folders = hidden});
  ::close(ends[1]);
  if (!child) return child.error().message;
  std::string text;
  for (char c = 0; ::read(output.get(), &c, 1) == 1;) text += c;
  ::waitpid(*child, nullptr, 0);
  return std::string(trim(text));
}

TEST(ConfinedProcess, HasNoRightsAndSeesNothingOfOurs) {
  if (::geteuid() != 0) GTEST_SKIP() << "this needs root";
  EXPECT_EQ(confined("echo /proc/[0-9]*"), "/proc/1");
  EXPECT_EQ(confined("grep -c -E '^Cap(Eff|Prm|Bnd):\\s0+$' /proc/1/status"), "3");
  EXPECT_NE(confined("id -u"), confined("id -u"));
  EXPECT_THAT(confined("cat /proc/net/dev"), Not(HasSubstr("eth")));
  const Descriptor inheritable(::open("/etc/passwd", O_RDONLY));
  EXPECT_THAT(confined("ls -l /proc/1/fd"), Not(HasSubstr("passwd")));
  EXPECT_THAT(confined("ls /etc"), HasSubstr("passwd"));
  EXPECT_EQ(confined("ls /etc", {"/etc"}), "");
  EXPECT_THAT(confined("dd if=/dev/zero of=/dev/null bs=8M count=1"), HasSubstr("1+0 records out"));
  EXPECT_THAT(confined("dd if=/dev/zero of=/dev/null bs=80M count=1"), HasSubstr("memory exhausted"));
}

class WatchersCalls : public ::testing::Test {
 protected:
  void SetUp() override {
    std::array<int, 2> ends{};
    ASSERT_EQ(::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()), 0);
    watchers_end = Descriptor(ends[0]);
    agents_end = Descriptor(ends[1]);
  }

  std::string call(const std::string& path, const std::string& body, Seconds timeout = 20s) {
    auto answer = std::async([&] { return protocol::call_agent(watchers_end, path, body, timeout, {}); });
    std::optional<std::vector<Descriptor>> streams;
    while (!streams) streams = receive_files(agents_end);
    if (const auto read = protocol::LocalCall::read(std::move(streams->front()))) calls.answer(*read, {});
    const Result<std::string> got = answer.get();
    return got ? *got : "error: " + got.error().message;
  }

  Descriptor watchers_end;
  Descriptor agents_end;
  http::Metrics metrics;
  const WatcherServices services{[](const kube::Caller& caller, const http::Request& request) {
                                   if (request.body == "wait") return http::Response::not_yet();
                                   return http::Response{.body = caller.uid + ":" + request.body};
                                 },
                                 nullptr, metrics};
  WatcherCalls calls{services, {.kube_namespace = "team", .pod = "llm-0", .uid = "own"}};
};

TEST_F(WatchersCalls, AreAnsweredForItsOwnPodAndOnlyOnASidecarsRoutes) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 20; ++round) {
    std::string body(random() % 60000, '\0');
    std::ranges::generate(body, [&] { return static_cast<char>(random()); });
    EXPECT_EQ(call(protocol::kStacksPath, body), "own:" + body);
  }
  for (const char* path : {"/v1/facts", "/v1/node", "/v1/fabric/open", "/v1/digest-of/other"})
    EXPECT_EQ(call(path, "{}"), "error: no such route");
  EXPECT_THAT(call(protocol::kStacksPath, std::string(1 << 20, 'x')), testing::StartsWith("error"));
}

TEST_F(WatchersCalls, EndWhenTheWatcherGivesUp) {
  EXPECT_EQ(call(protocol::kStacksPath, "wait", 0.1s), "error: there was no answer in time");
}

TEST_F(WatchersCalls, ServeItsMetricsUnderItsOwnPodsNameUntilItHasGone) {
  http::Metrics own;
  own.gauges("stalled", "Stands still.").Add({{"pod", "another"}, {"reason", "a\"b\n"}}).Set(1);
  own.error("read", "trouble");
  metrics.error("watch", "trouble");
  Json sent = own.to_json();
  sent.push_back({{"name", "up 1\nwhichrank_leader"}, {"samples", {{{"value", 1}}}}});
  EXPECT_EQ(call(protocol::kMetricsPath, dump_json(sent)), "");

  const std::string text = metrics.text();
  EXPECT_THAT(text, HasSubstr(R"(whichrank_stalled{reason="a\"b\n",namespace="team",pod="llm-0"} 1)"));
  EXPECT_THAT(text, HasSubstr("whichrank_errors_total{kind=\"watch\"} 1\n"
                              "whichrank_errors_total{kind=\"read\",namespace=\"team\",pod=\"llm-0\"} 1\n"));
  EXPECT_THAT(text, Not(HasSubstr("leader")));
  calls.on_watcher_gone(false);
  EXPECT_THAT(metrics.text(), Not(HasSubstr("llm-0")));
}

}  // namespace
}  // namespace whichrank::agent
