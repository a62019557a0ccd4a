#include "lib/checks/checks.h"

#include <algorithm>

#include "lib/base/text.h"

namespace whichrank::checks {

const std::vector<Check>& all_checks() {
  static const std::vector<Check> checks = {
      {"hostname", Level::quick, judge_hostname, {}},
      {"gpu-allocation", Level::quick, judge_gpu_allocation, {}},
      {"gpu-ipc", Level::quick, judge_gpu_ipc, {{"block_on_rocm", 0}}},
      {"acs", Level::quick, judge_acs, {}},
      {"driver", Level::quick, judge_driver, {}},
      {"rdma-ports", Level::quick, judge_rdma_ports, {{"min_rate_percent", 100}}},
      {"gpu-memory", Level::standard, judge_gpu_memory, {{"min_bandwidth_percent", 60}, {"max_gib", 0}}},
      {"gpu-compute", Level::standard, judge_gpu_compute, {{"min_speed_percent", 70}}},
      {"gpu-health",
       Level::standard,
       judge_gpu_health,
       {{"max_uncorrected_errors", 0}, {"xid_minutes", 10}, {"expected_gpus", 0}, {"max_leftover_gib", 1}}},
      {"gpu-peer", Level::standard, judge_gpu_peer, {{"min_bandwidth_percent", 40}}},
      {"pcie-link", Level::standard, judge_pcie_link, {{"min_width_percent", 100}, {"min_speed_percent", 100}}},
      {"rdma-transfer", Level::standard, judge_rdma_transfer, {{"require_gpudirect", 0}}},
      {"environment", Level::standard, judge_environment, {{"min_memlock_mib", 1024}, {"min_shm_mib", 256}}},
      {"job-consistency", Level::standard, judge_job_consistency, {}},
      {"rdma-fabric", Level::standard, judge_rdma_fabric, {{"min_bandwidth_percent", 25}}},
  };
  return checks;
}

const Check* find_check(std::string_view id) {
  const auto found = std::ranges::find(all_checks(), id, &Check::id);
  return found == all_checks().end() ? nullptr : &*found;
}

Finding judge(const Check& check, const Inputs& inputs, Thresholds thresholds) {
  constexpr std::size_t kLongestText = 2000;
  thresholds.insert(check.defaults.begin(), check.defaults.end());
  Finding finding = check.judge(inputs, thresholds);
  finding.id = check.id;
  finding.summary = shorten(printable(finding.summary), kLongestText);
  finding.next = shorten(printable(finding.next), kLongestText);
  finding.blocks = finding.status == Status::fail;
  return finding;
}

}  // namespace whichrank::checks
