#include <gmock/gmock.h>
#include <sys/stat.h>

#include <filesystem>
#include <fstream>

#include "lib/host/node/capture.h"
#include "lib/host/node/node_facts.h"
#include "lib/host/node/pod_facts.h"
#include "tests/lib/host/fake_host/fake_host.h"
#include "tests/support/shell.h"

namespace whichrank::host {
namespace {

using test::FakeHost;
using testing::ElementsAre;
using testing::HasSubstr;

std::string config_of(const FakeHost& host, const std::string& address) {
  return host.root() + "/sys/bus/pci/devices/0000:" + address + "/config";
}

void populate(FakeHost& host) {
  host.one_switch(0x1D, 0x01);
  host.nvidia_gpu("03:00.0", "02:00.0");
  host.bind("03:00.0", "nvidia");
  host.card("04:00.0", "02:01.0", true);
  host.port("mlx5_0", "4: ACTIVE", "04:00.0");
  host.roce_port("mlx5_1", "eth1");
  host.module("nvidia", "570.86.15");
  host.write("/sys/class/infiniband/mlx5_0/ports/1/counters/link_downed", "3");
  host.write("/sys/class/infiniband/mlx5_0/ports/1/counters/symbol_error", "N/A (no PMA)");
  host.write("/var/lib/dkms/nvidia/570.86.15/source", "");
  host.link("/var/lib/dkms/nvidia/kernel-6.8.0-1-generic-aarch64", "/var/lib/dkms/nvidia/570.86.15/gone");
  host.write("/dev/kmsg", "4,7,5500000,-;NVRM: Xid (PCI:0000:03:00): 79, GPU has fallen off the bus.");
}

TEST(NodeFacts, HoldsTheTreeItsControlWordsAndItsPorts) {
  FakeHost host;
  populate(host);
  const NodeFacts facts = read_node_facts(host.root());
  EXPECT_THAT(facts.find_pci("0000:03:00.0")->bridges, ElementsAre("0000:00:01.0", "0000:01:00.0", "0000:02:00.0"));
  EXPECT_EQ(facts.find_pci("0000:03:00.0")->driver, "nvidia");
  EXPECT_EQ(facts.find_pci("0000:02:00.0")->acs_control, 0x1D);
  EXPECT_EQ(facts.find_pci("0000:01:00.0")->acs_control, -1);
  EXPECT_TRUE(facts.find_pci("0000:04:00.0")->ats_enabled);
  EXPECT_EQ(facts.rdma_ports.at(0).pci_address, "0000:04:00.0");
  EXPECT_THAT(facts.rdma_ports.at(0).counters, ElementsAre(testing::Pair("link_downed", 3)));
  EXPECT_EQ(facts.rdma_ports.at(1).gids.size(), 4);
  EXPECT_TRUE(facts.dkms.at(0).built);
  EXPECT_EQ(facts.uptime, 7200);
}

TEST(NodeFacts, SurvivesItsJsonAndAnyOther) {
  FakeHost host;
  populate(host);
  const Json json = to_json(read_node_facts(host.root()));
  EXPECT_EQ(to_json(node_facts_from_json(json)), json);
  EXPECT_EQ(node_facts_from_json(*parse_json(R"({"boot_id": "b", "from_a_later_release": 1})")).boot_id, "b");
  for (const char* text : {"null", "[1]", "7", R"({"pci": 3})", R"({"pci": [{"address": []}], "pci_read": true})"}) {
    EXPECT_FALSE(node_facts_from_json(*parse_json(text)).pci_read) << text;
  }
}

TEST(NodeFacts, OnlyAWholeConfigSpaceCountsAsRead) {
  FakeHost host;
  host.one_switch(0x1D, 0x1D);
  for (const int size : {4095, 256, 64, 0}) {
    std::filesystem::resize_file(config_of(host, "02:00.0"), size);
    EXPECT_FALSE(read_node_facts(host.root()).find_pci("0000:02:00.0")->config_read) << size;
  }
}

TEST(NodeFacts, ALoopOfCapabilitiesEnds) {
  FakeHost host;
  host.bridge("00:01.0", "", 0x1D);
  std::fstream(config_of(host, "00:01.0")).seekp(0x100).write("\x01\x00\x01\x10", 4);
  EXPECT_EQ(read_node_facts(host.root()).pci.at(0).acs_control, -1);
}

TEST(NodeFacts, AVirtualFunctionHasItsCardsLink) {
  FakeHost host;
  host.card("04:00.0", "");
  host.card("04:00.2", "");
  host.write_pci("04:00.2", "current_link_width", "0");
  host.link("/sys/devices/pci0000:00/0000:04:00.2/physfn", "/sys/devices/pci0000:00/0000:04:00.0");
  EXPECT_EQ(read_node_facts(host.root()).find_pci("0000:04:00.2")->link.width, 16);
}

TEST(NodeFacts, KeepsXidAndOomLinesWithoutEitherPushingOutTheOther) {
  const FakeHost host;
  std::string log =
      "3,1,1500000,-;Memory cgroup out of memory: Killed process 7 (py\x1b[31m)\n SUBSYSTEM=x\n6,2,9,-;eth0: up\n";
  for (int i = 0; i < 500; ++i) log += "4,3," + std::to_string(2000000 + i) + ",-;NVRM: Xid (PCI:0000:03:00): 13, x\n";
  host.write("/dev/kmsg", log + std::string(100000, 'x'));
  const NodeFacts facts = read_node_facts(host.root());
  ASSERT_EQ(facts.kernel_log.size(), 101);
  EXPECT_EQ(facts.kernel_log.front().seconds_since_boot, 1.5);
  EXPECT_EQ(facts.kernel_log.front().text, "Memory cgroup out of memory: Killed process 7 (py)");
}

TEST(NodeFacts, KnowsAVirtualMachineFromBareMetal) {
  const auto is_guest = [](const std::string& path, const std::string& content) {
    const FakeHost host;
    host.write("/sys/class/dmi/id/sys_vendor", path.ends_with("product_name") ? "Amazon EC2" : "Supermicro");
    host.write(path, content);
    return read_node_facts(host.root()).virtual_machine;
  };
  EXPECT_TRUE(is_guest("/proc/cpuinfo", "processor\t: 0\nflags\t\t: fpu hypervisor"));
  EXPECT_FALSE(is_guest("/proc/cpuinfo", "processor\t: 0\nflags\t\t: fpu vmx"));
  EXPECT_TRUE(is_guest("/sys/class/dmi/id/product_name", "g5g.xlarge"));
  EXPECT_FALSE(is_guest("/sys/class/dmi/id/product_name", "g5g.metal"));
}

TEST(NodeFacts, ReadsTheVersionOfEitherNvidiaModuleFromProc) {
  for (const char* line : {"NVRM version: NVIDIA UNIX x86_64 Kernel Module  535.104.05  Sat Aug 19",
                           "NVRM version: NVIDIA UNIX Open Kernel Module for aarch64  535.104.05  Release Build"}) {
    const FakeHost host;
    host.write("/proc/driver/nvidia/version", line);
    EXPECT_EQ(read_node_facts(host.root()).modules.at(0).version, "535.104.05");
  }
}

TEST(HostFs, LinksCannotLeaveTheRootOrHoldUs) {
  const test::Scratch scratch;
  scratch.write("secret", "outside");
  scratch.write("root/secret", "inside");
  std::filesystem::create_symlink("../../secret", scratch.path("root/up"));
  std::filesystem::create_symlink("/secret", scratch.path("root/absolute"));
  std::filesystem::create_symlink("loop/loop", scratch.path("root/loop"));
  ASSERT_EQ(::mkfifo(scratch.path("root/pipe").c_str(), 0600), 0);
  const HostFs tree(scratch.path("root"));
  EXPECT_EQ(tree.text("/up"), "inside");
  EXPECT_EQ(tree.text("/absolute"), "inside");
  EXPECT_FALSE(tree.exists("/loop/x"));
  EXPECT_EQ(tree.text("/pipe"), "");
}

TEST(Archive, UnpacksToATreeWithTheSameFactsAndNothingUnread) {
  FakeHost host;
  populate(host);
  host.bridge("05:00.0", "02:01.0");
  for (int depth = 6; depth < 10; ++depth)
    host.bridge("0" + std::to_string(depth) + ":00.0", "0" + std::to_string(depth - 1) + ":00.0", 0x1D);
  host.write("/etc/shadow", "secret");
  Recording recording;
  const NodeFacts original = read_node_facts(HostFs(host.root(), &recording));

  const test::Scratch scratch;
  ASSERT_TRUE(write_archive(scratch.path("host.tar.gz"), recording));
  const test::Outcome unpacked = test::shell("cd " + scratch.path() + " && tar xf host.tar.gz");
  ASSERT_EQ(unpacked.err, "");
  EXPECT_EQ(to_json(read_node_facts(scratch.path("host"))), to_json(original));
  EXPECT_FALSE(std::filesystem::exists(scratch.path("host/etc")));
  EXPECT_THAT(write_archive("/dev/full", recording).error().message, HasSubstr("No space left"));
}

TEST(Settings, DeclaredOnesWinAndOthersAreNeverRead) {
  ::setenv("NCCL_IB_HCA", "mlx5", 1);
  ::setenv("HF_TOKEN", "secret", 1);
  const Settings settings = read_settings("NCCL_IB_HCA==mlx5_0; NCCL_IB_DISABLE = 1\r\nAWS_KEY=x\nnonsense");
  ::unsetenv("NCCL_IB_HCA");
  EXPECT_EQ(settings.at("NCCL_IB_HCA"), "=mlx5_0");
  EXPECT_EQ(settings.at("NCCL_IB_DISABLE"), "1");
  EXPECT_FALSE(settings.contains("HF_TOKEN") || settings.contains("AWS_KEY"));
}

TEST(PodFacts, APodHasTheGpusWhoseDeviceNodesItWasGiven) {
  FakeHost host;
  for (const std::string bus : {"3", "4"}) {
    host.nvidia_gpu("0" + bus + ":00.0");
    host.write("/proc/driver/nvidia/gpus/0000:0" + bus + ":00.0/information",
               "Model: \t H100\nDevice Minor: \t " + bus);
  }
  host.write("/dev/nvidia4", "");
  const HostFs tree(host.root());
  EXPECT_THAT(read_pod_facts(tree, read_node_facts(tree), {}, false).gpus, ElementsAre("0000:04:00.0"));
  EXPECT_THAT(read_pod_facts(tree, read_node_facts(tree), {}, true).gpus, ElementsAre("0000:03:00.0", "0000:04:00.0"));
}

}  // namespace
}  // namespace whichrank::host
