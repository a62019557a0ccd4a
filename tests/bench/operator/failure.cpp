#include <fmt/core.h>

#include <atomic>
#include <set>
#include <thread>

#include "lib/base/clock.h"
#include "lib/base/daemon.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/evidence/digester.h"
#include "lib/kube/watch.h"
#include "lib/model/names.h"
#include "tests/bench/operator/bench.h"
#include "tests/lib/stall/simulated_job.h"
#include "tests/support/paths.h"
#include "tests/support/scratch.h"
#include "tests/support/shell.h"

namespace whichrank::bench {
namespace {

constexpr int kRanksPerPod = 8;
constexpr int kPodsOfMemoryTarget = 2000;
constexpr int kMostMebibytes = 100;

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
  return text;
}

// Eight ranks, each with a recorded victim's output and a dump. The guilty rank prints nothing and is one behind.
Json digest_of(const diagnosis::Catalogue& catalogue, int pod, int pods, int guilty, bool failed) {
  static const std::string log = *read_file(test::source_path("tests/recordings/jobs/stall/input/trainer-1.log"));
  const std::size_t failure_at = log.find('\n', log.find("step 2")) + 1;
  diagnosis::Digester digester(catalogue, "");
  digester.set_environment(
      {{"PET_NODE_RANK", std::to_string(pod)}, {"PET_NNODES", std::to_string(pods)}, {"PET_NPROC_PER_NODE", "8"}});
  const std::size_t stream = digester.open("pytorch/0.log");
  digester.feed(stream, log.substr(0, failure_at));
  std::vector<FlightRecord> traces;
  for (int rank = pod * kRanksPerPod; failed && rank < (pod + 1) * kRanksPerPod; ++rank) {
    GroupProgress world{
        .group = "0", .enqueued = 3, .completed = 3, .exact = true, .recent = {{3, "all_reduce", "4096 Float"}}};
    if (rank != guilty) {
      world.enqueued = 4;
      world.pending = Operation{4, "all_reduce", "4096 Float"};
      digester.feed(stream, replaced(replaced(log.substr(failure_at), "rank1]", fmt::format("rank{}]", rank)),
                                     "Rank 1]", fmt::format("Rank {}]", rank)));
    }
    traces.push_back(
        {.rank = rank, .source = fmt::format("trace_{}", rank), .groups = {world}, .code = "train.py:30 in main"});
  }
  Digest digest = digester.digest();
  digest.traces = traces;
  if (failed) {
    digest.groups["0"].description = "default_pg";
    digest.groups["0"].members = RankSet::parse(fmt::format("0-{}", pods * kRanksPerPod - 1));
  }
  return *parse_json(encode_digest(digest));
}

double operator_writes() {
  return std::stod(
      test::shell("curl -s --noproxy '*' 127.0.0.1:8080/metrics | sed -n 's/^whichrank_api_writes_total //p'").out);
}

double cpu_seconds(int pid) {
  return std::stod(test::shell(fmt::format("awk '{{ print ($14 + $15) / 100 }}' /proc/{}/stat", pid)).out);
}

void await_quiet() {
  for (double before = -1; std::exchange(before, operator_writes()) != before;) sleep_for(3s);
}

class Job {
 public:
  Job(const Rig& rig, int pods) : rig_(rig), namespace_("failure-" + std::to_string(pods)) {
    must(rig.api.create("/api/v1/namespaces",
                        {{"metadata", {{"name", namespace_}, {"labels", {{names::kInjectLabel, "enabled"}}}}}}));
    while (!rig.api.get(path("serviceaccounts", "default")).ok()) sleep_for(0.2s);
    in_parallel(pods, 4, [&](int index) { start_pod(index); });
  }

  std::string path(const char* plural, const std::string& name = "") const {
    return kube::object_path("v1", namespace_, plural, name);
  }

  // On a new connection, as a sidecar would.
  void send(int index, const std::string& body) const {
    const http::Client client(
        {"https://127.0.0.1:8443", rig_.ca_pem, tokens_.path(std::to_string(index)), kOperatorName});
    for (int tries = 0;; ++tries) {
      const auto answer = client.send({"POST", "/v1/digest", body});
      if (answer && answer->status == 200) return;
      if (tries == 20) throw std::runtime_error(answer ? answer->body : answer.error().message);
      sleep_for(0.5s);
    }
  }

 private:
  void start_pod(int index) const {
    Json pod = training_pod("llm", index);
    pod["metadata"]["labels"]["whichrank.dev/job"] = "llm";  // there is no PyTorchJob to post an Event on
    pod["spec"]["schedulerName"] = "nobody";
    const std::string name = pod["metadata"]["name"];
    if (must(rig_.api.create(path("pods"), pod))["spec"]["initContainers"].size() != 2)
      throw std::runtime_error("not injected");
    const Json running = {{"running", {{"startedAt", format_time(wall_now())}}}};
    must(rig_.api.merge_patch(
        path("pods", name) + "/status",
        {{"status",
          {{"phase", "Running"},
           {"initContainerStatuses", {{{"name", names::kSidecarContainer}, {"state", running}}}}}}}));
    const Json request = {{"spec",
                           {{"audiences", {names::kTokenAudience}},
                            {"boundObjectRef", {{"apiVersion", "v1"}, {"kind", "Pod"}, {"name", name}}}}}};
    tokens_.write(std::to_string(index),
                  json_string(must(rig_.api.create(path("serviceaccounts", "default") + "/token", request)),
                              {"status", "token"}));
  }

  const Rig& rig_;
  const std::string namespace_;
  const test::Scratch tokens_;
};

// Each rank is in the world, in its pod's group and in one across pods.
Json activity_of(int pod, int pods, bool stands_still) {
  test::SimulatedJob job(kRanksPerPod, stands_still ? 600s : 0s);
  if (!stands_still) job.set_arrivals([](int, int) { return 0s; });
  job.for_each([&](RankActivity& rank) {
    const int local = rank.rank.value_or(0);
    rank.rank = pod * kRanksPerPod + local;
    CommunicatorCount count = rank.communicators.front();
    if (!stands_still) count.recent.clear();
    if (stands_still) rank.stack = test::SimulatedJob::stack(Stack::State::unknown, "step (train.py:30)");
    rank.communicators.clear();
    for (const auto& [id, place, size] :
         {std::tuple{1, *rank.rank, pods * kRanksPerPod}, {100 + pod, local, kRanksPerPod}, {2 + local, pod, pods}}) {
      std::tie(count.id, count.rank, count.size) = std::tuple(id, place, size);
      rank.communicators.push_back(count);
    }
  });
  Activity& activity = job.pods().front();
  activity.at = activity.sent_at = wall_now() + (stands_still ? 600s : 0s);
  return to_json(activity);
}

}  // namespace

bool measure_failure(const Rig& rig, int pods) {
  const diagnosis::Catalogue catalogue = *diagnosis::Catalogue::load();
  const int guilty_pod = pods * 2 / 3;
  const int guilty = guilty_pod * kRanksPerPod + 5;
  const Json preflight = *parse_json(
      test::shell("whichrank-preflight --output json --root " + test::source_path("examples/faulty-host")).out);
  std::vector<std::string> healthy(pods);
  std::vector<std::string> failed(pods);
  in_parallel(pods, 2, [&](int i) {
    healthy[i] = dump_json({{"digest", digest_of(catalogue, i, pods, guilty, false)},
                            {"preflight", preflight},
                            {"activity", activity_of(i, pods, false)}});
    failed[i] = dump_json({{"digest", digest_of(catalogue, i, pods, guilty, true)},
                           {"preflight", preflight},
                           {"failed", true},
                           {"activity", activity_of(i, pods, true)}});
  });
  const Job job(rig, pods);
  const auto heartbeat = [&] { in_parallel(pods, 8, [&](int i) { job.send(i, healthy[i]); }); };
  heartbeat();
  await_quiet();
  const double cpu_before = cpu_seconds(rig.operator_pid);
  heartbeat();
  fmt::print("A heartbeat costs the operator {:.1f} ms of CPU.\n",
             (cpu_seconds(rig.operator_pid) - cpu_before) * 1000 / pods);

  std::atomic<bool> listed = false;
  std::atomic<SteadyTime> culprit_at = SteadyTime();
  std::atomic<int> told = 0;
  std::set<std::string> seen;
  const kube::WatchHandlers handlers{
      [&](const Json& pod) {
        const std::string name = json_string(pod, {"metadata", "name"});
        const std::string text =
            replaced(json_string(pod, {"metadata", "annotations", names::kDiagnosisAnnotation}), "\n", " ");
        if (text.find(fmt::format("ank {} (pod llm-{}", guilty, guilty_pod)) == std::string::npos ||
            !seen.insert(name).second)
          return;
        if (name == fmt::format("llm-{}", guilty_pod)) culprit_at = steady_now();
        ++told;
      },
      [](const std::string&) {}, [&] { listed = true; }, [](const std::string& message) { log(message); }};
  const std::jthread watcher([&](const std::stop_token& stop) {
    kube::watch(rig.api, job.path("pods"), names::kReasonLabel, handlers, stop);
  });
  while (!listed) sleep_for(0.05s);

  const double writes_before = operator_writes();
  const SteadyTime first_sent = steady_now();
  in_parallel(pods, 32, [&](int i) { job.send(i, failed[i]); });
  const SteadyTime last_sent = steady_now();
  while (told < pods && steady_now() - last_sent < 180s) sleep_for(0.05s);
  const SteadyTime all_at = steady_now();
  await_quiet();

  const std::string peak =
      test::shell(fmt::format("awk '/VmHWM/ {{ printf \"%.0f\", $2 / 1024 }}' /proc/{}/status", rig.operator_pid)).out;
  fmt::print(
      "{} pods, {} bytes a digest: all sent in {:.1f} s. From the last, the culprit was told after {:.2f} s and {} "
      "pods after "
      "{:.1f} s. {:.3f} writes a pod. Operator's peak RSS {} MiB.\n",
      pods, dump_json(digest_of(catalogue, 0, pods, guilty, true)).size(), (last_sent - first_sent).count(),
      culprit_at.load() > SteadyTime() ? (culprit_at.load() - last_sent).count() : NAN, told.load(),
      (all_at - last_sent).count(), (operator_writes() - writes_before) / pods, peak);
  const bool fits = pods > kPodsOfMemoryTarget || std::stoi(peak) < kMostMebibytes;
  if (!fits) log(fmt::format("the operator's peak RSS must stay under {} MiB", kMostMebibytes));
  if (told < pods) log("not every pod was told");
  return fits && told == pods;
}

}  // namespace whichrank::bench
