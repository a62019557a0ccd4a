// Files as people bring them: archives, descriptions of pods, and what merely lies in the same folder.

#include <gmock/gmock.h>

#include <random>

#include "lib/base/json.h"
#include "tests/support/paths.h"
#include "tests/support/scratch.h"
#include "tests/support/shell.h"

namespace whichrank::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class Inputs : public testing::Test {
 protected:
  // In a folder in which job/ is a fresh copy of the recording.
  Outcome run(const std::string& recording, const std::string& command) const {
    return shell("set -e; cd " + scratch_.path() + "; rm -rf job packed*; cp -r '" +
                 source_path("tests/recordings/jobs/" + recording + "/input") + "' job; chmod -R u+w job; " + command);
  }

  static std::string gist(const Outcome& outcome) {
    const Json verdict = parse_json(outcome.out).value_or({});
    return std::to_string(outcome.status) + outcome.err + json_string(verdict, {"summary"}) +
           dump_json(json_at(verdict, {"culprits"}));
  }

  void expect_refusal(const std::string& recording, const std::string& command, const std::string& cause) const {
    const Outcome outcome = run(recording, command);
    EXPECT_EQ(outcome.status, 2) << command;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }

  const Scratch scratch_;
};

TEST_F(Inputs, ArchivesAndStrayFilesChangeNoVerdict) {
  const std::vector<std::string> recordings{"stall", "oom", "live-stall", "healthy", "kill"};
  const std::vector<std::string> strays{
      "echo 'print(\"CUDA out of memory\")' >job/train.py",
      "printf '#!/bin/sh\\necho Segmentation fault\\n' >job/run",
      "cp /bin/ls job/core.4242",
      "printf 'note: uncorrectable ECC error\\n' >job/config.yaml",
      "echo 'Killed' >job/a; python3 -m zipfile -c job/step-9.pt job/a; rm job/a",
      "printf 'apiVersion: batch/v1\\nkind: Job\\nnote: OOMKilled\\n' >job/job.txt",
  };
  const std::string diagnose = "whichrank diagnose --output json ";
  const std::vector<std::string> packings{
      diagnose + "job",
      diagnose + "job/*",
      "tar cf packed job; " + diagnose + "packed",
      "tar czf packed job; " + diagnose + "- <packed",
      "tar cJf packed job; cat packed | " + diagnose + "-",
      "python3 -m zipfile -c packed job; " + diagnose + "packed",
      "gzip job/*.log; tar cf packed.tar job; python3 -m zipfile -c packed packed.tar; " + diagnose + "packed",
      "xz job/*.log; " + diagnose + "job",
  };
  for (std::size_t seed = 0; seed < 2 * packings.size(); ++seed) {
    std::mt19937 random(seed);
    const std::string& recording = recordings[random() % recordings.size()];
    std::string command;
    for (const std::string& stray : strays) command += random() % 2 == 0 ? stray + "; " : "";
    command += packings[seed % packings.size()];
    EXPECT_EQ(gist(run(recording, command)), gist(run(recording, diagnose + "job"))) << recording << ": " << command;
  }
}

TEST_F(Inputs, ANextStepReadsAPackedLogAsItIs) {
  const auto output_of_next_step = [&](const std::string& packing, const std::string& path) {
    const Outcome verdict = run("stall", packing + "; whichrank diagnose --output json " + path);
    const std::string next = json_string(parse_json(verdict.out).value_or({}), {"next"});
    return shell("cd " + scratch_.path() + "; " + next.substr(next.rfind(": ") + 2)).out;
  };
  const std::string plain = output_of_next_step("true", "job");
  ASSERT_FALSE(plain.empty());
  for (const auto& [packing, path] : {std::pair{"gzip job/*.log", "job"},
                                      {"xz job/*.log", "job"},
                                      {"tar czf 'packed job' job", "'packed job'"},
                                      {"gzip job/*.log; tar cJf packed.txz job; tar cf packed packed.txz", "packed"}}) {
    EXPECT_EQ(output_of_next_step(packing, path), plain) << packing;
  }
  EXPECT_THAT(run("stall", "python3 -m zipfile -c packed job; whichrank diagnose packed").out,
              HasSubstr(": unzip -p packed job/trainer-"));
  EXPECT_THAT(run("stall", "tar cf - job | whichrank diagnose -").out, testing::Not(HasSubstr("tail -n")));
}

TEST_F(Inputs, WhatIsSkippedIsNoted) {
  EXPECT_THAT(run("healthy", "touch job/model.pt; whichrank diagnose job").out,
              HasSubstr("job/model.pt is a checkpoint or data, and was skipped."));
}

TEST_F(Inputs, WhatCannotBeReadIsNeverNoFailure) {
  expect_refusal("healthy", "tar cJf whole job; head -c 400 whole >packed; whichrank diagnose packed",
                 "cannot read all of packed");
  expect_refusal("healthy", "gzip job/trainer-0.log; truncate -s -20 job/*.gz; whichrank diagnose job",
                 "the rest shows no failure");
  expect_refusal("healthy", "cp /bin/ls packed; whichrank diagnose packed", "binary data");
  expect_refusal("healthy", "rm job/*; touch job/a.py; whichrank diagnose job", "no log was found");
  expect_refusal("healthy", R"(echo '[{"line": "a"}, {"li' >packed; whichrank diagnose packed)", "packed: ");
}

TEST_F(Inputs, ArchivesHaveLimits) {
  expect_refusal(
      "healthy",
      "mv job packed0; for i in 1 2 3 4; do tar cf packed$i packed$((i-1)); done; whichrank diagnose packed4",
      "nested more than 3 deep");
}

TEST_F(Inputs, ALogOfOneRepeatedWarningIsNoBomb) {
  const std::string spam = "yes 'UserWarning: please pass in use_reentrant explicitly' | head -c 90M";
  EXPECT_THAT(
      run("oom", "{ " + spam + "; echo; cat job/trainer-2.log; } | xz -0 >packed; whichrank diagnose packed").out,
      StartsWith("GpuOutOfMemory"));
}

TEST_F(Inputs, NothingIsNeverNoFailure) {
  const std::string no_lines = "no line of a log was found";
  const std::vector<std::pair<std::string, std::string>> inputs{
      {"", "is empty"},
      {"\n \r\n\t\n", "is empty"},
      {"\xEF\xBB\xBF", "is empty"},
      {"Defaulted container \"main\" out of: main, helper\n", "is empty"},
      {"Error from server (NotFound): pods \"llm-0\" not found\n", "pods \"llm-0\" not found"},
      {"No resources found in research namespace.\n", "an error from fetching a log"},
      {"[]\n", no_lines},
      {R"({"hits": {"total": 0, "hits": []}})", no_lines},
      {R"({"tables": [{"columns": ["a", "b"], "rows": [[1, "CUDA out of memory"]]}]})", no_lines},
      {"timestamp,pod,message\r\n", no_lines},
      {"timestamp,pod\n2026-12-25T06:00:00Z,w-0\n2026-12-25T06:00:01Z,w-0\n", no_lines},
      {"time,message\n07:44.5,step 2\n07:43.1,step 1\n", "'07:44.5' on line 2 was not understood"},
      {"<!DOCTYPE html>\n<title>Sign in</title>\n", "HTML or XML"},
  };
  for (const auto& [content, cause] : inputs) {
    scratch_.write("given", content);
    for (const char* command : {"whichrank diagnose given", "whichrank diagnose - <given",
                                "gzip <given | whichrank diagnose -", "tar cf packed given; whichrank diagnose packed"})
      expect_refusal("healthy", command, cause);
    const Outcome mixed = run("healthy", "cp given job/trainer-4.log; whichrank diagnose job");
    EXPECT_THAT(mixed.out + mixed.err, HasSubstr(cause));
    EXPECT_THAT(run("oom", "cp given job/trainer-4.log; whichrank diagnose job").out, StartsWith("GpuOutOfMemory"));
  }
  expect_refusal("healthy", "rm job/*; whichrank diagnose job", "no files");
  expect_refusal("healthy", "tar cf packed -T /dev/null; whichrank diagnose packed", "no ");
  expect_refusal("healthy", "echo 'Error from server (NotFound)' >job/trainer-4.log; whichrank diagnose job",
                 "the rest shows no failure");
}

TEST_F(Inputs, AMembersNameIsNeverAPath) {
  const Outcome outcome = run("oom",
                              "tar cPf packed --transform 's|^job|../escaped|' job; mkdir -p in; cd in; "
                              "TMPDIR=. whichrank diagnose ../packed || ls . ..");
  EXPECT_THAT(outcome.out, StartsWith("GpuOutOfMemory: Rank 2"));
  EXPECT_THAT(outcome.out, testing::EndsWith(".:\n\n..:\nin\njob\npacked\n"));
}

TEST_F(Inputs, APodsStateIsUsedInEachOfKubectlsForms) {
  for (
      const char* description : {
          "Name:         trainer-3\nNamespace:    research\nNode:         gpu-7/10.0.0.7\nStatus:       "
          "Failed\nContainers:\n  main:\n"
          "    State:          Terminated\n      Reason:       OOMKilled\n      Exit Code:    137\n",
          "apiVersion: v1\nkind: Pod\nmetadata: {name: trainer-3, namespace: research}\nspec: {nodeName: "
          "gpu-7}\nstatus:\n  phase: Failed\n"
          "  containerStatuses:\n  - {name: main, state: {terminated: {reason: OOMKilled, exitCode: 137}}}\n",
          R"({"apiVersion": "v1", "kind": "List", "items": [{"kind": "Pod", "metadata": {"name": "trainer-3", "namespace": "research"},
               "spec": {"nodeName": "gpu-7"}, "status": {"phase": "Failed", "containerStatuses":
               [{"name": "main", "state": {"terminated": {"reason": "OOMKilled", "exitCode": 137}}}]}}]})",
      }) {
    scratch_.write("pod", description);
    const Outcome outcome = run("kill", "cp pod job/; whichrank diagnose job");
    EXPECT_THAT(outcome.out, StartsWith("HostOutOfMemory: Rank 3 (pod trainer-3, node gpu-7) was killed"))
        << description;
    EXPECT_THAT(outcome.out, HasSubstr("kubectl -n research describe pod trainer-3"));
  }
}

}  // namespace
}  // namespace whichrank::test
