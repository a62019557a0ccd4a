#pragma once

#include <deque>
#include <map>

#include "cli/run/member.h"
#include "lib/model/timed_map.h"

namespace whichrank::cli {

using HeardMembers = std::map<std::string, HeardMember>;  // by name

// The files in which the members of one job report. Each replaces its own by a rename, which is whole on NFS too, and
// only the leader reads them. A member is alive while its file's sequence number grows, so no clocks need agree.
class RunFolder {
 public:
  RunFolder(std::string path, std::string own_name) : path_(std::move(path)), own_name_(std::move(own_name)) {}

  // `run` tells this job's members from those that have used the folder before.
  Result<> write(const Member& own, const std::string& run);

  // Adds what the other members have written since the last call. For a new leader, `members` is empty.
  void read(const std::string& run, HeardMembers& members, const Now& now);

  // Whether the times in all members' reports can be compared to within kFileTimeError.
  bool can_compare_times() const;

 private:
  struct SeenFile {
    std::string version;  // its inode, time and size
    std::int64_t sequence = -1;
    bool has_comparable_time = true;
  };

  void read_member(const std::string& name, const std::string& run, HeardMembers& members, const Now& now);

  std::string path_;
  std::string own_name_;
  std::int64_t sequence_ = 0;
  std::int64_t written_digest_ = -1;
  bool has_comparable_time_ = false;
  std::deque<Seconds> offsets_;  // of our steady clock from our files' times, plus the time that each write took
  std::map<std::string, SeenFile> seen_;
};

// File times move in ticks of up to this length.
inline constexpr Seconds kFileTimeError = 10ms;

// Writes beside `path` first, in a name that holds `writer`.
Result<> replace_file(const std::string& path, const std::string& writer, std::string_view content);

// A member, as a command that is no part of the run finds it.
struct MemberFile {
  std::string name;  // empty for a job's only member
  std::string node;
  std::string path;  // of a file that it replaces with each heartbeat
  bool has_reported = true;
  bool has_ended = false;
};

// Of a private or a shared folder, by name. Empty if it is neither.
std::vector<MemberFile> members_of_latest_run(const std::string& folder);

// Differs each time that the file is replaced. Empty if it is not there.
std::string version_of_file(const std::string& path);

void write_map(const std::string& folder, const std::string& writer, const TimedMap& map);
Result<TimedMap> read_map(const std::string& folder);

}  // namespace whichrank::cli
