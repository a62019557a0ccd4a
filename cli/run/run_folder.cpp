#include "cli/run/run_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/timex.h>
#include <sys/vfs.h>

#include <algorithm>
#include <filesystem>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/model/record_json.h"

namespace whichrank::cli {
namespace {

constexpr const char* kMemberExtension = ".member";
constexpr const char* kDigestExtension = ".digest";
constexpr const char* kMapFile = "/ranks.json";
constexpr std::size_t kOffsetSamples = 16;

// Opening the file makes NFS ask its server, where stat() alone may answer from a cache.
std::optional<struct stat> fresh_status_of(const std::string& path) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  struct stat status{};
  return file && ::fstat(file.get(), &status) == 0 ? std::optional(status) : std::nullopt;
}

Seconds file_time_in(const struct stat& status) {
  return std::chrono::seconds(status.st_mtim.tv_sec) + std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

std::string version_in(const struct stat& status) {
  return fmt::format("{} {} {}", status.st_ino, file_time_in(status).count(), status.st_size);
}

std::vector<std::string> member_names_in(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().extension() == kMemberExtension) names.push_back(entry->path().stem());
  }
  return names;
}

// Parallel file systems, such as Lustre and GPFS, give a file the time of the client that wrote it.
bool has_one_clock(const std::string& path) {
  constexpr std::array<unsigned long, 7> kTypes = {NFS_SUPER_MAGIC,      CIFS_SUPER_MAGIC,  EXT4_SUPER_MAGIC,
                                                   XFS_SUPER_MAGIC,      BTRFS_SUPER_MAGIC, TMPFS_MAGIC,
                                                   OVERLAYFS_SUPER_MAGIC};
  struct statfs status{};
  return ::statfs(path.c_str(), &status) == 0 && std::ranges::count(kTypes, status.f_type) > 0;
}

bool is_clock_synchronised() {
  timex unchanged{};
  const int state = ::ntp_adjtime(&unchanged);
  return state >= 0 && state != TIME_ERROR;
}

}  // namespace

Result<> replace_file(const std::string& path, const std::string& writer, std::string_view content) {
  const std::string partial = fmt::format("{}.{}.partial", path, writer);
  if (Result<> written = write_file(partial, content); !written) return written;
  if (std::rename(partial.c_str(), path.c_str()) != 0) return system_error("write", path);
  return {};
}

Result<> RunFolder::write(const Member& own, const std::string& run) {
  const std::string stem = path_ + "/" + own_name_;
  if (sequence_ == 0) has_comparable_time_ = has_one_clock(path_) || is_clock_synchronised();
  if (written_digest_ != own.digest_number) {
    if (Result<> written = replace_file(stem + kDigestExtension, "new", own.digest); !written) return written;
    written_digest_ = own.digest_number;
  }
  Json json = to_json(own, both_clocks());
  json["run"] = run;
  json["sequence"] = ++sequence_;
  json["comparable_time"] = has_comparable_time_;
  std::string text = dump_json(json);
  // This stamp comes last, to be as close as it can to the file's time.
  text.insert(1, fmt::format("\"written\":{:.6f},", unix_seconds(wall_now())));
  if (Result<> written = replace_file(stem + kMemberExtension, "new", text); !written) return written;

  const SteadyTime written_at = steady_now();
  if (const auto status = fresh_status_of(stem + kMemberExtension))
    offsets_.push_back(written_at.time_since_epoch() - file_time_in(*status));
  if (offsets_.size() > kOffsetSamples) offsets_.pop_front();
  return {};
}

void RunFolder::read_member(const std::string& name, const std::string& run, HeardMembers& members, const Now& now) {
  const std::string stem = path_ + "/" + name;
  const auto before = fresh_status_of(stem + kMemberExtension);
  if (!before) return;
  SeenFile& seen = seen_[name];
  const std::string version = version_in(*before);
  if (version == seen.version) return;
  Json report = parse_json(read_file(stem + kMemberExtension).value_or("")).value_or({});
  // If the file was replaced meanwhile, this time is too late, and so does not move the least of the delays.
  const auto after = fresh_status_of(stem + kMemberExtension);
  if (!report.is_object() || !after) return;
  seen.version = version;
  const std::int64_t sequence = json_int(report, {"sequence"});
  if (json_string(report, {"run"}) != run || std::exchange(seen.sequence, sequence) == sequence) return;

  seen.has_comparable_time = json_bool(report, {"comparable_time"});
  SteadyTime sent_at = steady_now();
  if (has_comparable_time_ && seen.has_comparable_time && !offsets_.empty())
    sent_at = std::min(sent_at, SteadyTime(file_time_in(*after) + std::ranges::min(offsets_)));
  if (json_at(report, {"activity"}).is_object()) report["activity"]["sent"] = Json(json_at(report, {"written"}));

  HeardMember& member = members.try_emplace(name, record::clean(name, record::kMaxName)).first->second;
  std::optional<std::string> digest;
  if (member.lacks_digest_of(report)) digest = read_file(stem + kDigestExtension).value_or("");
  member.hear(report, digest, sent_at, now);
}

void RunFolder::read(const std::string& run, HeardMembers& members, const Now& now) {
  if (members.empty()) seen_.clear();
  for (const std::string& name : member_names_in(path_)) {
    const auto known = members.find(name);
    const bool has_ended = known != members.end() && known->second.process().exit_code;
    if (name != own_name_ && !has_ended) read_member(name, run, members, now);
  }
}

bool RunFolder::can_compare_times() const {
  return has_comparable_time_ &&
         std::ranges::all_of(seen_, [](const auto& file) { return file.second.has_comparable_time; });
}

std::vector<MemberFile> members_of_latest_run(const std::string& folder) {
  std::map<std::string, std::vector<MemberFile>> by_run;  // under "", those that have yet to find their leader
  std::pair<Seconds, std::string> latest;
  for (const std::string& name : member_names_in(folder)) {
    const std::string path = folder + "/" + name + kMemberExtension;
    const Json report = parse_json(read_file(path).value_or("")).value_or({});
    const std::string run = json_string(report, {"run"});
    by_run[run].push_back({.name = name,
                           .node = record::clean(json_string(report, {"node"}), record::kMaxName),
                           .path = path,
                           .has_reported = json_int(report, {"sequence"}) > 0,
                           .has_ended = json_at(report, {"exit_code"}).is_number()});
    const auto status = fresh_status_of(path);
    if (status && !run.empty()) latest = std::max(latest, {file_time_in(*status), run});
  }
  if (by_run.empty() && read_map(folder)) return {{.path = folder + kMapFile}};
  std::vector<MemberFile> members = std::exchange(by_run[""], {});
  std::ranges::move(by_run[latest.second], std::back_inserter(members));
  std::ranges::sort(members, {}, &MemberFile::name);
  return members;
}

std::string version_of_file(const std::string& path) {
  const auto status = fresh_status_of(path);
  return status ? version_in(*status) : "";
}

// RunFolder::write reports a folder that cannot be written.
void write_map(const std::string& folder, const std::string& writer, const TimedMap& map) {
  std::ignore = replace_file(folder + kMapFile, writer, dump_json(to_json(map)));
}

Result<TimedMap> read_map(const std::string& folder) {
  const Result<std::string> text = read_file(folder + kMapFile);
  if (!text) return text.error();
  const Result<Json> json = parse_json(*text);
  if (!json) return Error{printable(folder) + kMapFile + ": " + json.error().message};
  return timed_map_from_json(*json);
}

}  // namespace whichrank::cli
