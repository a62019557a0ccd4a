#pragma once

#include <array>
#include <map>

#include "lib/jobs/pod.h"

namespace whichrank::op {

// How an attempt's pods came to give up their GPUs. docs/lifecycle.md lists the words.
struct Ending {
  std::string how;
  std::string by;  // empty unless the cluster shows it
  WallTime at;
};

// The Events in which Kueue or the Job controller says that it stopped a job. The pods only show a deletion.
class StopNotices {
 public:
  static constexpr std::array kReasons = {"Stopped", "Suspended", "DeadlineExceeded", "BackoffLimitExceeded"};

  void changed(const Json& event);
  void deleted(const std::string& uid);

  // What explains the deletion of `pod` at that time, if anything.
  std::optional<Ending> of(const jobs::Pod& pod, WallTime deleted_at) const;

 private:
  std::map<std::pair<std::string, std::string>, Ending> notices_;  // by NAMESPACE/KIND/NAME, and the Event's UID
};

}  // namespace whichrank::op
