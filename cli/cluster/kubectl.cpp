#include "cli/cluster/kubectl.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kLargestAnswer = 512 << 20;
constexpr std::size_t kLongestComplaint = 16 << 10;

struct Pipe {
  Pipe() {
    std::array<int, 2> ends{-1, -1};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return;
    reader = Descriptor(ends[0]);
    writer = Descriptor(ends[1]);
  }
  Descriptor reader;
  Descriptor writer;
};

Result<pid_t> spawn(std::vector<std::string> words, Pipe& output, Pipe& errors) {
  if (!output.reader || !errors.reader) return system_error("run", "kubectl");
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  ::posix_spawn_file_actions_adddup2(&actions, output.writer.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_adddup2(&actions, errors.writer.get(), STDERR_FILENO);
  pid_t child = 0;
  const int error = ::posix_spawnp(&child, argv[0], &actions, nullptr, argv.data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  output.writer = Descriptor();
  errors.writer = Descriptor();
  if (error == 0) return child;
  if (error == ENOENT) return Error{"kubectl is not on the PATH, and whichrank reaches a cluster only through it"};
  errno = error;
  return system_error("run", "kubectl");
}

// False if both stayed silent for too long.
bool drain(const std::array<int, 2>& sources, const std::array<Sink, 2>& sinks, std::chrono::milliseconds patience) {
  std::array<pollfd, 2> waits{{{sources[0], POLLIN, 0}, {sources[1], POLLIN, 0}}};
  std::string buffer(64 << 10, '\0');
  while (waits[0].fd >= 0 || waits[1].fd >= 0) {
    const int ready = ::poll(waits.data(), waits.size(), static_cast<int>(patience.count()));
    if (ready < 0 && errno == EINTR) continue;
    if (ready <= 0) return false;
    for (std::size_t i = 0; i < waits.size(); ++i) {
      if (waits[i].revents == 0) continue;
      const ssize_t size = ::read(waits[i].fd, buffer.data(), buffer.size());
      if (size > 0) sinks[i]({buffer.data(), static_cast<std::size_t>(size)});
      if (size == 0 || (size < 0 && errno != EINTR)) waits[i].fd = -1;
    }
  }
  return true;
}

bool mentions(const Error& error, std::string_view part) { return error.message.find(part) != std::string::npos; }

}  // namespace

Result<> Kubectl::stream(const std::vector<std::string>& arguments, const Sink& output) const {
  std::vector<std::string> words{"kubectl"};
  // What follows "--" is for the command in a pod.
  const auto command = std::ranges::find(arguments, "--");
  words.insert(words.end(), arguments.begin(), command);
  if (!kube_namespace.empty()) words.push_back("--namespace=" + kube_namespace);
  if (!context.empty()) words.push_back("--context=" + context);
  if (!kubeconfig.empty()) words.push_back("--kubeconfig=" + kubeconfig);
  words.insert(words.end(), command, arguments.end());

  Pipe out;
  Pipe errors;
  const Result<pid_t> child = spawn(std::move(words), out, errors);
  if (!child) return child.error();
  std::string complaint;
  const Sink complain = [&](std::string_view bytes) {
    complaint += bytes;
    if (complaint.size() > kLongestComplaint) complaint.erase(0, complaint.size() - kLongestComplaint);
  };
  const bool ended = drain({out.reader.get(), errors.reader.get()}, {output, complain}, patience);
  if (!ended) ::kill(*child, SIGKILL);
  int status = 0;
  while (::waitpid(*child, &status, 0) < 0 && errno == EINTR) {
  }
  if (!ended) return Error{fmt::format("kubectl {} said nothing for {} s", arguments.front(), patience.count())};
  if (status == 0) return {};
  std::vector<std::string> lines = split(complaint, '\n');
  if (lines.size() > 1 && lines.back().starts_with("command terminated")) lines.pop_back();
  return Error{"kubectl: " + (lines.empty() ? "it failed without a word" : shorten(printable(lines.back()), 400))};
}

Result<std::string> Kubectl::text(const std::vector<std::string>& arguments) const {
  std::string answer;
  const Result<> ran = stream(arguments, [&](std::string_view bytes) {
    if (answer.size() <= kLargestAnswer) answer += bytes;
  });
  if (!ran) return ran.error();
  if (answer.size() > kLargestAnswer)
    return Error{fmt::format("kubectl's answer is over {} MiB", kLargestAnswer >> 20)};
  return answer;
}

Result<Json> Kubectl::json(std::vector<std::string> arguments) const {
  arguments.emplace_back("--output=json");
  const Result<std::string> answer = text(arguments);
  if (!answer) return answer.error();
  Result<Json> parsed = parse_json(*answer);
  if (!parsed) return Error{"kubectl's answer: " + parsed.error().message};
  return parsed;
}

Result<Json> Kubectl::list(std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(), "get");
  Result<Json> answer = json(std::move(arguments));
  if (!answer) return answer;
  if (!json_at(*answer, {"items"}).is_array()) return Error{"kubectl's answer is not a list"};
  return std::move((*answer)["items"]);
}

Result<Json> Kubectl::list_widely(std::vector<std::string> arguments, bool& everywhere) const {
  everywhere = kube_namespace.empty();
  if (everywhere) {
    arguments.emplace_back("--all-namespaces");
    Result<Json> all = list(arguments);
    if (all || !is_forbidden(all.error())) return all;
    arguments.pop_back();
    everywhere = false;
  }
  return list(std::move(arguments));
}

Kubectl Kubectl::in(std::string other_namespace) const {
  return {std::move(other_namespace), context, kubeconfig, patience};
}

std::string Kubectl::command() const {
  return "kubectl" + (kubeconfig.empty() ? "" : " --kubeconfig " + shell_word(kubeconfig)) +
         (context.empty() ? "" : " --context " + shell_word(context));
}

bool is_absent(const Error& error) {
  return mentions(error, "(NotFound)") || mentions(error, "doesn't have a resource type");
}

bool is_forbidden(const Error& error) { return mentions(error, "(Forbidden)"); }

}  // namespace whichrank::cli
