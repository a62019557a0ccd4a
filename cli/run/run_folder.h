#pragma once

#include <map>

#include "lib/base/result.h"
#include "lib/model/activity.h"
#include "lib/model/digest.h"
#include "lib/model/rank_map.h"

namespace whichrank::cli {

// Each run has a private folder whose name begins so, for the plugin's counters.
inline constexpr const char* kPrivateFolderStem = "/dev/shm/whichrank-run.";

// What one `whichrank run` tells the others of its job.
struct Member {
  std::string node;
  WallTime written_at;
  std::optional<Activity> activity;
  std::optional<WallTime> printed_at;  // its output's last progress
  std::optional<int> exit_code;
  std::optional<Digest> digest;  // of its output
};

using Members = std::map<std::string, Member>;  // by name

// The folder in which the members of one job meet. Each writes one file, by a rename, which is whole on NFS too.
class RunFolder {
 public:
  RunFolder(std::string path, std::string own_name) : path_(std::move(path)), own_name_(std::move(own_name)) {}

  const std::string& own_name() const { return own_name_; }
  Result<> write(const Member& own) const;

  // Files that have not been written since this run began are an earlier run's, and are left out.
  Members read() const;

  // The running member with the lowest name judges the job. This reads only the files of lower names.
  bool leads() const;

  // True for the first of the members that asks.
  bool claim_failure(const Members& members) const;

  void write_map(const RankMap& map) const;

 private:
  std::vector<std::string> names() const;
  std::optional<Member> read_member(const std::string& name) const;

  std::string path_;
  std::string own_name_;
  WallTime began_ = wall_now();
};

// A member that has not written for so long has lost its node.
bool is_heard(const Member& member);

struct TimedMap {
  RankMap groups;
  WallTime at;
};

Result<TimedMap> read_map(const std::string& folder);
// As in that file, and in the operator's annotation.
TimedMap timed_map_from_json(const Json& json);

}  // namespace whichrank::cli
