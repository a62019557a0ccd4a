#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "lib/base/clock.h"
#include "lib/base/daemon.h"
#include "lib/kube/base64.h"
#include "lib/kube/serving_secret.h"
#include "lib/model/names.h"
#include "tests/bench/operator/bench.h"

namespace whichrank::bench {
namespace {

// The least that a webhook can do: find the request's UID, and allow it.
http::Response allow(const http::Request& request) {
  const std::string uid = request.body.substr(request.body.find("\"uid\":") + 6, 38);
  return {.body = R"({"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"allowed":true,"uid":)" +
                  uid + "}}"};
}

// Alternates between the two, so that both meet the same noise.
void compare(const char* how, int rounds, const std::function<void(bool ours)>& call) {
  std::array<std::vector<double>, 2> times;
  for (int round = -50; round < rounds; ++round) {
    for (const bool ours : {false, true}) {
      const SteadyTime began = steady_now();
      call(ours);
      if (round >= 0) times.at(ours ? 1 : 0).push_back((steady_now() - began) / 1ms);
    }
  }
  for (std::vector<double>& series : times) std::sort(series.begin(), series.end());
  for (const int percent : {50, 99}) {
    const std::size_t at = rounds * percent / 100;
    fmt::print("Webhook {}, p{}: {:.2f} ms, against {:.2f} ms for doing nothing: {:.2f}x\n", how, percent, times[1][at],
               times[0][at], times[1][at] / times[0][at]);
  }
}

}  // namespace

void measure_webhook(const Rig& rig, int rounds) {
  const auto idle = *http::Server::start({.address = "127.0.0.1:9444", .tls = true, .body_limit = 1 << 20}, allow);
  if (!kube::serve_secret(rig.api, "whichrank", "whichrank-tls", {idle.get()}))
    throw std::runtime_error("no certificate");
  const std::string configurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";
  Json webhook = must(rig.api.get(configurations + "/whichrank"))["webhooks"][0];
  webhook["clientConfig"]["service"]["port"] = 9444;
  webhook["namespaceSelector"] = {{"matchLabels", {{"kubernetes.io/metadata.name", "idle"}}}};
  webhook["failurePolicy"] = "Fail";
  must(rig.api.create(configurations, {{"metadata", {{"name", "idle"}}}, {"webhooks", {webhook}}}));
  must(rig.api.create("/api/v1/namespaces", {{"metadata", {{"name", "idle"}}}}));
  must(rig.api.create("/api/v1/namespaces",
                      {{"metadata", {{"name", "ours"}, {"labels", {{names::kInjectLabel, "enabled"}}}}}}));
  sleep_for(3s);

  const Json pod = training_pod("llm", 0);
  const auto admit = [&](bool ours) {
    Json admitted = must(rig.api.create(kube::object_path("v1", ours ? "ours" : "idle", "pods") + "?dryRun=All", pod));
    if (admitted["spec"].contains("initContainers") != ours) throw std::runtime_error("the wrong webhook answered");
    return admitted;
  };
  compare("through the API server", rounds, admit);

  const std::string review =
      dump_json({{"request", {{"uid", std::string(36, '0')}, {"operation", "CREATE"}, {"object", admit(false)}}}});
  const http::Client to_idle({"https://127.0.0.1:9444", rig.ca_pem, "", kOperatorName});
  const http::Client to_ours({"https://127.0.0.1:9443", rig.ca_pem, "", kOperatorName});
  compare("called directly", rounds, [&](bool ours) {
    const std::string answer = (ours ? to_ours : to_idle).send({"POST", "/inject", review})->body;
    if ((answer.find("patch") != std::string::npos) != ours) throw std::runtime_error(answer);
  });
}

}  // namespace whichrank::bench
