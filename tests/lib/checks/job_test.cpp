#include "tests/lib/checks/check_test.h"

namespace whichrank::checks {
namespace {

struct PeerTest : CheckTest {
  using CheckTest::CheckTest;

  Finding compared() const { return judged({.peers = PeerGroup{"research", self, {other}}}); }

  Peer self{.pod = "job-1",
            .uid = "b",
            .node = "gpu-2",
            .hostname = "worker",
            .boot_id = "boot-2",
            .created = "2030-01-01T00:00:05Z"};
  Peer other{.pod = "job-0",
             .uid = "a",
             .node = "gpu-1",
             .hostname = "worker",
             .boot_id = "boot-1",
             .created = "2030-01-01T00:00:00Z"};
};

struct Hostname : PeerTest {
  Hostname() : PeerTest("hostname") {}
};

TEST_F(Hostname, TheLaterTwinIsBlockedAndToldWhichCaseItIs) {
  EXPECT_THAT(compared(), Is(kFail, "Pod job-0 on node gpu-1 has the same hostname, 'worker'. NCCL tells them apart"));
  EXPECT_THAT(compared().next, HasSubstr("kubectl -n research get pod job-0 job-1"));
  EXPECT_EQ(compared().fault, Fault::job);
  other.boot_id = self.boot_id;
  EXPECT_THAT(compared(), Is(kFail, "same boot id"));
}

TEST_F(Hostname, IndependentPodsMayShareAName) {
  self.independent = true;
  EXPECT_THAT(compared(), Is(kSkip, "may repeat"));
}

TEST_F(Hostname, ExactlyOneOfTwoTwinsIsBlocked) {
  std::swap(self, other);
  EXPECT_THAT(compared(), Is(kWarn, "That pod is the later one"));
  other.created = self.created;
  EXPECT_THAT(compared(), Is(kWarn, ""));
  std::swap(self, other);
  EXPECT_THAT(compared(), Is(kFail, ""));
}

TEST_F(Hostname, OneNcclHostIdOnTwoNodesFails) {
  other.hostname = "worker-0";
  EXPECT_THAT(compared().rules_out, ElementsAre("duplicate-hostname"));
  self.nccl_host_id = other.nccl_host_id = "x";
  EXPECT_THAT(compared(), Is(kFail, "NCCL_HOSTID"));
}

TEST_F(Hostname, HostNetworkPodsMayShareANodeButNodesMayNotShareAName) {
  self.host_network = other.host_network = true;
  EXPECT_THAT(compared(), Is(kFail, "hostnamectl set-hostname gpu-2"));
  EXPECT_EQ(compared().fault, Fault::node);
  other.node = self.node;
  EXPECT_THAT(compared(), Is(kPass, ""));
}

TEST_F(Hostname, AFinishedPodAnEarlierAttemptAndThisPodItselfAreNoTwins) {
  other.finished = true;
  EXPECT_THAT(compared(), Is(kPass, ""));
  EXPECT_THAT(compared().rules_out, IsEmpty());
  other.finished = false;
  other.attempt = "0";
  self.attempt = "1";
  EXPECT_THAT(compared(), Is(kPass, ""));
  other = self;
  other.node = "elsewhere";
  EXPECT_THAT(compared(), Is(kPass, ""));
}

TEST_F(Hostname, WhatIsNotKnownDoesNotBlock) {
  other.node = other.boot_id = "";
  EXPECT_THAT(compared(), Is(kWarn, "not known yet"));
  EXPECT_THAT(judged({}), Is(kSkip, ""));
  EXPECT_THAT(judged({.peers_error = "the operator is away"}), Is(kUnknown, "the operator is away"));
}

struct JobConsistency : PeerTest {
  JobConsistency() : PeerTest("job-consistency") {
    host.nvidia_gpu("03:00.0");
    host.module("nvidia", "570.86.15");
    host.roce_port("mlx5_0", "net1");
    self.profile = other.profile = profile({{"NCCL_ALGO", "Ring"}});
  }

  std::map<std::string, std::string> profile(Settings settings) const {
    const Inputs inputs = read(std::move(settings));
    return profile_of(inputs.node, inputs.pod);
  }
};

TEST_F(JobConsistency, EachDifferenceWarnsAndNamesThePod) {
  host.module("nvidia", "550.54.15");
  host.write("/sys/class/net/net1/mtu", "1500");
  host.write_pci("03:00.0", "device", "0x20b2");
  other.profile = profile({{"NCCL_ALGO", "Ring"}});
  EXPECT_THAT(compared(), Is(kWarn, "The GPU driver is 570.86.15 here, but 550.54.15 in pod job-0."));
  EXPECT_THAT(compared(), Is(kWarn, "RoCE MTU is 9000 here, but 1500"));
  EXPECT_THAT(compared(), Is(kWarn, "10de:20b2"));
  EXPECT_THAT(compared().confirms, ElementsAre("mtu-mismatch"));
}

TEST_F(JobConsistency, SettingsMustAgreeButForThoseOfOneNode) {
  other.profile =
      profile({{"NCCL_ALGO", "Ring"}, {"NCCL_DEBUG", "INFO"}, {"NCCL_IB_HCA", "mlx5"}, {"NCCL_HOSTID", "a"}});
  EXPECT_THAT(compared(), Is(kPass, ""));
  other.profile = profile({});
  EXPECT_THAT(compared(), Is(kWarn, "NCCL_ALGO is Ring here, but unset"));
}

TEST_F(JobConsistency, ALauncherOrAPodThatHasNotReportedDiffersInNothing) {
  other.profile = {{"MTU", "1500"}};
  EXPECT_THAT(compared(), Is(kPass, ""));
  other.profile.clear();
  EXPECT_THAT(compared(), Is(kSkip, ""));
}

struct Environment : CheckTest {
  Environment() : CheckTest("environment") {
    host.nvidia_gpu("03:00.0");
    host.card("04:00.0", "");
    host.port("mlx5_0", "4: ACTIVE", "04:00.0");
    for (const std::string name : {"lo", "eth0"}) host.write("/sys/class/net/" + name + "/mtu", "1500");
  }
};

TEST_F(Environment, ASocketInterfaceThatMatchesNothingIsTheJobsFault) {
  for (const char* value : {"eth", "=eth0", "bond0,eth0", "^docker,lo", "x"})
    EXPECT_THAT(check({{"NCCL_SOCKET_IFNAME", value}}), Is(kPass, "")) << value;
  for (const char* value : {"bond0", "=eth", "^eth,lo"})
    EXPECT_THAT(check({{"NCCL_SOCKET_IFNAME", value}}), Is(kFail, "NCCL_SOCKET_IFNAME=eth0")) << value;
  Inputs inputs = read({{"NCCL_SOCKET_IFNAME", "eth0"}});
  inputs.pod.interfaces.front().usable = false;
  EXPECT_EQ(judged(inputs).fault, Fault::job);
  EXPECT_THAT(judged(inputs), Is(kFail, "only lo"));
  inputs.pod.settings[kSpansNodesSetting] = "0";
  EXPECT_THAT(judged(inputs), Is(kWarn, "")) << "one GPU and no peer";
  inputs.pod.settings.erase(kSpansNodesSetting);
  inputs.pod.captured = false;
  inputs.pod.gpus.clear();
  EXPECT_THAT(judged(inputs), Is(kWarn, "")) << "a launcher";
}

TEST_F(Environment, AnHcaThatMatchesNothingWarns) {
  EXPECT_THAT(check({{"NCCL_IB_HCA", "mlx5"}}), Is(kPass, ""));
  EXPECT_THAT(check({{"NCCL_IB_HCA", "=mlx5"}}), Is(kWarn, "matches no RDMA port"));
}

TEST_F(Environment, OnlyANearMissCountsAsMisspelt) {
  EXPECT_THAT(check({{"NCCL_SOCKET_IFNAMES", "eth0"}}), Is(kWarn, "Rename it to NCCL_SOCKET_IFNAME."));
  EXPECT_THAT(check({{"NCCL_DEUBG", "INFO"}}), Is(kWarn, "Rename it to NCCL_DEBUG."));
  EXPECT_THAT(check({{"NCCL_IB_DISABLED", "1"}}), Is(kWarn, "NCCL_IB_DISABLE."));
  for (const char* name : {"NCCL_NET_GDR_LEVEL", "NCCL_FASTRAK_NUM_FLOWS", "NCCL_VERSION", "NCCL_IB_SL", "NCCL_PORT",
                           "NCCL_ASYNC_ERROR_HANDLING"}) {
    EXPECT_THAT(check({{name, "1"}}), Is(kPass, "")) << name;
  }
}

TEST_F(Environment, LowLimitsWarnWhereTheyMatter) {
  Inputs inputs = read();
  inputs.pod.memlock_bytes = 8 << 20;
  inputs.pod.shm_bytes = 64 << 20;
  EXPECT_THAT(judged(inputs), Is(kWarn, "memlock limit is 8 MiB"));
  EXPECT_THAT(judged(inputs), Is(kWarn, "/dev/shm has 64 MiB free"));
  thresholds = {{"min_memlock_mib", 8}, {"min_shm_mib", 64}};
  EXPECT_THAT(judged(inputs), Is(kPass, ""));
  inputs.pod.shm_writable = false;
  EXPECT_THAT(judged(inputs).confirms, ElementsAre("shm-permissions"));
  thresholds.clear();
  inputs.pod.gpus.clear();
  inputs.pod.rdma_devices.clear();
  EXPECT_THAT(judged(inputs), Is(kPass, ""));
}

TEST_F(Environment, ATranslatingIommuWarnsOnBareMetal) {
  host.write_pci("03:00.0", "iommu_group/type", "identity");
  EXPECT_THAT(check().rules_out, Contains("iommu-enabled"));
  host.write_pci("03:00.0", "iommu_group/type", "DMA-FQ");
  EXPECT_THAT(check(), Is(kWarn, "iommu=pt"));
  host.write("/proc/cpuinfo", "processor\t: 0\nFeatures\t: fp asimd");
  EXPECT_THAT(check(), Is(kPass, "")) << "Grace";
  host.remove("/proc/cpuinfo");
  host.write("/sys/class/dmi/id/sys_vendor", "QEMU");
  EXPECT_THAT(check(), Is(kPass, ""));
}

TEST_F(Environment, EfaNeedsItsDeviceAndItsPlugin) {
  host.bind("04:00.0", "efa");
  EXPECT_THAT(check({{"FI_PROVIDER", "efa"}}), Is(kPass, ""));
  EXPECT_THAT(check({{"FI_PROVIDER", "tcp"}}), Is(kWarn, "FI_PROVIDER=tcp keeps NCCL off"));
  EXPECT_THAT(check({{"NCCL_NET", "IB"}}), Is(kWarn, "NCCL_NET=IB"));
  host.withhold("mlx5_0");
  EXPECT_THAT(check({{"FI_PROVIDER", "efa"}}), Is(kWarn, "vpc.amazonaws.com/efa"));
}

}  // namespace
}  // namespace whichrank::checks
