#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/clock.h"

// Other processes, as /proc shows them.
namespace whichrank::host {

struct ProcessInfo {
  int pid = 0;        // in our PID namespace
  int inner_pid = 0;  // in its own
  int parent = 0;
  unsigned uid = 0;
  unsigned gid = 0;
  std::int64_t runs = 0;  // grows whenever its main thread runs
  bool is_python = false;
  bool is_pods_own = false;  // its pause container or our sidecar, and so no part of the job
  std::optional<int> rank;   // by its environment
  std::string rank_settings;
  bool is_memory_locked = false;  // so neither its environment nor its stacks can be read
};

// By the name of its executable. See ProcessInfo::is_pods_own.
bool is_pods_own(std::string_view program);

// Empty if it has ended. The last three fields are left out.
std::optional<ProcessInfo> read_process(int pid);

// Fills those in. Reading a process's memory takes a lock that one stuck in the kernel may hold for ever, so this gives
// up after `time_limit`.
void read_rank_variables(ProcessInfo& process, Seconds time_limit);

// Four bytes of its memory; empty if they cannot be read within `time_limit`.
std::optional<std::uint32_t> read_word(int pid, std::uint64_t address, Seconds time_limit);

// The paths of the files that it has open, as it sees them.
std::vector<std::string> open_files_of(int pid);

// Whether it may have CAP_SYS_ADMIN, as the processes of a privileged container do.
bool is_privileged(int pid);

// The processes of each pod on this node, by its UID.
std::map<std::string, std::vector<int>> processes_by_pod();

// Empty for a process of no pod.
std::string pod_uid_of(int pid);

// The UID in the first pod's folder of a /proc/PID/cgroup; empty if there is none.
std::string pod_uid_in(std::string_view cgroups);

}  // namespace whichrank::host
