#include "lib/evidence/decode/fetch_errors.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"
#include "lib/evidence/decode/stamps.h"
#include "lib/evidence/words.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kMostLinesOfAnError = 12;
constexpr std::size_t kFewestListedColumns = 3;

constexpr std::string_view kFetchingTools = "aws az curl gcloud gsutil logcli rclone rsync scp stern tail wget zcat";
constexpr std::string_view kWordsOfErrors =
    "cannot denied error exception expired failed fatal forbidden invalid refused unable unauthorized unreachable";
constexpr std::string_view kWordsOfJobs =
    "checkpoint cuda done epoch finished gloo gpu iteration loss model mpi nccl nvshmem rank ray step success torch "
    "traceback training ucx vllm";

// Paths, addresses and pods are named after jobs, so their words do not count.
bool has_word_among(const std::string& line, std::string_view list) {
  for (const std::string& token : split(line, ' ')) {
    if (token.find_first_of("/-") != std::string::npos && !contains(token, "\":")) continue;
    if (std::ranges::any_of(words_of_name(token), [&](const std::string& word) { return is_listed(word, list); }))
      return true;
  }
  return false;
}

bool shows_a_job(const std::string& line) {
  return stamp_size(line) > 0 || contains(line, ".py") || has_word_among(line, kWordsOfJobs);
}

bool has_shape_of_error(const std::string& line) {
  if (line.size() > 4 && (line.substr(1, 3) == "arn" || line.starts_with("WARN"))) return false;
  return has_word_among(line, kWordsOfErrors) || contains(line, "ot found") || contains(line, "Not Found") ||
         contains(line, "No such ") || contains(line, "timed out") || contains(line, "no such ");
}

bool is_signed_by_tool(std::string_view line) {
  Cursor cursor(line);
  if (cursor.skip("ERROR: (gcloud.") || cursor.skip("CommandException: ")) return true;  // gsutil's
  if (cursor.skip("An error occurred (") || cursor.skip("version https://git-lfs.")) return true;
  return is_listed(cursor.take_while(is_letter), kFetchingTools) && cursor.skip(": ");
}

// "+ POD › CONTAINER", from stern.
bool names_a_stream(const std::string& line) {
  const std::vector<std::string> words = split(line, ' ');
  return words.size() >= 4 && words.size() <= 5 && is_listed(words[0], "+ -") && words[words.size() - 2] == "›";
}

// Under a heading in capitals, as from `kubectl get` or squeue.
bool is_listing_table(const std::vector<std::string>& lines) {
  const std::vector<std::string> heading = split(lines[0], ' ');
  const auto is_key = [](const std::string& column) { return is_listed(column, "NAME JOBID"); };
  if (heading.size() < kFewestListedColumns || std::ranges::any_of(lines[0], is_lower) ||
      std::ranges::none_of(heading, is_key))
    return false;
  return std::ranges::all_of(lines, [](const std::string& row) {
    return split(row, ' ').size() >= kFewestListedColumns && !contains(row, ": ");
  });
}

}  // namespace

bool is_fetch_notice(std::string_view line) {
  return line.starts_with("Defaulted container \"") || line.starts_with("Warning: Permanently added ");
}

ToolOutput recognise_tool_output(std::string_view whole) {
  using Kind = ToolOutput::Kind;
  constexpr std::size_t kLongestToolError = 4096;
  const std::string_view start = trim(whole).substr(0, 1);
  if (start.empty() || (whole.size() > kLongestToolError && !contains("+NJ", start))) return {};
  std::vector<std::string> lines = split(whole, '\n');
  std::erase_if(lines, is_fetch_notice);
  if (lines.empty()) return {};
  if (is_listing_table(lines)) return {Kind::listing};
  if (std::erase_if(lines, names_a_stream) > 0 && lines.empty()) return {Kind::listing};
  if (lines.size() > kMostLinesOfAnError) return {};
  const auto in_whole = [&](const std::string& line) { return whole.substr(whole.find(line), line.size()); };
  const auto is_jobs = [](const std::string& line) { return !is_signed_by_tool(line) && shows_a_job(line); };
  if (std::ranges::any_of(lines, is_jobs)) return {};
  if (std::ranges::all_of(lines, is_signed_by_tool)) return {Kind::tools_error, in_whole(lines[0])};
  const auto error = std::ranges::find_if(
      lines, [](const std::string& line) { return is_signed_by_tool(line) || has_shape_of_error(line); });
  if (error == lines.end()) return {};
  // gcloud follows its error with lines of advice.
  return {lines[0].starts_with("ERROR: (gcloud.") ? Kind::tools_error : Kind::some_error, in_whole(*error)};
}

bool is_fetch_error(std::string_view line) {
  constexpr std::array<std::string_view, 18> kStarts{"Error from server",
                                                     "error: error from server",
                                                     "error: You must be logged in",
                                                     "error: you are attempting to follow",
                                                     "error: a container name must be specified",
                                                     "error: container ",
                                                     "error: expected 'logs",
                                                     "error: unknown flag",
                                                     "error: the server doesn't have",
                                                     "error: timed out waiting for the condition",
                                                     "error: pods \"",
                                                     "See 'kubectl ",
                                                     "No resources found",
                                                     "The connection to the server ",
                                                     "Unable to connect to the server",
                                                     "unable to retrieve container logs",
                                                     "failed to try resolving symlinks in path",
                                                     "Error response from daemon: "};
  return std::ranges::any_of(kStarts, [&](std::string_view start) { return line.starts_with(start); }) ||
         (line.starts_with("cat: ") && contains(line, ": No such file")) ||
         line.ends_with("kubectl: command not found") || contains(line, "couldn't get current server API group list");
}

}  // namespace whichrank::diagnosis
