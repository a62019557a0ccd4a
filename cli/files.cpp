#include "cli/files.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <span>
#include <thread>

#include "cli/inputs.h"
#include "cli/nameless_file.h"
#include "cli/pod_files.h"
#include "cli/render/progress_bar.h"
#include "cli/strays.h"
#include "lib/base/text.h"
#include "lib/diagnosis/judge.h"
#include "lib/evidence/digester.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kMostFileNotes = 8;
constexpr std::size_t kMostThreads = 32;  // each may hold a dump of 64 MiB
constexpr std::size_t kMaxDescriptionBytes = 32 << 20;

// What some files gave.
struct Contents {
  std::vector<Digest> digests;
  std::vector<PodState> states;
  std::vector<std::string> skipped;
  std::vector<std::string> unread;
  std::vector<std::string> empty;  // for each pod whose files all are
  bool has_evidence = false;
};

template <typename T>
void move_to_end(std::vector<T>& from, std::vector<T>& to) {
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
}

class FileReader {
 public:
  FileReader(const diagnosis::Catalogue& catalogue, bool quote, std::uint64_t total_bytes)
      : catalogue_(catalogue), quote_(quote), progress_(total_bytes) {}

  // Safe to call from several threads.
  Contents read_pod(std::span<const Input> files) {
    Contents contents;
    std::optional<diagnosis::Digester> digester;
    for (const Input& file : files) {
      if (const Result<> read = read_file(file, digester, contents); !read)
        contents.unread.push_back(read.error().message);
    }
    if (!digester) return contents;
    contents.digests = digester->digests();
    for (Digest& digest : contents.digests) digest.excerpt = digest.excerpt || !contents.unread.empty();
    for (const std::string& problem : digester->unread()) contents.unread.push_back(problem);
    for (const std::string& problem : digester->skipped()) contents.skipped.push_back(problem);
    contents.has_evidence = digester->has_evidence();
    if (!contents.has_evidence && contents.unread.empty() && digester->skipped().empty())
      contents.empty.push_back(files.front().name() + " is empty");
    return contents;
  }

 private:
  // The Digester is made only for evidence: an empty digest would count as a pod that printed nothing.
  Result<> read_file(const Input& file, std::optional<diagnosis::Digester>& digester, Contents& contents) {
    InputReader reader(file);
    Result<std::string_view> piece = reader.next();
    if (!piece) return piece.error();
    if (describes_objects(*piece)) return read_description(file, reader, *piece, contents);
    if (std::string note = stray_by_content(file.path, *piece); !note.empty()) {
      contents.skipped.push_back(std::move(note));
      return {};
    }
    if (!digester)
      digester.emplace(
          catalogue_, printable(file.pod),
          diagnosis::DigesterOptions{.quote = quote_, .whole_files = true, .open_block_store = open_block_file});
    const std::size_t stream = digester->open(file.name());
    for (; piece && !piece->empty() && digester->wants_more(stream); piece = reader.next()) {
      digester->feed(stream, *piece);
      const std::scoped_lock lock(progress_mutex_);
      progress_.advance(piece->size());
    }
    digester->close(stream);
    if (!piece) return piece.error();
    return {};
  }

  static Result<> read_description(const Input& file, InputReader& reader, std::string_view head, Contents& contents) {
    std::string text;
    for (Result<std::string_view> piece = head; !piece || !piece->empty(); piece = reader.next()) {
      if (!piece) return piece.error();
      text += *piece;
      if (text.size() > kMaxDescriptionBytes)
        return Error{file.name() + " is larger than " + std::to_string(kMaxDescriptionBytes >> 20) + " MiB"};
    }
    Result<std::vector<PodState>> states = read_pod_states(text);
    if (!states) {
      contents.skipped.push_back(file.name() + " was skipped: " + states.error().message);
    } else if (states->empty()) {
      contents.skipped.push_back(file.name() + " holds the state of no pod, and was skipped");
    } else {
      move_to_end(*states, contents.states);
    }
    return {};
  }

  const diagnosis::Catalogue& catalogue_;
  bool quote_;
  std::mutex progress_mutex_;
  ProgressBar progress_;
};

// Pods are read side by side, and their results kept in the order of the files.
Contents read_all(const diagnosis::Catalogue& catalogue, bool quote, Inputs& inputs) {
  std::uint64_t total_bytes = 0;
  std::vector<std::span<const Input>> pods;
  for (const Input& file : inputs.files) {
    total_bytes += file.size;
    if (pods.empty() || pods.back().front().pod != file.pod) pods.emplace_back(&file, 0);
    pods.back() = {pods.back().data(), pods.back().size() + 1};
  }
  FileReader reader(catalogue, quote, total_bytes);
  std::vector<Contents> results(pods.size());
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t pod = next++; pod < pods.size(); pod = next++) results[pod] = reader.read_pod(pods[pod]);
  };
  const std::size_t threads = std::min({std::size_t{std::thread::hardware_concurrency()}, pods.size(), kMostThreads});
  std::vector<std::future<void>> helpers;
  for (std::size_t i = 1; i < threads; ++i)
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, work));
  work();
  for (std::future<void>& helper : helpers) helper.get();

  Contents all{.skipped = std::move(inputs.skipped), .unread = std::move(inputs.unread)};
  for (Contents& result : results) {
    move_to_end(result.digests, all.digests);
    move_to_end(result.states, all.states);
    move_to_end(result.skipped, all.skipped);
    move_to_end(result.unread, all.unread);
    move_to_end(result.empty, all.empty);
    all.has_evidence = all.has_evidence || result.has_evidence;
  }
  return all;
}

Result<> check_for_evidence(const Contents& contents) {
  if (contents.has_evidence || !contents.states.empty()) return {};
  if (!contents.unread.empty()) return Error{contents.unread.front()};
  return Error{"no log was found: " + (contents.skipped.empty() ? contents.empty : contents.skipped).front()};
}

void add_notes(const std::vector<std::string>& notes, const char* what_befell_the_rest, Verdict& verdict) {
  for (std::size_t i = 0; i < notes.size() && i < kMostFileNotes; ++i) {
    std::string note = printable(notes[i]) + ".";
    if (std::find(verdict.notes.begin(), verdict.notes.end(), note) == verdict.notes.end())
      verdict.notes.push_back(std::move(note));
  }
  if (notes.size() > kMostFileNotes)
    verdict.notes.push_back(std::to_string(notes.size() - kMostFileNotes) + " more files " + what_befell_the_rest);
}

}  // namespace

Result<Verdict> judge_files(const diagnosis::Catalogue& catalogue, const std::vector<std::string>& paths, bool quote) {
  Result<Inputs> inputs = find_inputs(paths);
  if (!inputs) return inputs.error();
  const Contents contents = read_all(catalogue, quote, *inputs);
  if (const Result<> checked = check_for_evidence(contents); !checked) return checked.error();

  diagnosis::PrintCommands print_commands;
  for (const Input& file : inputs->files) {
    if (file.print_command) print_commands[printable(file.name())] = printable(*file.print_command);
  }
  Verdict verdict = diagnosis::judge(catalogue, contents.digests, contents.states, print_commands);
  if (!verdict.failed() && !contents.unread.empty())
    return Error{contents.unread.front() + "; the rest shows no failure"};
  if (verdict.unread_pods > 0) return Error{verdict.summary + " Add the output of `kubectl logs` for every pod"};
  add_notes(contents.unread, "could not be read.", verdict);
  add_notes(contents.skipped, "were skipped.", verdict);
  if (!verdict.failed()) add_notes(contents.empty, "are empty.", verdict);
  return verdict;
}

}  // namespace whichrank::cli
