#include "lib/probes/gpu.h"

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>
#include <thread>

#include "lib/checks/selection.h"
#include "lib/host/node/host_fs.h"
#include "lib/host/node/node_facts.h"

namespace whichrank::probes {
namespace {

std::string module_path(const std::string& name) {
  std::array<char, PATH_MAX> buffer{};
  if (::readlink("/proc/self/exe", buffer.data(), buffer.size() - 1) < 0)
    throw Failure(Outcome::absent, "/proc is not mounted");
  const std::string program = buffer.data();
  return fmt::format("{}/../lib/whichrank/{}.so", program.substr(0, program.rfind('/')), name);
}

}  // namespace

kernels::Runtime& load_runtime() {
  const bool amd = ::access("/dev/kfd", R_OK | W_OK) == 0 && ::access("/dev/nvidiactl", F_OK) != 0;
  const std::string path = module_path(amd ? "hip" : "cuda");
  if (::access(path.c_str(), F_OK) != 0)
    throw Failure(Outcome::absent, fmt::format("this build has no {} module", amd ? "HIP" : "CUDA"));
  void* module = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = module != nullptr ? ::dlsym(module, "whichrank_runtime") : nullptr;
  if (entry == nullptr) throw Failure(Outcome::absent, ::dlerror());
  return *reinterpret_cast<decltype(&whichrank_runtime)>(entry)();
}

void side_by_side(std::size_t count, const std::function<void(std::size_t)>& work) {
  std::vector<std::jthread> threads;
  for (std::size_t i = 1; i < count; ++i) threads.emplace_back(work, i);
  if (count > 0) work(0);
}

bool share_a_switch(const std::string& a, const std::string& b) {
  const host::HostFs tree("/");
  return !checks::bridges_between({.bridges = host::bridges_above(tree, a)}, {.bridges = host::bridges_above(tree, b)})
              .empty();
}

Pattern fresh_pattern() {
  return {.seed = static_cast<kernels::Word>(Clock::now().time_since_epoch().count()) * 0xD6E8FEB86659FD93ULL};
}

void Gpu::open() {
  device_->open();
  mismatches_ = device_->allocate(sizeof(kernels::Mismatches));
  clear_mismatches();
  usable_ = true;
}

bool Gpu::attempt(Reporter& reporter, ProbeStep step, const std::function<void(ProbeStep&)>& work) {
  if (!usable_) return false;
  step.gpu = info().index;
  const bool on_a_port = !step.port.empty();
  const Outcome outcome = reporter.step(std::move(step), plan_.step_timeout(), [&](ProbeStep& running) {
    device_->bind();
    work(running);
  });
  usable_ = on_a_port || (outcome != Outcome::hung && outcome != Outcome::hardware_error);
  faulty_ |= !usable_ || outcome == Outcome::wrong_data;
  return outcome == Outcome::ok;
}

void Gpu::sweep(kernels::Kernel kernel, Buffer buffer, Pattern pattern) const {
  constexpr std::uint64_t kMostBlocks = (1U << 24U) - 1;  // HIP counts a launch's threads in 32 bits
  kernels::SweepArguments arguments{buffer.address, buffer.bytes / sizeof(kernels::Cell),
                                    buffer.offset / sizeof(kernels::Cell), pattern, mismatches_};
  device_->launch(kernel, static_cast<unsigned>(std::min(buffer.bytes / kSweepGranule, kMostBlocks)), &arguments);
}

void Gpu::fill(Buffer buffer, Pattern pattern) const { sweep(kernels::Kernel::fill, buffer, pattern); }
void Gpu::verify(Buffer buffer, Pattern pattern) const { sweep(kernels::Kernel::verify, buffer, pattern); }

void Gpu::wait() const {
  constexpr int kLastEvent = kernels::kEvents - 1;
  device_->record(kLastEvent);
  wait_for(kLastEvent, [] { return true; });
}

bool Gpu::wait_for(int event, const std::function<bool()>& go_on) const {
  constexpr int kPollsPerWait = 100;  // so that sleeping adds a hundredth to a wait, at most
  const Clock::time_point start = Clock::now();
  while (go_on()) {
    // The time is read first, so that a pause of this whole process is never taken for a hang.
    const Seconds waited = since(start);
    if (device_->reached(event)) return true;
    if (waited > plan_.hang_timeout)
      throw Failure(Outcome::hung, fmt::format("a kernel had not ended after {:g} s", plan_.hang_timeout.count()));
    std::this_thread::sleep_for(std::clamp<Seconds>(waited / kPollsPerWait, 20us, 5ms));
  }
  return false;
}

void Gpu::clear_mismatches() const {
  const kernels::Mismatches none{.bits = 0, .first_bit = ~0ULL};
  device_->upload(mismatches_, &none, sizeof none);
}

void Gpu::expect_no_mismatch() const {
  wait();
  kernels::Mismatches found{};
  device_->download(&found, mismatches_, sizeof found);
  if (found.bits == 0) return;
  clear_mismatches();
  throw Failure(Outcome::wrong_data,
                fmt::format("{} bit {} of byte {:#x}",
                            found.bits == 1 ? "one wrong bit," : fmt::format("{} wrong bits, from", found.bits),
                            found.first_bit % 8, found.first_bit / 8));
}

}  // namespace whichrank::probes
