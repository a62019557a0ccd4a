// Files that hold what a tool printed in place of a log.

#include <fmt/core.h>

#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

bool is_taken_for_a_log(const std::string& content) {
  diagnosis::Digester digester(catalogue(), "w", {.whole_files = true});
  const std::size_t stream = digester.open("w.log");
  digester.feed(stream, content);
  digester.close(stream);
  EXPECT_EQ(digester.has_evidence(), digester.unread().empty() && digester.skipped().empty()) << content;
  return digester.has_evidence();
}

TEST(ToolOutput, AnErrorAloneIsNoLogWhoeverPrintsIt) {
  for (const char* form :
       {"{}", "fetchlogs: {}", "curl: (7) {}", "download of s3://b/torch-job/x: {}", "CommandException: {}",
        "ERROR: (gcloud.logging.read) {}", "An error occurred (X) when calling it: {}",
        "Warning: Permanently added 'h' (ED25519) to the list of known hosts.\n{}"}) {
    for (const char* error : {"Unable to locate credentials", "Unauthorized", "PERMISSION_DENIED", "404 Not Found",
                              "the session has expired"}) {
      const std::string content = fmt::format(fmt::runtime(form), error) + "\n";
      EXPECT_FALSE(is_taken_for_a_log(content)) << content;
      EXPECT_NE(gist(diagnose_log(content + steps(3) + timeout_of(0))), gist(diagnose_log(steps(3)))) << content;
    }
  }
  EXPECT_FALSE(is_taken_for_a_log(R"({"message":"Unauthorized"})"));
  EXPECT_FALSE(is_taken_for_a_log("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"));
}

TEST(ToolOutput, AListingOfAnyLengthIsNoLog) {
  for (const int pods : {1, 3, 500}) {
    for (const auto& [heading, row] :
         {std::pair{"NAME   READY   STATUS   RESTARTS   AGE\n", "w-{}   0/1   Error   0   5m\n"},
          {"  JOBID PARTITION NAME USER ST\n", "  {} gpu llm bob R\n"},
          {"", "+ trainer-{} › pytorch\n"}}) {
      std::string listing = heading;
      for (int pod = 0; pod < pods; ++pod) listing += fmt::format(fmt::runtime(row), pod);
      EXPECT_FALSE(is_taken_for_a_log(listing)) << listing;
      EXPECT_EQ(diagnose_log(listing + timeout_of(0)).reason, "CollectiveTimeout") << listing;
    }
  }
}

TEST(ToolOutput, AShortLogIsStillALog) {
  for (const char* healthy : {"hello\n", "step 1 loss 0.5\n", "epoch 3: error rate 0.1\n",
                              "Warning: failed to set locale\n", "Unable to find a checkpoint\nStarting afresh\n"}) {
    EXPECT_TRUE(is_taken_for_a_log(healthy)) << healthy;
    EXPECT_FALSE(diagnose_log(healthy).failed()) << healthy;
  }
  for (const char* failed : {"Segmentation fault (core dumped)\n", "OSError: [Errno 28] No space left on device\n",
                             "ModuleNotFoundError: No module named 'x'\n"}) {
    EXPECT_TRUE(is_taken_for_a_log(failed)) << failed;
    EXPECT_TRUE(diagnose_log(failed).failed()) << failed;
  }
}

}  // namespace
}  // namespace whichrank::test
