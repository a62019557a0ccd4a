#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace whichrank::host {

// The kernel's counters of what this pod's interfaces and the node's RDMA ports have sent.
class Traffic {
 public:
  explicit Traffic(const std::string& root = "");

  std::uint64_t bytes() const;
  bool has_rdma() const { return has_rdma_; }

 private:
  struct Counter {
    std::string path;
    std::uint64_t unit = 1;
  };

  std::string interfaces_;
  std::vector<Counter> ports_;
  bool has_rdma_ = false;
};

}  // namespace whichrank::host
