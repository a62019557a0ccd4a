#include "cli/run/watch_loop.h"

#include <fmt/core.h>

#include <filesystem>

#include "cli/run/leader.h"
#include "cli/run/private_folder.h"
#include "cli/run/stack_requests.h"
#include "lib/base/daemon.h"
#include "lib/base/text.h"
#include "lib/host/ranks/stack_reader.h"
#include "lib/monitor/all_threads.h"
#include "lib/monitor/rank_monitor.h"
#include "lib/rules/load.h"

namespace whichrank::cli {
namespace {

constexpr Seconds kWatchInterval = 0.1s;
constexpr Seconds kLookInterval = 0.25s;  // between looks at the leader's state, or at the members' files
constexpr Seconds kProbeInterval = 0.5s;
constexpr Seconds kStacksTimeLimit = 10s;
constexpr Seconds kSharedArrivalSpan = 5s;
// After a longer gap between two looks, as when the file system hung, the members get a heartbeat to report again.
constexpr Seconds kLongestLookGap = 2s;
constexpr Seconds kShutdownTime = 60s;  // a job that ends this soon after a request to end was stopped by it
constexpr Seconds kFileFlushTime = 0.5s;

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

std::string own_member_name() { return fmt::format("{}.{}", host_name(), ::getpid()); }

Result<std::optional<Leadership>> join_shared_folder(const std::string& path) {
  if (path.empty()) return {};
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) return Error{fmt::format("cannot make {}: {}", printable(path), error.message())};
  if (Result<> written = replace_file(path + "/" + own_member_name() + ".member", "new", "{}"); !written)
    return written.error();
  return std::optional(Leadership(path, own_member_name()));
}

// Readings take turns, because one would take a rank that another has paused for its native frames to be frozen.
StackReading stack_reading_of(pid_t job) {
  return [job, tools = host::find_stack_tools(), turn = std::make_shared<std::mutex>()](
             const StackQuery& query, const std::stop_token& /*stop*/) -> Result<Activity> {
    const std::lock_guard lock(*turn);
    return host::read_stacks(process_tree_of(job), query, tools, kStacksTimeLimit);
  };
}

// One member of a job: it reports what it sees, and judges the job if it leads.
class Watcher {
 public:
  Watcher(const WatcherOptions& options, const diagnosis::Catalogue& catalogue, const std::vector<OutputTap>& taps,
          pid_t job, int messages, const Result<std::optional<Leadership>>& leadership)
      : options_(options),
        catalogue_(catalogue),
        leadership_(leadership.value_or(std::nullopt)),
        name_(leadership_ ? own_member_name() : ""),
        output_(catalogue, name_, taps, messages),
        read_stacks_(stack_reading_of(job)),
        monitor_({.counters = options.private_folder,
                  .why_uncounted = options.why_uncounted,
                  .read_stacks = read_stacks_,
                  .probe_interval = kProbeInterval,
                  .arrival_span = leadership_ ? kSharedArrivalSpan : 0s}),
        answerer_(public_folder(), name_,
                  [this](const std::stop_token& stop) {
                    return read_all_threads(options_.private_folder, read_stacks_, stop);
                  }),
        folder_(options.shared_folder, name_) {
    if (!leadership)
      output_.say(leadership.error().message + ". This node is judged alone; name a shared folder with --folder.");
    if (!options.record.path.empty()) record_.emplace(options.record, true, own_member_name());
    if (!options.events.path.empty()) events_.emplace(options.events, false, own_member_name());
  }

  void run(NewsBox& box, SteadyTime started_at) {
    own_ = {.node = host_name(), .may_idle = options_.may_idle, .started_at = started_at};
    JobNews news = box.after(0s);
    for (; !news.status; news = box.after(kWatchInterval)) watch(news);
    finish(news);
  }

 private:
  // Where `top` and `stacks` find the job; may be empty.
  const std::string& public_folder() const { return leadership_ ? options_.shared_folder : options_.private_folder; }

  static bool is_shutting_down(const JobNews& news) { return news.asked_to_end_at > steady_now() - kShutdownTime; }

  Now job_time() const {
    Now now = both_clocks();
    if (leadership_) now.wall += leadership_->clock_offset();
    return now;
  }

  void watch(const JobNews& news) {
    const RankMonitor::Reading reading = monitor_.reading();
    const bool is_news = std::exchange(news_, reading.urgent_changes) != reading.urgent_changes;
    const bool is_due = is_news || reported_at_ <= steady_now() - kMemberHeartbeat;
    if (!is_due && (!leadership_ || looked_at_ > steady_now() - kLookInterval)) return;
    const bool has_new_role = find_leader(true);
    if (is_due || has_new_role) {
      const LeaderState state = leader_ ? leader_->state() : leadership_->state();
      if (const auto epoch = state.memory.epoch_of(name_); epoch && own_.epoch != state.memory.epoch_id())
        output_.forget_before(*epoch);
      own_.epoch = state.memory.epoch_id();
      own_.activity = reading.activity;
      output_.describe(own_);
      // What a job prints after a request to end is weighed once it is known whether the job obeyed.
      if (!is_shutting_down(news)) output_.renew_digest(own_, state.has_trouble);
      report();
    }
    if (leader_) lead(news);
    tell_problems();
  }

  // True if the leader must hear from us anew.
  bool find_leader(bool may_lead) {
    const std::string run = leadership_ ? leadership_->run() : "";
    const std::optional<SteadyTime> looked_before = std::exchange(looked_at_, steady_now());
    if (leadership_) {
      leadership_->follow(may_lead, both_clocks());
      output_.set_clock_offset(leadership_->clock_offset());
      if (!leadership_->leads() || leadership_->term() != term_) leader_.reset();
      if (leader_ && looked_before < *looked_at_ - kLongestLookGap) judges_from_ = *looked_at_ + kMemberHeartbeat;
      term_ = leadership_->term();
    }
    if (leader_ || (leadership_ && !leadership_->leads())) return leadership_ && leadership_->run() != run;
    begin_to_lead();
    return true;
  }

  void begin_to_lead() {
    const auto predecessor = leadership_ ? leadership_->predecessor() : std::nullopt;
    leader_.emplace(Leader::Setup{.catalogue = catalogue_,
                                  .alarm_seconds = options_.alarm_seconds,
                                  .run = leadership_ ? leadership_->run() : own_member_name(),
                                  .inherited = predecessor ? std::optional(leadership_->state()) : std::nullopt,
                                  .output = output_,
                                  .record = record_ ? &*record_ : nullptr,
                                  .record_path = options_.record.path,
                                  .events = events_ ? &*events_ : nullptr},
                    job_time());
    if (!leadership_) return;
    HeardMembers& members = leader_->members();
    folder_.read(leadership_->run(), members, job_time());
    if (const auto last = predecessor ? members.find(predecessor->name) : members.end(); last != members.end())
      last->second.set_heard_at(predecessor->heard_at);
  }

  void report() {
    reported_at_ = steady_now();
    if (leadership_) {
      const Result<> written = folder_.write(own_, leadership_->run());
      if (!written && !std::exchange(has_complained_, true)) output_.say(written.error().message);
    }
    if (!leader_) return;
    // Through JSON as the others' reports are, so that the judge is given exactly what a recording holds.
    const Now now = both_clocks();
    const Json report = to_json(own_, now);
    HeardMember& heard = leader_->members().try_emplace(name_, name_).first->second;
    const auto digest = heard.lacks_digest_of(report) ? std::optional(own_.digest) : std::nullopt;
    heard.hear(report, digest, now.steady, job_time());
  }

  void read_members() {
    if (leadership_) folder_.read(leadership_->run(), leader_->members(), job_time());
  }

  void lead(const JobNews& news) {
    leader_->set_shutting_down(is_shutting_down(news));
    read_members();
    if (judges_from_ <= steady_now()) leader_->judge(folder_.can_compare_times(), false, job_time());
    if (leadership_) leadership_->publish(leader_->state(), both_clocks());
    if (mapped_at_ != reported_at_) show(leader_->map(job_time()));
    mapped_at_ = reported_at_;
  }

  void show(const TimedMap& map) const {
    if (!public_folder().empty()) write_map(public_folder(), own_member_name(), map);
  }

  void tell_problems() {
    for (std::optional<SideFile>* file : {&record_, &events_}) {
      if (const std::string problem = *file ? (*file)->take_problem() : ""; !problem.empty())
        output_.say(problem + ". The job goes on without that file.");
    }
  }

  void finish(const JobNews& news) {
    own_.exit_code = exit_code_of(*news.status);
    own_.ended_at = news.sent_at;
    if (own_.exit_code != 0 && is_shutting_down(news)) own_.told_to_stop_at = news.asked_to_end_at;
    const bool wants_verdict = own_.exit_code != 0 || options_.keeps_files();
    if (wants_verdict) {
      output_.finish();
      output_.describe(own_);
      output_.renew_digest(own_, true);
    }
    find_leader(leadership_ && leadership_->run().empty());
    report();
    if (own_.exit_code != 0) await_verdict();
    if (!leader_) return;
    for (read_members(); wants_verdict && leader_->awaits_peers(*own_.ended_at, steady_now()); read_members()) {
      if (leadership_) leadership_->publish(leader_->state(), both_clocks());
      sleep_for(kLookInterval);
      find_leader(false);
      if (!leader_) return;
    }
    resign();
  }

  // Our exit may end the whole step. So a follower stays until the verdict is out, and takes over if the leader goes.
  void await_verdict() {
    while (!leader_) {
      if (find_leader(false)) report();
      if (leadership_->state().is_concluded) return;
      if (find_leader(true)) report();
      // After a request to end, the leader has most often nothing to say.
      if (leader_ || (own_.told_to_stop_at && !leadership_->run().empty())) return;
      sleep_for(kWatchInterval);
    }
  }

  void resign() {
    // A command that succeeds before the others leaves their job to the next leader.
    const bool is_final = own_.exit_code != 0 || leader_->have_all_ended();
    leader_->judge(folder_.can_compare_times(), is_final, job_time());
    const SteadyTime deadline = steady_now() + kFileFlushTime;
    for (std::optional<SideFile>* file : {&record_, &events_}) {
      if (*file) (*file)->flush(deadline);
    }
    tell_problems();
    if (!leadership_) return;
    // A member that runs on leads next, and writes the map again.
    const bool has_failed = leader_->map(job_time()).state == to_string(judge::JobState::Word::failed);
    show({.at = job_time().wall, .state = has_failed ? "failed" : "", .has_ended = true});
    LeaderState state = leader_->state();
    state.has_left = true;
    leadership_->publish(state, both_clocks());
  }

  const WatcherOptions& options_;
  const diagnosis::Catalogue& catalogue_;
  std::optional<Leadership> leadership_;  // empty for a job's only member
  const std::string name_;
  JobOutput output_;
  const StackReading read_stacks_;
  const RankMonitor monitor_;
  const StackAnswerer answerer_;
  RunFolder folder_;
  std::optional<SideFile> record_;
  std::optional<SideFile> events_;
  std::optional<Leader> leader_;
  Member own_;
  std::int64_t term_ = 0;
  std::uint64_t news_ = 0;
  std::optional<SteadyTime> reported_at_;
  std::optional<SteadyTime> mapped_at_;
  std::optional<SteadyTime> looked_at_;
  std::optional<SteadyTime> judges_from_;
  bool has_complained_ = false;
};

}  // namespace

bool watch_until_end(const WatcherOptions& options, const std::vector<OutputTap>& taps, pid_t job, int messages,
                     NewsBox& news) {
  const SteadyTime started_at = steady_now();
  // Before anything slow, so that members that start together take part in one run.
  const Result<std::optional<Leadership>> leadership = join_shared_folder(options.shared_folder);
  remove_abandoned_folders();
  const Result<diagnosis::Catalogue> catalogue = diagnosis::load_catalogue(options.rule_files);
  if (!catalogue) return false;
  Watcher watcher(options, *catalogue, taps, job, messages, leadership);
  watcher.run(news, started_at);
  return true;
}

}  // namespace whichrank::cli
