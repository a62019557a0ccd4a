// The load for tests/bench/operator/run, which sets up what this expects.
#include <fmt/core.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "lib/base/daemon.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/kube/serving_secret.h"
#include "tests/bench/operator/bench.h"
#include "tests/support/paths.h"
#include "tests/support/yaml.h"

namespace whichrank::bench {

Json must(kube::Reply reply) {
  if (!reply.ok()) throw std::runtime_error(reply.error);
  return std::move(reply.body);
}

void in_parallel(int count, int threads, const std::function<void(int)>& work) {
  std::atomic<int> next = 0;
  std::vector<std::jthread> pool(threads);
  for (std::jthread& thread : pool) {
    thread = std::jthread([&] {
      for (int i = next++; i < count; i = next++) work(i);
    });
  }
}

Json training_pod(const std::string& job, int index) {
  static const Json shape = test::yaml(*read_file(test::source_path("tests/lib/jobs/shapes/efa.yaml")));
  Json pod = shape;
  pod["metadata"] = {{"name", fmt::format("{}-{}", job, index)}, {"labels", {{"training.kubeflow.org/job-name", job}}}};
  pod["metadata"]["labels"]["training.kubeflow.org/replica-index"] = std::to_string(index);
  pod["spec"]["containers"][0]["env"].push_back({{"name", "PET_NODE_RANK"}, {"value", std::to_string(index)}});
  return pod;
}

}  // namespace whichrank::bench

int main(int argc, char** argv) {
  using namespace whichrank;
  if (argc != 4) {
    log("usage: operator_bench OPERATOR-PID failure PODS | OPERATOR-PID webhook ROUNDS");
    return 2;
  }
  std::signal(SIGPIPE, SIG_IGN);
  const kube::Api api = kube::Api::in_cluster()->within(60s);
  const bench::Rig rig{api, kube::read_secret(api, "whichrank", "whichrank-tls")->data.at("ca.crt"),
                       static_cast<int>(parse_int(argv[1]).value())};
  const int size = static_cast<int>(parse_int(argv[3]).value());
  if (std::string_view(argv[2]) == "failure") exit_now(bench::measure_failure(rig, size) ? 0 : 1);
  bench::measure_webhook(rig, size);
  exit_now(0);
}
