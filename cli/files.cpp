#include "cli/files.h"

#include <fcntl.h>

#include <cerrno>

#include "cli/inputs.h"
#include "cli/render/progress_bar.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/diagnosis/judge.h"
#include "lib/evidence/digester.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kMostFileNotes = 8;

Result<> read_into(diagnosis::Digester& digester, const Input& input, std::string& buffer, ProgressBar& progress) {
  const bool is_stdin = input.path == "-";
  const Descriptor file(is_stdin ? ::dup(STDIN_FILENO) : ::open(input.path.c_str(), O_RDONLY | O_CLOEXEC));
  const std::string name = is_stdin ? "stdin" : input.path;
  if (!file) return system_error("read", name);
  const std::size_t stream = digester.open(name);
  Result<> result;
  while (digester.wants_more(stream)) {
    const ssize_t size = ::read(file.get(), buffer.data(), buffer.size());
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) result = system_error("read", name);
    if (size <= 0) break;
    digester.feed(stream, {buffer.data(), static_cast<std::size_t>(size)});
    progress.advance(size);
  }
  digester.close(stream);
  return result;
}

// Fails only if nothing at all could be read.
Result<std::vector<Digest>> digest_files(const diagnosis::Catalogue& catalogue, bool quote, Inputs& inputs) {
  std::uint64_t total = 0;
  for (const Input& file : inputs.files) total += file.size;
  ProgressBar progress(total);
  std::string buffer(128 << 10, '\0');
  std::vector<Digest> digests;
  bool read_any = false;
  for (auto file = inputs.files.begin(); file != inputs.files.end();) {
    const std::string& pod = file->pod;
    diagnosis::Digester digester(catalogue, printable(pod), {.quote = quote, .whole_files = true});
    bool read_all = true;
    for (; file != inputs.files.end() && file->pod == pod; ++file) {
      const Result<> read = read_into(digester, *file, buffer, progress);
      if (!read) inputs.notes.push_back(read.error().message);
      read_any = read_any || read;
      read_all = read_all && read;
    }
    for (Digest& digest : digester.digests()) {
      digest.excerpt = digest.excerpt || !read_all;
      digests.push_back(std::move(digest));
    }
  }
  const auto has_evidence = [](const Digest& d) { return d.lines > 0 || d.notes.empty() || !d.traces.empty(); };
  if (!read_any) return Error{inputs.notes.back()};
  if (std::none_of(digests.begin(), digests.end(), has_evidence)) return Error{digests.front().notes.front()};
  return digests;
}

}  // namespace

Result<Verdict> judge_files(const diagnosis::Catalogue& catalogue, const std::vector<std::string>& paths, bool quote) {
  Result<Inputs> inputs = find_inputs(paths);
  if (!inputs) return inputs.error();
  const auto digests = digest_files(catalogue, quote, *inputs);
  if (!digests) return digests.error();

  Verdict verdict = diagnosis::judge(catalogue, *digests);
  for (std::size_t i = 0; i < inputs->notes.size() && i < kMostFileNotes; ++i)
    verdict.notes.push_back(printable(inputs->notes[i]) + ".");
  if (inputs->notes.size() > kMostFileNotes) {
    verdict.notes.push_back(std::to_string(inputs->notes.size() - kMostFileNotes) + " more files could not be read.");
  }
  return verdict;
}

}  // namespace whichrank::cli
