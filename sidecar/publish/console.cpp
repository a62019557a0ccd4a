#include "sidecar/publish/console.h"

#include <cstdio>

#include "lib/base/text.h"
#include "lib/jobs/verdict_summary.h"

namespace whichrank::sidecar {
namespace {

constexpr std::size_t kLongestLastWords = 300;

}  // namespace

void Console::show(const judge::JobStatus& status) {
  std::string text = printed_verdict_.empty() ? "" : "Withdrawn: the job went on.";
  if (const Verdict* verdict = status.verdict()) text = jobs::diagnosis_annotation(jobs::summary_of(*verdict), "");
  if (text != printed_verdict_) std::puts(text.c_str());
  printed_verdict_ = text;

  const std::string straggler = status.slowdown ? status.slowdown->summary : "";
  if (straggler != printed_straggler_ && !straggler.empty()) std::printf("Straggler: %s\n", straggler.c_str());
  printed_straggler_ = straggler;
  std::fflush(stdout);
}

std::string last_words(const Snapshot& last) {
  if (const Verdict* verdict = last.status.verdict()) {
    return shorten(printable("In this pod: " + verdict->reason + ". " + verdict->summary), kLongestLastWords) + "\n";
  }
  return last.pod.report.sees_output ? "No failure in this pod's output.\n" : "The pod's output could not be read.\n";
}

}  // namespace whichrank::sidecar
