#pragma once

#include <string>
#include <vector>

#include "lib/base/file.h"

// Where the plugin's folder is read-only, each rank counts into sealed memory of its own. Only the node's agent can
// open that, so it hands it to the reader through a socket in the folder.
namespace whichrank::host {

// The agent's part: the counters of these processes' live ranks, opened read-only. Nothing else is ever opened.
std::vector<Descriptor> open_sealed_counters(const std::vector<int>& pids);

// The reader's part.
class CounterHandover {
 public:
  explicit CounterHandover(const std::string& folder);

  // What the agent has sent since the last call, which may repeat earlier files. Only the first call waits for it.
  std::vector<Descriptor> receive();

 private:
  std::string path_;
  Descriptor socket_;
  bool is_first_ = true;
};

// Whether a rank holds its lock on the file, and so lives.
bool is_locked(const Descriptor& file);
bool is_same_file(const Descriptor& a, const Descriptor& b);

}  // namespace whichrank::host
