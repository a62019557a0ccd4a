#include "cli/render/stack_output.h"

#include <fmt/core.h>

#include "lib/base/output.h"
#include "lib/base/text.h"
#include "lib/model/rank_set.h"

namespace whichrank::cli {
namespace {

using Processes = std::vector<StackGroup::Process>;

constexpr std::size_t kMostNamesInLine = 4;  // of threads, and of processes without a rank

std::string first_few(std::vector<std::string> names) {
  if (names.size() <= kMostNamesInLine) return join(names, "; ");
  const std::size_t more = names.size() - kMostNamesInLine;
  names.resize(kMostNamesInLine);
  return fmt::format("{}; and {} more", join(names, "; "), more);
}

std::string as_clauses(std::vector<std::string> clauses) {
  std::erase(clauses, "");
  return join(clauses, ", ");
}

std::string origin_text(const StackOrigin& origin) {
  if (!origin.member.empty()) return "member " + origin.member;
  return as_clauses({origin.pod.empty() ? "" : "pod " + origin.pod, origin.node.empty() ? "" : "node " + origin.node});
}

std::string process_text(const StackGroup::Process& process) {
  return as_clauses({fmt::format("pid {}", process.pid), origin_text(process.origin)});
}

RankSet numbered_ranks(const Processes& processes) {
  std::vector<int> ranks;
  for (const StackGroup::Process& process : processes) {
    if (process.rank) ranks.push_back(*process.rank);
  }
  return RankSet(std::move(ranks));
}

std::string ranks_text(const Processes& processes) {
  const RankSet ranks = numbered_ranks(processes);
  std::vector<std::string> unnumbered;
  for (const StackGroup::Process& process : processes) {
    if (!process.rank) unnumbered.push_back(process_text(process));
  }
  std::vector<std::string> parts;
  if (!ranks.empty()) parts.push_back((ranks.size() == 1 ? "rank " : "ranks ") + ranks.text());
  if (!unnumbered.empty())
    parts.push_back(fmt::format("{} ({})", counted(unnumbered.size(), "unnumbered rank"), first_few(unnumbered)));
  return join(parts, ", and ");
}

std::string group_title(const StackGroup& group) {
  std::string title = ranks_text(group.processes);
  if (group.processes.size() == 1 && group.processes[0].rank) title += " (" + process_text(group.processes[0]) + ")";
  const std::string where = as_clauses({group.place.empty() ? "" : "in " + group.place, group.doing, group.detail});
  return title + (where.empty() ? "" : ": " + where);
}

void add_group_lines(std::vector<std::string>& lines, const StackGroup& group) {
  lines.push_back(group_title(group));
  if (group.threads.empty()) lines.emplace_back("  No thread was read.");
  for (const StackGroup::Threads& threads : group.threads) {
    lines.push_back(fmt::format("  {}{}{}{}", threads.count == 1 ? "" : fmt::format("{} x ", threads.count),
                                first_few(threads.names),
                                threads.only_in.empty() ? "" : ", only in " + ranks_text(threads.only_in),
                                threads.doing.empty() ? "" : ": " + threads.doing));
    for (const std::string& frame : threads.frames) lines.push_back("      " + frame);
  }
}

// Each text once, and under it all that it is true of.
void add_remark_lines(std::vector<std::string>& lines, std::string_view lead,
                      const std::vector<JobStacks::Remark>& remarks) {
  std::map<std::string, std::vector<std::string>> origins_by_text;
  for (const JobStacks::Remark& remark : remarks) origins_by_text[remark.text].push_back(origin_text(remark.origin));
  for (const auto& [text, origins] : origins_by_text) {
    lines.push_back(fmt::format("{}: {}", lead, text));
    for (const std::string& origin : origins) {
      if (!origin.empty()) lines.push_back("  " + origin);
    }
  }
}

Json origin_json(const StackOrigin& origin) {
  Json json = Json::object();
  if (!origin.pod.empty()) json["pod"] = origin.pod;
  if (!origin.member.empty()) json["member"] = origin.member;
  if (!origin.node.empty()) json["node"] = origin.node;
  return json;
}

Json remarks_json(const std::vector<JobStacks::Remark>& remarks, const char* key) {
  Json list = Json::array();
  for (const JobStacks::Remark& remark : remarks) list.emplace_back(origin_json(remark.origin))[key] = remark.text;
  return list;
}

Json processes_json(const Processes& processes) {
  Json list = Json::array();
  for (const StackGroup::Process& process : processes) {
    Json& entry = list.emplace_back(origin_json(process.origin));
    entry["pid"] = process.pid;
    if (process.rank) entry["rank"] = *process.rank;
  }
  return list;
}

Json group_json(const StackGroup& group) {
  Json json = {{"ranks", numbered_ranks(group.processes).text(SIZE_MAX)},
               {"processes", processes_json(group.processes)},
               {"place", group.place},
               {"detail", group.detail},
               {"doing", group.doing},
               {"threads", Json::array()}};
  for (const StackGroup::Threads& threads : group.threads) {
    Json& entry = json["threads"].emplace_back(
        Json{{"names", threads.names}, {"count", threads.count}, {"doing", threads.doing}, {"frames", threads.frames}});
    if (!threads.only_in.empty()) entry["only_in"] = processes_json(threads.only_in);
  }
  return json;
}

}  // namespace

std::string to_text(const JobStacks& stacks) {
  std::vector<std::string> lines;
  for (const StackGroup& group : stacks.groups) {
    add_group_lines(lines, group);
    lines.emplace_back();
  }
  add_remark_lines(lines, "No answer", stacks.unanswered);
  add_remark_lines(lines, "Note", stacks.notes);
  if (stacks.unseen_ranks > 0)
    lines.push_back(fmt::format("Note: The job has {} that no answer shows.", counted(stacks.unseen_ranks, "rank")));
  if (!lines.empty() && lines.back().empty()) lines.pop_back();

  std::string text;
  for (const std::string& line : lines) text += printable(line) + "\n";
  return text;
}

Json to_json(const JobStacks& stacks) {
  Json json = {{"schema", 1},
               {"groups", Json::array()},
               {"unanswered", remarks_json(stacks.unanswered, "reason")},
               {"notes", remarks_json(stacks.notes, "text")},
               {"unseen_ranks", stacks.unseen_ranks}};
  for (const StackGroup& group : stacks.groups) json["groups"].push_back(group_json(group));
  return json;
}

}  // namespace whichrank::cli
