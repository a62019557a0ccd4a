#include "cli/run/output_routes.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "lib/host/installed.h"
#include "lib/model/output_ring.h"

namespace whichrank::cli {
namespace {

constexpr const char* kRelayProgram = "output-relay";
constexpr Seconds kRelayAnswerLimit = 5s;

// Empty unless the job would get it, open for writing.
std::optional<struct stat> status_of_output(int output) {
  struct stat status{};
  const bool is_writable = ::fcntl(output, F_GETFD) == 0 && (::fcntl(output, F_GETFL) & O_ACCMODE) != O_RDONLY;
  return is_writable && ::fstat(output, &status) == 0 ? std::optional(status) : std::nullopt;
}

bool is_dev_null(const struct stat& status) { return S_ISCHR(status.st_mode) && status.st_rdev == makedev(1, 3); }

bool needs_relay(int output, const struct stat& status) {
  if (is_dev_null(status)) return true;
  // The job may also read from a FIFO that is open both ways.
  return S_ISFIFO(status.st_mode) && (::fcntl(output, F_GETFL) & O_ACCMODE) == O_WRONLY && !is_hung_up(output);
}

bool ask_relay(const Helper& relay) {
  return send_message(relay.socket.get(), '?') && receive_message<char>(relay.socket.get(), kRelayAnswerLimit);
}

}  // namespace

OutputRoutes::OutputRoutes(bool has_other_readers) {
  const std::array statuses = {status_of_output(STDOUT_FILENO), status_of_output(STDERR_FILENO)};
  // One channel for both keeps the order of their lines.
  const bool is_merged = statuses[0] && statuses[1] && statuses[0]->st_dev == statuses[1]->st_dev &&
                         statuses[0]->st_ino == statuses[1]->st_ino;
  taps_.resize(is_merged ? 1 : 2);
  // Nobody would see a verdict.
  if (!has_other_readers && (!statuses[1] || is_dev_null(*statuses[1]))) return;
  std::vector<int> relayed;
  for (std::size_t i = 0; i < taps_.size(); ++i) {
    const int output = STDOUT_FILENO + static_cast<int>(i);
    if (!statuses[i]) continue;
    if (needs_relay(output, *statuses[i])) relayed.push_back(output);
    if (!S_ISREG(statuses[i]->st_mode)) continue;
    const off_t start =
        (::fcntl(output, F_GETFL) & O_APPEND) != 0 ? statuses[i]->st_size : ::lseek(output, 0, SEEK_CUR);
    taps_[i] = {OutputTap::Kind::file, Descriptor(::fcntl(output, F_DUPFD_CLOEXEC, 0)),
                static_cast<std::uint64_t>(start)};
  }
  if (relayed.empty() || start_relay(relayed)) return;
  for (const int output : relayed) taps_[output - STDOUT_FILENO] = {};
  pipes_ = {Descriptor(), Descriptor()};
  relay_ = {};
}

bool OutputRoutes::start_relay(const std::vector<int>& outputs) {
  const std::string program = host::installed_file(kRelayProgram);
  std::vector<Descriptor> sources;
  std::vector<int> passed;
  for (const int output : outputs) {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return false;
    sources.emplace_back(ends[0]);
    pipes_.at(output - STDOUT_FILENO) = Descriptor(ends[1]);
    // A job that changes its user must still be able to open /dev/stdout.
    if (struct stat status{}; ::fstat(output, &status) == 0) {
      ::fchmod(ends[1], status.st_mode);
      std::ignore = ::fchown(ends[1], status.st_uid, status.st_gid);
    }
    if (const int size = ::fcntl(output, F_GETPIPE_SZ); size > 0) {
      ::fcntl(ends[1], F_SETPIPE_SZ, size);
      ::fcntl(ends[1], F_SETFL, ::fcntl(output, F_GETFL));
    }
    Descriptor ring(::memfd_create("output", MFD_CLOEXEC));
    if (!ring || ::ftruncate(ring.get(), sizeof(OutputRing)) != 0) return false;
    passed.insert(passed.end(), {ends[0], output, ring.get()});
    taps_[output - STDOUT_FILENO] = {OutputTap::Kind::ring, std::move(ring)};
  }
  relay_ = start_helper(passed, [&](int socket) {
    ::setsid();  // what stops or kills the job's process group must leave its last output on its way
    passed.insert(passed.begin(), socket);
    std::vector<std::string> words{kRelayProgram};
    for (const int descriptor : passed) {
      ::fcntl(descriptor, F_SETFD, 0);
      words.push_back(std::to_string(descriptor));
    }
    std::vector<char*> argv(words.size() + 1);
    for (std::size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
    std::array<char*, 1> no_environment{};
    ::execve(program.c_str(), argv.data(), no_environment.data());
  });
  return ask_relay(relay_);
}

std::array<int, 2> OutputRoutes::for_job() const { return {pipes_[0].get(), pipes_.at(taps_.size() - 1).get()}; }

void OutputRoutes::close() {
  pipes_ = {Descriptor(), Descriptor()};
  taps_.clear();
}

void OutputRoutes::flush() const { ask_relay(relay_); }

}  // namespace whichrank::cli
