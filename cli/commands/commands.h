#pragma once

#include <string>
#include <vector>

#include "cli/cluster/kubectl.h"
#include "lib/base/output.h"
#include "lib/rules/load.h"
#include "lib/stall/stalls.h"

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
  bool explain = false;
  bool replay = false;
  std::string events;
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

struct RunOptions {
  char** command = nullptr;  // the end of our own argv
  std::string folder;
  std::string preflight = "observe";
  std::string plugin = "calls";
  std::string workload = "gang";
  std::string record;
  std::string events;
  double alarm_seconds = stall::kDefaultAlarmSeconds;
  std::vector<std::string> rule_files;
};

struct TopOptions {
  std::string job;  // or a run's folder
  bool once = false;
};

struct JobsOptions {
  std::string output = "text";
  bool all_namespaces = false;
  bool watch = false;
};

struct StacksOptions {
  std::string job;  // or a run's folder
  std::string output = "text";
};

struct FabricOptions {
  std::vector<std::string> nodes;
  std::string output = "text";
  std::string switch_label;
  double seconds = 1;
  bool force = false;
};

struct NodeOptions {
  std::vector<std::string> nodes;
  std::string level = "standard";
  int duration = 60;
  int wait_seconds = 120;
};

// These return the exit code.
Result<int> diagnose(const Kubectl& kubectl, const DiagnoseOptions& options);
Result<int> bundle(const Kubectl& kubectl, const BundleOptions& options);
Result<int> nodes(const Kubectl& kubectl, const ReportOptions& options);
Result<int> doctor(const Kubectl& kubectl, const ReportOptions& options);
Result<int> explain(const ExplainOptions& options);
Result<int> run(const RunOptions& options);
Result<int> top(const Kubectl& kubectl, const TopOptions& options);
Result<int> list_jobs(const Kubectl& kubectl, const JobsOptions& options);
Result<int> stacks(const Kubectl& kubectl, const StacksOptions& options);
Result<int> test_fabric(const Kubectl& kubectl, const FabricOptions& options);
Result<int> check(const Kubectl& kubectl, const NodeOptions& options);
// `request` is "release" or "acknowledge".
Result<int> ask_for(const std::string& request, const Kubectl& kubectl, const NodeOptions& options);
Result<int> report(const Kubectl& kubectl, const ReportOptions& options);

// "job, jobset, ..."
std::string kind_words();

// Gives `status` back, unless standard output cannot take it all.
Result<int> print_and_exit(std::string_view text, int status);

}  // namespace whichrank::cli
