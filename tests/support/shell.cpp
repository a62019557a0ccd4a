#include "tests/support/shell.h"

#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <stdexcept>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "tests/support/paths.h"
#include "tests/support/scratch.h"

namespace whichrank::test {

Outcome shell(const std::string& command) {
  const Scratch scratch;
  std::string script = "exec </dev/null >" + shell_word(scratch.path("out")) + " 2>" + shell_word(scratch.path("err")) +
                       "; PATH=" + shell_word(build_path("bin")) + ":$PATH; " + command;
  std::string bash = "bash";
  std::string flag = "-c";
  const std::array<char*, 4> arguments = {bash.data(), flag.data(), script.data(), nullptr};
  pid_t child = 0;
  int status = 0;
  if (::posix_spawnp(&child, "bash", nullptr, nullptr, arguments.data(), environ) != 0 ||
      ::waitpid(child, &status, 0) != child) {
    throw std::runtime_error("cannot run bash");
  }
  constexpr std::size_t kLimit = 256 << 20;
  return {.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          .out = *read_file(scratch.path("out"), kLimit),
          .err = *read_file(scratch.path("err"), kLimit)};
}

}  // namespace whichrank::test
