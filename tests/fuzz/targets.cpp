// A target for each parser of ours. WHICHRANK_FUZZ_TARGET picks one, so that the libraries are linked only once.

#include <sys/mman.h>

#include <cstdlib>
#include <iostream>

#include "cli/pod_files.h"
#include "cli/unpack.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/diagnosis/judge.h"
#include "lib/evidence/digester.h"
#include "lib/recording/events.h"
#include "lib/recording/replay.h"

namespace {

using namespace whichrank;
using diagnosis::Catalogue;
using diagnosis::Digester;

const Catalogue& catalogue() {
  static const Catalogue loaded = *Catalogue::load();
  return loaded;
}

void require(bool holds, const char* what) {
  if (holds) return;
  std::cerr << "broken: " << what << '\n';
  std::abort();
}

void check_verdict(const std::vector<Digest>& digests) {
  const Verdict verdict = diagnosis::judge(catalogue(), digests);
  require(!verdict.summary.empty() && verdict.next.empty() != verdict.failed(),
          "a failure has a summary and a next step");
  require(verdict.failed() || verdict.culprits.empty(), "a healthy job has no culprit");
  require(printable(verdict.summary + verdict.next) == verdict.summary + verdict.next, "a verdict is printable");
  require(to_text(verdict).find('\x1b') == std::string::npos, "text cannot steer a terminal");
}

void check_wire(const Digest& digest) {
  const std::string text = encode_digest(digest, 1024);
  require(text.size() <= 1024, "a digest keeps to its limit");
  const Result<Json> json = parse_json(text);
  require(json && digest_from_json(*json), "a digest can be read back");
}

std::vector<Digest> read_log(std::string_view bytes, bool whole_files, std::size_t chunk) {
  Digester digester(catalogue(), "pod-0", {.whole_files = whole_files});
  const std::size_t stream = digester.open("trace_0");
  for (std::size_t at = 0; at < bytes.size(); at += chunk) digester.feed(stream, bytes.substr(at, chunk));
  digester.close(stream);
  return digester.digests();
}

// Encodings, exports, records, prefixes, wrapped lines, stamps, origins and tracebacks.
void fuzz_log(std::string_view bytes) {
  const bool whole_files = bytes.size() % 2 == 0;
  const std::vector<Digest> digests = read_log(bytes, whole_files, bytes.size() + 1);
  const std::vector<Digest> in_chunks = read_log(bytes, whole_files, 61);
  const Json difference = Json::diff(to_json(digests.back()), to_json(in_chunks.back()));
  require(difference.empty(), ("chunk boundaries change nothing: " + dump_json(difference)).c_str());
  check_verdict(digests);
  check_wire(digests.front());
}

// Pickles, JSON dumps, RAS and preflight reports.
void fuzz_report(std::string_view bytes) {
  static Digester digester(catalogue(), "pod-0");
  if (!digester.add_report("trace_1", bytes) || !digester.add_report("trace_2", bytes)) return;
  check_verdict({digester.digest()});
  check_wire(digester.digest());
}

// Digests, one to a line.
void fuzz_digest(std::string_view bytes) {
  std::vector<Digest> digests;
  for (const std::string& line : split(bytes, '\n')) {
    const Result<Json> json = parse_json(line);
    if (Result<Digest> digest = json ? digest_from_json(*json) : json.error()) digests.push_back(std::move(*digest));
  }
  check_verdict(digests);
  if (!digests.empty()) check_wire(digests.front());
}

// Archives, and descriptions of pods.
void fuzz_files(std::string_view bytes) {
  if (cli::describes_objects(bytes)) {
    const auto states = cli::read_pod_states(std::string(bytes));
    if (states) require(!diagnosis::judge(catalogue(), {}, *states).summary.empty(), "a verdict has a summary");
    return;
  }
  const auto file = std::make_shared<Descriptor>(::memfd_create("input", 0));
  require(::write(file->get(), bytes.data(), bytes.size()) == std::ssize(bytes), "the input can be stored");
  cli::Inputs inputs{.files = {{.path = "job", .size = bytes.size(), .file = file, .offset = 0}}};
  cli::unpack(inputs);
  for (const cli::Input& member : inputs.files) {
    cli::InputReader reader(member);
    const Result<std::string_view> piece = reader.next();
    require(piece && piece->empty() == (member.size == 0), "a member can be read");
  }
}

void fuzz_rules(std::string_view bytes) {
  const Result<Catalogue> loaded = Catalogue::load({{"rules.yaml", std::string(bytes)}});
  if (!loaded) return require(printable(loaded.error().message) == loaded.error().message, "an error is one line");
  Digester digester(*loaded, "pod-0");
  digester.feed(digester.open("log"), bytes);
  const Digest digest = digester.digest();
  require(!diagnosis::judge(*loaded, {&digest, 1}).summary.empty(), "a verdict has a summary");
}

void fuzz_recording(std::string_view bytes) {
  recording::EventLines events;
  const auto check = [&](const judge::JobStatus& status, const Now& now) {
    const std::string line = events.next(status, now);
    require(line.empty() || parse_json(line), "an event is JSON");
    require(status.verdict() == nullptr || to_text(*status.verdict()).find('\x1b') == std::string::npos,
            "text cannot steer a terminal");
  };
  const auto replayed = recording::replay(catalogue(), bytes, bytes.size() % 2 == 0, {.on_status = check});
  require(replayed || printable(replayed.error().message) == replayed.error().message, "an error is one line");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  static const std::map<std::string, void (*)(std::string_view)> targets{
      {"log", fuzz_log},     {"report", fuzz_report}, {"digest", fuzz_digest},
      {"files", fuzz_files}, {"rules", fuzz_rules},   {"recording", fuzz_recording}};
  static const auto target = targets.find(environment("WHICHRANK_FUZZ_TARGET"));
  require(target != targets.end(), "WHICHRANK_FUZZ_TARGET is log, report, digest, files, rules or recording");
  target->second({reinterpret_cast<const char*>(data), size});
  return 0;
}
