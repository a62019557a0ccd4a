#pragma once

#include <gmock/gmock.h>

#include "lib/checks/checks.h"
#include "lib/host/node/node_facts.h"
#include "lib/host/node/pod_facts.h"
#include "tests/lib/host/fake_host/fake_host.h"

namespace whichrank {

inline void PrintTo(const Finding& finding, std::ostream* out) { *out << dump_json(to_json(finding)); }

}  // namespace whichrank

namespace whichrank::checks {

using test::FakeHost;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

inline constexpr Status kPass = Status::pass, kWarn = Status::warn, kFail = Status::fail, kSkip = Status::skip,
                        kUnknown = Status::unknown;

// Also holds every finding to the rule that trouble ends in a next step.
MATCHER_P2(Is, status, words, std::string(to_string(status)) + ", saying '" + words + "'") {
  const bool needs_next = status != kPass && status != kSkip;
  return arg.status == status && (arg.summary + " " + arg.next).find(words) != std::string::npos &&
         needs_next != arg.next.empty();
}

// Reads `host` as the preflight would, adds the probes' results, and judges.
class CheckTest : public testing::Test {
 protected:
  explicit CheckTest(std::string id) : id_(std::move(id)) {}

  Inputs read(Settings settings = {}) const {
    const host::HostFs tree(host.root());
    Inputs inputs{.node = host::read_node_facts(tree), .probes = probes};
    inputs.pod = host::read_pod_facts(tree, inputs.node, std::move(settings), true);
    inputs.pod.captured = probes.steps.empty();
    return inputs;
  }

  Finding judged(const Inputs& inputs) const { return judge(*find_check(id_), inputs, thresholds); }
  Finding check(Settings settings = {}) const { return judged(read(std::move(settings))); }

  // A GPU that the runtime opened.
  GpuInfo& running_gpu(const std::string& address) {
    const auto index = static_cast<int>(probes.gpus.size());
    probes.steps.push_back({.task = Task::context, .gpu = index});
    return probes.gpus.emplace_back(
        GpuInfo{.index = index, .name = "H100", .address = "0000:" + address, .units = 132, .cumem = true});
  }

  // Both under one PCIe switch, and the port active.
  void gpu_beside_a_card() {
    host.one_switch(0, 0);
    host.nvidia_gpu("03:00.0", "02:00.0");
    host.card("04:00.0", "02:01.0");
    host.port("mlx5_0", "4: ACTIVE", "04:00.0");
    running_gpu("03:00.0");
  }

  FakeHost host;
  ProbeResults probes;
  Thresholds thresholds;

 private:
  std::string id_;
};

}  // namespace whichrank::checks
