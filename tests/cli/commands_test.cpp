#include <gmock/gmock.h>

#include <algorithm>

#include "lib/base/file.h"
#include "tests/support/paths.h"
#include "tests/support/scratch.h"
#include "tests/support/shell.h"

namespace whichrank::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

std::string job(const std::string& name) { return "'" + source_path("tests/recordings/jobs/" + name + "/input") + "'"; }

void expect_refusal(const std::string& arguments, const std::string& cause) {
  const Outcome outcome = shell("whichrank " + arguments);
  EXPECT_EQ(outcome.status, 2) << arguments;
  EXPECT_EQ(outcome.out, "") << arguments;
  EXPECT_THAT(outcome.err, HasSubstr(cause));
  EXPECT_EQ(std::count(outcome.err.begin(), outcome.err.end(), '\n'), 1) << outcome.err;
}

TEST(Diagnose, LeadsWithOneSentenceAndTheNextStep) {
  const Outcome outcome = shell("whichrank diagnose " + job("stall"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(
      outcome.out,
      StartsWith(
          "CollectiveTimeout: Rank 2 (pod trainer-2) never entered ALLREDUCE #4; ranks 0, 1, 3 waited.\nNext: "));
  EXPECT_THAT(outcome.out, HasSubstr("trainer-0.log:5 "));
  EXPECT_THAT(outcome.out + outcome.err, Not(HasSubstr("\x1b")));
}

TEST(Diagnose, ExitsZeroForAHealthyJob) {
  const Outcome outcome = shell("whichrank diagnose " + job("healthy"));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, StartsWith("No failure found"));
}

TEST(Diagnose, ReadsStandardInputAndMayQuoteNothing) {
  const std::string command = "echo \"[rank3]: KeyError: 'private'\" | whichrank diagnose - ";
  EXPECT_THAT(shell(command).out, HasSubstr("Rank 3 raised KeyError ('private')."));
  EXPECT_THAT(shell(command + "--no-quotes").out, Not(HasSubstr("private")));
}

TEST(Diagnose, FindsPodsInNestedFolders) {
  const Scratch scratch;
  const auto verdict = [&](const std::string& place) {
    return shell("set -e; cd " + scratch.path() + "; rm -rf job; for i in 0 1 2; do file=job/" + place +
                 "; mkdir -p ${file%/*}; gzip <" + job("freeze") +
                 "/trainer-$i.log >$file; done; ln -s . job/loop; mkfifo job/dump0.pipe; whichrank diagnose job")
        .out;
  };
  for (const char* place :
       {"a/b/trainer-$i.log.gz", "trainer-$i/main.log", "trainer-$i/0.log", "$i/stdout.log",
        "node$i/trainer-$i.log.1.gz", "pods/team_trainer-${i}_0a1b2c3d-0a1b-4a1b-8a1b-0a1b2c3d4e5f/main/0.log"}) {
    EXPECT_THAT(verdict(place), testing::ContainsRegex("rank 1 .pod (trainer-)?1. alone reported nothing")) << place;
  }
}

TEST(Diagnose, ReadsRotatedFilesOldestFirst) {
  const Scratch scratch;
  scratch.write("w.log.2", "CUDA out of memory.\n");
  scratch.write("w.log.1", "step 1\n");
  scratch.write("w.log", "step 2\n");
  EXPECT_THAT(shell("whichrank diagnose " + scratch.path()).out, HasSubstr("went on from"));
}

TEST(Diagnose, OneUnreadableFileIsANote) {
  const Scratch scratch;
  scratch.write("a.log", "[rank1]: CUDA out of memory.\n");
  scratch.write("trace_0", "\x80\x02}q");
  const Outcome outcome = shell("cd " + scratch.path() + " && ln -s gone b.log && whichrank diagnose .");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("cannot read ./b.log: No such file or directory."));
  EXPECT_THAT(outcome.out, HasSubstr("./trace_0: the pickle ends early"));
}

TEST(Diagnose, TakesTheUsersRules) {
  const Scratch scratch;
  const std::string rules = scratch.write(
      "rules.yaml", "rules: [{id: mine, reason: ApplicationError, text: the sky fell, says: saw it fall}]");
  EXPECT_THAT(shell("echo '[rank2]: the sky fell' | whichrank diagnose --rules " + rules + " -").out,
              HasSubstr("Rank 2 saw it fall."));
}

TEST(BadInput, GetsOneLineAndExitTwo) {
  const Scratch scratch;
  expect_refusal("diagnose " + scratch.path(), "no files in");
  expect_refusal("diagnose " + job("stall") + " " + scratch.path("gone"), "gone: No such file or directory");
  expect_refusal("diagnose " + scratch.write("trace_0",
                                             "\x80\x02"
                                             "cos\nsystem\n"),
                 "more than plain data");
  expect_refusal("diagnose --rules " + scratch.write("r.yaml", "rulez: []") + " -", "r.yaml:1: unknown key 'rulez'");
  expect_refusal("diagnose --output xml -", "xml");
  expect_refusal("diagnose --fast -", "--fast");
  expect_refusal("diagnose", "PATH");
  expect_refusal("diagnose " + job("stall") + " >/dev/full", "cannot write to standard output");
  expect_refusal("", "name a command");
  expect_refusal("explain acs", "try acs-enabled");
}

TEST(Explain, DescribesReasonsAndCauses) {
  EXPECT_THAT(shell("whichrank explain peerlost").out, HasSubstr("nccl-peer-closed"));
  EXPECT_THAT(shell("whichrank explain acs-enabled").out, HasSubstr("lspci -vvv"));
  EXPECT_THAT(shell("whichrank explain").out, HasSubstr("rail-topology"));
}

TEST(Explain, WroteTheReferencePage) {
  EXPECT_TRUE(shell("whichrank explain --markdown").out == *read_file(source_path("docs/reasons.md")))
      << "run: build/bin/whichrank explain --markdown >docs/reasons.md";
}

TEST(Version, IsPrinted) { EXPECT_EQ(shell("whichrank --version").out, "whichrank " WHICHRANK_VERSION "\n"); }

}  // namespace
}  // namespace whichrank::test
