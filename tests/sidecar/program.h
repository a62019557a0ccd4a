#pragma once

#include <gmock/gmock.h>

#include "lib/base/text.h"
#include "tests/support/paths.h"
#include "tests/support/scratch.h"
#include "tests/support/shell.h"

namespace whichrank::sidecar {

// Runs scripts that start the real program, in a folder of their own.
class Sidecar : public ::testing::Test {
 protected:
  std::string run(const std::string& script) {
    const test::Outcome outcome =
        test::shell("cd " + scratch.path() + "; tests=" + shell_word(test::source_path("tests")) +
                    "; source \"$tests/sidecar/program.sh\"; " + script);
    EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
    return outcome.out;
  }

  test::Scratch scratch;
};

}  // namespace whichrank::sidecar
