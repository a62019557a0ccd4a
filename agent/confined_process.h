#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "lib/base/file.h"

namespace whichrank::agent {

// A program that parses what one tenant controls. It has no network, sees no other process, has a user of its own and
// no capability, cannot write a file, and is limited in memory and threads. Starting it takes root.
struct ConfinedCommand {
  static constexpr int kFirstDescriptor = 3;
  static constexpr std::size_t kMostDescriptors = 2;

  std::string program;
  std::vector<std::string> arguments;
  std::vector<std::string> variables;       // its whole environment
  std::vector<int> descriptors;             // it gets these from kFirstDescriptor on, and no others
  std::vector<std::string> hidden_folders;  // they look empty
};

// The caller must reap it. It is killed when the calling thread ends.
Result<pid_t> start_confined(const ConfinedCommand& command);

// How it ended, as a clause, from the status that waitpid gives.
std::string describe_end(int status);

}  // namespace whichrank::agent
