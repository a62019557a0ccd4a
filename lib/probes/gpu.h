#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "kernels/runtime.h"
#include "lib/probes/plan.h"
#include "lib/probes/workers.h"

namespace whichrank::probes {

using kernels::Address;
using kernels::Failure;
using kernels::Pattern;

// The module of the vendor whose GPUs this process can open. Throws Failure.
kernels::Runtime& load_runtime();

// Runs work(0) to work(count - 1), each in a thread of its own.
void side_by_side(std::size_t count, const std::function<void(std::size_t)>& work);

// By their PCI addresses.
bool share_a_switch(const std::string& a, const std::string& b);

// A pattern that no earlier run has left in memory.
Pattern fresh_pattern();

// A buffer's size must be a multiple of kSweepGranule.
inline constexpr std::uint64_t kSweepGranule = kernels::kCellsPerBlock * sizeof(kernels::Cell);

struct Buffer {
  Address address = 0;
  std::uint64_t bytes = 0;
  std::uint64_t offset = 0;  // within the whole, if it is a piece
};

// A device, and what every probe does with it. The methods that take no Reporter throw Failure.
class Gpu {
 public:
  Gpu(std::unique_ptr<kernels::Device> device, const Plan& plan) : device_(std::move(device)), plan_(plan) {}

  kernels::Device& device() const { return *device_; }
  GpuInfo& info() const { return device_->info; }
  const Plan& plan() const { return plan_; }

  // False until it is open, and again once it has hung or its context is broken.
  bool usable() const { return usable_; }
  void open();

  // It has given wrong data, or worse.
  bool faulty() const { return faulty_; }

  // Reports `work` as a step on this GPU, in whichever thread. Does nothing if the GPU is not usable.
  bool attempt(Reporter& reporter, ProbeStep step, const std::function<void(ProbeStep&)>& work);

  // These only queue their kernels.
  void fill(Buffer buffer, Pattern pattern) const;
  void verify(Buffer buffer, Pattern pattern) const;

  // Waits for all that is queued.
  void wait() const;

  // Waits for an event that has been recorded. Returns false at once if `go_on` does, which is asked at least once.
  bool wait_for(int event, const std::function<bool()>& go_on) const;

  // Waits, and throws if a verify() since the last call found a wrong bit.
  void expect_no_mismatch() const;

 private:
  void sweep(kernels::Kernel kernel, Buffer buffer, Pattern pattern) const;
  void clear_mismatches() const;

  std::unique_ptr<kernels::Device> device_;
  const Plan& plan_;
  Address mismatches_ = 0;
  bool usable_ = false;
  bool faulty_ = false;
};

}  // namespace whichrank::probes
