#pragma once

#include <set>
#include <string>

#include "cli/job/record.h"

// Takes secrets out of evidence that is to leave the cluster.
namespace whichrank::cli {

using Secrets = std::set<std::string>;

// Masks the record in place. Returns the values of its variables that are named like secrets, which logs may repeat.
Secrets mask_record(JobRecord& record);

// Masks the texts in a recording. A line that is no JSON is left out.
std::string mask_recording(std::string_view recording, const Secrets& secrets);

// Passes a log on line by line, masked.
class LogMasker {
 public:
  LogMasker(const Secrets& secrets, Sink sink) : secrets_(secrets), sink_(std::move(sink)) {}

  void feed(std::string_view bytes);
  void finish();

 private:
  std::string mask_line();

  const Secrets& secrets_;
  Sink sink_;
  std::string line_;
  bool in_private_key_ = false;
};

}  // namespace whichrank::cli
