#include <fmt/core.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "agent/node_monitor.h"
#include "lib/checks/node.h"

namespace whichrank::agent {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr int kGpusOfNode = 8;

// A node whose agent's reports go through JSON to the operator's rules.
class SharedNode {
 public:
  SharedNode() {
    for (int gpu = 0; gpu < kGpusOfNode; ++gpu)
      facts_.pci.push_back({.address = address(gpu), .vendor = kNvidiaVendor, .class_code = 0x030200});
    report();
  }

  static std::string address(int gpu) { return fmt::format("0000:1{}:00.0", gpu); }

  // Returns the pid of its process.
  int start(const std::string& uid, int requested, const std::vector<int>& open, bool is_privileged = false) {
    GpuUser& user = users_.emplace_back(GpuUser{.pid = ++last_pid_, .pod_uid = uid, .is_privileged = is_privileged});
    for (const int gpu : open) user.gpus.insert(address(gpu));
    requested_[uid] = requested;
    owners_.observe(users_, now_ += 5s);
    return user.pid;
  }

  void end(const std::string& uid) {
    std::erase_if(users_, [&](const GpuUser& user) { return user.pod_uid == uid; });
  }

  void log(const std::string& text) { facts_.kernel_log.push_back({++facts_.uptime, text}); }
  void xid(int gpu, int number, int pid = 0, const std::string& instance = "") {
    log(fmt::format("NVRM: Xid (PCI:0000:1{}:00{}): {}, pid={}, name=python, text", gpu, instance, number,
                    pid > 0 ? std::to_string(pid) : "'<unknown>'"));
  }

  void report() {
    owners_.observe(users_, now_ += 5s);
    report_ = protocol::node_report_from_json(to_json(node_report(facts_, checks::judge_node(facts_), owners_)));
  }

  std::vector<std::string> lines_of(const std::string& uid) const {
    std::vector<std::string> texts;
    for (const auto& line : jobs::kernel_lines_of(pod(uid), report_.kernel_log)) texts.push_back(line.text);
    return texts;
  }

  bool confirms_a_fault_for(const std::string& uid) const {
    const Finding& health = *std::ranges::find(report_.findings, "gpu-health", &Finding::id);
    return !health.confirms.empty() && jobs::is_about(health, pod(uid));
  }

 private:
  jobs::Pod pod(const std::string& uid) const { return {.uid = uid, .gpus = static_cast<double>(requested_.at(uid))}; }

  NodeFacts facts_{.uptime = 1000, .pci_read = true, .kernel_log_read = true};
  GpuOwners owners_;
  std::vector<GpuUser> users_;
  std::map<std::string, int> requested_;
  protocol::NodeReport report_;
  SteadyTime now_{100s};
  int last_pid_ = 100;
};

const std::vector<int> all_gpus = {0, 1, 2, 3, 4, 5, 6, 7};

// Pods have GPUs of their own, share time slices, or are privileged. The one that is hit has died before the report.
TEST(GpuOwners, AnXidReachesThePodsThatItHarmsAndNoOther) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::mt19937 random(seed);
    SharedNode node;
    node.start("exporter", 0, all_gpus, true);
    struct Tenant {
      std::string uid;
      int gpu = 0;
      bool is_privileged = false;
      int pid = 0;
    };
    std::vector<Tenant> tenants(2 + random() % 6);
    for (std::size_t i = 0; i < tenants.size(); ++i) {
      Tenant& tenant = tenants[i] = {fmt::format("pod{}", i), static_cast<int>(random() % 4), random() % 4 == 0};
      tenant.pid =
          node.start(tenant.uid, 1, tenant.is_privileged ? all_gpus : std::vector{tenant.gpu}, tenant.is_privileged);
    }
    if (random() % 2 == 0) node.report();

    const Tenant& hit = tenants[random() % tenants.size()];
    const bool is_fatal = random() % 2 == 0;
    const bool names_pid = !is_fatal || random() % 2 == 0;
    const int number = (is_fatal ? std::array{48, 79, 95, 119} : std::array{13, 31, 94, 109}).at(random() % 4);
    node.xid(hit.gpu, number, names_pid ? hit.pid : 0);
    node.end(hit.uid);
    for (int reports = 0; reports < 3; ++reports) {
      node.report();
      for (const Tenant& tenant : tenants) {
        const bool lost_its_gpu = is_fatal && !tenant.is_privileged && tenant.gpu == hit.gpu;
        const bool is_harmed = lost_its_gpu || (names_pid && &tenant == &hit);
        ASSERT_THAT(node.lines_of(tenant.uid), SizeIs(is_harmed ? 1 : 0)) << "seed " << seed << ", " << tenant.uid;
        ASSERT_EQ(node.confirms_a_fault_for(tenant.uid), lost_its_gpu) << "seed " << seed << ", " << tenant.uid;
      }
    }
  }
}

TEST(GpuOwners, APodThatHasTheWholeNodeOwnsEveryFault) {
  for (const bool is_privileged : {false, true}) {
    SharedNode node;
    node.start("exporter", 0, all_gpus, true);
    node.start("job", is_privileged ? kGpusOfNode : 1, all_gpus, is_privileged);  // a claim counts as one GPU
    node.xid(5, 79);
    node.report();
    EXPECT_THAT(node.lines_of("job"), ElementsAre(HasSubstr("0000:15:00): 79")));
    EXPECT_TRUE(node.confirms_a_fault_for("job"));
  }
}

TEST(GpuOwners, APodThatSeesAllGpusBesideAnotherOwnsNone) {
  SharedNode node;
  node.start("sees-all", 1, all_gpus);
  node.start("neighbour", 1, {5});
  node.xid(5, 79);
  node.report();
  EXPECT_THAT(node.lines_of("sees-all"), IsEmpty());
  EXPECT_THAT(node.lines_of("neighbour"), SizeIs(1));
}

TEST(GpuOwners, AnEarlierTenantsXidIsNotTheNextOnes) {
  SharedNode node;
  node.xid(0, 31, node.start("earlier", 1, {0}));
  node.xid(0, 13, 7);  // of a process that was never seen
  node.end("earlier");
  node.start("later", 1, {0});
  node.report();
  EXPECT_THAT(node.lines_of("earlier"), ElementsAre(HasSubstr("): 31,")));
  EXPECT_THAT(node.lines_of("later"), IsEmpty());
}

TEST(GpuOwners, AMigInstancesXidStaysWithIt) {
  SharedNode node;
  node.start("other", 1, {0});
  node.xid(0, 48, node.start("hit", 1, {0}), " GPU-I:05");
  node.report();
  EXPECT_THAT(node.lines_of("hit"), SizeIs(1));
  EXPECT_THAT(node.lines_of("other"), IsEmpty());
}

TEST(GpuOwners, ASwitchsFaultIsOfThePodsWithSeveralGpus) {
  SharedNode node;
  node.start("one", 1, {0});
  node.start("two", 2, {1, 2});
  node.log("nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 3");
  node.report();
  EXPECT_THAT(node.lines_of("one"), IsEmpty());
  EXPECT_THAT(node.lines_of("two"), SizeIs(1));
}

TEST(GpuOwners, ANeighboursStormDoesNotPushOutAPodsOwnXid) {
  SharedNode node;
  node.xid(0, 79, node.start("quiet", 1, {0}));
  const int noisy = node.start("noisy", 1, {1});
  for (int i = 0; i < 100; ++i) node.xid(1, 13, noisy);
  node.report();
  EXPECT_THAT(node.lines_of("quiet"), ElementsAre(HasSubstr("): 79,")));
}

}  // namespace
}  // namespace whichrank::agent
