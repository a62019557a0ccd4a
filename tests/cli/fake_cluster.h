#pragma once

#include <gmock/gmock.h>

#include "lib/base/json.h"
#include "tests/support/scratch.h"
#include "tests/support/shell.h"

namespace whichrank::test {

inline constexpr const char* kDiagnoses = "diagnoses.whichrank.dev";

inline constexpr const char* kForbidden = "Error from server (Forbidden): the user cannot list that";

// Runs the CLI against fake/kubectl.
class FakeCluster : public testing::Test {
 protected:
  FakeCluster();

  // `change`, in YAML, is laid over `base` as a merge patch.
  static Json with(Json base, const std::string& change);

  // A running pod of the Indexed Job `llm`, called llm-INDEX.
  static Json pod(int index);
  static Json failed_pod(int index, int exit_code = 1);

  // Of that job, blaming rank 2.
  static Json diagnosis();

  void add(const std::string& resource, const Json& object) const;
  void refuse(const std::string& file, const std::string& message = kForbidden) const;
  void set_log(const std::string& pod, const std::string& text, const std::string& run = "trainer") const;

  // Four pods, with the logs of a real job in which rank 2 fell asleep.
  void add_stalled_job() const;

  // In a folder of its own.
  Outcome run(const std::string& command) const;
  Json json(const std::string& arguments) const;
  void expect_refusal(const std::string& arguments, const std::string& cause) const;

  Scratch cluster_;
  Scratch home_;
};

}  // namespace whichrank::test
