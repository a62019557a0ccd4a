#include <fmt/core.h>
#include <unistd.h>

#include "cli/commands/commands.h"
#include "cli/render/job_list.h"

namespace whichrank::cli {
namespace {

constexpr std::string_view kBlankScreen = "\x1b[H\x1b[J";

}  // namespace

Result<int> list_jobs(const Kubectl& kubectl, const JobsOptions& options) {
  Result<GpuPods> pods = GpuPods::list(kubectl, options.all_namespaces);
  if (!pods) return pods.error();
  for (;; pods->follow()) {
    const WallTime now = wall_now();
    const JobList list{job_rows(pods->by_uid(), pods->claims(), now), pods->notes(), now};
    std::string text;
    if (options.output == "json") {
      text = jobs_as_json(list, pods->is_of_all_namespaces(), kubectl, options.watch ? -1 : 2);
    } else {
      if (options.watch)
        text = fmt::format("{}At {}\n", ::isatty(STDOUT_FILENO) != 0 ? kBlankScreen : "\n", format_time(now));
      text += jobs_as_text(list, options.all_namespaces, kubectl);
    }
    const Result<int> printed = print_and_exit(text, kExitFine);
    if (!printed || !options.watch) return printed;
  }
}

}  // namespace whichrank::cli
