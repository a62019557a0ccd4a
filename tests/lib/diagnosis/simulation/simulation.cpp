#include "tests/lib/diagnosis/simulation/simulation.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "lib/evidence/digester.h"

namespace whichrank::test {
namespace {

struct Call {
  int group = 0;
  std::string name;
  int peer = -1;  // a place
  int collectives = 0;
  int transfers = 0;
  int elements = 1024;
};

class Simulation {
 public:
  explicit Simulation(const Plan& plan) : plan_(plan), calls_(plan.size()), at_(plan.size()) {
    for (int place = 0; place < plan.size(); ++place) write_program(place);
    for (auto& [group, members] : members_) std::sort(members.begin(), members.end());
    std::vector<Call>& program = calls_[plan.culprit];
    stop_ = program.size() / 2 + plan.moment % (program.size() / 2);
    if (plan.mishap == Mishap::wrong_size) {
      while (program[stop_].peer >= 0) stop_ = stop_ + 1 < program.size() ? stop_ + 1 : program.size() / 2;
      program[stop_].elements *= 3;
    }
    run();
  }

  Files files() const {
    Files files;
    std::vector<int> places(plan_.size());
    for (int place = 0; place < plan_.size(); ++place) places[plan_.rank_at(place)] = place;
    for (int rank = 0; rank < plan_.size(); ++rank) {
      const int place = places[rank];
      std::string& log = files[fmt::format("pod-{}.log", rank / plan_.ranks_in_pod)];
      if (log.empty()) log = "step 0 loss 2.5\n";
      log += place == plan_.culprit && !waits(place) ? last_words(place) : complaint(place);
      const bool alive = plan_.mishap == Mishap::sleep || plan_.mishap == Mishap::wrong_size;
      if (place != plan_.culprit || alive) files[fmt::format("dump_{}.json", rank)] = dump(place);
    }
    return files;
  }

 private:
  void write_program(int place) {
    const int stage_size = plan_.tensor * plan_.data;
    const int stage = place / stage_size;
    const int tensor_group = 1 + place / plan_.tensor;
    const int data_group = 1 + plan_.size() + stage * plan_.tensor + place % plan_.tensor;
    const int pipeline_group = 1 + 2 * plan_.size() + place % stage_size;
    std::map<int, std::pair<int, int>> counts;
    const auto add = [&](bool wanted, int group, const char* name, int peer = -1) {
      if (!wanted) return;
      if (!counts.contains(group)) members_[group].push_back(plan_.rank_at(place));
      auto& [collectives, transfers] = counts[group];
      ++(peer < 0 ? collectives : transfers);
      calls_[place].push_back({group, name, peer, collectives, transfers});
    };
    // The culprit has two steps; the later ones give every other rank something to wait in.
    for (int step = 0; step < 4; ++step) {
      add(stage > 0, pipeline_group, "recv", place - stage_size);
      add(plan_.tensor > 1, tensor_group, "all_reduce");
      add(stage + 1 < plan_.pipeline, pipeline_group, "send", place + stage_size);
      add(stage + 1 < plan_.pipeline, pipeline_group, "recv", place + stage_size);
      add(stage > 0, pipeline_group, "send", place - stage_size);
      add(plan_.data > 1, data_group, "all_reduce");
      add(plan_.world_reduce, 0, "all_reduce");
    }
    if (place == plan_.culprit) calls_[place].resize(calls_[place].size() / 2);
  }

  bool can_enter(int place) const {
    return at_[place] < calls_[place].size() && (place != plan_.culprit || at_[place] < stop_);
  }
  bool waits(int place) const {
    return place == plan_.culprit ? plan_.mishap == Mishap::wrong_size : at_[place] < calls_[place].size();
  }

  void run() {
    for (bool moved = true; std::exchange(moved, false);) {
      std::map<std::pair<int, int>, std::vector<int>> arrived;
      for (int place = 0; place < plan_.size(); ++place) {
        if (!can_enter(place)) continue;
        const Call& call = calls_[place][at_[place]];
        if (call.peer < 0) {
          arrived[{call.group, call.collectives}].push_back(place);
        } else if (can_enter(call.peer) && calls_[call.peer][at_[call.peer]].peer == place) {
          ++at_[call.peer], ++at_[place], moved = true;
        }
      }
      for (const auto& [operation, places] : arrived) {
        if (places.size() < members_[operation.first].size()) continue;
        for (const int place : places) ++at_[place], moved = true;
      }
    }
  }

  int rank_in(int group, int place) const {
    const std::vector<int>& members = members_.at(group);
    return static_cast<int>(std::lower_bound(members.begin(), members.end(), plan_.rank_at(place)) - members.begin());
  }

  std::string prefix(int place) const {
    return fmt::format("[rank{}]:[E314 09:36:53.589793238 ProcessGroupNCCL.cpp:632]", plan_.rank_at(place));
  }

  std::string complaint(int place) const {
    if (!plan_.timed_out) return prefix(place) + " ProcessGroupNCCL preparing to dump debug info.\n";
    if (!waits(place)) return "";
    const Call& call = calls_[place][at_[place]];
    const int sequence = call.peer < 0 ? call.collectives : call.transfers;
    const int local = rank_in(call.group, place);
    const std::string work =
        fmt::format("WorkNCCL(SeqNum={}, OpType={}, NumelIn={}, NumelOut={}, Timeout(ms)=600000)", sequence,
                    call.peer < 0         ? "ALLREDUCE"
                    : call.name == "send" ? "SEND"
                                          : "RECV",
                    call.elements, call.elements);
    const bool peer_died =
        plan_.mishap == Mishap::kill || plan_.mishap == Mishap::out_of_memory || plan_.mishap == Mishap::exception;
    const std::string what = peer_died && place % 3 == 0 ? "Collective " + work +
                                                               " raised the following async exception: NCCL error: "
                                                               "remote process exited or there was a network error"
                                                         : "Watchdog caught collective operation timeout: " + work +
                                                               " ran for 600012 milliseconds before timing out.";
    return fmt::format(
        "{0} [Rank {1}] {2}\n{0} [PG ID 1 PG GUID {3} Rank {1}]  failure detected by watchdog at work sequence id: {4} "
        "PG "
        "status: last enqueued work: {4}, last completed work: {5}\n{0} [Rank {1}] To avoid data inconsistency, we are "
        "taking the entire process down.\n",
        prefix(place), local, what, call.group, sequence, sequence - 1);
  }

  std::string last_words(int place) const {
    const int rank = plan_.rank_at(place);
    const std::string traceback = fmt::format(
        "[rank{0}]: Traceback (most recent call last):\n[rank{0}]:   File \"/app/train.py\", line 7, in "
        "step\n[rank{0}]: ",
        rank);
    switch (plan_.mishap) {
      case Mishap::out_of_memory:
        return traceback + "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 3.00 GiB.\n";
      case Mishap::exception:
        return traceback + "ValueError: a bad sample\n";
      case Mishap::kill:
        return fmt::format("  rank      : {} (local_rank: {})\n  exitcode  : -9 (pid: 99)\n", rank,
                           rank % plan_.ranks_in_pod);
      default:
        return "";
    }
  }

  std::string dump(int place) const {
    std::map<int, std::string> groups;
    std::vector<std::string> entries;
    for (std::size_t i = 0; i < at_[place] + (waits(place) ? 1 : 0); ++i) {
      const Call& call = calls_[place][i];
      if (!groups.contains(call.group)) {
        groups[call.group] = fmt::format(R"("{0}":{{"name":"{0}","desc":"","ranks":"[{1}]"}})", call.group,
                                         fmt::join(members_.at(call.group), ", "));
      }
      const std::string peers = call.peer < 0
                                    ? ""
                                    : fmt::format(" {}{}{}", rank_in(call.group, place),
                                                  call.name == "send" ? "->" : "<-", rank_in(call.group, call.peer));
      entries.push_back(fmt::format(
          R"({{"record_id":{},"process_group":["{}",""],"collective_seq_id":{},"p2p_seq_id":{},"profiling_name":"nccl:{}{}",)"
          R"("input_sizes":[[{}]],"input_dtypes":["Float"],"state":"{}","time_created_ns":{},)"
          R"("frames":[{{"name":"step","filename":"/app/train.py","line":9}}]}})",
          i, call.group, call.collectives, call.transfers, call.name, peers, call.elements,
          i < at_[place] ? "completed" : "scheduled", 1'700'000'000'000'000'000 + i * 1'000'000));
    }
    std::vector<std::string_view> configs;
    configs.reserve(groups.size());
    for (const auto& [group, text] : groups) configs.emplace_back(text);
    return fmt::format(R"({{"pg_config":{{{}}},"entries":[{}]}})", fmt::join(configs, ","), fmt::join(entries, ","));
  }

  const Plan& plan_;
  std::vector<std::vector<Call>> calls_;
  std::vector<std::size_t> at_;
  std::map<int, std::vector<int>> members_;
  std::size_t stop_ = 0;
};

}  // namespace

Files simulate(const Plan& plan) { return Simulation(plan).files(); }

std::vector<Digest> digest_files(const diagnosis::Catalogue& catalogue, const Files& files, std::size_t chunk) {
  std::vector<Digest> digests;
  for (const auto& [name, content] : files) {
    diagnosis::Digester digester(catalogue, name.substr(0, name.find('.')), {.whole_files = true});
    const std::size_t stream = digester.open(name);
    for (std::size_t at = 0; at < content.size(); at += chunk)
      digester.feed(stream, std::string_view(content).substr(at, chunk));
    digester.close(stream);
    for (Digest& digest : digester.digests()) digests.push_back(std::move(digest));
  }
  return digests;
}

std::vector<Digest> digest_pods(const diagnosis::Catalogue& catalogue, const Plan& plan, const Files& files) {
  std::vector<Digest> digests;
  for (int pod = 0; pod * plan.ranks_in_pod < plan.size(); ++pod) {
    const auto log = files.find(fmt::format("pod-{}.log", pod));
    if (log == files.end()) continue;
    diagnosis::Digester digester(catalogue, fmt::format("pod-{}", pod));
    digester.set_environment({{"PET_NODE_RANK", std::to_string(pod)},
                              {"PET_NPROC_PER_NODE", std::to_string(plan.ranks_in_pod)},
                              {"WORLD_SIZE", std::to_string(plan.size())}});
    digester.feed(digester.open(log->first), log->second);
    for (int rank = pod * plan.ranks_in_pod; rank < (pod + 1) * plan.ranks_in_pod; ++rank) {
      const auto dump = files.find(fmt::format("dump_{}.json", rank));
      if (dump != files.end() && !digester.add_report(dump->first, dump->second))
        throw std::logic_error("bad " + dump->first);
    }
    digests.push_back(digester.digest());
  }
  return digests;
}

}  // namespace whichrank::test
