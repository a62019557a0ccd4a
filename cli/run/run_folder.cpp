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

namespace whichrank::cli {
namespace {

constexpr const char* kMemberExtension = ".member";
constexpr const char* kMapFile = "/ranks.json";
constexpr const char* kToldMark = "/told";
constexpr std::size_t kLargestActivity = 256 << 10;
constexpr Seconds kSilenceOfLostNode = 90s;  // NFS may cache a folder's entries for a minute
constexpr std::size_t kOffsetSamples = 16;

Result<> replace_file(const std::string& path, const std::string& partial, const std::string& content) {
  if (Result<> written = write_file(partial, content); !written) return written;
  if (std::rename(partial.c_str(), path.c_str()) != 0) return system_error("write", path);
  return {};
}

std::optional<WallTime> file_time_of(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return from_unix_seconds(static_cast<double>(status.st_mtim.tv_sec)) +
         std::chrono::nanoseconds(status.st_mtim.tv_nsec);
}

bool exists_at(const std::string& path) { return ::access(path.c_str(), F_OK) == 0; }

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

std::optional<WallTime> time_in(const Json& json, const char* key) {
  const Json& seconds = json_at(json, {key});
  return seconds.is_number() ? std::optional(from_unix_seconds(seconds.get<double>())) : std::nullopt;
}

}  // namespace

bool is_heard(const Member& member) { return wall_now() - member.written_at < kSilenceOfLostNode; }

Result<> RunFolder::join(Member& own) {
  std::error_code error;
  std::filesystem::create_directories(path_, error);
  if (error) return Error{fmt::format("cannot make {}: {}", printable(path_), error.message())};
  while (exists_at(claim_path(claim_number_))) ++claim_number_;
  has_one_clock_ = has_one_clock(path_);
  own.has_known_clock = has_one_clock_ || is_clock_synchronised();
  return write(own);
}

// The least of the last samples, because a sample also holds the time that the write took.
Seconds RunFolder::clock_offset(const std::string& name, WallTime stamped_at, WallTime file_time) {
  std::deque<Seconds>& samples = offsets_[name];
  if (samples.empty() || samples.back() != file_time - stamped_at) samples.push_back(file_time - stamped_at);
  if (samples.size() > kOffsetSamples) samples.pop_front();
  return has_one_clock_ ? std::ranges::min(samples) : 0s;
}

Result<> RunFolder::write(const Member& own) {
  Json json = Json::object();
  json["node"] = own.node;
  json["known_clock"] = own.has_known_clock;
  if (own.activity) json["activity"] = to_json(*own.activity, kLargestActivity);
  if (own.printed_at) json["printed"] = unix_seconds(*own.printed_at);
  if (own.exit_code) json["exit_code"] = *own.exit_code;
  if (own.digest) json["digest"] = parse_json(encode_digest(*own.digest)).value_or({});
  std::string text = dump_json(json);
  // The stamp comes last, to be as close as it can to the file's time.
  const WallTime stamped_at = wall_now();
  text.insert(1, fmt::format("\"written\":{:.6f},", unix_seconds(stamped_at)));
  const std::string stem = path_ + "/" + own_name_;
  if (Result<> written = replace_file(stem + kMemberExtension, stem + ".partial", text); !written) return written;
  if (const std::optional<WallTime> file_time = file_time_of(stem + kMemberExtension)) {
    own_offset_ = clock_offset(own_name_, stamped_at, *file_time);
    if (!joined_at_) joined_at_ = file_time;
  }
  return {};
}

std::vector<std::string> RunFolder::names() const {
  std::vector<std::string> names;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(path_, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().extension() == kMemberExtension && entry->path().stem() != own_name_)
      names.push_back(entry->path().stem());
  }
  std::ranges::sort(names);
  return names;
}

std::optional<Member> RunFolder::read_member(const std::string& name) {
  const std::string path = path_ + "/" + name + kMemberExtension;
  if (file_time_of(path) < joined_at_) return std::nullopt;
  const Json json = parse_json(read_file(path).value_or("")).value_or({});
  const std::optional<WallTime> stamped_at = time_in(json, "written");
  // Taken after the read: if the file was replaced meanwhile, the sample is too large, and does not count.
  const std::optional<WallTime> file_time = file_time_of(path);
  if (!stamped_at || !file_time) return std::nullopt;
  const Seconds to_our_clock = clock_offset(name, *stamped_at, *file_time) - own_offset_;

  Member member{.node = printable(json_string(json, {"node"})),
                .written_at = *stamped_at + to_our_clock,
                .has_known_clock = json_bool(json, {"known_clock"}),
                .printed_at = time_in(json, "printed")};
  if (member.printed_at) *member.printed_at += to_our_clock;
  if (json.contains("activity")) member.activity = activity_from_json(json["activity"]);
  if (member.activity) member.activity->at += to_our_clock;
  if (json.contains("exit_code")) member.exit_code = static_cast<int>(json_int(json, {"exit_code"}));
  if (Result<Digest> digest = digest_from_json(json_at(json, {"digest"}))) member.digest = *std::move(digest);
  return member;
}

Members RunFolder::read() {
  Members members;
  for (const std::string& name : names()) {
    if (std::optional<Member> member = read_member(name)) members.emplace(name, *std::move(member));
  }
  return members;
}

bool RunFolder::runs(const std::string& name) {
  const std::optional<Member> member = read_member(name);
  return member && !member->exit_code && is_heard(*member);
}

bool RunFolder::leads() {
  return std::ranges::none_of(names(), [&](const std::string& name) { return name < own_name_ && runs(name); });
}

std::string RunFolder::claim_path(int number) const { return fmt::format("{}/verdict.{}", path_, number); }

RunFolder::Claim RunFolder::claim() const {
  const std::string path = claim_path(claim_number_);
  if (::mkdir(path.c_str(), 0777) == 0 || errno != EEXIST) return Claim::ours;
  return exists_at(path + kToldMark) ? Claim::told : Claim::held_by_another;
}

void RunFolder::close_claim(bool has_told) const {
  const std::string path = claim_path(claim_number_);
  if (has_told) {
    std::ignore = write_file(path + kToldMark, "");
  } else {
    ::rmdir(path.c_str());
  }
}

// write() reports a folder that cannot be written.
void RunFolder::write_map(const RankMap& map) const {
  std::ignore = replace_file(path_ + kMapFile, path_ + "/" + own_name_ + ".partial",
                             dump_json({{"at", format_time(wall_now())}, {"groups", to_json(map)}}));
}

void RunFolder::write_end() const {
  std::ignore = replace_file(path_ + kMapFile, path_ + "/" + own_name_ + ".partial",
                             dump_json({{"at", format_time(wall_now())}, {"ended", true}}));
}

Result<TimedMap> read_map(const std::string& folder) {
  const Result<std::string> text = read_file(folder + kMapFile);
  if (!text) return text.error();
  const Result<Json> json = parse_json(*text);
  if (!json) return Error{printable(folder) + kMapFile + ": " + json.error().message};
  return timed_map_from_json(*json);
}

}  // namespace whichrank::cli
