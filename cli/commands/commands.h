#pragma once

#include <string>
#include <vector>

#include "cli/cluster/kubectl.h"
#include "lib/base/output.h"
#include "lib/rules/load.h"

// Each command has a file of its own. Only main.cpp knows the command line, because CLI11 is slow to compile.
namespace whichrank::cli {

inline constexpr int kExitFine = 0;
inline constexpr int kExitFailed = 1;  // the job, or the installation
inline constexpr int kExitBadInput = 2;

struct DiagnoseOptions {
  std::vector<std::string> paths;
  std::vector<std::string> rule_files;
  std::string output = "text";
  bool no_quotes = false;
  bool logs_only = false;
};

struct BundleOptions {
  std::string job;
  std::string file;
};

struct ReportOptions {
  std::string output = "text";
  int canary_seconds = 120;  // doctor's
};

struct ExplainOptions {
  std::string name;
  std::vector<std::string> rule_files;
  bool markdown = false;
};

// These return the exit code.
Result<int> diagnose(const Kubectl& kubectl, const DiagnoseOptions& options);
Result<int> bundle(const Kubectl& kubectl, const BundleOptions& options);
Result<int> nodes(const Kubectl& kubectl, const ReportOptions& options);
Result<int> doctor(const Kubectl& kubectl, const ReportOptions& options);
Result<int> explain(const ExplainOptions& options);

// "job, jobset, ..."
std::string kind_words();

// Gives `status` back, unless standard output cannot take it all.
Result<int> print_and_exit(std::string_view text, int status);

}  // namespace whichrank::cli
