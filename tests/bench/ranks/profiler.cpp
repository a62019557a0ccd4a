// What a profiler plugin adds to one all-reduce: the events that it asks for, called as NCCL 2.28 would.
// usage: profiler_bench PLUGIN...    with WHICHRANK_COUNTERS naming a folder, and any other plugin's own settings

#include <algorithm>
#include <chrono>
#include <deque>
#include <vector>

#include "tests/profiler/driver/nccl.h"

int main(int argc, char** argv) {
  using whichrank::test::Nccl;
  constexpr int kRounds = 101;
  constexpr int kCalls = 20'000;
  constexpr int kKernelEvents = 64;
  struct Plugin {
    Nccl nccl;
    Nccl::Communicator communicator;
    std::vector<double> nanoseconds;
  };
  std::deque<Plugin> plugins;
  for (int i = 1; i < argc; ++i) {
    void* library = ::dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    whichrank::test::check(library != nullptr);
    Plugin& plugin = plugins.emplace_back(Plugin{Nccl(library, 5)});
    plugin.communicator = plugin.nccl.init(1, 8, 0);
    whichrank::test::check(plugin.nccl.mask() != 0);
  }
  for (int round = 0; round < kRounds; ++round) {
    for (auto& [nccl, communicator, nanoseconds] : plugins) {
      const auto began = std::chrono::steady_clock::now();
      for (int call = 0; call < kCalls; ++call) {
        void* handle = nccl.all_reduce(communicator, 1 << 20);
        if ((nccl.mask() & kKernelEvents) != 0) nccl.stop(nccl.start_kernel(communicator, handle));
      }
      nanoseconds.push_back(std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - began).count() /
                            kCalls);
    }
  }
  for (int i = 1; i < argc; ++i) {
    std::vector<double>& times = plugins[i - 1].nanoseconds;
    std::ranges::sort(times);
    std::printf("%6.1f ns a call, with events %d: %s\n", times[kRounds / 2], plugins[i - 1].nccl.mask(), argv[i]);
  }
  std::fflush(stdout);
  std::_Exit(0);
}
