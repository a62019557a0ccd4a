#include "operator/publish/notifier.h"

#include <gmock/gmock.h>

#include <atomic>

#include "lib/base/clock.h"
#include "lib/base/daemon.h"
#include "operator/certificates/certificates.h"
#include "operator/publish/chat_message.h"
#include "operator/publish/destinations.h"

namespace whichrank::op {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

Json diagnosis(const std::string& summary) {
  return {{"metadata", {{"namespace", "research"}}},
          {"spec", {{"job", {{"kind", "Job"}, {"name", "llm"}}}}},
          {"status", {{"reason", "CollectiveStalled"}, {"summary", summary}, {"owner", "code"}, {"next", "Look."}}}};
}

TEST(ChatMessage, NamesTheJobAndCarriesTheObject) {
  const Json message = chat_message(diagnosis("Rank 2 sleeps."));
  EXPECT_EQ(message["text"],
            "`Job research/llm`: `CollectiveStalled`\n```\nRank 2 sleeps.\nOwner: code\nNext: Look.\n```");
  EXPECT_EQ(message["diagnosis"], diagnosis("Rank 2 sleeps."));
}

TEST(ChatMessage, NamesTheJobsOwnerAndMentionsNobody) {
  Json object = diagnosis("Rank 2 sleeps.");
  object["spec"]["job"]["owner"] = "@here <!channel>";
  EXPECT_THAT(json_string(chat_message(object), {"text"}), HasSubstr("Job's owner: @\u200Bhere &lt;!channel&gt;\n"));
}

TEST(ChatMessage, AWithdrawalGivesNoAdvice) {
  Json object = diagnosis("Rank 2 sleeps.");
  object["status"]["withdrawn"] = true;
  EXPECT_EQ(chat_message(object)["text"],
            "`Job research/llm` went on after all. Withdrawn: `CollectiveStalled`\n```\nRank 2 sleeps.\n```");
}

TEST(ChatMessage, AJobsTextCannotMentionLinkOrLeaveItsBlock) {
  const Json message = chat_message(diagnosis("``` <!channel> @here <https://a.example|b> &lt;"));
  EXPECT_THAT(json_string(message, {"text"}),
              HasSubstr("\n''' &lt;!channel&gt; @\u200Bhere &lt;https:\u200B//a.example|b&gt; &amp;lt;\n"));
}

class Notifying : public ::testing::Test {
 protected:
  // Answers with each status in turn, and with the last from then on.
  std::string serve(const std::vector<int>& statuses, bool tls = false) {
    server = *http::Server::start(
        {.address = "127.0.0.1:0", .tls = tls, .body_limit = 1 << 20}, [this, statuses](const http::Request& request) {
          if (held) return http::Response::not_yet();
          const std::lock_guard lock(mutex);
          requests.push_back(request);
          return http::Response::text(statuses[std::min(requests.size(), statuses.size()) - 1], "");
        });
    return (tls ? "https://localhost:" : "http://127.0.0.1:") + std::to_string(server->port()) + "/hooks/s3cret";
  }

  std::vector<http::Request> heard() {
    const std::lock_guard lock(mutex);
    return requests;
  }

  bool counts(const std::string& outcome, std::size_t count) {
    const std::string line = "notifications_total{outcome=\"" + outcome + "\"} " + std::to_string(count) + "\n";
    for (const SteadyTime end = steady_now() + 60s; steady_now() < end; sleep_for(0.01s)) {
      if (metrics.text().find(line) != std::string::npos) return true;
    }
    return false;
  }

  std::mutex mutex;
  std::vector<http::Request> requests;
  std::atomic<bool> held = false;
  http::Metrics metrics;
  std::unique_ptr<http::Server> server;
};

TEST_F(Notifying, PostsInOrderAndAtItsPace) {
  Notifier notifier(serve({200}) + "\n", metrics, 0.1);
  const SteadyTime began = steady_now();
  for (const char* summary : {"0", "1", "2"}) notifier.send(diagnosis(summary));
  ASSERT_TRUE(counts("sent", 3));
  EXPECT_GE(steady_now() - began, 200ms);
  for (int i = 0; const http::Request& request : heard()) {
    EXPECT_EQ(request.method + " " + request.path, "POST /hooks/s3cret");
    EXPECT_EQ(*parse_json(request.body), chat_message(diagnosis(std::to_string(i++))));
  }
}

TEST_F(Notifying, TriesAgainOnlyWhatMayPass) {
  Notifier notifier(serve({429, 503, 200, 404, 500}), metrics, 0.001);
  notifier.send(diagnosis("passes"));
  ASSERT_TRUE(counts("sent", 1));
  EXPECT_EQ(heard().size(), 3);
  notifier.send(diagnosis("is refused"));
  ASSERT_TRUE(counts("failed", 1));
  EXPECT_EQ(heard().size(), 4);
  notifier.send(diagnosis("never passes"));
  ASSERT_TRUE(counts("failed", 2));
  EXPECT_EQ(heard().size(), 4 + Notifier::kAttempts);
}

TEST_F(Notifying, DropsWhatASilentReceiverLeavesNoRoomFor) {
  held = true;
  Notifier notifier(serve({200}), metrics, 0.001);
  for (std::size_t i = 0; i < 3 * Notifier::kMaxWaiting; ++i) notifier.send(diagnosis("one of many"));
  EXPECT_THAT(metrics.text(), ::testing::ContainsRegex("outcome=\"dropped\"} (199|200)\n"));
}

TEST_F(Notifying, TrustsAPrivateRootOnlyWhenGivenItAndNeverLogsTheUrl) {
  const std::string url = serve({200}, true);
  auto own = *rotate_leaf({}, *rotate_authority({}, wall_now()), "localhost", 1h, wall_now());
  ASSERT_TRUE(server->set_certificate(own["tls.crt"], own["tls.key"]));

  ::testing::internal::CaptureStderr();
  Notifier wary(url, metrics, 0.001);
  wary.send(diagnosis("refused"));
  EXPECT_TRUE(counts("failed", 1));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              AllOf(HasSubstr("handshake"), Not(HasSubstr("s3cret")), Not(HasSubstr("localhost"))));

  ::setenv("WHICHRANK_NOTIFY_CA", own["ca.crt"].c_str(), 1);
  Notifier trusting(url, metrics, 0.001);
  ::unsetenv("WHICHRANK_NOTIFY_CA");
  trusting.send(diagnosis("accepted"));
  EXPECT_TRUE(counts("sent", 1));
}

TEST_F(Notifying, ABadUrlGetsOneLineAndNoUrlNothing) {
  Notifier("", metrics).send(diagnosis("unheard"));
  EXPECT_THAT(metrics.text(), Not(HasSubstr("notif")));

  ::testing::internal::CaptureStderr();
  Notifier(serve({200}) + " and more", metrics).send(diagnosis("unheard"));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), AllOf(HasSubstr("holds no URL"), Not(HasSubstr("s3cret"))));
  EXPECT_TRUE(counts("failed", 1));
}

TEST_F(Notifying, ATeamGetsOnlyItsOwnVerdictsAndWaitsForNoOtherTeam) {
  const auto silent = *http::Server::start({.address = "127.0.0.1:0", .body_limit = 1 << 20},
                                           [](const http::Request&) { return http::Response::not_yet(); });
  const std::string url = serve({200});
  ::setenv("WHICHRANK_NOTIFY_URL_RESEARCH_CHAT", url.c_str(), 1);
  ::setenv("WHICHRANK_NOTIFY_URL_SLOW", ("http://127.0.0.1:" + std::to_string(silent->port())).c_str(), 1);
  const TeamLimits limits{.destinations = {{"research-chat", {"research"}}, {"slow", {"vision"}}}};
  Teams teams(limits);
  Destinations destinations(limits, teams, metrics, 0.001);
  ::unsetenv("WHICHRANK_NOTIFY_URL_RESEARCH_CHAT");
  ::unsetenv("WHICHRANK_NOTIFY_URL_SLOW");

  for (const auto& [team, choice] : std::vector<std::pair<std::string, std::string>>{
           {"vision", "slow"}, {"neighbour", "research-chat"}, {"inventive", url}, {"research", "research-chat"}}) {
    teams.changed({{"metadata", {{"name", team}, {"annotations", {{"whichrank.dev/notify", choice}}}}}});
    Json object = diagnosis("of " + team);
    object["metadata"]["namespace"] = team;
    destinations.send(object);
  }
  ASSERT_TRUE(counts("sent", 1));
  ASSERT_EQ(heard().size(), 1);
  EXPECT_THAT(heard()[0].body, HasSubstr("of research"));
}

TEST_F(Notifying, AMissingSecretFailsEachVerdict) {
  ::setenv("WHICHRANK_NOTIFY_SECRET", "chat", 1);
  ::testing::internal::CaptureStderr();
  Notifier("", metrics).send(diagnosis("unheard"));
  ::unsetenv("WHICHRANK_NOTIFY_SECRET");
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("Secret is missing"));
  EXPECT_TRUE(counts("failed", 1));
}

}  // namespace
}  // namespace whichrank::op
