#pragma once

#include "lib/judge/evidence.h"

// A member of a job is one `whichrank run`: a node's, or a task's.
namespace whichrank::cli {

// How often a member reports when it has no news.
inline constexpr Seconds kMemberHeartbeat = 1s;

// What a member knows of its own command. The times are on its own clocks.
struct Member {
  std::string node;
  bool may_idle = false;
  SteadyTime started_at;
  std::optional<int> exit_code;
  std::optional<SteadyTime> ended_at;
  std::optional<SteadyTime> told_to_stop_at;

  std::shared_ptr<const Activity> activity;
  ProgressReport progress;
  bool sees_output = true;
  std::int64_t epoch = 0;          // the id of the epoch that its digest is scoped to
  std::int64_t digest_number = 0;  // grows with each new digest, which travels by itself
  std::string digest;              // as JSON
};

// All but the digest. Times travel as ages, so that no two nodes need agree on the time.
Json to_json(const Member& member, const Now& now);

// Turns one member's reports, which are untrusted, into the judge's evidence.
class HeardMember {
 public:
  // `name` is empty for a job's only member, whose node is then not named either.
  explicit HeardMember(std::string name) : process_{.name = std::move(name)} {}

  bool lacks_digest_of(const Json& report) const;
  // `sent_at` is when it was written, as well as that can be told on our clock.
  void hear(const Json& report, const std::optional<std::string>& digest, SteadyTime sent_at, const Now& now);
  void set_heard_at(SteadyTime time) { evidence_.heard_at = time; }
  // A member that has ended reports no more, and its ranks' last counts still hold.
  void renew_last_counts(const Now& now);

  const judge::PodEvidence& evidence() const { return evidence_; }
  const judge::LocalProcess& process() const { return process_; }

 private:
  void hear_process(const Json& report, WallTime sent_at);

  judge::LocalProcess process_;
  judge::PodEvidence evidence_;
  std::int64_t digest_number_ = -1;
};

}  // namespace whichrank::cli
