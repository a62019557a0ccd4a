#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace whichrank::checks {

// An error that NVIDIA's driver wrote to the kernel log.
struct Xid {
  int number = 0;
  std::string address;
  std::string meaning;
  bool fatal = false;  // the GPU needs a reset or a reboot
};

// Nothing for other lines, nor for the Xids that programs cause or that only follow from another.
std::optional<Xid> hardware_xid(std::string_view line);

}  // namespace whichrank::checks
