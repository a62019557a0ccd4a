#include "cli/render/job_list.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "cli/render/age.h"
#include "lib/base/output.h"
#include "lib/base/text.h"

namespace whichrank::cli {
namespace {

constexpr Seconds kEndedJobsShownFor = 1h;
constexpr std::size_t kMostJobsExplained = 10;
constexpr std::size_t kColumnGap = 3;

std::string job_cell(const JobRow& row) { return row.name.text() + (row.part.empty() ? "" : " (" + row.part + ")"); }

std::string step_cell(Seconds step) {
  return step < 1s ? fmt::format("{:.0f} ms", step / 1ms) : fmt::format("{:.1f} s", step.count());
}

std::size_t characters_in(const std::string& text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; });
}

std::string jobs_table(const std::vector<const JobRow*>& rows, bool shows_namespaces, WallTime now) {
  constexpr std::size_t kJobColumns = 10;
  std::vector<std::array<std::string, kJobColumns>> lines{
      {"NAMESPACE", "JOB", "OWNER", "QUEUE", "GPUS", "STATE", "REASON", "LAST PROGRESS", "STEP", "WATCHED"}};
  for (const JobRow* row : rows) {
    const JobHealth& health = row->health;
    const bool runs = row->coverage.level != Coverage::Level::not_running;
    lines.push_back({row->kube_namespace, job_cell(*row), row->owner, row->queue,
                     fmt::format("{:g}{}", row->gpus, row->are_gpus_known ? "" : "?"), health.state, health.reason,
                     health.last_progress ? ago(*health.last_progress, now) : "",
                     health.step_time ? step_cell(*health.step_time) : "",
                     std::string(runs ? to_string(row->coverage.level) : "")});
    std::ranges::replace(lines.back(), "", "-");
  }
  std::array<std::size_t, kJobColumns> widths{};
  for (const auto& cells : lines) {
    for (std::size_t i = 0; i < kJobColumns; ++i) widths[i] = std::max(widths[i], characters_in(cells[i]) + kColumnGap);
  }
  std::string table;
  for (const auto& cells : lines) {
    for (std::size_t i = shows_namespaces ? 0 : 1; i + 1 < kJobColumns; ++i)
      table += cells[i] + std::string(widths[i] - characters_in(cells[i]), ' ');
    table += cells.back() + "\n";
  }
  return table;
}

// What the table has no room for: what is not known of a job, and what to do.
std::string jobs_explained(const std::vector<const JobRow*>& rows, const Kubectl& kubectl) {
  std::string text;
  std::size_t jobs = 0;
  bool has_gap = false;
  for (const JobRow* row : rows) {
    std::vector<std::string> lines = row->coverage.unseen;
    const JobHealth& health = row->health;
    if (!health.missing.empty() && row->coverage.level != Coverage::Level::none)
      lines.insert(lines.begin(), (health.pod.empty() ? "" : "Pod " + health.pod + ": ") + health.missing);
    has_gap |= !row->coverage.unseen.empty() || (health.state == "unknown" && !health.is_only_quiet);
    if (is_in_trouble(*row)) lines.push_back("Next: " + diagnose_command(*row, kubectl));
    if (lines.empty() || ++jobs > kMostJobsExplained) continue;
    text += fmt::format("\n{} in {}\n  {}\n", job_cell(*row), row->kube_namespace, join(lines, "\n  "));
  }
  if (jobs > kMostJobsExplained)
    text += fmt::format("\n-o json has such notes on {}.\n", counted(jobs - kMostJobsExplained, "more job"));
  if (has_gap) text += "\nFor jobs that are unknown or not fully watched, next: kubectl whichrank doctor\n";
  return text;
}

}  // namespace

std::string diagnose_command(const JobRow& row, const Kubectl& kubectl) {
  // kubectl takes no flag before a plugin's name.
  const std::string flags = kubectl.command().substr(std::string_view("kubectl").size());
  return printable(fmt::format("kubectl whichrank diagnose {} -n {}{}", shell_word(row.target()),
                               shell_word(row.kube_namespace), flags));
}

std::string jobs_as_text(const JobList& list, bool shows_namespaces, const Kubectl& kubectl) {
  std::vector<const JobRow*> shown;
  for (const JobRow& row : list.rows) {
    if (!row.ended_at || list.at - *row.ended_at <= kEndedJobsShownFor) shown.push_back(&row);
  }
  std::string text = !shown.empty()     ? jobs_table(shown, shows_namespaces, list.at)
                     : shows_namespaces ? "No GPU job was found.\n"
                                        : "No GPU job was found in this namespace (see -n and -A).\n";
  if (const std::size_t earlier = list.rows.size() - shown.size(); earlier > 0)
    text += fmt::format("-o json also has {} that ended over an hour ago.\n", counted(earlier, "job"));
  for (const std::string& note : list.notes) text += note + "\n";
  return text + jobs_explained(shown, kubectl);
}

}  // namespace whichrank::cli
