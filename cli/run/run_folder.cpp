#include "cli/run/run_folder.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <filesystem>

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace whichrank::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMemberExtension = ".member";
constexpr const char* kMapFile = "/ranks.json";
constexpr std::size_t kLargestActivity = 256 << 10;
constexpr Seconds kSilenceOfLostNode = 90s;  // NFS may cache a folder's entries for a minute

Result<> replace_file(const std::string& path, const std::string& partial, const Json& content) {
  if (Result<> written = write_file(partial, dump_json(content)); !written) return written;
  if (std::rename(partial.c_str(), path.c_str()) != 0) return system_error("write", path);
  return {};
}

}  // namespace

bool is_heard(const Member& member) { return wall_now() - member.written_at < kSilenceOfLostNode; }

Result<> RunFolder::write(const Member& own) const {
  Json json = Json::object();
  json["node"] = own.node;
  json["written"] = format_time(own.written_at, true);
  if (own.activity) json["activity"] = to_json(*own.activity, kLargestActivity);
  if (own.printed_at) json["printed"] = format_time(*own.printed_at, true);
  if (own.exit_code) json["exit_code"] = *own.exit_code;
  if (own.digest) json["digest"] = parse_json(encode_digest(*own.digest)).value_or({});
  const std::string stem = path_ + "/" + own_name_;
  return replace_file(stem + kMemberExtension, stem + ".partial", json);
}

std::vector<std::string> RunFolder::names() const {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(path_, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().extension() == kMemberExtension) names.push_back(entry->path().stem());
  }
  std::ranges::sort(names);
  return names;
}

std::optional<Member> RunFolder::read_member(const std::string& name) const {
  const Json json = parse_json(read_file(path_ + "/" + name + kMemberExtension).value_or("")).value_or({});
  const std::optional<WallTime> written_at = parse_time(json_string(json, {"written"}));
  if (written_at < began_) return std::nullopt;
  Member member{.node = printable(json_string(json, {"node"})),
                .written_at = *written_at,
                .printed_at = parse_time(json_string(json, {"printed"}))};
  if (json.contains("activity")) member.activity = activity_from_json(json["activity"]);
  if (json.contains("exit_code")) member.exit_code = static_cast<int>(json_int(json, {"exit_code"}));
  if (Result<Digest> digest = digest_from_json(json_at(json, {"digest"}))) member.digest = *std::move(digest);
  return member;
}

Members RunFolder::read() const {
  Members members;
  for (const std::string& name : names()) {
    if (std::optional<Member> member = read_member(name)) members.emplace(name, *std::move(member));
  }
  return members;
}

bool RunFolder::leads() const {
  return std::ranges::none_of(names(), [&](const std::string& name) {
    if (name >= own_name_) return false;
    const std::optional<Member> member = read_member(name);
    return member && !member->exit_code && is_heard(*member);
  });
}

bool RunFolder::claim_failure(const Members& members) const {
  const auto failed_first = std::ranges::min_element(members, {}, [](const auto& entry) {
    return entry.second.exit_code.value_or(0) != 0 ? entry.second.written_at : WallTime::max();
  });
  if (failed_first == members.end()) return true;
  return ::mkdir(fmt::format("{}/{}.judged", path_, failed_first->first).c_str(), 0777) == 0 || errno != EEXIST;
}

void RunFolder::write_map(const RankMap& map) const {
  // write() reports a folder that cannot be written.
  std::ignore = replace_file(path_ + kMapFile, path_ + "/" + own_name_ + ".partial",
                             {{"at", format_time(wall_now())}, {"groups", to_json(map)}});
}

TimedMap timed_map_from_json(const Json& json) {
  return {rank_map_from_json(json_at(json, {"groups"})), parse_time(json_string(json, {"at"})).value_or(WallTime())};
}

Result<TimedMap> read_map(const std::string& folder) {
  const Result<std::string> text = read_file(folder + kMapFile);
  if (!text) return text.error();
  const Result<Json> json = parse_json(*text);
  if (!json) return Error{printable(folder) + kMapFile + ": " + json.error().message};
  return timed_map_from_json(*json);
}

}  // namespace whichrank::cli
