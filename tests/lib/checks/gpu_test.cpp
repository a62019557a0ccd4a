// What the fake driver cannot show: tests/preflight/gpus_test.cpp has the rest.

#include <filesystem>
#include <fstream>

#include "tests/lib/checks/check_test.h"

namespace whichrank::checks {
namespace {

struct GpuIpc : CheckTest {
  GpuIpc() : CheckTest("gpu-ipc") {}
};

TEST_F(GpuIpc, OurOwnRocmRuntimeFailingOnlyWarnsByDefault) {
  GpuInfo& gpu = running_gpu("03:00.0");
  gpu.rocm = true;
  gpu.cumem = false;
  probes.steps.push_back(
      {.task = Task::export_legacy, .gpu = 0, .outcome = Outcome::refused, .detail = "hipErrorInvalidValue"});
  EXPECT_THAT(check(), Is(kWarn, "HSA_ENABLE_IPC_MODE_LEGACY=0"));
  thresholds["block_on_rocm"] = 1;
  EXPECT_THAT(check(), Is(kFail, "hipErrorInvalidValue"));
}

TEST_F(GpuIpc, AGpuWhoseRuntimeIsMissingIsUnknown) {
  host.amd_gpu("03:00.0");
  EXPECT_THAT(check(), Is(kSkip, "live GPU"));
  probes.steps.push_back({.task = Task::start, .outcome = Outcome::absent, .detail = "this build has no HIP module"});
  EXPECT_THAT(check(), Is(kUnknown, "ROCm image"));
}

struct GpuMemory : CheckTest {
  GpuMemory() : CheckTest("gpu-memory") {}
};

TEST_F(GpuMemory, LowBandwidthWarnsOnlyOnACardOfOnesOwn) {
  GpuInfo& gpu = running_gpu("03:00.0");
  gpu.peak_bytes_per_second = 3e12;
  probes.steps.push_back({.task = Task::memory, .gpu = 0, .figures = {{"bytes", 8e10}, {"bytes_per_second", 1.5e12}}});
  EXPECT_THAT(check(), Is(kWarn, "GPU 0 (0000:03:00.0) moves 1500 GB/s, 50% of its peak"));
  thresholds["min_bandwidth_percent"] = 50;
  EXPECT_THAT(check(), Is(kPass, "74.5 GiB on 1 GPU at 1500 GB/s"));
  thresholds.clear();
  gpu.partition = true;
  EXPECT_THAT(check(), Is(kPass, ""));
}

struct GpuHealthTest : CheckTest {
  GpuHealthTest() : CheckTest("gpu-health") {}

  void log_xid(const std::string& device, int number, int minutes_ago = 1) {
    host.write("/dev/kmsg", "4,1," + std::to_string((7200 - 60 * minutes_ago) * 1000000LL) + ",-;NVRM: Xid (PCI:" +
                                device + "): " + std::to_string(number) + ", pid=7, name=python, text");
  }
};

TEST_F(GpuHealthTest, OnlyARecentHardwareXidOfTheJobsOwnGpuCounts) {
  running_gpu("03:00.0");
  probes.health = {{.address = "0000:03:00.0"}};
  for (const auto& [number, status] : {std::pair{13, kPass},
                                       {31, kPass},
                                       {43, kPass},
                                       {45, kPass},
                                       {63, kPass},
                                       {109, kPass},
                                       {74, kWarn},
                                       {94, kWarn},
                                       {48, kFail},
                                       {64, kFail},
                                       {79, kFail},
                                       {95, kFail},
                                       {119, kFail}}) {
    log_xid("0000:03:00", number);
    EXPECT_THAT(check(), Is(status, "")) << number;
  }
  log_xid("0000:03:00 GPU-I:01", 48);
  EXPECT_THAT(check(), Is(kFail, "GPU 0 (0000:03:00.0) logged Xid 48"));
  log_xid("0000:04:00", 48);
  EXPECT_THAT(check(), Is(kPass, ""));
  log_xid("0000:03:00", 48, 11);
  EXPECT_THAT(check(), Is(kPass, ""));
  thresholds["xid_minutes"] = 60;
  EXPECT_THAT(check(), Is(kFail, "11 min ago"));
}

TEST_F(GpuHealthTest, AmdErrorsComeFromSysfs) {
  host.amd_gpu("03:00.0");
  host.write_pci("03:00.0", "ras/umc_err_count", "ue: 0\nce: 12");
  host.write_pci("03:00.0", "ras/gpu_vram_bad_pages", "0x00000001 : 0x00001000 : R");
  EXPECT_THAT(check(), Is(kPass, ""));
  host.write_pci("03:00.0", "ras/gpu_vram_bad_pages", "0x00000001 : 0x00001000 : P");
  EXPECT_THAT(check(), Is(kWarn, "amd-smi reset"));
  host.write_pci("03:00.0", "ras/gfx_err_count", "ue: 2\nce: 0");
  EXPECT_THAT(check(), Is(kFail, "2 uncorrected ECC errors"));
}

TEST_F(GpuHealthTest, AMissingGpuFails) {
  host.nvidia_gpu("03:00.0");
  thresholds["expected_gpus"] = 2;
  EXPECT_THAT(check(), Is(kFail, "has 1 GPU on its PCI bus, but should have 2"));
  host.nvidia_gpu("04:00.0");
  EXPECT_THAT(check(), Is(kSkip, ""));
  std::ofstream(host.root() + "/sys/bus/pci/devices/0000:04:00.0/config") << std::string(64, '\xff');
  EXPECT_THAT(check(), Is(kFail, "GPU 0000:04:00.0 has fallen off the bus"));
}

}  // namespace
}  // namespace whichrank::checks
