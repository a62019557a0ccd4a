#include "cli/commands/commands.h"

#include <cstdio>

#include "lib/base/file.h"
#include "lib/jobs/kinds.h"

namespace whichrank::cli {

std::string kind_words() {
  std::string words;
  for (const jobs::Kind& kind : jobs::all_kinds()) words.append(words.empty() ? "" : ", ").append(kind.word);
  return words;
}

Result<int> print_and_exit(std::string_view text, int status) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    return system_error("write to", "standard output");
  }
  return status;
}

}  // namespace whichrank::cli
