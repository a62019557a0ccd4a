#include <gmock/gmock.h>

#include <atomic>

#include "lib/base/clock.h"
#include "lib/base/daemon.h"
#include "lib/kube/base64.h"
#include "lib/kube/pod_authenticator.h"
#include "lib/kube/pod_link.h"
#include "lib/kube/watch.h"
#include "operator/certificates/certificates.h"
#include "tests/support/scratch.h"
#include "tests/support/shell.h"

namespace whichrank::kube {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

std::unique_ptr<http::Server> serve(http::Server::Handler handler,
                                    http::ServerOptions options = {.body_limit = 10000}) {
  options.address = "127.0.0.1:0";
  return *http::Server::start(options, std::move(handler));
}

http::Response echo(const http::Request& request) { return {.body = request.token + "|" + request.body}; }
std::string url_of(const http::Server& server) { return "http://127.0.0.1:" + std::to_string(server.port()); }

op::SecretData certificate_for(const std::string& name) {
  return *op::rotate_leaf({}, *op::rotate_authority({}, wall_now()), name, 1h, wall_now());
}

// Writes with bash, and prints what comes back until the server hangs up.
test::Outcome talk(const http::Server& server, const std::string& writes) {
  return test::shell("trap '' PIPE; exec 3<>/dev/tcp/127.0.0.1/" + std::to_string(server.port()) + "; { " + writes +
                     "; } >&3 2>/dev/null & timeout 60 cat <&3 2>/dev/null; (($? != 124))");
}

TEST(Http, TheTokenIsReadAgainForEachCall) {
  const auto server = serve(echo);
  const test::Scratch scratch;
  const http::Client client({.url = url_of(*server), .token_file = scratch.write("token", "first\n")});
  EXPECT_EQ(client.send({"POST", "/", "body"})->body, "first|body");
  scratch.write("token", "second");
  EXPECT_EQ(client.send({"GET", "/"})->body, "second|");
}

TEST(Http, OnlyTheGivenRootAndNameAreTrusted) {
  const auto server = serve(echo, {.tls = true});
  auto own = certificate_for("own.svc");
  auto other = certificate_for("own.svc");
  const auto reaches = [&](const std::string& roots, const std::string& name) {
    const std::string url = http::https_url("127.0.0.1", std::to_string(server->port()));
    return static_cast<bool>(http::Client({.url = url, .ca_pem = roots, .server_name = name}).send({"GET", "/"}));
  };
  EXPECT_FALSE(reaches(own["ca.crt"], "own.svc"));
  ASSERT_TRUE(server->set_certificate(own["tls.crt"], own["tls.key"]));
  EXPECT_TRUE(reaches(own["ca.crt"], "own.svc"));
  EXPECT_TRUE(reaches(other["ca.crt"] + own["ca.crt"], "own.svc"));
  EXPECT_FALSE(reaches(own["ca.crt"], "other.svc"));
  EXPECT_FALSE(reaches(other["ca.crt"], "own.svc"));
  ASSERT_TRUE(server->set_certificate(other["tls.crt"], other["tls.key"]));
  EXPECT_TRUE(reaches(other["ca.crt"], "own.svc"));
}

TEST(Http, ACallEndsAtItsDeadline) {
  const auto server = serve([](const http::Request&) { return http::Response::not_yet(); });
  EXPECT_THAT(http::Client({url_of(*server)}).send({.path = "/", .timeout = 200ms}).error().message,
              HasSubstr("no answer"));
}

TEST(Http, ALongPollIsAskedAgain) {
  const auto server = serve(
      [](const http::Request& r) {
        return r.waited < 500ms ? http::Response::not_yet() : http::Response{.body = "now"};
      },
      {.workers = 1});
  EXPECT_EQ(http::Client({url_of(*server)}).send({"GET", "/"})->body, "now");
}

TEST(Http, ADeclaredBodyOverTheLimitIsRefusedUnread) {
  EXPECT_THAT(talk(*serve(echo), R"(printf 'POST / HTTP/1.1\r\nContent-Length: 268435456\r\n\r\n')").out,
              StartsWith("HTTP/1.1 413"));
}

TEST(Http, EndlessChunksHeadersAndDripsAreCutOff) {
  std::atomic<int> handled = 0;
  const auto server = serve(
      [&](const http::Request&) {
        ++handled;
        return http::Response{};
      },
      {.body_limit = 1000, .timeout = 1s});
  for (const char* writes :
       {R"(printf 'POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n'; while printf '1\r\nx\r\n'; do :; done)",
        R"(printf 'GET / HTTP/1.1\r\nX: '; while printf xxxxxxxxxxxxxxxx; do :; done)",
        R"(printf 'GET / HTTP/1.1\r\nX: '; while printf x; do sleep 0.2; done)", ":"}) {
    EXPECT_EQ(talk(*server, writes).status, 0) << writes;
  }
  EXPECT_EQ(handled, 0);
  EXPECT_EQ(http::Client({url_of(*server)}).send({"GET", "/"})->status, 200);
}

TEST(Http, HalfOpenConnectionsYieldToARequest) {
  for (const auto& [in_all, per_source] : {std::pair{32, 4}, {4, 32}}) {
    for (const bool replaces : {true, false}) {
      const auto server = serve(
          echo,
          {.timeout = 60s, .max_connections = in_all, .max_per_source = per_source, .replaces_waiting = replaces});
      const std::string tcp = "/dev/tcp/127.0.0.1/" + std::to_string(server->port());
      const test::Outcome outcome = test::shell(
          "trap '' PIPE; for i in $(seq 9); do exec {half}<>" + tcp + "; printf 'GET /' >&$half; done; exec 3<>" + tcp +
          R"(; printf 'GET / HTTP/1.0\r\n\r\n' >&3; timeout )" + (replaces ? "30" : "0.5") + " cat <&3");
      EXPECT_EQ(outcome.out.starts_with("HTTP/1.1 200"), replaces) << in_all << " " << per_source;
    }
  }
}

TEST(Http, APortInUseIsAnError) {
  const auto first = serve(echo);
  const auto second = http::Server::start({.address = "127.0.0.1:" + std::to_string(first->port())}, echo);
  EXPECT_THAT(second.error().message, HasSubstr("in use"));
}

TEST(Watch, ListsAgainAfterGoneAndNoticesWhatVanished) {
  const std::vector<std::string> script = {
      R"({"metadata": {"continue": "more"}, "items": [{"metadata": {"uid": "a"}}]})",
      R"({"metadata": {"resourceVersion": "1"}, "items": [{"metadata": {"uid": "b"}}]})",
      R"({"type": "ADDED", "object": {"metadata": {"uid": "c", "resourceVersion": "2"}}})"
      "\n"
      R"({"type": "ERROR", "object": {"code": 410}})"
      "\n",
      R"({"metadata": {"resourceVersion": "9"}, "items": [{"metadata": {"uid": "b"}}]})"};
  std::size_t next = 0;
  const auto server = serve([&](const http::Request&) { return http::Response{.body = script.at(next++)}; });
  std::vector<std::string> seen;
  const std::stop_source stop;
  watch(Api({url_of(*server)}), "/things", "",
        {[&](const Json& object) { seen.push_back("+" + json_string(object, {"metadata", "uid"})); },
         [&](const std::string& uid) { seen.push_back("-" + uid); },
         [&] {
           if (seen.size() > 2) stop.request_stop();
         },
         [](const std::string&) {}},
        stop.get_token());
  EXPECT_THAT(seen, ElementsAre("+a", "+b", "+c", "+b", "-a", "-c"));
}

class Tokens : public ::testing::Test {
 protected:
  static std::string token(const std::string& kind) {
    return kind + "." + base64(dump_json({{"exp", static_cast<std::int64_t>(unix_seconds(wall_now())) + 600}})) +
           ".signature";
  }

  http::Response review(const http::Request& request) {
    ++reviews;
    const std::string given = json_string(*parse_json(request.body), {"spec", "token"});
    Json status = {{"authenticated", !given.starts_with("forged")},
                   {"audiences", {given.starts_with("elsewhere") ? "api" : "whichrank.dev"}},
                   {"user", {{"username", "system:serviceaccount:research:default"}}}};
    if (!given.starts_with("unbound")) status["user"]["extra"]["authentication.kubernetes.io/pod-uid"] = {"uid-1"};
    return {.body = dump_json({{"status", status}})};
  }

  http::Response pass(const std::string& given) {
    return authenticator.pass({.token = given}, [](const Caller& c, const http::Request&) {
      return http::Response{.body = c.kube_namespace + "/" + c.uid};
    });
  }

  std::atomic<int> reviews = 0;
  std::unique_ptr<http::Server> api = serve([this](const http::Request& request) { return review(request); });
  PodAuthenticator authenticator{Api({url_of(*api)}), TokenBucket(0.001, 3)};
};

TEST_F(Tokens, AGoodOneIsReviewedOnceAndThenRationed) {
  const std::string good = token("good");
  for (int i = 0; i < 3; ++i) EXPECT_EQ(pass(good).body, "research/uid-1");
  EXPECT_EQ(pass(good).status, 429);
  EXPECT_EQ(reviews, 1);
}

TEST_F(Tokens, OthersAreRefused) {
  for (const char* kind : {"forged", "elsewhere", "unbound"}) EXPECT_EQ(pass(token(kind)).status, 401) << kind;
  EXPECT_EQ(pass("").status, 401);
}

TEST_F(Tokens, BadOnesDoNotFloodTheApiServer) {
  for (int i = 0; i < 200; ++i) pass(token("forged"));
  EXPECT_LT(reviews, 50);
}

TEST(Base64, ReadsBothAlphabets) {
  for (const std::string bytes : {"", "a", "ab", "abc", "\xfb\xff"}) EXPECT_EQ(from_base64(base64(bytes)), bytes);
  EXPECT_EQ(from_base64("-_8"), "\xfb\xff");
  EXPECT_EQ(from_base64("not base64!"), "");
}

}  // namespace
}  // namespace whichrank::kube
