#include "tests/lib/diagnosis/engine.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "lib/base/file.h"
#include "lib/rules/rule_file.h"
#include "tests/support/paths.h"

namespace whichrank::test {

const diagnosis::Catalogue& catalogue() {
  static const diagnosis::Catalogue loaded = *diagnosis::Catalogue::load({}, diagnosis::built_in_rules_in_full());
  return loaded;
}

Verdict diagnose(const Files& files, const std::vector<PodState>& pods) {
  return diagnosis::judge(catalogue(), digest_files(catalogue(), files), pods);
}

Verdict diagnose_log(const std::string& log) { return diagnose({{"job.log", log}}); }

Digest digest_of(const std::string& pod, const std::string& log) {
  diagnosis::Digester digester(catalogue(), pod);
  const std::size_t stream = digester.open(pod + ".log");
  digester.feed(stream, log);
  digester.close(stream);
  return digester.digest();
}

std::vector<int> guilty_ranks(const Verdict& verdict) {
  std::vector<int> ranks;
  ranks.reserve(verdict.culprits.size());
  for (const Culprit& culprit : verdict.culprits) ranks.push_back(culprit.rank.value_or(-1));
  return ranks;
}

std::string status_of(const Verdict& verdict, const std::string& cause) {
  for (const Cause& listed : verdict.causes) {
    if (listed.id == cause) return std::string(to_string(listed.status));
  }
  return "";
}

std::string gist(const Verdict& verdict) {
  std::string text = fmt::format("{} {} {}; waiting {}; culprits", verdict.reason, to_string(verdict.owner),
                                 to_string(verdict.certainty), verdict.waiting_ranks);
  for (const int rank : guilty_ranks(verdict)) text += fmt::format(" {}", rank);
  std::set<std::string> causes;
  for (const Cause& cause : verdict.causes) causes.insert(cause.id + " " + std::string(to_string(cause.status)));
  for (const std::string& cause : causes) text += "; " + cause;
  return text;
}

std::vector<std::string> recording_names() {
  std::vector<std::string> names;
  for (const std::string kind : {"jobs", "ucx"}) {
    for (const auto& folder : std::filesystem::directory_iterator(source_path("tests/recordings/" + kind))) {
      names.push_back(kind + "/" + folder.path().filename().string());
    }
  }
  std::sort(names.begin(), names.end());
  return names;
}

Files recording(const std::string& name) {
  Files files;
  for (const auto& file : std::filesystem::directory_iterator(source_path("tests/recordings/" + name + "/input"))) {
    files[file.path().filename()] = *read_file(file.path());
  }
  return files;
}

std::string timeout_of(int rank, int sequence) {
  return fmt::format(
      "[rank{0}]:[E ProcessGroupNCCL.cpp:616] [Rank {0}] Watchdog caught collective operation timeout: "
      "WorkNCCL(SeqNum={1}, "
      "OpType=ALLREDUCE, NumelIn=8, NumelOut=8, Timeout(ms)=600000) ran for 600010 milliseconds before timing out.\n",
      rank, sequence);
}

std::string lost_peer_of(int rank) {
  return fmt::format(
      "[rank{}]: RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.9]:4000\n", rank);
}

std::string steps(int count) {
  std::string lines;
  for (int step = 1; step <= count; ++step) lines += fmt::format("step {} loss 0.5\n", step);
  return lines;
}

std::string traceback(const std::string& prefix, const std::string& file, const std::string& exception) {
  return fmt::format("{0}Traceback (most recent call last):\n{0}  File \"{1}\", line 7, in f\n{0}    g()\n{0}{2}\n",
                     prefix, file, exception);
}

std::string gzip(std::string_view text) {
  z_stream stream{};
  deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY);
  std::string input(text);
  std::string out(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(input.data());
  stream.avail_in = input.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  deflate(&stream, Z_FINISH);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

}  // namespace whichrank::test
