// Which ports matter, on a server with a rail for each GPU and slower cards beside them.

#include <fmt/core.h>

#include "tests/lib/checks/check_test.h"

namespace whichrank::checks {
namespace {

constexpr const char* kActive = "4: ACTIVE";
constexpr const char* kDown = "1: DOWN";
constexpr int kGpus = 4;

class Server : public CheckTest {
 protected:
  // GPU N is at N3:00.0, with railN beside it. A dual-port Ethernet card, side0 and side1, is beside GPU 1.
  Server() : CheckTest("rdma-ports") {
    for (int n = 1; n <= kGpus; ++n) {
      host.bridge(fmt::format("00:0{}.0", n), "", 0);
      host.bridge(fmt::format("{}1:00.0", n), fmt::format("00:0{}.0", n));
      for (int slot = 0; slot < 3; ++slot)
        host.bridge(fmt::format("{}2:0{}.0", n, slot), fmt::format("{}1:00.0", n), 0);
      host.nvidia_gpu(fmt::format("{}3:00.0", n), fmt::format("{}2:00.0", n));
      host.card(fmt::format("{}4:00.0", n), fmt::format("{}2:01.0", n));
      rail(n, kActive);
    }
    for (int function = 0; function < 2; ++function) {
      const std::string address = fmt::format("15:00.{}", function);
      host.card(address, "12:02.0");
      host.write_pci(address, "max_link_speed", "16.0 GT/s PCIe");
      host.roce_port(fmt::format("side{}", function), "eth1", false);
      side(function, function == 0 ? kActive : kDown);
    }
  }

  void set_port(const std::string& device, const std::string& card, const std::string& state, int rate,
                int number = 1) {
    host.port(device, state, card, number);
    host.write(fmt::format("/sys/class/infiniband/{}/ports/{}/rate", device, number),
               fmt::format("{} Gb/sec (4X)", state == kDown ? 40 : rate));
  }

  void rail(int n, const std::string& state, int rate = 400) {
    set_port(fmt::format("rail{}", n), fmt::format("{}4:00.0", n), state, rate);
  }

  void side(int function, const std::string& state) {
    set_port(fmt::format("side{}", function), fmt::format("15:00.{}", function), state, 100);
    host.write(fmt::format("/sys/class/infiniband/side{}/ports/1/link_layer", function), "Ethernet");
  }
};

TEST_F(Server, SparePortsAreSilentAndADeadRailIsNot) {
  EXPECT_THAT(check(), Is(kPass, ""));
  side(0, kDown);
  EXPECT_THAT(check(), Is(kPass, ""));
  rail(1, kDown);
  EXPECT_THAT(check(), Is(kWarn, "without 1 of its 4 best RDMA ports: rail1:1 is DOWN"));
  side(0, kActive);
  EXPECT_THAT(check(), Is(kWarn, "rail1:1 is DOWN")) << "the slower card is no substitute";
}

TEST_F(Server, AllRailsDownAreNoSpareKindOfCard) {
  for (int n = 1; n <= kGpus; ++n) rail(n, "2: INIT");
  EXPECT_THAT(check(), Is(kWarn, "without 4 of its 4"));
}

TEST_F(Server, ARailSlowerThanItsSiblingsWarns) {
  rail(3, kActive, 200);
  EXPECT_THAT(check(), Is(kWarn, "rail3:1 runs at 200 Gb/s, where like ports run at 400"));
  thresholds["min_rate_percent"] = 50;
  EXPECT_THAT(check(), Is(kPass, ""));
}

TEST_F(Server, ASparePortNeedsNoGid) {
  EXPECT_THAT(check({{"NCCL_IB_GID_INDEX", "3"}}), Is(kPass, ""));
  EXPECT_THAT(check({{"NCCL_IB_GID_INDEX", "3"}, {"NCCL_IB_HCA", "side"}}), Is(kFail, "side0:1 has no GID"));
}

TEST_F(Server, OfThePortsThatAPluginHandsOverOnlyADeadRailBlocks) {
  for (const char* device : {"side0", "side1"}) host.withhold(device);
  EXPECT_THAT(check(), Is(kPass, ""));
  rail(2, kDown);
  EXPECT_THAT(check(), Is(kFail, "rail2:1 is DOWN (Polling), and it was allocated"));
  rail(4, kDown);
  EXPECT_THAT(check(), Is(kWarn, "")) << "a site that cables every second rail";

  for (int n = 1; n <= kGpus; ++n) host.withhold(fmt::format("rail{}", n));
  side(0, kActive);
  side(1, kDown);
  EXPECT_THAT(check(), Not(Is(kFail, "")));
}

TEST_F(Server, ARailOfAnotherPodsGpuIsNotThisJobsConcern) {
  rail(2, kDown);
  Inputs inputs = read({{"NCCL_IB_HCA", "rail1,rail2,rail3,rail4"}});
  inputs.pod.gpus = {"0000:13:00.0"};
  EXPECT_THAT(judged(inputs), Is(kPass, ""));
  inputs.pod.gpus = {"0000:23:00.0"};
  EXPECT_THAT(judged(inputs), Is(kFail, "rail2:1"));
}

TEST_F(Server, OfSeveralPlanesOnlyThoseThatSiblingsUseCount) {
  const auto plane = [&](int n, int number, const char* state) {
    set_port(fmt::format("rail{}", n), fmt::format("{}4:00.0", n), state, 400, number);
  };
  for (int n = 1; n <= kGpus; ++n) {
    plane(n, 2, kDown);
    plane(n, 3, kActive);
  }
  EXPECT_THAT(check(), Is(kPass, ""));
  plane(2, 3, kDown);
  EXPECT_THAT(check(), Is(kWarn, "ports: rail2:3 is DOWN"));
  plane(2, 1, kDown);
  EXPECT_THAT(check(), Is(kWarn, "without 2 of its 8"));
}

TEST_F(Server, ManagementDevicesAreNeitherAnAllocationNorAWayOut) {
  host.port("smi0", kActive, "14:00.0");
  host.remove("/sys/class/infiniband_verbs/uverbs6");
  rail(2, kDown);
  EXPECT_THAT(check(), Is(kWarn, "rail2:1"));

  host.port("bridge0");
  host.write("/sys/class/infiniband/bridge0/board_id", "MT_0000001121");
  for (int n = 1; n <= kGpus; ++n) rail(n, kDown);
  side(0, kDown);
  EXPECT_THAT(check({{kRdmaSetting, "1"}}), Is(kFail, "No RDMA port is active"));
  EXPECT_THAT(check({{kSpansNodesSetting, "1"}}), Is(kWarn, "sockets")) << "none was ever cabled";
}

TEST_F(Server, AcsAboveASpareCardIsHarmless) {
  host.bridge("12:02.0", "11:00.0", 0x1D);
  EXPECT_THAT(judge(*find_check("acs"), read()), Is(kPass, "4 pairs"));
  EXPECT_THAT(judge(*find_check("acs"), read({{"NCCL_IB_HCA", "side"}})), Is(kFail, "side0:1"));
}

}  // namespace
}  // namespace whichrank::checks
