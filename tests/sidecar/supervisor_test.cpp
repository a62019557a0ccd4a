#include "tests/sidecar/program.h"

namespace whichrank::sidecar {
namespace {

using ::testing::HasSubstr;

constexpr const char* kWorker = R"sh(worker() { tr -d ' ' <"/proc/$sidecar/task/$sidecar/children"; }; )sh";

TEST_F(Sidecar, StartsItsKilledWorkerAgain) {
  EXPECT_THAT(run(kWorker + std::string(R"sh(
    start --supervise --log job.log >out
    kill -KILL "$(worker)"
    eventually grep -q 'ended by signal 9' said
    cp "$timeout" job.log
    eventually grep -q CollectiveTimeout out
    stop; cat out)sh")),
              HasSubstr("CollectiveTimeout"));
}

TEST_F(Sidecar, ExitsZeroThoughItsWorkerHangs) {
  EXPECT_EQ(run(kWorker + std::string(R"sh(
    start --supervise --stop-within 1
    kill -STOP "$(worker)"
    stop; echo $?)sh")),
            "0\n");
}

TEST_F(Sidecar, WhenInjectedOutlastsABadFlag) {
  EXPECT_THAT(run(R"sh(
    whichrank-sidecar --injected --no-such-flag 2>said &
    sidecar=$!
    eventually grep -qs 'starting it again' said
    stop; cat said)sh"),
              HasSubstr("--no-such-flag"));
}

}  // namespace
}  // namespace whichrank::sidecar
