#pragma once

#include <string>
#include <vector>

#include "lib/diagnosis/catalogue.h"

// Each command has a file of its own. Only main.cpp knows the command line, because CLI11 is slow to compile.
namespace whichrank::cli {

inline constexpr int kExitFine = 0;
inline constexpr int kExitJobFailed = 1;
inline constexpr int kExitBadInput = 2;

struct DiagnoseOptions {
  std::vector<std::string> paths;
  std::vector<std::string> rule_files;
  std::string output = "text";
  bool no_quotes = false;
};

struct ExplainOptions {
  std::string name;
  std::vector<std::string> rule_files;
  bool markdown = false;
};

// These return the exit code.
Result<int> diagnose(const DiagnoseOptions& options);
Result<int> explain(const ExplainOptions& options);

Result<diagnosis::Catalogue> load_catalogue(const std::vector<std::string>& rule_files);
bool wants_colour();

// Fails if standard output cannot take it all.
Result<> print(std::string_view text);

}  // namespace whichrank::cli
