#include "cli/inputs.h"

#include <fcntl.h>
#include <re2/re2.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <map>
#include <set>

#include "cli/strays.h"
#include "cli/unpack.h"
#include "lib/base/text.h"

namespace whichrank::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxFolderDepth = 32;

// The name without what compression, rotation and the kind of stream added to it.
std::string stem_of(const fs::path& path) {
  static const RE2 endings(
      R"((.+?)(?:\.(?:log|txt|out|err|stdout|stderr|jsonl?|ndjson|csv)(?:\.[\d-]+)?)*(?:\.(?:gz|zst|xz|bz2))?)");
  std::string stem;
  return RE2::FullMatch(path.filename().string(), endings, &stem) ? stem : path.filename().string();
}

// The kubelet writes NAMESPACE_POD_UID/CONTAINER/0.log, and links it as POD_NAMESPACE_CONTAINER-ID.log.
std::string pod_of(const fs::path& path) {
  static const RE2 pod_folder("[a-z0-9-]+_([a-z0-9.-]+)_[0-9a-f-]{32,36}");
  static const RE2 link("([a-z0-9.-]+)_[a-z0-9-]+_[a-z0-9-]+-[0-9a-f]{64}");
  static const RE2 common(R"(\d+|logs?|std(?:out|err)|out(?:put)?)");
  const std::string stem = stem_of(path);
  std::string pod;
  if (RE2::FullMatch(path.parent_path().parent_path().filename().string(), pod_folder, &pod)) return pod;
  if (RE2::FullMatch(stem, link, &pod)) return pod;
  return RE2::FullMatch(stem, common) ? "" : stem;
}

// Where files in several folders have one name, as in trainer-0/main.log, the folders are the pods.
void name_pods(std::vector<Input>& files) {
  std::map<std::string, std::set<fs::path>> folders;
  for (Input& file : files) {
    file.pod = file.path == "-" ? "stdin" : pod_of(file.path);
    if (file.pod == stem_of(file.path)) folders[file.pod].insert(fs::path(file.path).parent_path());
  }
  for (Input& file : files) {
    const fs::path path(file.path);
    const std::string stem = stem_of(path);
    const bool numbered = stem.find_first_not_of("0123456789") == std::string::npos;
    if (file.pod.empty() && numbered) folders[stem].insert(path.parent_path());
  }
  for (Input& file : files) {
    const fs::path path(file.path);
    const std::string stem = stem_of(path);
    const std::string folder = path.parent_path().filename().string();
    const bool shared =
        folders[stem].size() > 1 && (file.pod.empty() || std::isdigit(static_cast<unsigned char>(stem.back())) == 0);
    if (shared || (file.pod.empty() && folders[stem].empty())) file.pod = folder;
    if (file.pod.empty() || file.pod == "." || file.pod == "..") file.pod = stem;
  }
}

// x.log.2 is older than x.log.1, x.log.20250101 older than x.log.20250102, and all are older than x.log.
auto age_key(const Input& file) {
  static const RE2 rotated(R"((.*?)\.(\d[\d-]*)(?:\.(?:gz|zst|xz|bz2))?)");
  std::string base = file.path;
  std::string suffix;
  const bool is_old = RE2::FullMatch(file.path, rotated, &base, &suffix);
  const std::int64_t count = is_old && suffix.size() < 4 ? -parse_int(suffix).value_or(0) : 0;
  return std::tuple(file.pod, base.size(), base, !is_old, count, file.path);
}

class Walker {
 public:
  // A file that is named alone is read, whatever its name.
  explicit Walker(bool is_sole_path) : is_sole_path_(is_sole_path) {}

  Inputs inputs;

  // False if the path cannot be seen.
  bool add(const std::string& path, int depth) {
    if (path == "-") return add_pipe(path, ::dup(STDIN_FILENO));
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) return false;
    if (!seen_.emplace(status.st_dev, status.st_ino).second) return true;
    if (S_ISDIR(status.st_mode)) {
      add_folder(path, depth);
    } else if (!S_ISREG(status.st_mode)) {
      // Opening a pipe that we merely came across, such as PyTorch's, could block or trigger a dump.
      return depth > 0 || add_pipe(path, ::open(path.c_str(), O_RDONLY | O_CLOEXEC));
    } else if (std::string note = stray_by_name(path); !note.empty() && (depth > 0 || !is_sole_path_)) {
      inputs.skipped.push_back(std::move(note));
    } else {
      inputs.files.push_back({.path = path, .size = static_cast<std::uint64_t>(status.st_size)});
    }
    return true;
  }

 private:
  bool add_pipe(const std::string& path, int descriptor) {
    if (descriptor >= 0)
      inputs.files.push_back({.path = path, .file = std::make_shared<Descriptor>(descriptor), .print_command = ""});
    return descriptor >= 0;
  }

  void add_folder(const std::string& path, int depth) {
    if (depth >= kMaxFolderDepth) return inputs.unread.push_back(path + " is nested too deep, and was not read");
    std::error_code error;
    std::vector<std::string> children;
    for (fs::directory_iterator child(path, error), end; !error && child != end; child.increment(error)) {
      if (!child->path().filename().string().starts_with('.')) children.push_back(child->path());
    }
    if (error) inputs.unread.push_back("cannot read " + path + ": " + error.message());
    std::sort(children.begin(), children.end());
    for (const std::string& child : children) {
      if (!add(child, depth + 1)) inputs.unread.push_back(system_error("read", child).message);
    }
  }

  bool is_sole_path_;
  std::set<std::pair<dev_t, ino_t>> seen_;
};

}  // namespace

InputReader::InputReader(const Input& input) : input_(input) {}

Result<std::string_view> InputReader::next() {
  constexpr std::uint64_t kPieceBytes = 128 << 10;
  constexpr std::uint64_t kFirstPieceBytes = 16 << 10;  // all that is read of a file that is only probed
  if (!gave_head_ && !input_.head.empty()) {
    gave_head_ = true;
    return std::string_view(input_.head);
  }
  if (!input_.file && !opened_) opened_ = Descriptor(::open(input_.path.c_str(), O_RDONLY | O_CLOEXEC));
  const int file = input_.file ? input_.file->get() : opened_.get();
  if (file < 0) return system_error("read", input_.name());
  buffer_.resize(done_ == 0 ? kFirstPieceBytes : kPieceBytes);
  ssize_t size = 0;
  do {
    size = input_.offset ? ::pread(file, buffer_.data(), std::min<std::uint64_t>(buffer_.size(), input_.size - done_),
                                   static_cast<off_t>(*input_.offset + done_))
                         : ::read(file, buffer_.data(), buffer_.size());
  } while (size < 0 && errno == EINTR);
  if (size < 0) return system_error("read", input_.name());
  done_ += size;
  return std::string_view(buffer_.data(), size);
}

Result<Inputs> find_inputs(const std::vector<std::string>& paths) {
  Walker walker(paths.size() == 1);
  std::set<std::string> named;
  for (const std::string& path : paths) {
    if (named.insert(path).second && !walker.add(path, 0)) return system_error("read", path);
  }
  Inputs inputs = std::move(walker.inputs);
  unpack(inputs);
  if (inputs.files.empty() && !inputs.unread.empty()) return Error{inputs.unread.front()};
  if (inputs.files.empty() && !inputs.skipped.empty()) return Error{"no log was found: " + inputs.skipped.front()};
  if (inputs.files.empty()) return Error{"no files in " + paths.front()};
  name_pods(inputs.files);
  std::multimap<decltype(age_key(inputs.files.front())), Input> ordered;
  for (const Input& file : inputs.files) ordered.emplace(age_key(file), file);
  inputs.files.clear();
  for (auto& [key, file] : ordered) inputs.files.push_back(std::move(file));
  return inputs;
}

}  // namespace whichrank::cli
