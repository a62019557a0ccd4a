#include "cli/job/bundle_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <condition_variable>
#include <cstdlib>
#include <map>
#include <mutex>

#include "cli/job/masking.h"
#include "lib/base/archive.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/recording/changes.h"
#include "lib/recording/recorder.h"

namespace whichrank::cli {
namespace {

const std::string kFolder = "whichrank-bundle/";
const std::string kIndex = "bundle.json";
const std::string kRecordingMember = "recording.jsonl";
const std::string kErrorEnding = ".error";
constexpr std::size_t kLargestIndex = 256 << 20;
constexpr std::size_t kLongestError = 1024;

std::string member_name(const LogName& log) { return kFolder + "logs/" + log.path(); }

// A member's size comes before its content, so a log waits in a file that has no name.
struct SpooledLog {
  std::string name;
  Descriptor file;
  std::string problem;
};

Result<SpooledLog> spool(const LogName& log, const LogSource& logs, const Secrets& secrets, const std::string& near) {
  std::string path = near + ".XXXXXX";
  SpooledLog spooled{member_name(log), Descriptor(::mkostemp(path.data(), O_CLOEXEC))};
  if (!spooled.file) return system_error("write", path);
  ::unlink(path.c_str());
  Result<> written;
  LogMasker masker(secrets, [&](std::string_view bytes) {
    while (written && !bytes.empty()) {
      const ssize_t count = ::write(spooled.file.get(), bytes.data(), bytes.size());
      if (count < 0) written = system_error("write", near);
      if (count > 0) bytes.remove_prefix(count);
    }
  });
  const Result<> read = logs(log, [&](std::string_view bytes) { masker.feed(bytes); });
  masker.finish();
  if (!written) return written.error();
  if (!read) spooled.problem = read.error().message;
  return spooled;
}

Result<BundleCounts> add_logs(ArchiveWriter& archive, const std::vector<Json>& pods, const LogSource& logs,
                              const Secrets& secrets, const std::string& path) {
  Result<BundleCounts> counts;
  std::mutex mutex;
  std::condition_variable turn_changed;
  std::size_t turn = 0;
  for_each_pod(pods.size(), kPodsAtOnce, [&](std::size_t i) {
    std::vector<Result<SpooledLog>> spooled;
    for (const LogName& log : logs_of(pods[i])) spooled.push_back(spool(log, logs, secrets, path));
    std::unique_lock lock(mutex);
    turn_changed.wait(lock, [&] { return turn == i; });
    for (const Result<SpooledLog>& log : spooled) {
      if (!log) counts = log.error();
      if (!counts) break;
      if (!log->problem.empty()) archive.add_file(log->name + kErrorEnding, log->problem);
      archive.add_file(log->name, log->file);
      ++(log->problem.empty() ? counts->logs : counts->unread);
    }
    ++turn;
    turn_changed.notify_all();
  });
  return counts;
}

// A bundle's members, by name.
class BundleMembers {
 public:
  explicit BundleMembers(const std::string& path) : path_(path), archive_(path) {}

  // Reads all of an archive once, so that damage is found before anything is judged.
  Result<> list() {
    if (is_folder()) return {};
    ArchiveReader archive(path_);
    for (std::size_t place = 0;; ++place) {
      const Result<std::string> name = archive.next();
      if (!name) return name.error();
      if (name->empty()) return {};
      if (place > kMostMembers) return Error{"it has too many members"};
      places_.emplace(*name, place);
    }
  }

  Result<> read(const std::string& name, const Sink& sink) {
    if (is_folder()) return read_file(name, sink);
    const auto found = places_.find(name);
    if (found == places_.end()) return Error{"it is not in the bundle"};
    if (found->second < next_place_) {
      archive_ = ArchiveReader(path_);
      next_place_ = 0;
    }
    for (; next_place_ <= found->second; ++next_place_) {
      if (const Result<std::string> next = archive_.next(); !next) return next.error();
    }
    return archive_.read(sink);
  }

  Result<std::string> text(const std::string& name, std::size_t limit) {
    std::string content;
    const Result<> was_read = read(name, [&](std::string_view bytes) {
      if (content.size() <= limit) content += bytes;
    });
    if (!was_read) return was_read.error();
    if (content.size() > limit) return Error{fmt::format("{} is larger than {} bytes", name, limit)};
    return content;
  }

  bool is_folder() const { return ::access((path_ + "/" + kIndex).c_str(), F_OK) == 0; }

 private:
  static constexpr std::size_t kMostMembers = 1 << 17;

  Result<> read_file(const std::string& name, const Sink& sink) const {
    const Error missing{"it is not in the bundle"};
    if (name.find("/../") != std::string::npos) return missing;
    const Descriptor file(
        ::open((path_ + "/" + name.substr(kFolder.size())).c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK));
    if (!file) return missing;
    std::string buffer(64 << 10, '\0');
    ssize_t size = 0;
    while ((size = ::read(file.get(), buffer.data(), buffer.size())) > 0)
      sink({buffer.data(), static_cast<std::size_t>(size)});
    return size < 0 ? system_error("read", name) : Result<>();
  }

  std::string path_;
  ArchiveReader archive_;
  std::map<std::string, std::size_t> places_;
  std::size_t next_place_ = 0;
};

Result<JobRecord> read_index(BundleMembers& members) {
  if (const Result<> listed = members.list(); !listed) return listed.error();
  const Result<std::string> text = members.text(kFolder + kIndex, kLargestIndex);
  const Result<Json> index = text ? parse_json(*text) : text.error();
  if (!index) return index.error();
  if (const std::int64_t schema = json_int(*index, {"schema"}); schema != kBundleSchema) {
    return Error{fmt::format("it has schema {}, and this whichrank reads schema {}; try a later release", schema,
                             kBundleSchema)};
  }
  const Json& pods = json_array(*index, {"pods"});
  JobRecord record{.pods = std::vector<Json>(pods.begin(), pods.end()),
                   .diagnosis = json_at(*index, {"diagnosis"}),
                   .taken_at = parse_time(json_string(*index, {"saved"})).value_or(WallTime())};
  for (const Json& note : json_array(*index, {"notes"})) record.notes.push_back(json_string(note, {}));
  if (index->contains("refusal")) record.refusal = recording::refusal_from_json(json_at(*index, {"refusal"}));
  if (record.pods.empty() && !record.diagnosis.is_object()) return Error{"it holds no pod and no Diagnosis"};
  return record;
}

}  // namespace

Result<BundleCounts> write_bundle(const std::string& path, const std::string& job, JobRecord record,
                                  const LogSource& logs, std::string_view recording) {
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file) return system_error("create", path);
  const Secrets secrets = mask_record(record);
  Json index = {{"schema", kBundleSchema},
                {"whichrank", WHICHRANK_VERSION},
                {"saved", format_time(wall_now())},
                {"job", job},
                {"pods", record.pods},
                {"diagnosis", record.diagnosis},
                {"notes", record.notes}};
  if (record.refusal) index["refusal"] = recording::to_json(*record.refusal);
  ArchiveWriter archive(file);
  archive.add_file(kFolder + kIndex, dump_json(index, 1) + "\n");
  if (!recording.empty()) archive.add_file(kFolder + kRecordingMember, mask_recording(recording, secrets));
  Result<BundleCounts> counts = add_logs(archive, record.pods, logs, secrets, path);
  if (!archive.finish() && counts) counts = system_error("write", path);
  if (!counts) ::unlink(path.c_str());
  return counts;
}

bool is_bundle(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return false;
  if (S_ISDIR(status.st_mode)) {
    const Json index = parse_json(read_file(path + "/" + kIndex, kLargestIndex).value_or("")).value_or({});
    return json_at(index, {"whichrank"}).is_string();
  }
  return S_ISREG(status.st_mode) && ArchiveReader(path).next().value_or("").starts_with(kFolder);
}

Result<Bundle> open_bundle(const std::string& path) {
  const auto members = std::make_shared<BundleMembers>(path);
  Result<JobRecord> record = read_index(*members);
  if (!record) return Error{"cannot read the bundle " + path + ": " + record.error().message};
  return Bundle{*std::move(record),
                [members](const LogName& log, const Sink& sink) -> Result<> {
                  const Result<std::string> problem = members->text(member_name(log) + kErrorEnding, kLongestError);
                  Result<> read = members->read(member_name(log), sink);
                  return problem ? Error{*problem} : std::move(read);
                },
                [members] { return members->text(kFolder + kRecordingMember, recording::kLargestRecording); }};
}

}  // namespace whichrank::cli
