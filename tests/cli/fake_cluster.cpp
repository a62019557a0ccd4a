#include "tests/cli/fake_cluster.h"

#include <algorithm>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "tests/support/paths.h"
#include "tests/support/yaml.h"

namespace whichrank::test {

FakeCluster::FakeCluster() { cluster_.write("pods", ""); }

Json FakeCluster::with(Json base, const std::string& change) {
  base.merge_patch(yaml(change));
  return base;
}

Json FakeCluster::pod(int index) {
  Json pod = yaml(R"(
    metadata:
      namespace: team
      creationTimestamp: "2026-12-25T06:00:00Z"
      labels: {batch.kubernetes.io/job-name: llm}
      ownerReferences: [{controller: true, kind: Job, name: llm, uid: job-1}]
    spec: {containers: [{name: trainer}]}
    status: {phase: Running, containerStatuses: [{name: trainer, state: {running: {}}}]})");
  const std::string number = std::to_string(index);
  pod["metadata"]["name"] = "llm-" + number;
  pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"] = number;
  pod["spec"]["nodeName"] = "gpu-" + number;
  return pod;
}

Json FakeCluster::failed_pod(int index, int exit_code) {
  return with(pod(index),
              "status: {phase: Failed, containerStatuses: [{name: trainer, state: {terminated: {exitCode: " +
                  std::to_string(exit_code) + R"(, reason: Error, finishedAt: "2026-12-25T07:00:00Z"}}}]})");
}

Json FakeCluster::diagnosis() {
  return yaml(R"(
    metadata: {name: llm-1a2b, namespace: team}
    spec: {job: {kind: Job, name: llm, uid: job-1}}
    status:
      reason: CollectiveTimeout
      owner: unknown
      certainty: likely
      summary: The operator's words.
      next: Look at it.
      culprits: [{rank: 2, pod: llm-2, node: gpu-2}]
      waiting_ranks: 0, 1, 3
      waiting_count: 3
      pods: 4
      when: "2026-12-25T07:00:00Z"
      published: "2026-12-25T07:00:05Z")");
}

void FakeCluster::add(const std::string& resource, const Json& object) const {
  cluster_.append(resource, dump_json(object) + "\n");
}

void FakeCluster::refuse(const std::string& file, const std::string& message) const {
  cluster_.write(file + ".error", message + "\n");
}

void FakeCluster::set_log(const std::string& pod, const std::string& text, const std::string& run) const {
  cluster_.write("logs/" + pod + "/" + run, text);
}

void FakeCluster::add_stalled_job() const {
  for (int i = 0; i < 4; ++i) {
    const std::string number = std::to_string(i);
    add("pods", i == 2 ? pod(i) : failed_pod(i, 134));
    set_log("llm-" + number, *read_file(source_path("tests/recordings/jobs/stall/input/trainer-" + number + ".log")));
  }
}

Outcome FakeCluster::run(const std::string& command) const {
  return shell("cd " + shell_word(home_.path()) + "; export FAKE_CLUSTER=" + shell_word(cluster_.path()) +
               " PATH=" + shell_word(source_path("tests/cli/fake")) + ":$PATH; " + command);
}

Json FakeCluster::json(const std::string& arguments) const {
  const Outcome outcome = run("whichrank " + arguments + " -o json");
  EXPECT_EQ(outcome.err, "") << arguments;
  return parse_json(outcome.out).value_or({});
}

void FakeCluster::expect_refusal(const std::string& arguments, const std::string& cause) const {
  const Outcome outcome = run("whichrank " + arguments);
  EXPECT_EQ(outcome.status, 2) << arguments;
  EXPECT_EQ(outcome.out, "") << arguments;
  EXPECT_THAT(outcome.err, testing::HasSubstr(cause));
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
}

}  // namespace whichrank::test
