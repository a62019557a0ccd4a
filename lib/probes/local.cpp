#include "lib/probes/local.h"

#include <algorithm>

#include "lib/host/node/host_fs.h"
#include "lib/host/node/node_facts.h"
#include "lib/probes/compute.h"
#include "lib/probes/memory.h"

namespace whichrank::probes {

void exercise(Gpu& gpu, std::atomic<Clock::time_point>& burn_in_end, Reporter& reporter) {
  const Plan& plan = gpu.plan();
  const unsigned compute_rounds = plan.burn_in > 0s ? 256 : 8;
  Address workspace = 0;
  MemoryTest memory(gpu, reporter);
  bool well = true;
  bool last = !plan.compute && !plan.memory;
  for (int pass = 1; well && !last; ++pass) {
    last = Clock::now() >= burn_in_end.load();
    // First, so that it watches for other processes from the moment that they were counted.
    if (plan.memory) {
      well &= gpu.attempt(reporter, {.task = Task::memory, .figures = {{"passes", pass}}},
                          [&](ProbeStep& step) { memory.run(step); });
    }
    if (plan.compute) {
      well &= gpu.attempt(reporter, {.task = Task::compute, .figures = {{"passes", pass}}},
                          [&](ProbeStep& step) { test_compute(gpu, workspace, compute_rounds, step); });
    }
  }
  if (gpu.faulty()) burn_in_end = Clock::now();
}

void load_link(Gpu& gpu, Reporter& reporter) {
  constexpr auto kLongestLoad = 100ms;
  constexpr std::uint64_t kLoadBytes = 4 << 20;
  gpu.attempt(reporter, {.task = Task::link_load}, [&](ProbeStep& step) {
    const host::HostFs tree("/");
    PciLink link = host::read_pci_link(tree, gpu.info().address);
    if (link.speed < 0) throw Failure(Outcome::unsupported, "sysfs gives no link speed");
    const std::string port = host::last_part(tree.resolve("/sys/bus/pci/devices/" + gpu.info().address + "/.."));
    const double port_speed = host::read_pci_link(tree, port).max_speed;
    const double full_speed = port_speed > 0 ? std::min(link.max_speed, port_speed) : link.max_speed;

    // Usually the other tests have woken the link already.
    Buffer on_host;
    for (const auto end = after(kLongestLoad); link.speed < full_speed && Clock::now() < end;) {
      if (on_host.bytes == 0) on_host = {gpu.device().allocate_on_host(kLoadBytes), kLoadBytes};
      for (int i = 0; i < 16; ++i) gpu.fill(on_host, fresh_pattern());
      link.speed = std::max(link.speed, host::read_pci_link(tree, gpu.info().address).speed);
      gpu.wait();
    }
    step.figures["speed"] = link.speed;
  });
}

}  // namespace whichrank::probes
