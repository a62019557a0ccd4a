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

struct GpuAllocation : CheckTest {
  GpuAllocation() : CheckTest("gpu-allocation") {}
};

TEST_F(GpuAllocation, APodWithNoGpuIsToldWhetherItsNodeHasAny) {
  const auto without_devices = [&] {
    Inputs inputs = read({{kGpusSetting, "2"}});
    inputs.pod.gpus.clear();
    return judged(inputs);
  };
  EXPECT_THAT(check(), Is(kSkip, ""));
  EXPECT_THAT(without_devices(), Is(kFail, "none on its PCI bus"));
  host.nvidia_gpu("03:00.0");
  EXPECT_THAT(without_devices(), Is(kFail, "runtimeClassName"));
  host.bind("03:00.0", "vfio-pci");
  EXPECT_THAT(without_devices(), Is(kSkip, "virtual machines"));
  host.write("/dev/nvidia0", "");
  host.write("/dev/nvidia1", "");
  EXPECT_THAT(without_devices(), Is(kPass, "has 2")) << "as in a sandbox with no sysfs";
}

TEST_F(GpuAllocation, FewerGpusBlockOnlyIfTheyCannotBeTimeSlices) {
  for (const std::string number : {"0", "1"}) {
    running_gpu("03:00." + number);
    host.write("/dev/nvidia" + number, "");
  }
  EXPECT_THAT(check({{kGpusSetting, "4"}}), Is(kWarn, "time slices"));
  EXPECT_THAT(check({{kGpusSetting, "4"}, {"NVIDIA_VISIBLE_DEVICES", "GPU-a,GPU-b,GPU-c"}}), Is(kFail, "has 2"));
  host.write("/dev/nvidia2", "");
  EXPECT_THAT(check({{kGpusSetting, "4"}}), Is(kFail, "has 2"));
}

struct GpuPeer : CheckTest {
  GpuPeer() : CheckTest("gpu-peer") {}
};

TEST_F(GpuPeer, ABrokenPathAcrossHostBridgesBlocksOnlyIfNcclWouldUseIt) {
  host.nvidia_gpu("03:00.0");
  host.nvidia_gpu("04:00.0");
  running_gpu("03:00.0").peers = {1};
  running_gpu("04:00.0");
  probes.health = {{.address = "0000:03:00.0", .nvlink_known = true}};
  probes.steps.push_back({.task = Task::peer_copy, .gpu = 0, .peer = 1, .outcome = Outcome::wrong_data});
  EXPECT_THAT(check(), Is(kWarn, "NCCL will not use that path"));
  EXPECT_THAT(check({{"NCCL_P2P_LEVEL", "SYS"}}), Is(kFail, ""));
  host.write("/proc/cpuinfo", "vendor_id\t: AuthenticAMD");
  EXPECT_THAT(check(), Is(kFail, ""));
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

  // Oldest first, a second apart.
  void log(const std::vector<std::string>& lines, int minutes_ago = 1) {
    std::string records;
    std::int64_t second = 7200 - 60 * minutes_ago;
    for (const std::string& line : lines) records += "4,1," + std::to_string(++second) + "000000,-;" + line + "\n";
    host.write("/dev/kmsg", records);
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
                                       {109, kWarn},
                                       {143, kFail},
                                       {149, kWarn},
                                       {158, kFail},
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

TEST_F(GpuHealthTest, TheDriversLastRecoveryActionCounts) {
  const auto change = [](const std::string& to) {
    return "NVRM: Xid (PCI:0000:03:00): 154, GPU recovery action changed from 0x0 (None) to " + to;
  };
  host.nvidia_gpu("03:00.0");
  log({change("0x1 (GPU Reset Required)")});
  EXPECT_THAT(check(), Is(kFail, "Xid 154 (it needs a reset)"));
  log({change("0x4 (Drain and Reset)"), change("0x0 (None)")});
  EXPECT_THAT(check(), Is(kSkip, "no fault"));
  log({change("0x5 (Recover IMEX Domain)")});
  EXPECT_THAT(check(), Is(kWarn, "IMEX domain"));
  log({change("0x2 (Node Reboot Required)")}, 100);
  EXPECT_THAT(check(), Is(kFail, "reboot it"));
  log({change("0x1 (GPU Reset Required)")}, 100);
  EXPECT_THAT(check(), Is(kWarn, "may not have been reset"));
  probes.health = {{.address = "0000:03:00.0", .recovery = RecoveryAction::none}};
  EXPECT_THAT(check(), Is(kPass, "")) << "NVML knows the present state";
}

TEST_F(GpuHealthTest, AnXidBlocksNoPodThatMayNotOwnTheGpu) {
  for (const std::string number : {"0", "1"}) {
    host.nvidia_gpu("03:00." + number);
    host.write("/dev/nvidia" + number, "");
  }
  log_xid("0000:03:00", 79);
  EXPECT_THAT(check({{kGpusSetting, "2"}}), Is(kFail, "Xid 79"));
  EXPECT_THAT(check({{kGpusSetting, "1"}}), Is(kWarn, "It may be another pod's GPU."));
  EXPECT_THAT(check({{kGpusSetting, "1"}}).confirms, testing::IsEmpty());
  running_gpu("03:00.0");
  EXPECT_THAT(check({{kGpusSetting, "1"}}), Is(kFail, "Xid 79")) << "it was probed, so it is the pod's own";
}

TEST_F(GpuHealthTest, AnNvlinkErrorIsAsGraveAsItsLineSays) {
  host.nvidia_gpu("03:00.0");
  const std::string start = "NVRM: Xid (PCI:0000:03:00): 145, pid=7, name=a Fatal b, RLW_CTRL ";
  log({start + "Nonfatal XC0 i0 Link 03 (0x1)"});
  EXPECT_THAT(check(), Is(kWarn, "Xid 145"));
  log({start + " Fatal   XC0 i0 Link 03 (0x1)", start + "Nonfatal XC0 i0 Link 03 (0x1)"});
  EXPECT_THAT(check(), Is(kFail, "Xid 145"));
}

TEST_F(GpuHealthTest, AFatalNvswitchErrorBlocksAJobOfSeveralGpus) {
  const std::string start = "nvidia-nvswitch1: SXid (PCI:0000:09:00.0): ";
  host.nvidia_gpu("03:00.0");
  log({start + "20034, Fatal, Link 7 LTSSM Fault Up", start + "20034, Data {0x0}"});
  EXPECT_THAT(check(), Is(kWarn, "NVSwitch 0000:09:00.0 logged SXid 20034"));
  host.nvidia_gpu("04:00.0");
  EXPECT_THAT(check(), Is(kFail, "NVSwitch 0000:09:00.0"));
  EXPECT_THAT(check({{"NCCL_P2P_DISABLE", "1"}}), Is(kWarn, "NVSwitch"));
  host.nvidia_gpu("05:00.0");
  Inputs two_of_three = read();
  two_of_three.pod.gpus.pop_back();
  EXPECT_THAT(judged(two_of_three), Is(kWarn, "NVSwitch")) << "it may be the link of the third";
  log({start + "12028, Non-fatal, Link 7 egress non-posted PRIV error"});
  EXPECT_THAT(check(), Is(kSkip, "no fault"));
}

TEST_F(GpuHealthTest, ALostGpuNeedsNoXidAndOutlastsAStormOfOthers) {
  host.nvidia_gpu("03:00.0");
  for (const char* line : {"NVRM: GPU 0000:03:00.0: GPU has fallen off the bus.",
                           "NVRM: GPU 0000:03:00.0: RmInitAdapter failed! (0x62:0x40:2028)",
                           "NVRM: Xid (PCI:0000:77:00): 79, GPU has fallen off the bus."}) {
    std::vector<std::string> lines(200, "NVRM: Xid (PCI:0000:03:00): 45, Ch 00000008");
    lines.front() = line;
    log(lines, 5);
    EXPECT_THAT(check(), Is(kFail, "logged")) << line;
  }
}

TEST_F(GpuHealthTest, CudaThatCannotStartBlocksOnlyAJobThatWasGivenGpus) {
  probes.steps.push_back({.task = Task::start, .outcome = Outcome::no_device});
  Inputs inputs = read();
  EXPECT_THAT(judged(inputs), Is(kSkip, "no GPU"));
  inputs.pod.gpus = {"0000:03:00.0"};
  EXPECT_THAT(judged(inputs), Is(kFail, "CUDA cannot start"));
  inputs.pod.settings["CUDA_VISIBLE_DEVICES"] = "";
  EXPECT_THAT(judged(inputs), Is(kUnknown, ""));
}

TEST_F(GpuHealthTest, MultiNodeNvlinkNeedsAnImexChannel) {
  for (const std::string address : {"03:00.0", "04:00.0"}) {
    running_gpu(address).fabric_handles = true;
    probes.health.push_back({.address = "0000:" + address, .multi_node_fabric = true});
  }
  EXPECT_THAT(check({{kSpansNodesSetting, "1"}}), Is(kWarn, "no IMEX channel")) << "the image may turn it off";
  EXPECT_THAT(check({{"NCCL_MNNVL_ENABLE", "1"}}), Is(kFail, "no IMEX channel"));
  EXPECT_EQ(check({{"NCCL_MNNVL_ENABLE", "1"}}).fault, Fault::job);
  EXPECT_THAT(check(), Is(kPass, ""));
  EXPECT_THAT(check({{kSpansNodesSetting, "1"}, {"NCCL_MNNVL_ENABLE", "0"}}), Is(kPass, ""));
  host.write("/dev/nvidia-caps-imex-channels/channel0", "");
  EXPECT_THAT(check({{kSpansNodesSetting, "1"}}), Is(kPass, ""));
}

TEST_F(GpuHealthTest, Mi300CountsItsErrorsInOtherFiles) {
  host.amd_gpu("03:00.0");
  host.write_pci("03:00.0", "ras/aca_umc", "ue: 0\nce: 5\nde: 0");
  EXPECT_THAT(check(), Is(kPass, ""));
  host.write_pci("03:00.0", "ras/aca_umc", "ue: 1\nce: 5\nde: 0");
  EXPECT_THAT(check(), Is(kFail, "1 uncorrected ECC error"));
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
