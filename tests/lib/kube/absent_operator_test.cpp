#include <gmock/gmock.h>

#include "lib/base/json.h"
#include "tests/support/scratch.h"
#include "tests/support/shell.h"

namespace whichrank::kube {
namespace {

// A socket that never answers is as silent as a network policy that drops packets.
TEST(AbsentOperator, ThePreflightGivesUpAndLetsThePodRun) {
  const test::Scratch scratch;
  scratch.write("token", "token");
  scratch.write("silent.py", R"(
import os, socket, subprocess, sys
silent = socket.create_server(("127.0.0.1", 0))
address = f"name@127.0.0.1:{silent.getsockname()[1]}"
settings = dict(WHICHRANK_OPERATOR=address, WHICHRANK_AGENT=address, WHICHRANK_TOKEN_FILE="token",
                WHICHRANK_POD_NAME="pod", WHICHRANK_POD_NAMESPACE="research")
sys.exit(subprocess.run(sys.argv[1:], env=os.environ | settings, timeout=60).returncode)
)");
  const test::Outcome outcome =
      test::shell("cd " + scratch.path() + "; python3 silent.py whichrank-preflight --only hostname --output json");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const Json finding = parse_json(outcome.out)->at("checks").at(0);
  EXPECT_EQ(finding["status"], "unknown");
  EXPECT_THAT(json_string(finding, {"summary"}), ::testing::HasSubstr("no answer in time"));
}

}  // namespace
}  // namespace whichrank::kube
