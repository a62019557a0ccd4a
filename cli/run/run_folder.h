#pragma once

#include <deque>
#include <map>

#include "lib/base/result.h"
#include "lib/model/activity.h"
#include "lib/model/digest.h"
#include "lib/model/timed_map.h"

namespace whichrank::cli {

// What one `whichrank run` tells the others of its job. The times are on the reader's clock.
struct Member {
  std::string node;
  WallTime written_at;
  bool has_known_clock = true;  // its offset from the other members' can be told
  std::optional<Activity> activity;
  std::optional<WallTime> printed_at;  // its output's last progress
  std::optional<int> exit_code;
  std::optional<Digest> digest;  // of its output
};

using Members = std::map<std::string, Member>;  // by name

// The folder in which the members of one job meet. Each writes one file, by a rename, which is whole on NFS too.
// The nodes' clocks need not agree: each is compared with the times that the file system gives its files.
class RunFolder {
 public:
  enum class Claim { ours, held_by_another, told };

  RunFolder(std::string path, std::string own_name) : path_(std::move(path)), own_name_(std::move(own_name)) {}

  // Makes the folder if need be, and writes our first file.
  Result<> join(Member& own);
  Result<> write(const Member& own);

  // Files that have not been written since we joined are an earlier run's, and are left out.
  Members read();

  // The running member with the lowest name judges the job. This reads only the files of lower names.
  bool leads();

  // The right to print the verdict on this run's failure. Closing it without a verdict leaves it to the next member.
  Claim claim() const;
  void close_claim(bool has_told) const;

  void write_map(const RankMap& map) const;
  void write_end() const;

 private:
  std::vector<std::string> names() const;
  std::optional<Member> read_member(const std::string& name);
  bool runs(const std::string& name);
  Seconds clock_offset(const std::string& name, WallTime stamped_at, WallTime file_time);
  std::string claim_path(int number) const;

  std::string path_;
  std::string own_name_;
  std::optional<WallTime> joined_at_;  // by the file system's clock
  bool has_one_clock_ = true;          // the file system's times come from one machine
  int claim_number_ = 0;               // earlier runs have used the lower ones
  std::map<std::string, std::deque<Seconds>> offsets_;
  Seconds own_offset_{};
};

// A member that has not written for so long has lost its node.
bool is_heard(const Member& member);

Result<TimedMap> read_map(const std::string& folder);

}  // namespace whichrank::cli
