#include "lib/checks/node.h"
#include "tests/lib/checks/check_test.h"

namespace whichrank::checks {
namespace {

struct Driver : CheckTest {
  Driver() : CheckTest("driver") {}

  void nvidia(const std::string& version) {
    host.nvidia_gpu("03:00.0");
    host.module("nvidia", version, "OE");
  }

  void library(const std::string& name, const std::string& file) {
    host.write(file, "");
    host.link("/usr/lib/x86_64-linux-gnu/" + name + ".so.1", file);
  }
};

TEST_F(Driver, AGpuWithNoLiveModuleFails) {
  host.nvidia_gpu("03:00.0");
  EXPECT_THAT(check(), Is(kFail, "sudo modprobe nvidia"));
  host.module("nouveau", "");
  EXPECT_THAT(check(), Is(kFail, "nouveau"));
  host.write("/var/lib/dkms/nvidia/570.86.15/source", "");
  EXPECT_THAT(check(), Is(kFail, "dkms install nvidia/570.86.15 -k 6.8.0-1-generic"));
  host.module("nvidia", "570.86.15");
  host.write("/sys/module/nvidia/initstate", "going");
  EXPECT_THAT(check(), Is(kFail, "0000:03:00.0"));
}

TEST_F(Driver, AModuleWithNoDkmsTreePasses) {
  nvidia("570.86.15");
  library("libcuda", "/usr/lib/x86_64-linux-gnu/libcuda.so.570.86.15");
  EXPECT_THAT(check(), Is(kPass, "nvidia 570.86.15"));
}

TEST_F(Driver, DkmsThatIsNotBuiltOnlyWarnsWhileAModuleRuns) {
  nvidia("570.86.15");
  host.write("/var/lib/dkms/nvidia/570.86.15/source", "");
  host.link("/var/lib/dkms/nvidia/kernel-6.8.0-1-generic-64k-aarch64", "/var/lib/dkms/nvidia/570.86.15");
  EXPECT_THAT(check(), Is(kWarn, "DKMS has not built"));
  host.link("/var/lib/dkms/nvidia/kernel-6.8.0-1-generic-x86_64", "/var/lib/dkms/nvidia/570.86.15");
  EXPECT_THAT(check(), Is(kPass, ""));
}

TEST_F(Driver, EitherLibraryOfAnotherVersionFails) {
  nvidia("550.54.15");
  library("libcuda", "/usr/lib/x86_64-linux-gnu/libcuda.so.570.86.15");
  EXPECT_THAT(check(), Is(kFail, "module is 550.54.15, but /usr/lib/x86_64-linux-gnu/libcuda.so.570.86.15"));
  library("libnvidia-ml", "/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.570.86.15");
  EXPECT_THAT(check(), Is(kFail, "libnvidia-ml.so.570.86.15"));
  running_gpu("03:00.0");
  EXPECT_THAT(check(), Is(kWarn, "")) << "CUDA works all the same";
}

TEST_F(Driver, AForwardCompatibleLibcudaPasses) {
  nvidia("535.104.05");
  library("libcuda", "/usr/local/cuda/compat/libcuda.so.570.86.15");
  EXPECT_THAT(check(), Is(kPass, ""));
  library("libcuda", "/usr/lib/x86_64-linux-gnu/libcuda.so.570.86.15");
  library("libnvidia-ml", "/usr/lib/x86_64-linux-gnu/libnvidia-ml.so.535.104.05");
  EXPECT_THAT(check(), Is(kPass, ""));
}

TEST_F(Driver, GpusThatAreNotForJobsNeedNoModule) {
  host.nvidia_gpu("03:00.0");
  host.bind("03:00.0", "vfio-pci");
  EXPECT_THAT(check(), Is(kSkip, ""));
  host.amd_gpu("05:00.0");
  nvidia("570.86.15");
  host.bind("03:00.0", "nvidia");
  EXPECT_THAT(check(), Is(kPass, "nvidia")) << "the AMD chip drives the console";
}

TEST_F(Driver, InTreeAmdgpuDependsOnTheIpcMode) {
  host.amd_gpu("03:00.0");
  host.module("amdgpu", "");
  EXPECT_THAT(check(), Is(kWarn, "amdgpu-dkms"));
  EXPECT_THAT(check({{"HSA_ENABLE_IPC_MODE_LEGACY", "1"}}), Is(kFail, "in-tree"));
  EXPECT_THAT(check({{"HSA_ENABLE_IPC_MODE_LEGACY", "1"}}).confirms, ElementsAre("amdgpu-inbox-driver"));
  EXPECT_THAT(check({{"HSA_ENABLE_IPC_MODE_LEGACY", "0"}}), Is(kPass, "in-tree"));
  host.write("/lib/modules/6.8.0-1-generic/modules.dep",
             "kernel/a.ko: updates/dkms/amdgpu.ko\nupdates/dkms/amdgpu.ko.zst: kernel/b.ko");
  EXPECT_THAT(check(), Is(kWarn, "is installed (updates/dkms/amdgpu.ko.zst)"));
}

TEST_F(Driver, OutOfTreeAmdgpuIsKnownByItsVersionOrItsTaint) {
  host.amd_gpu("03:00.0");
  host.module("amdgpu", "", "OE");
  EXPECT_THAT(check({{"HSA_ENABLE_IPC_MODE_LEGACY", "1"}}), Is(kPass, ""));
  host.module("amdgpu", "6.10.5");
  EXPECT_THAT(check().rules_out, ElementsAre("amdgpu-inbox-driver"));
}

TEST_F(Driver, MissingOrShortFilesAreUnknown) {
  host.amd_gpu("03:00.0");
  host.write("/sys/module/amdgpu/initstate", "li");
  EXPECT_THAT(check({{"HSA_ENABLE_IPC_MODE_LEGACY", "1"}}), Is(kUnknown, "initstate"));
  host.remove("/sys/module");
  EXPECT_THAT(check(), Is(kUnknown, "lsmod"));
  host.write_pci("03:00.0", "class", "");
  EXPECT_THAT(check(), Is(kUnknown, "lspci"));
}

struct Node : Driver {
  Finding finding(const std::string& id) const {
    const std::vector<Finding> findings = judge_node(read().node);
    return *std::ranges::find(findings, id, &Finding::id);
  }
};

TEST_F(Node, FailsOnlyForWhatStopsAnyJob) {
  host.one_switch(0x1D, 0x1D);
  host.nvidia_gpu("03:00.0", "02:00.0");
  host.card("04:00.0", "02:01.0");
  host.port("mlx5_0", "4: ACTIVE", "04:00.0");
  host.card("05:00.0", "02:01.0");
  host.port("mlx5_1", "1: DOWN", "05:00.0");
  EXPECT_THAT(finding("driver"), Is(kFail, "not running"));
  EXPECT_THAT(finding("acs"), Is(kWarn, "0000:02:00.0"));
  EXPECT_THAT(finding("acs").confirms, ElementsAre("acs-enabled"));
  EXPECT_THAT(finding("rdma-ports"), Is(kWarn, "mlx5_1:1 is DOWN"));
  host.port("mlx5_0", "1: DOWN");
  EXPECT_THAT(finding("rdma-ports"), Is(kWarn, "No RDMA port is active")) << "they may never have been cabled";
  host.write("/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed", "1");
  EXPECT_THAT(finding("rdma-ports"), Is(kFail, "No RDMA port is active"));
  EXPECT_THAT(finding("rdma-ports").summary, Not(HasSubstr("annotation")));
}

TEST_F(Node, RulesOutALinkFaultOnlyByCleanCounters) {
  host.port("mlx5_0");
  EXPECT_THAT(finding("rdma-ports").rules_out, IsEmpty());
  host.write("/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed", "0");
  EXPECT_THAT(finding("rdma-ports").rules_out, ElementsAre("link-fault"));
  host.write("/sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error", "9");
  EXPECT_THAT(finding("rdma-ports").rules_out, IsEmpty());
}

TEST_F(Node, ARecentFatalXidFails) {
  nvidia("570.86.15");
  EXPECT_THAT(finding("gpu-health"), Is(kUnknown, "kernel log"));
  host.write("/dev/kmsg", "4,1,100000000,-;NVRM: Xid (PCI:0000:03:00): 79, long ago");
  EXPECT_THAT(finding("gpu-health"), Is(kPass, ""));
  host.write("/dev/kmsg",
             "4,1,7080000000,-;NVRM: Xid (PCI:0000:03:00): 79, pid=1, name=x, GPU has fallen off the bus.");
  EXPECT_THAT(finding("gpu-health"), Is(kFail, "GPU 0000:03:00.0 logged Xid 79 (it fell off the bus) 2 min ago"));
}

TEST_F(Node, NothingSeenBlocksNothingAndRulesNothingOut) {
  for (const Finding& finding : judge_node({})) {
    EXPECT_FALSE(finding.blocks) << finding.id;
    EXPECT_THAT(finding.rules_out, IsEmpty());
  }
}

}  // namespace
}  // namespace whichrank::checks
