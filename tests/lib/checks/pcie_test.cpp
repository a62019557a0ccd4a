#include <filesystem>

#include "tests/lib/checks/check_test.h"

namespace whichrank::checks {
namespace {

struct Acs : CheckTest {
  Acs() : CheckTest("acs") {}

  void gpu_and_card(int gpu_port_acs, int card_port_acs, int root_port_acs = 0, bool ats = false) {
    host.one_switch(gpu_port_acs, card_port_acs, root_port_acs);
    host.nvidia_gpu("03:00.0", "02:00.0");
    host.card("04:00.0", "02:01.0", ats);
    host.port("mlx5_0", "4: ACTIVE", "04:00.0");
  }

  void two_gpus(bool amd = false) {
    host.one_switch(0x1D, 0x1D);
    const auto add_gpu = amd ? &FakeHost::amd_gpu : &FakeHost::nvidia_gpu;
    (host.*add_gpu)("03:00.0", "02:00.0");
    (host.*add_gpu)("04:00.0", "02:01.0");
  }
};

TEST_F(Acs, EachRedirectingBitFailsAndNoOtherDoes) {
  for (const int bit : {0x01, 0x02, 0x04, 0x08, 0x10, 0x20, 0x40}) {
    gpu_and_card(0, bit);
    EXPECT_THAT(check(),
                (bit & 0x2C) != 0 ? Is(kFail, "setpci -s 0000:02:01.0 ECAP_ACS+0x6.w=0000") : Is(kPass, "1 pair"))
        << bit;
  }
}

TEST_F(Acs, NamesThePairAndEveryBridgeAtFault) {
  gpu_and_card(0x1D, 0x1D);
  EXPECT_THAT(check(), Is(kFail, "between GPU 0000:03:00.0 and mlx5_0:1"));
  EXPECT_THAT(check().next, HasSubstr("for b in 0000:02:00.0 0000:02:01.0; do"));
  EXPECT_THAT(check().confirms, ElementsAre("acs-enabled"));
}

TEST_F(Acs, APathOfAGpuThatMayBeAnotherPodsOnlyWarns) {
  gpu_and_card(0x1D, 0x1D);
  probes.steps = {{.task = Task::start, .figures = {{"withheld", 0}}}};
  EXPECT_THAT(check(), Is(kFail, ""));
  probes.steps = {{.task = Task::start, .figures = {{"withheld", 2}}}};
  EXPECT_THAT(check(), Is(kWarn, "may be other pods' GPUs"));
}

TEST_F(Acs, APortAboveTheCommonSwitchIsListedButHarmless) {
  gpu_and_card(0, 0x01, 0x1D);
  EXPECT_THAT(check(), Is(kPass, ""));
  EXPECT_EQ(dump_json(check().details["acs_control"]),
            R"({"0000:00:01.0":"001d","0000:02:00.0":"0000","0000:02:01.0":"0001"})");
  EXPECT_THAT(check().rules_out, ElementsAre("acs-enabled"));
}

TEST_F(Acs, InNestedSwitchesOnlyThePortsBelowTheNearestCount) {
  host.one_switch(0x1D, 0x1D);
  host.bridge("03:00.0", "02:00.0");
  host.bridge("04:00.0", "03:00.0", 0);
  host.bridge("04:01.0", "03:00.0", 0);
  host.nvidia_gpu("05:00.0", "04:00.0");
  host.card("06:00.0", "04:01.0");
  host.port("mlx5_0", "4: ACTIVE", "06:00.0");
  EXPECT_THAT(check(), Is(kPass, ""));
  EXPECT_THAT(check().rules_out, IsEmpty());
  host.nvidia_gpu("07:00.0", "02:01.0");
  EXPECT_THAT(check(), Is(kFail, "GPU 0000:07:00.0 and mlx5_0:1"));
}

TEST_F(Acs, DevicesUnderDifferentRootPortsShareNoSwitch) {
  host.bridge("00:01.0", "", 0x1D);
  host.bridge("00:02.0", "", 0x1D);
  host.nvidia_gpu("01:00.0", "00:01.0");
  host.nvidia_gpu("02:00.0", "00:02.0");
  EXPECT_THAT(check(), Is(kPass, "sends nothing"));
}

TEST_F(Acs, APathThatTheJobWouldNotUseIsHarmless) {
  gpu_and_card(0x1D, 0x1D);
  EXPECT_THAT(check({{"NCCL_IB_DISABLE", "1"}}), Is(kPass, ""));
  EXPECT_THAT(check({{"NCCL_IB_HCA", "^mlx5_0"}}), Is(kPass, ""));
  EXPECT_THAT(check({{"NCCL_NET_GDR_LEVEL", "LOC"}}), Is(kPass, ""));
  EXPECT_THAT(check({{"NCCL_NET", "Socket"}}), Is(kPass, ""));
  EXPECT_THAT(check({{kSpansNodesSetting, "0"}}), Is(kPass, ""));
  EXPECT_THAT(check({{"NCCL_P2P_DISABLE", "1"}}), Is(kFail, "")) << "that leaves GPUDirect RDMA on";
}

TEST_F(Acs, ACardsPathCountsOnlyWhereGpudirectIsAvailable) {
  gpu_and_card(0x1D, 0x1D);
  host.module("nvidia", "570.86.15", "OE");
  EXPECT_THAT(check(), Is(kFail, "")) << "the open module has dma-buf";
  host.module("nvidia", "570.86.15", "POE");
  EXPECT_THAT(check(), Is(kPass, ""));
  host.module("nvidia_peermem", "570.86.15");
  EXPECT_THAT(check(), Is(kFail, ""));
  host.write_pci("03:00.0", "device", "0x2684");
  EXPECT_THAT(check(), Is(kPass, "")) << "a GeForce card";
}

TEST_F(Acs, TwoGpusCountOnlyIfNcclWouldCopyBetweenThem) {
  two_gpus();
  probes.health = {{.address = "0000:03:00.0", .nvlink_known = true}};
  for (const char* level : {"LOC", "NVL", "0"}) EXPECT_THAT(check({{"NCCL_P2P_LEVEL", level}}), Is(kPass, "")) << level;
  for (const char* level : {"PIX", "SYS", "9", "?"})
    EXPECT_THAT(check({{"NCCL_P2P_LEVEL", level}}), Is(kFail, "")) << level;
  running_gpu("03:00.0");
  running_gpu("04:00.0");
  EXPECT_THAT(check(), Is(kPass, "")) << "they claim no access to each other";
}

TEST_F(Acs, TwoGpusFailOnlyIfKnownToLackNvlink) {
  two_gpus();
  EXPECT_THAT(check(), Is(kWarn, "NVLink or xGMI, which is not known"));
  probes.health = {{.address = "0000:03:00.0", .nvlink_known = true}};
  EXPECT_THAT(check(), Is(kFail, "GPU 0000:03:00.0 and GPU 0000:04:00.0"));
  probes.health[0].nvlink_peers = {"0000:04:00.0"};
  EXPECT_THAT(check(), Is(kPass, ""));
}

TEST_F(Acs, TwoAmdGpusFailOnlyIfKnownToLackXgmi) {
  two_gpus(true);
  EXPECT_THAT(check(), Is(kWarn, "not known"));
  for (const std::string hive : {"0", "77"}) {
    host.write("/sys/class/kfd/kfd/topology/nodes/1/properties", "location_id 768\ndomain 0\nhive_id " + hive);
    host.write("/sys/class/kfd/kfd/topology/nodes/2/properties", "location_id 1024\ndomain 0\nhive_id " + hive);
    EXPECT_THAT(check(), Is(hive == "0" ? kFail : kPass, ""));
  }
}

TEST_F(Acs, TranslatedTrafficGoesDirectOnlyWithAtsAndWithoutBlocking) {
  gpu_and_card(0x5D, 0x5D, 0, true);
  EXPECT_THAT(check(), Is(kPass, ""));
  gpu_and_card(0x5F, 0x5F, 0, true);
  EXPECT_THAT(check(), Is(kFail, ""));
  gpu_and_card(0x5D, 0x5D, 0, false);
  EXPECT_THAT(check(), Is(kFail, ""));
}

TEST_F(Acs, ATransferSettlesItsOwnPath) {
  two_gpus();
  running_gpu("03:00.0").peers = {1};
  running_gpu("04:00.0").peers = {0};
  probes.steps.push_back({.task = Task::peer_copy, .gpu = 1, .peer = 0});
  EXPECT_THAT(check(), Is(kPass, "verified transfers"));
  probes.health = {{.address = "0000:03:00.0", .nvlink_known = true}};
  EXPECT_THAT(check(), Is(kWarn, "that route is slower"));
  probes.steps.push_back({.task = Task::peer_copy, .gpu = 0, .peer = 1, .outcome = Outcome::wrong_data});
  EXPECT_THAT(check(), Is(kFail, ""));
}

TEST_F(Acs, OnlyAWriteFromGpuMemorySettlesACardsPath) {
  gpu_and_card(0x1D, 0x1D);
  running_gpu("03:00.0");
  probes.steps.push_back({.task = Task::rdma_host, .port = "mlx5_0:1"});
  probes.steps.push_back({.task = Task::rdma_peer_memory, .gpu = 0, .port = "mlx5_0:1", .outcome = Outcome::refused});
  EXPECT_THAT(check(), Is(kFail, ""));
  probes.steps.push_back({.task = Task::rdma_dma_buf, .gpu = 0, .port = "mlx5_0:1"});
  EXPECT_THAT(check(), Is(kWarn, "that route is slower"));
  probes.steps.back().outcome = Outcome::unsupported;
  EXPECT_THAT(check(), Is(kPass, "")) << "NCCL will go through host memory";
}

TEST_F(Acs, AVirtualMachineCannotTell) {
  gpu_and_card(0x1D, 0x1D);
  host.write("/proc/cpuinfo", "flags : fpu hypervisor lm");
  EXPECT_THAT(check(), Is(kUnknown, "virtual machine"));
  EXPECT_EQ(check().details["acs_control"]["0000:02:00.0"], "001d");
}

TEST_F(Acs, AShortReadOrAMissingTreeIsUnknown) {
  gpu_and_card(0, 0);
  std::filesystem::resize_file(host.root() + "/sys/bus/pci/devices/0000:02:01.0/config", 64);
  EXPECT_THAT(check(), Is(kUnknown, "CAP_SYS_ADMIN"));
  EXPECT_THAT(check().rules_out, IsEmpty());
  host.remove("/sys/bus");
  EXPECT_THAT(check(), Is(kUnknown, "sysfs"));
}

struct PcieLink : CheckTest {
  PcieLink() : CheckTest("pcie-link") {
    host.one_switch(0, 0);
    host.nvidia_gpu("03:00.0", "02:00.0");
    host.card("04:00.0", "02:01.0");
    host.port("mlx5_0", "4: ACTIVE", "04:00.0");
  }
};

TEST_F(PcieLink, ANarrowLinkWarnsUnlessTheSlotIsThatNarrow) {
  host.write_pci("03:00.0", "current_link_width", "8");
  EXPECT_THAT(check(), Is(kWarn, "GPU 0000:03:00.0 runs at x8 instead of x16"));
  thresholds["min_width_percent"] = 50;
  EXPECT_THAT(check(), Is(kPass, ""));
  thresholds.clear();
  host.write_pci("02:00.0", "max_link_width", "8");
  EXPECT_THAT(check(), Is(kPass, ""));
}

TEST_F(PcieLink, AGpusSpeedCountsOnlyUnderLoad) {
  host.write_pci("03:00.0", "current_link_speed", "2.5 GT/s PCIe");
  EXPECT_THAT(check(), Is(kPass, "idle"));
  running_gpu("03:00.0");
  probes.steps.push_back({.task = Task::link_load, .gpu = 0, .figures = {{"speed", 32}}});
  EXPECT_THAT(check(), Is(kPass, "width and speed"));
  probes.steps.back().figures["speed"] = 8;
  EXPECT_THAT(check(), Is(kWarn, "8 GT/s instead of 32"));
}

TEST_F(PcieLink, CardsAndSwitchUplinksCountToo) {
  host.write_pci("04:00.0", "current_link_speed", "16.0 GT/s PCIe");
  host.write_pci("01:00.0", "current_link_width", "4");
  EXPECT_THAT(check(), Is(kWarn, "mlx5_0 (0000:04:00.0) runs at 16 GT/s instead of 32"));
  EXPECT_THAT(check(), Is(kWarn, "switch 0000:01:00.0"));
}

TEST_F(PcieLink, WhatCannotBeSeenIsUnknown) {
  host.write_pci("03:00.0", "current_link_width", "");
  EXPECT_THAT(check(), Is(kUnknown, "could not be read"));
  host.write_pci("03:00.0", "current_link_width", "8");
  host.write("/sys/hypervisor/type", "xen");
  EXPECT_THAT(check(), Is(kUnknown, "virtual machine"));
}

}  // namespace
}  // namespace whichrank::checks
