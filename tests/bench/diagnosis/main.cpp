// Makes the inputs of ./run, and times the verdict.
// usage: diagnosis_bench [varied-]log MIB FAILURES_PER_THOUSAND | texts | mtail | verdict | job FOLDER

#include <fmt/core.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <random>
#include <set>

#include "lib/base/text.h"
#include "lib/diagnosis/judge.h"
#include "lib/rules/rule.h"
#include "tests/lib/diagnosis/simulation/simulation.h"

namespace {

using namespace whichrank;
using diagnosis::Catalogue;

std::string ordinary_line(std::mt19937& random, std::uint64_t step) {
  const auto number = [&](unsigned limit) { return random() % limit; };
  switch (number(10)) {
    case 0:
    case 1:
    case 2:
      return fmt::format(
          "trainer-3:{}:{} [{}] NCCL INFO Channel {:02}/0 : {}[{}] -> {}[{}] [send] via NET/IB/{}/GDRDMA",
          70 + number(8), 200 + number(90), number(8), number(32), number(64), number(8), number(64), number(8),
          number(8));
    case 3:
      return fmt::format(
          "[2025-03-14 09:26:53,{:03}] [INFO] [loader.py:{}:next_shard] reading /data/corpus/shard-{:05}.tar, {} "
          "samples buffered",
          number(1000), number(400), number(50000), number(9000));
    case 4:
      return "/usr/lib/python3/site-packages/torch/utils/checkpoint.py:91: UserWarning: None of the inputs have "
             "requires_grad=True.";
    default:
      return fmt::format(
          "iteration {:8}/ 5000000 | consumed samples: {:10} | elapsed time (ms): {}.{} | learning rate: 2.{:03}E-04 | "
          "lm loss: 2.{:06} | grad norm: 0.{:03}",
          step, step * 512, 900 + number(99), number(10), number(1000), number(1000000), number(1000));
  }
}

// Container-runtime records. The failures are the examples of every failure rule, from eight ranks.
// In a varied log hardly two lines have one shape, which is the worst case for the scan.
void write_log(const Catalogue& catalogue, std::uint64_t size, unsigned failures_per_thousand, bool varied) {
  std::vector<std::string_view> failures;
  for (const diagnosis::Rule& rule : catalogue.rules()) {
    for (const std::string& example : rule.examples) {
      if (rule.fails()) failures.push_back(trim(example));
    }
  }
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same log every time
  for (std::uint64_t written = 0, line = 0; written < size; ++line) {
    std::string text = random() % 1000 < failures_per_thousand
                           ? fmt::format("[rank{}]:{}", random() % 8, failures[random() % failures.size()])
                           : ordinary_line(random, line / 10);
    if (varied) text += fmt::format(" id={:08x}{:08x}", random(), random());
    const std::string record = fmt::format("2025-03-14T{:02}:{:02}:{:02}.{:09}Z stdout F {}\n", line / 3600000 % 24,
                                           line / 60000 % 60, line / 1000 % 60, line % 1000 * 1000000, text);
    written += std::fwrite(record.data(), 1, record.size(), stdout);
  }
}

std::set<std::string> texts_of(const Catalogue& catalogue) {
  std::set<std::string> texts;
  for (const diagnosis::Rule& rule : catalogue.rules()) {
    for (const std::string& text : rule.text) {
      if (!text.ends_with('\n')) texts.insert(text);  // neither tool takes a line break in a pattern
    }
  }
  return texts;
}

// One pattern for each rule.
void write_mtail_program(const Catalogue& catalogue) {
  fmt::print("counter messages by rule\n");
  for (const diagnosis::Rule& rule : catalogue.rules()) {
    std::vector<std::string> choices;
    for (const std::string& text : rule.text) {
      if (text.ends_with('\n')) continue;
      std::string& choice = choices.emplace_back();
      for (const char c : text)
        choice += std::string_view("\\/.+*?()|[]{}^$").find(c) == std::string_view::npos ? std::string(1, c)
                                                                                         : std::string{'\\', c};
    }
    if (!choices.empty()) fmt::print("/{}/ {{\n  messages[\"{}\"]++\n}}\n", join(choices, "|"), rule.id);
  }
}

test::Plan large_job(int ranks) {
  return {.tensor = 8,
          .data = ranks / 32,
          .pipeline = 4,
          .ranks_in_pod = 8,
          .culprit = ranks * 2 / 3,
          .moment = 1,
          .world_reduce = false};
}

// A small job's digests would stay in the processor's cache from run to run, and a large one's cannot.
void flush_caches() {
  static std::vector<char> ballast(512 << 20);
  for (std::size_t at = 0; at < ballast.size(); at += 64) ++ballast[at];
}

template <typename Work>
double least_cpu_seconds(Work work) {
  double least = 1e9;
  for (int run = 0; run < 5; ++run) {
    flush_caches();
    const std::clock_t start = std::clock();
    work();
    least = std::min(least, static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return least;
}

int time_verdict(const Catalogue& catalogue) {
  std::vector<double> seconds;
  for (const int ranks : {1632, 16384}) {
    const test::Plan plan = large_job(ranks);
    std::vector<std::string> sent;
    for (const Digest& digest : test::digest_pods(catalogue, plan, test::simulate(plan)))
      sent.push_back(encode_digest(digest));
    std::vector<Digest> digests;
    const double decoding = least_cpu_seconds([&] {
      digests.clear();
      for (const std::string& text : sent) digests.push_back(*digest_from_json(*parse_json(text)));
    });
    Verdict verdict;
    seconds.push_back(least_cpu_seconds([&] { verdict = diagnosis::judge(catalogue, digests); }));
    if (verdict.culprits.size() != 1 || verdict.culprits[0].rank != plan.culprit) {
      fmt::print(stderr, "wrong verdict: {}\n", verdict.summary);
      return 1;
    }
    fmt::print("verdict over {} ranks: {:.4f} s; decoding their {} digests of {} bytes: {:.3f} s\n", ranks,
               seconds.back(), sent.size(), sent[0].size(), decoding);
  }
  fmt::print("ratio of the verdicts: {:.1f}\n", seconds[1] / seconds[0]);
  return seconds[1] < 1 ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const std::string command = words.empty() ? "" : words[0];
  const Catalogue catalogue = *Catalogue::load();
  if (command == "verdict") return time_verdict(catalogue);
  if ((command == "log" || command == "varied-log") && words.size() == 3) {
    write_log(catalogue, parse_int(words[1]).value_or(0) << 20, parse_int(words[2]).value_or(0),
              command == "varied-log");
  } else if (command == "texts") {
    for (const std::string& text : texts_of(catalogue)) fmt::print("{}\n", text);
  } else if (command == "mtail") {
    write_mtail_program(catalogue);
  } else if (command == "job" && words.size() == 2) {
    for (const auto& [name, content] : test::simulate(large_job(16384)))
      std::ofstream(words[1] + "/" + name) << content;
  } else {
    fmt::print(
        stderr,
        "usage: diagnosis_bench [varied-]log MIB FAILURES_PER_THOUSAND | texts | mtail | verdict | job FOLDER\n");
    return 2;
  }
}
