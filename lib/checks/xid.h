#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "lib/model/probe.h"

namespace whichrank::checks {

// An error that NVIDIA's driver wrote to the kernel log.
struct Xid {
  int number = 0;       // 0 for a line that has none
  std::string address;  // of the GPU or the NVSwitch
  std::string meaning;
  bool fatal = false;  // the device needs a reset or a reboot
  bool nvswitch = false;
  bool is_contained = false;  // it harms one process or one MIG instance, and not the GPU's other users
  RecoveryAction recovery = RecoveryAction::not_known;  // what Xid 154 announces
};

// Nothing for other lines, nor for the Xids that programs cause or that only follow from another.
std::optional<Xid> hardware_xid(std::string_view line);

// The process that the driver blames in an Xid of any kind.
struct XidProcess {
  int pid = 0;  // in the host's PID namespace
  std::string address;
};
std::optional<XidProcess> process_of_xid(std::string_view line);

// "it needs a reset".
std::string describe(RecoveryAction action);

}  // namespace whichrank::checks
