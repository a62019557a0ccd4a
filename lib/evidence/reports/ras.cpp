// NCCL's RAS reports. Their ranks are local to a communicator, so processes are followed by address and pid.

#include <re2/re2.h>

#include <algorithm>
#include <map>
#include <set>

#include "lib/base/text.h"
#include "lib/evidence/reports/dump_value.h"
#include "lib/evidence/reports/report.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

using State = RasSuspect::State;
using ProcessId = std::pair<std::string, int>;

// Follows who is behind whom across communicators, to the processes that are ahead of nobody.
class Standings {
 public:
  struct Member {
    ProcessId process;
    std::int64_t launched = 0;
  };

  // A communicator as large as the job numbers its ranks as the job does.
  void place(const ProcessId& process, std::int64_t rank, std::int64_t size) {
    if (size > largest_) largest_ = size, ranks_.clear();
    if (size == largest_ && rank >= 0 && rank < size && rank <= kMaxRank) ranks_[process] = static_cast<int>(rank);
  }

  void lose(const ProcessId& process, State state) { lost_[process] = std::max(lost_[process], state); }

  // `unlisted` is the highest count among members that the report does not name.
  void compare(std::string_view operation, const std::vector<Member>& members, std::optional<std::int64_t> unlisted) {
    std::int64_t most = unlisted.value_or(0);
    for (const Member& member : members) most = std::max(most, member.launched);
    const auto is_behind = [&](const Member& member) { return member.launched < most; };
    if (std::none_of(members.begin(), members.end(), is_behind)) return;
    anonymous_leaders_ = anonymous_leaders_ || unlisted == most;
    for (const Member& member : members) {
      if (!is_behind(member)) {
        ahead_.insert(member.process);
      } else {
        behind_[member.process] = shorten(printable(operation), 32) + " #" + std::to_string(member.launched + 1);
      }
    }
  }

  RasSample sample(int processes) const {
    constexpr std::size_t kMostSuspects = 16;
    RasSample sample{.processes = std::clamp(processes, 0, kMaxRank)};
    const auto add = [&](const ProcessId& process, State state, const std::string& operation) {
      const auto rank = ranks_.find(process);
      const bool global = rank != ranks_.end() && largest_ == processes;
      if (sample.suspects.size() == kMostSuspects) return;
      sample.suspects.push_back({state, global ? std::optional(rank->second) : std::nullopt, process.second,
                                 shorten(printable(process.first), 64), operation});
    };
    for (const auto& [process, state] : lost_) add(process, state, "");
    if (!lost_.empty() || (anonymous_leaders_ && behind_.size() > 1)) return sample;
    for (const auto& [process, operation] : behind_) {
      if (!ahead_.contains(process)) add(process, State::behind, operation);
    }
    return sample;
  }

 private:
  std::int64_t largest_ = 0;
  std::map<ProcessId, int> ranks_;
  std::map<ProcessId, State> lost_;
  std::map<ProcessId, std::string> behind_;
  std::set<ProcessId> ahead_;
  bool anonymous_leaders_ = false;
};

class TextReader {
 public:
  void read(const std::string& line) {
    static const RE2 totals(R"((\d{1,7}) +(\d{1,7}) +\d+ +(\d{1,7}) +\d+)");
    static const RE2 irregular_totals(R"(\d+ +(\d{1,7}) +\d+)");
    static const RE2 group(R"((\d{1,7}) +\d+ +[\d-]+ +[\d-]+ +(\d{1,7}) +\d+ +[A-Z].*)");
    static const RE2 heading(R"(#(\d{1,7})-\d+ \(\w+\) (\w+))");
    static const RE2 counts(R"(Communicator ranks have different (\w*) ?operation counts)");
    static const RE2 many(R"(\d+ ranks have (?:launched up to operation (\d{1,15})|not launched any operations).*)");
    static const RE2 one(R"(Rank (\d{1,7}) (.*)-- GPU \S+ managed by process (\d{1,9}) on node (\S+))");
    static const RE2 process(R"(Process (\d{1,9}) on node (\S+) managing GPU.*)");
    int number = 0;
    int other = 0;
    std::string text;
    std::string address;
    if (line == "DEAD" || line == "INCOMPLETE" || line == "TIMEOUT") {
      end_comparison();
      section_ = line;
    } else if (RE2::FullMatch(line, totals, nullptr, nullptr, &number) ||
               RE2::FullMatch(line, irregular_totals, &number)) {
      if (processes_ == 0) processes_ = number;
    } else if (RE2::FullMatch(line, group, &number, &other)) {
      sizes_[number] = other;
    } else if (RE2::FullMatch(line, heading, &number, &text)) {
      end_comparison();
      section_ = text;
      size_ = sizes_[number];
    } else if (RE2::FullMatch(line, counts, &text)) {
      end_comparison();
      operation_ = text.empty() || text == "collective" ? "operation" : text;
    } else if (RE2::FullMatch(line, many, &text)) {
      end_list();
      list_count_ = parse_int(text).value_or(0);
    } else if (RE2::FullMatch(line, one, &number, &text, &other, &address)) {
      read_rank(number, text, {address, other});
    } else if (RE2::FullMatch(line, process, &number, &address) && (section_ == "DEAD" || section_ == "INCOMPLETE")) {
      standings_.lose({address, number}, section_ == "DEAD" ? State::dead : State::unresponsive);
    }
  }

  RasSample finish() {
    end_comparison();
    return standings_.sample(processes_);
  }

 private:
  void read_rank(int rank, std::string_view words, const ProcessId& process) {
    standings_.place(process, rank, size_);
    if (section_ == "INCOMPLETE") standings_.lose(process, State::unresponsive);
    if (operation_.empty()) return;
    if (words.empty() && list_count_) {
      list_has_members_ = true;
      members_.push_back({process, *list_count_});
    } else if (Cursor cursor(words); cursor.skip("has launched up to operation ") || cursor.skip("has not launched")) {
      members_.push_back({process, parse_int(cursor.take_while(is_digit).substr(0, 15)).value_or(0)});
    }
  }

  void end_list() {
    if (!list_has_members_) unlisted_ = std::max(unlisted_, list_count_);
    list_count_.reset();
    list_has_members_ = false;
  }

  void end_comparison() {
    end_list();
    standings_.compare(operation_, members_, unlisted_);
    operation_.clear();
    members_.clear();
    unlisted_.reset();
  }

  Standings standings_;
  int processes_ = 0;
  std::map<int, int> sizes_;  // of each group's communicators
  std::string section_;
  int size_ = 0;
  std::string operation_;
  std::vector<Standings::Member> members_;
  std::optional<std::int64_t> unlisted_;
  std::optional<std::int64_t> list_count_;
  bool list_has_members_ = false;
};

}  // namespace

RasSample read_ras_text(std::string_view text) {
  TextReader reader;
  for (const std::string& line : split(text, '\n')) reader.read(line);
  return reader.finish();
}

Result<RasSample> read_ras_json(std::string_view text) {
  // NCCL 2.28.7 to 2.28.9 leave out a comma in the entry of a missing rank.
  static const RE2 missing_comma(R"(("nvml_dev": *-?\d+)(\s+"status"))");
  std::string repaired(text);
  RE2::GlobalReplace(&repaired, missing_comma, R"(\1,\2)");
  const Result<DumpValue> tree = DumpValue::from_json(repaired);
  if (!tree) return tree.error();

  Standings standings;
  std::set<ProcessId> processes;
  for (const DumpValue::Value communicator : tree->items(tree->field(tree->root(), "communicators"))) {
    const auto place = [&](DumpValue::Value rank) {
      const std::int64_t pid = std::clamp<std::int64_t>(tree->field(rank, "pid").integer().value_or(0), 0, 1 << 30);
      ProcessId process(tree->field(rank, "host").text().substr(0, 64), pid);
      standings.place(process, tree->field(rank, "rank").integer().value_or(-1),
                      tree->field(communicator, "size").integer().value_or(0));
      processes.insert(process);
      return process;
    };
    std::map<std::string_view, std::vector<Standings::Member>> operations;
    for (const DumpValue::Value rank : tree->items(tree->field(communicator, "ranks"))) {
      const ProcessId process = place(rank);
      const auto counts = tree->items(tree->field(rank, "collective_counts"));
      for (std::size_t i = 0; i + 1 < counts.size(); i += 2) {
        const std::int64_t launched = std::clamp<std::int64_t>(counts[i + 1].integer().value_or(0), 0, 1LL << 50);
        operations[counts[i].text()].push_back({process, launched});
      }
    }
    for (const auto& [operation, members] : operations) standings.compare(operation, members, std::nullopt);
    for (const DumpValue::Value rank : tree->items(tree->field(communicator, "missing_ranks"))) {
      const auto is = [&](const char* flag) { return tree->field(tree->field(rank, "status"), flag).integer() == 1; };
      const ProcessId process = place(rank);
      if (is("considered_dead") || is("unresponsive")) {
        standings.lose(process, is("considered_dead") ? State::dead : State::unresponsive);
      }
    }
  }
  return standings.sample(static_cast<int>(processes.size()));
}

}  // namespace whichrank::diagnosis
