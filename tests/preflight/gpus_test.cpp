// The whole program, probes included, against the fake driver's eight GPUs.

#include <fmt/core.h>

#include <random>

#include "tests/preflight/run.h"
#include "tests/support/paths.h"

namespace whichrank::preflight {
namespace {

class Gpus : public testing::Test {
 protected:
  void SetUp() override {
    if (::access((driver_ + "/libcuda.so.1").c_str(), F_OK) != 0) GTEST_SKIP() << "this build lacks CUDA or NVML";
  }

  // Short deadlines only where a fault is meant to reach them, so that a slow machine fails nothing.
  Preflight with(const std::string& faults, const std::string& flags = "", const std::string& variables = "") const {
    const bool hangs = faults.find("hang") != std::string::npos || faults.find("export-stall") != std::string::npos;
    const bool starts_late = faults == "slow-start" || faults.starts_with("context-stall");
    const std::string config = std::string(hangs ? "hang_seconds: 1\n" : "") + (starts_late ? "start_seconds: 2" : "");
    return Preflight(flags, "LD_LIBRARY_PATH=" + driver_ + " FAKE_FAULTS=" + faults + " WHICHRANK_CONFIG='" + config +
                                "' " + variables);
  }

  // Blocked by that check alone.
  void expect_blocked(const Preflight& run, const std::string& id, const std::string& words) const {
    EXPECT_EQ(run.status, 91);
    EXPECT_THAT(run.said(id), Says("fail", words));
    for (const Finding& finding : run.report.checks)
      EXPECT_EQ(finding.blocks, finding.id == id) << run.said(finding.id);
  }

  void expect_go(const Preflight& run, const std::string& id, const std::string& status,
                 const std::string& words = "") const {
    EXPECT_EQ(run.status, 0) << run.out;
    EXPECT_THAT(run.said(id), Says(status, words));
  }

 private:
  std::string driver_ = test::build_path("tests/preflight/fake_driver");
};

TEST_F(Gpus, EightHealthyOnesPass) {
  const Preflight run = with("");
  expect_go(run, "gpu-ipc", "pass", "8 GPUs through cuMem and legacy handles");
  expect_go(run, "gpu-memory", "pass", "on 8 GPUs");
  expect_go(run, "gpu-compute", "pass",
            "32 of 32 SMs on 8 GPUs gave the known answers, tensor cores included: FP16, BF16, TF32, INT8 and FP8.");
  expect_go(run, "gpu-health", "pass", "8 GPUs");
  expect_go(run, "gpu-peer", "pass", "56 peer links");
  EXPECT_EQ(run.err, "a driver that talks\na driver that talks\n") << "two starts of the driver in all";
}

TEST_F(Gpus, NoneIsNoFault) { expect_go(with("", "", "FAKE_GPUS=0"), "gpu-ipc", "skip"); }

TEST_F(Gpus, AGpuThatThePodAskedForAndDidNotGetBlocks) {
  const auto asking_for_four = [&](const std::string& variables, const std::string& faults = "") {
    return with(faults, "--only gpu-allocation", "WHICHRANK_REQUESTED_GPUS=4 " + variables);
  };
  expect_go(asking_for_four("FAKE_GPUS=4"), "gpu-allocation", "pass");
  expect_blocked(asking_for_four("FAKE_GPUS=3"), "gpu-allocation", "asked for 4 GPUs and has 3");
  expect_blocked(asking_for_four("FAKE_GPUS=0"), "gpu-allocation", "has none");
  expect_go(asking_for_four("FAKE_GPUS=2 NVIDIA_VISIBLE_DEVICES=GPU-a,GPU-b,GPU-a"), "gpu-allocation", "pass");
  expect_go(asking_for_four("FAKE_GPUS=1"), "gpu-allocation", "warn", "time slices");
  expect_go(asking_for_four("FAKE_GPUS=1", "mig"), "gpu-allocation", "pass");
}

TEST_F(Gpus, OneThatGivesNoContextBlocksUnlessOthersMayHoldIt) {
  expect_blocked(with("taken:2", "--only gpu-memory"), "gpu-memory", "GPU 2 (0000:07:00.0) is unavailable");
  expect_go(with("taken:2,neighbour:2", "--only gpu-memory"), "gpu-memory", "unknown", "in use by others");
}

TEST_F(Gpus, QuickRunsNoDeepProbe) {
  const Preflight run = with("crash", "--level quick");
  expect_go(run, "gpu-ipc", "pass");
  EXPECT_EQ(run.report.checks.size(), 6);
}

TEST_F(Gpus, CorruptIpcDataBlocks) {
  expect_blocked(with("ipc-corrupt:5"), "gpu-ipc", "GPU 5 (0000:cb:00.0) gave wrong data");
}

TEST_F(Gpus, OneHungGpuIsNamedAndTheOthersAreStillTested) {
  const Preflight run = with("hang:6,stuck-bit:2");
  EXPECT_THAT(run.said("gpu-ipc"), Says("fail", "GPU 6 (0000:cc:00.0) hung"));
  EXPECT_THAT(
      run.said("gpu-memory"),
      Says("fail", "GPU 2 (0000:07:00.0) gave wrong data in the memory test: one wrong bit, bit 3 of byte 0x400010"));
  EXPECT_THAT(run.said("gpu-peer"), Says("unknown", "14 of 56"));
}

TEST_F(Gpus, AnExporterStuckInTheDriverBlocks) {
  expect_blocked(with("export-stall:1"), "gpu-ipc",
                 "GPU 1 (0000:04:00.0) cannot export a legacy IPC handle: the driver hung");
}

TEST_F(Gpus, OnlyTheKindOfHandleThatTheJobUsesBlocks) {
  const Preflight run = with("no-cumem-import:0");
  expect_blocked(run, "gpu-ipc", "set NCCL_CUMEM_ENABLE=0");
  EXPECT_THAT(run.said("gpu-ipc"), HasSubstr("whichrank.dev/environment"));
  expect_go(with("no-cumem-import:0", "", "WHICHRANK_DECLARED=NCCL_CUMEM_ENABLE=0"), "gpu-ipc", "warn", "other kind");
  expect_go(with("no-legacy-import:0"), "gpu-ipc", "warn", "other kind");
  expect_go(with("no-cumem-import:0", "", "FAKE_GPUS=1 WHICHRANK_SPANS_NODES=0"), "gpu-ipc", "warn", "one rank");
  expect_blocked(with("no-legacy-import:0", "", "NCCL_CUMEM_ENABLE=0"), "gpu-ipc", "legacy");
  expect_blocked(with("no-legacy-import:0,no-cumem"), "gpu-ipc", "legacy");
}

TEST_F(Gpus, ExclusiveModeMigMpsAndOtherTenantsNeverBlock) {
  const Preflight exclusive = with("exclusive");
  expect_go(exclusive, "gpu-ipc", "skip", "Exclusive");
  expect_go(exclusive, "gpu-memory", "pass");
  expect_go(with("exclusive,taken"), "gpu-memory", "unknown", "in use by others");
  expect_go(with("mig,no-peers,no-cumem-import,no-legacy-import"), "gpu-ipc", "unknown", "MIG");
  expect_go(with("full"), "gpu-ipc", "unknown", "in use by others");
  expect_go(with("mps,hang"), "gpu-ipc", "warn", "shared with other processes");
  expect_go(with("neighbour:3,hang:3", "--level quick"), "gpu-ipc", "warn", "GPU 3");
}

TEST_F(Gpus, SharedOrUnifiedMemoryGetsOnlyASmallTest) {
  const auto bytes = [&](const std::string& faults) {
    return with(faults, "--only gpu-memory", "FAKE_GPUS=1")["gpu-memory"].details["steps"][0]["bytes"].get<double>();
  };
  EXPECT_GE(bytes(""), 14 << 20);
  for (const char* faults : {"neighbour", "mps", "unified"}) EXPECT_LE(bytes(faults), 2 << 20) << faults;
}

TEST_F(Gpus, AProcessThatComesAtAnyPointOfTheMemoryTestGetsTheMemoryBack) {
  constexpr int kLaunches = 16;  // four passes over four pieces
  for (const char* faults : {"", "no-cumem"}) {
    for (int arrival = 1; arrival <= kLaunches + 1; ++arrival) {
      const Preflight run = with(faults, "--only gpu-memory", fmt::format("FAKE_GPUS=1 FAKE_ARRIVAL={}", arrival));
      expect_go(run, "gpu-memory", "pass", arrival <= kLaunches ? "only a small test" : "Verified 16 MiB on 1 GPU.");
      EXPECT_THAT(run.err, Not(HasSubstr("newcomer"))) << arrival;
    }
  }
  expect_blocked(with("stuck-bit", "--only gpu-memory", "FAKE_GPUS=1 FAKE_ARRIVAL=16"), "gpu-memory", "one wrong bit");
}

TEST_F(Gpus, AProcessThatCameWhileWeStartedIsNoticedWhetherOrNotNvmlListsIt) {
  const auto memory = [&](const std::string& faults) { return with(faults, "", "FAKE_GPUS=1").said("gpu-memory"); };
  EXPECT_THAT(memory("hidden"), Says("pass", "Verified 14 MiB on 1 GPU."));
  EXPECT_THAT(memory("latecomer"), Says("pass", "only a small test"));
  EXPECT_THAT(memory("latecomer,hidden"), Says("pass", "only a small test"));
}

TEST_F(Gpus, OneThatOthersHaveNearlyFilledIsNotOpened) {
  const Preflight run = with("neighbour:1,crowded:1,keep-off:1", "", "FAKE_GPUS=2");
  expect_go(run, "gpu-ipc", "unknown", "GPU 1 (0000:04:00.0) is in use by others");
  EXPECT_THAT(run.err, Not(HasSubstr("forbidden")));
  EXPECT_THAT(with("neighbour:1,keep-off:1", "", "FAKE_GPUS=2").err, HasSubstr("forbidden"));
}

TEST_F(Gpus, APodThatCanOpenMoreThanItAskedForTouchesAndAnswersForOnlyItsOwn) {
  const auto uuid = [](int gpu) {
    return fmt::format("GPU-{0}{0}{0}{0}-{0}{0}-{0}{0}-{0}{0}-{0}{0}{0}{0}{0}{0}", fmt::format("a{}", gpu));
  };
  for (unsigned seed = 0; seed < 6; ++seed) {
    std::mt19937 random(seed);
    std::array gpus = {0, 1, 2, 3, 4, 5, 6, 7};
    std::ranges::shuffle(gpus, random);
    const std::string pod =
        fmt::format("WHICHRANK_REQUESTED_GPUS=2 NVIDIA_VISIBLE_DEVICES={},{}", uuid(gpus[0]), uuid(gpus[1]));
    std::string faults = fmt::format("ecc-count:{}", gpus[2]);
    for (std::size_t i = 2; i < gpus.size(); ++i) faults += fmt::format(",keep-off:{}", gpus.at(i));
    const Preflight run = with(faults, "", pod);
    expect_go(run, "gpu-peer", "pass", "2 peer links");
    expect_go(run, "gpu-allocation", "pass");
    expect_go(run, "gpu-health", "warn", "It may be another pod's GPU.");
    EXPECT_THAT(run.err, Not(HasSubstr("forbidden")));
    expect_blocked(with(fmt::format("ecc-count:{}", gpus[1]), "--only gpu-health", pod), "gpu-health", "ECC");
  }
  const Preflight unnamed = with("keep-off", "", "WHICHRANK_REQUESTED_GPUS=2");
  expect_go(unnamed, "gpu-memory", "unknown", "can open more than it asked for");
  EXPECT_THAT(unnamed.err, Not(HasSubstr("forbidden")));
  expect_go(with("", "--only gpu-memory", "WHICHRANK_REQUESTED_GPUS=8"), "gpu-memory", "pass", "8 GPUs");
}

TEST_F(Gpus, OurOwnTroubleIsUnknown) {
  expect_go(with("slow-start"), "gpu-ipc", "unknown", "had not started after 2 s");
  expect_go(with("context-stall:4"), "gpu-ipc", "unknown", "GPU 4");
  expect_go(with("context-stall:4,export-stall:1"), "gpu-ipc", "warn", "GPU 1");
  expect_go(with("too-new"), "gpu-compute", "unknown", "cuModuleLoadData");
  expect_go(with("crash", "", "FAKE_GPUS=1"), "gpu-memory", "unknown", "signal 11");
  expect_go(with("no-nvml"), "gpu-health", "unknown", "NVML");
}

TEST_F(Gpus, ADriverThatRefusesToStartIsBlamedByTheRightCheck) {
  expect_blocked(with("mismatch"), "driver", "does not work with");
  expect_blocked(with("no-fabric"), "gpu-health", "nvidia-fabricmanager");
  expect_blocked(with("no-start"), "gpu-health", "CUDA cannot start");
}

TEST_F(Gpus, MemoryThatErrsOrHangsBlocks) {
  expect_blocked(with("ecc:7"), "gpu-memory", "GPU 7 (0000:cd:00.0) had a hardware error");
  expect_blocked(with("memory-hang:0"), "gpu-memory", "GPU 0 (0000:03:00.0) hung");
}

TEST_F(Gpus, AWrongAnswerBlocksAndSlownessWarns) {
  expect_blocked(with("unit-wrong:4"), "gpu-compute",
                 "GPU 4 (0000:ca:00.0) gave wrong data in the compute test: wrong FP16 tensor results from SM 2.");
  expect_blocked(with("all-units-wrong:4"), "gpu-compute", "GPU 4");
  expect_go(with("all-units-wrong"), "gpu-compute", "warn", "the test itself may be at fault");
  expect_blocked(with("all-units-wrong,unit-wrong", "--only gpu-compute", "FAKE_GPUS=1"), "gpu-compute", "FP16");
  expect_go(with("slow:2"), "gpu-compute", "warn", "GPU 2 (0000:07:00.0) computes at 33% of the speed of its siblings");
  expect_go(with("slow:2,neighbour:2"), "gpu-compute", "pass");
}

TEST_F(Gpus, TheWrongFormatIsNamedAndOneThatAGpuLacksIsNotCalledPassed) {
  int circuit = 4;
  for (const std::string format : {"FP16", "BF16", "TF32", "INT8", "FP8"}) {
    expect_blocked(with("unit-wrong", "--only gpu-compute", fmt::format("FAKE_GPUS=1 FAKE_CIRCUIT={}", circuit++)),
                   "gpu-compute", "wrong " + format + " tensor results from SM 2.");
  }
  expect_go(with("no-fp8:1", "--only gpu-compute"), "gpu-compute", "pass", "TF32 and INT8. Not tested: FP8.");
}

TEST_F(Gpus, AFabricThatBreaksTrafficBlocksAndOneThatSlowsItWarns) {
  const auto fabric = [&](int mask, int summary, const std::string& variables = "") {
    return with("", "--only gpu-health",
                fmt::format("FAKE_FABRIC_MASK={} FAKE_FABRIC_SUMMARY={} {}", mask, summary, variables));
  };
  for (const std::string driver : {"FAKE_DRIVER=580", "FAKE_DRIVER=570"}) {
    expect_go(fabric(0x1AA, 1, driver), "gpu-health", "pass");
    expect_go(fabric(0, 0, driver), "gpu-health", "pass");
    expect_blocked(fabric(0x19A, 2, driver), "gpu-health", "GPU 1 (0000:04:00.0) reports an unhealthy route.");
    expect_blocked(fabric(0x5AA, 2, driver), "gpu-health", "a wrong configuration (too few NVLinks)");
    expect_go(fabric(0x4AA, 2, driver), "gpu-health", "warn", "no NVLink partition");
    expect_go(fabric(0x1A9, 3, driver), "gpu-health", "warn", "degraded bandwidth");
    expect_go(fabric(0x1A6, 2, driver), "gpu-health", "warn", "a recovery in progress");
    expect_go(fabric(0x16A, 2, driver), "gpu-health", "warn", "a recovery in progress");
  }
  expect_blocked(fabric(0x1AA, 2), "gpu-health", "reports that it is unhealthy");
  expect_go(fabric(0x1AA, 3), "gpu-health", "warn", "limited capacity");
  expect_go(fabric(0x19A, 1), "gpu-health", "warn", "an unhealthy route");
  expect_go(fabric(0x19A, 2, "NCCL_P2P_DISABLE=1"), "gpu-health", "warn", "an unhealthy route");
  expect_go(with("", "--only gpu-health", "FAKE_DRIVER=535"), "gpu-health", "pass");
  expect_blocked(with("fabric-error:1", "--only gpu-health", "FAKE_DRIVER=535"), "gpu-health", "could not join");
}

TEST_F(Gpus, WhatNoResetMendsBlocksAndWhatIsNotTheGpusFaultWarns) {
  const std::string health = "--only gpu-health";
  expect_blocked(with("unrepairable:3", health), "gpu-health", "GPU 3 (0000:08:00.0) has bad memory that cannot be");
  expect_blocked(with("sram:3", health), "gpu-health", "have the GPU replaced");
  expect_go(with("channel-repair:3", health), "gpu-health", "warn", "replace with a spare");
  expect_go(with("tpc-repair:3", health), "gpu-health", "warn", "replace with a spare");
  const Preflight imex = with("", health, "FAKE_RECOVERY=5");
  expect_go(imex, "gpu-health", "warn", "IMEX domain");
  EXPECT_THAT(imex["gpu-health"].confirms, testing::IsEmpty());
  expect_blocked(with("", health, "FAKE_RECOVERY=6"), "gpu-health", "nvidia-smi -r bus");
  expect_blocked(with("", health, "FAKE_RECOVERY=7"), "gpu-health", "and reboot it");
  expect_go(with("", health, "FAKE_RECOVERY=8"), "gpu-health", "warn", "needs recovery");
  expect_go(with("36-links", health), "gpu-health", "pass");
  expect_go(with("36-links,nvlink-down:1", health), "gpu-health", "warn", "35 NVLinks up, where a sibling has 36");
}

TEST_F(Gpus, DeadHardwareBlocksAndDoubtWarns) {
  const std::string health = "--only gpu-health";
  expect_blocked(with("ecc-count:1", health), "gpu-health", "GPU 1 (0000:04:00.0) has had 2 uncorrected ECC errors");
  expect_blocked(with("remap-failed:1", health), "gpu-health", "could not take out of use");
  expect_blocked(with("fabric-error:1", health), "gpu-health", "could not join");
  expect_blocked(with("lost:7", health), "gpu-health", "lost its GPU number 7");
  expect_blocked(with("lost:7,vague", health), "gpu-health", "lost its GPU number 7");
  expect_blocked(with("", health, "FAKE_RECOVERY=1"), "gpu-health",
                 "GPU 1 (0000:04:00.0) reports that it needs a reset");
  expect_go(with("remap-pending:1", health), "gpu-health", "warn", "nvidia-smi --gpu-reset -i 0000:04:00.0");
  expect_go(with("hot:1", health), "gpu-health", "warn", "slowed down by heat");
  expect_go(with("fabric-pending:1", health), "gpu-health", "warn", "not joined");
  expect_go(with("nvlink-down:1", health), "gpu-health", "warn", "11 NVLinks up, where a sibling has 12");
  expect_go(with("neighbour:1", health), "gpu-health", "warn", "Other processes hold 5.0 GiB of the memory of GPU 1");
}

TEST_F(Gpus, ALinkThatCorruptsLosesOrHangsBlocks) {
  for (const std::string fault : {"peer-corrupt", "peer-lost", "peer-hang"}) {
    const Preflight run = with(fault + ":1:6");
    expect_blocked(run, "gpu-peer", "in a copy to GPU 6 (0000:cc:00.0)");
    EXPECT_THAT(run["gpu-peer"].summary, StartsWith("GPU 1 (0000:04:00.0)"));
  }
  expect_go(with("peer-hang:1:6", "", "NCCL_P2P_DISABLE=1"), "gpu-peer", "skip");
}

TEST_F(Gpus, IslandsAreHealthyAndASlowLinkWarns) {
  expect_go(with("islands"), "gpu-peer", "pass",
            "24 peer links, the slowest at 200 GB/s. The GPUs form 2 islands: {0,1,2,3} and {4,5,6,7}.");
  expect_go(with("no-peers"), "gpu-peer", "pass", "No GPU claims");
  expect_go(with("peer-slow:3:0"), "gpu-peer", "warn", "at 20 GB/s, where like pairs reach 200");
}

TEST_F(Gpus, ABurnInRepeatsWithProgressAndEndsEarlyOnAFault) {
  const Preflight run = with("", "--level burn-in --duration 2", "FAKE_GPUS=2");
  expect_go(run, "gpu-memory", "pass");
  EXPECT_GT(run["gpu-memory"].details["steps"][0]["passes"].get<double>(), 1);
  EXPECT_THAT(run.err, HasSubstr("burn-in: 0 of 2 s, on 2 GPUs"));
  expect_blocked(with("unit-wrong:0", "--level burn-in --duration 9999", "FAKE_GPUS=2"), "gpu-compute", "SM 2");
}

}  // namespace
}  // namespace whichrank::preflight
