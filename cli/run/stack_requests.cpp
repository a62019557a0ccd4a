#include "cli/run/stack_requests.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>
#include <random>

#include "cli/run/run_folder.h"
#include "lib/base/daemon.h"
#include "lib/base/file.h"
#include "lib/model/record_json.h"
#include "lib/monitor/all_threads.h"

namespace whichrank::cli {
namespace {

constexpr const char* kRequestsFolder = "/stacks";
constexpr Seconds kRequestLookInterval = 0.5s;
constexpr Seconds kAnswerLookInterval = 0.1s;
constexpr auto kAbandonedRequestAge = 10min;  // the command that made it was killed

std::set<std::string> entries_of(const std::string& folder) {
  std::set<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error))
    paths.insert(entry->path());
  return paths;
}

std::string answer_path(const std::string& request, const std::string& member) {
  return fmt::format("{}/from.{}.json", request, member);
}

Result<Activity> read_member_answer(const std::string& path) {
  const Result<std::string> text = read_file(path, 2 * kAllThreadsLimit);
  if (!text) return text.error();
  return parse_stack_answer(*text);
}

// Ages are taken from our own request's time, since the folder's server may have another clock.
void remove_abandoned_requests(const std::string& folder, const std::string& own_request) {
  std::error_code error;
  const auto now = std::filesystem::last_write_time(own_request, error);
  if (error) return;
  for (const std::string& request : entries_of(folder)) {
    const auto written = std::filesystem::last_write_time(request, error);
    if (!error && written < now - kAbandonedRequestAge) std::filesystem::remove_all(request, error);
  }
}

// A member whose answer has yet to come.
class AwaitedMember {
 public:
  AwaitedMember(MemberFile file, const StackPatience& patience) : file_(std::move(file)), patience_(patience) {}

  // Why it is no longer waited for; empty while it is.
  std::string why_given_up() {
    if (file_.has_ended) return "its command has ended";
    if (!file_.has_reported) return "it has not begun to watch its command";
    const std::string version = version_of_file(file_.path);
    if (version.empty()) return "its run has ended";
    if (std::exchange(version_, version) != version) heard_at_ = steady_now();
    if (steady_now() - heard_at_ >= patience_.silence)
      return fmt::format("it has not reported for {:g} s, so it has ended or is lost", patience_.silence.count());
    if (steady_now() - asked_at_ >= patience_.answer)
      return fmt::format("it did not answer within {:g} s", patience_.answer.count());
    return "";
  }

 private:
  MemberFile file_;
  StackPatience patience_;
  std::string version_;
  SteadyTime asked_at_ = steady_now();
  SteadyTime heard_at_ = asked_at_;
};

std::vector<StackAnswer> await_answers(const std::string& request, const std::vector<MemberFile>& members,
                                       const StackPatience& patience, const std::stop_token& stop) {
  std::vector<AwaitedMember> awaited;
  std::vector<StackAnswer> answers;
  for (const MemberFile& member : members) {
    awaited.emplace_back(member, patience);
    answers.push_back({{.member = record::clean(member.name, record::kMaxName), .node = member.node}, Error{}});
  }
  for (bool is_waiting = true; is_waiting && sleep_for(kAnswerLookInterval, stop);) {
    is_waiting = false;
    // Listed, and not opened by name, because NFS remembers that a name was not there.
    const std::set<std::string> files = entries_of(request);
    for (std::size_t i = 0; i < members.size(); ++i) {
      if (answers[i].activity) continue;
      if (const std::string path = answer_path(request, members[i].name); files.contains(path)) {
        answers[i].activity = read_member_answer(path);
      } else {
        answers[i].activity = Error{awaited[i].why_given_up()};
        is_waiting |= answers[i].activity.error().message.empty();
      }
    }
  }
  return answers;
}

}  // namespace

StackAnswerer::StackAnswerer(const std::string& run_folder, std::string member, Read read)
    : folder_(run_folder + kRequestsFolder), member_(std::move(member)), read_(std::move(read)) {
  if (run_folder.empty()) return;
  ::mkdir(folder_.c_str(), 0777);
  answered_ = entries_of(folder_);
  thread_ = std::jthread([this](const std::stop_token& stop) {
    while (sleep_for(kRequestLookInterval, stop)) answer_new_requests(stop);
  });
}

void StackAnswerer::answer_new_requests(const std::stop_token& stop) {
  std::set<std::string> requests = entries_of(folder_);
  const std::set<std::string> old_requests = std::exchange(answered_, requests);
  std::erase_if(requests, [&](const std::string& request) { return old_requests.contains(request); });
  if (requests.empty()) return;
  Result<Activity> activity = read_(stop);
  if (!activity) activity = Activity{.unwatched = "Stacks are not read: " + activity.error().message};
  const std::string answer = dump_all_threads(*std::move(activity));
  // A request that has been withdrawn has no folder to write in.
  for (const std::string& request : requests) std::ignore = replace_file(answer_path(request, member_), "new", answer);
}

Result<std::vector<StackAnswer>> ask_members_for_stacks(const std::string& run_folder, const std::stop_token& stop,
                                                        const StackPatience& patience) {
  const std::vector<MemberFile> members = members_of_latest_run(run_folder);
  if (members.empty())
    return Error{printable(run_folder) + " is neither the folder of a `whichrank run`, nor a job such as job/llm"};
  const std::string folder = run_folder + kRequestsFolder;
  std::random_device random;
  const std::string request = fmt::format("{}/{:08x}{:08x}", folder, random(), random());
  if (::mkdir(request.c_str(), 0777) != 0) {
    if (errno == ENOENT) return Error{"the whichrank that runs in " + printable(run_folder) + " is too old for this"};
    return system_error("leave a request in", folder);
  }
  remove_abandoned_requests(folder, request);
  std::vector<StackAnswer> answers = await_answers(request, members, patience, stop);
  std::error_code ignored;
  std::filesystem::remove_all(request, ignored);
  if (stop.stop_requested()) return Error{"interrupted"};
  return answers;
}

}  // namespace whichrank::cli
