#include "lib/host/ranks/process_totals.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <filesystem>

#include "lib/base/text.h"
#include "lib/host/ranks/proc_files.h"
#include "lib/host/ranks/processes.h"

namespace whichrank::host {
namespace {

// A sandbox that is a virtual machine has its GPUs through VFIO.
constexpr auto kGpuDevices =
    std::to_array<std::string_view>({"/dev/nvidia", "/dev/kfd", "/dev/dri/renderD", "/dev/dxg", "/dev/vfio/"});
// Executables that only keep a container alive, or pass its output on.
constexpr auto kParkingPrograms =
    std::to_array<std::string_view>({"sh", "bash", "dash", "ash", "zsh", "busybox", "coreutils", "sleep", "tail", "cat",
                                     "tee", "tini", "tini-static", "dumb-init", "catatonit"});
constexpr std::size_t kMostProgramNames = 4;
constexpr int kMostFilesLookedAt = 8192;  // in one pod

// Places in stat_fields(): the times of a process and of its children, and its start.
constexpr std::array<std::size_t, 4> kTimeFields = {11, 12, 13, 14};
constexpr std::size_t kStartField = 19;

Seconds from_ticks(const std::string& ticks) {
  return Seconds(static_cast<double>(parse_int(ticks).value_or(0)) / static_cast<double>(::sysconf(_SC_CLK_TCK)));
}

Seconds time_since_boot() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

// Empty if its files cannot be read. One that is closed meanwhile, or a process that ends, holds no GPU.
std::optional<bool> has_gpu_open(int pid, int& files_left) {
  const auto is_gone = [](const std::error_code& error) {
    return error == std::errc::no_such_file_or_directory || error == std::errc::no_such_process;
  };
  std::error_code error;
  for (std::filesystem::directory_iterator file(fmt::format("/proc/{}/fd", pid), error);
       !error && file != std::filesystem::directory_iterator(); file.increment(error)) {
    if (is_gpu_device(std::filesystem::read_symlink(file->path(), error).native())) return true;
    if ((error && !is_gone(error)) || --files_left < 0) return std::nullopt;
  }
  return !error || is_gone(error) ? std::optional(false) : std::nullopt;
}

}  // namespace

bool is_gpu_device(std::string_view path) {
  return std::ranges::any_of(kGpuDevices, [&](std::string_view device) { return path.starts_with(device); });
}

std::optional<ProcessTotals> read_totals(std::span<const int> pids) {
  ProcessTotals totals{.is_parked = true};
  std::optional<Seconds> newest_start;
  int files_left = kMostFilesLookedAt;
  for (const int pid : pids) {
    // Unlike that of its main thread, this `stat` has the times of all threads.
    const std::string stat = proc_file(pid, "stat");
    const std::size_t name_begin = stat.find('(') + 1;
    const std::size_t name_end = stat.rfind(')');
    if (name_end == std::string::npos) continue;
    const std::vector<std::string> fields = split(stat.substr(name_end + 1), ' ');
    const std::string program = std::filesystem::path(proc_link(pid, "exe")).filename();
    if (fields.size() <= kStartField || fields[0] == "Z" || is_pods_own(program)) continue;

    const std::optional<bool> has_gpu = has_gpu_open(pid, files_left);
    if (!has_gpu) return std::nullopt;
    if (*has_gpu) return ProcessTotals{.has_gpu_open = true};
    totals.is_in_kernel |= fields[0] == "D";
    totals.is_parked &= program.empty() || std::ranges::count(kParkingPrograms, program) > 0;  // empty as it exits
    for (const std::size_t field : kTimeFields) totals.cpu += from_ticks(fields[field]);
    const std::string io = "\n" + proc_file(pid, "io");
    totals.io_kib += (last_number_of(io, "rchar") + last_number_of(io, "wchar")) >> 10;
    newest_start = std::max(newest_start, std::optional(from_ticks(fields[kStartField])));
    std::string name = printable(stat.substr(name_begin, name_end - name_begin));
    if (totals.programs.size() < kMostProgramNames && std::ranges::count(totals.programs, name) == 0)
      totals.programs.push_back(std::move(name));
  }
  if (!newest_start) return std::nullopt;
  totals.newest_age = std::max(time_since_boot() - *newest_start, Seconds());
  return totals;
}

}  // namespace whichrank::host
