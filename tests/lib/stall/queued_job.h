#pragma once

#include <algorithm>
#include <random>

#include "tests/lib/stall/simulated_job.h"

namespace whichrank::test {

// A job whose CPUs queue calls ahead of their GPUs, run until a fault brings it to a stop. Its ranks form a mesh, and
// each step is a random sequence of collectives along its rows, its columns and the world, and exchanges round a ring.
class QueuedJob {
 public:
  enum class Fault { cpu, gpu };

  QueuedJob(std::mt19937& random, Fault fault) : fault_(fault) {
    const auto pick = [&](int least, int most) { return std::uniform_int_distribution(least, most)(random); };
    width_ = pick(1, 4);
    size = width_ * pick(width_ == 1 ? 3 : 2, 4);
    culprit = pick(0, size - 1);
    ring_bytes_ = pick(0, 1) != 0 ? 1 << 10 : 64 << 20;
    step_.push_back(kWorld);
    for (int calls = pick(0, 5); calls > 0; --calls) step_.push_back(static_cast<Axis>(pick(width_ == 1 ? 1 : 0, 3)));
    std::ranges::shuffle(step_, random);
    fault_at_ = 20 * steps_calls() + pick(0, steps_calls() - 1);
    const int who_reads_loss = pick(0, 2);  // all, the first, or none
    for (int rank = 0; rank < size; ++rank) {
      const bool reads_loss = who_reads_loss == 0 || (who_reads_loss == 1 && rank == 0);
      steps_ahead_.push_back(reads_loss ? 0 : pick(1, 4));
      is_inspected_.push_back(pick(0, 1) != 0);
    }
    run();
  }

  // `has_markers` is false as under NCCL 2.27, where only what is queued is known.
  SimulatedJob reports(bool has_markers) const {
    SimulatedJob job(size);
    for (int rank = 0; rank < size; ++rank) {
      RankActivity& seen = job.rank(rank);
      seen.gpu = "0000:1B:00.0";
      seen.communicators.clear();
      for (const Axis axis : {kRow, kColumn, kWorld}) seen.communicators.push_back(count_of(rank, axis, has_markers));
      const bool is_blocked = fault_ == Fault::cpu && rank == culprit;
      seen.stack = is_blocked ? SimulatedJob::stack(Stack::State::busy, "load (data.py:41)")
                              : SimulatedJob::stack(Stack::State::unknown, "step (train.py:30)");
      seen.stack->is_inspected = is_inspected_[rank];
      seen.stack->wait = is_blocked ? Stack::Wait::blocked : is_inspected_[rank] ? Stack::Wait::gpu : Stack::Wait::none;
    }
    return job;
  }

  int size = 0;
  int culprit = 0;

 private:
  enum Axis { kRow, kColumn, kWorld, kRing };

  int steps_calls() const { return static_cast<int>(step_.size()); }
  Axis axis_of(int call) const { return step_[call % step_.size()]; }
  int next(int rank) const { return (rank + 1) % size; }
  int previous(int rank) const { return (rank + size - 1) % size; }

  int calls_along(Axis axis, int calls) const {
    int count = 0;
    for (int call = 0; call < calls; ++call) count += axis_of(call) == axis;
    return count;
  }

  bool needs(int rank, int other, Axis axis) const {
    if (axis == kRing) return other == previous(rank) || (other == next(rank) && ring_bytes_ > 4 << 20);
    return axis == kWorld || (axis == kRow ? other / width_ == rank / width_ : other % width_ == rank % width_);
  }

  // How many calls its GPU has finished.
  int finished(int rank) const {
    const int reached = reached_[rank];
    for (int other = 0; other < size && reached > 0; ++other) {
      if (needs(rank, other, axis_of(reached - 1)) && reached_[other] < reached) return reached - 1;
    }
    return reached;
  }

  void run() {
    queued_.resize(size);
    reached_.resize(size);
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (int rank = 0; rank < size; ++rank) {
        const auto is_struck = [&](Fault fault, int call) {
          return fault_ == fault && rank == culprit && call == fault_at_;
        };
        const bool may_queue = queued_[rank] / steps_calls() <= finished(rank) / steps_calls() + steps_ahead_[rank];
        const bool queues = may_queue && !is_struck(Fault::cpu, queued_[rank]);
        queued_[rank] += queues;
        const bool reaches = reached_[rank] < queued_[rank] && finished(rank) == reached_[rank] &&
                             !is_struck(Fault::gpu, reached_[rank]);
        reached_[rank] += reaches;
        has_moved |= queues || reaches;
      }
    }
  }

  CommunicatorCount count_of(int rank, Axis axis, bool has_markers) const {
    const int reached = has_markers ? reached_[rank] : queued_[rank];
    CommunicatorCount count{.id = axis == kRow      ? 100 + rank / width_
                                  : axis == kColumn ? 200 + rank % width_
                                                    : 1,
                            .rank = axis == kRow      ? rank % width_
                                    : axis == kColumn ? rank / width_
                                                      : rank,
                            .size = axis == kRow      ? width_
                                    : axis == kColumn ? size / width_
                                                      : size,
                            .is_marked = has_markers,
                            .sees_every_call = has_markers,
                            .unreached = calls_along(axis, queued_[rank]) - calls_along(axis, reached),
                            .queued = calls_along(axis, queued_[rank])};
    for (int call = 0; call < std::min<std::int64_t>(count.queued, 64); ++call) count.recent += "4a";
    const int exchanges = calls_along(kRing, queued_[rank]);
    if (axis != kWorld || exchanges == 0) return count;
    const int unreached = exchanges - calls_along(kRing, reached);
    int last = reached - 1;  // the world's last launch that the GPU has reached
    while (axis_of(last) != kRing && axis_of(last) != kWorld) --last;
    const std::int64_t bytes = has_markers && axis_of(last) == kRing ? ring_bytes_ : 0;
    count.peers = {
        {.rank = next(rank), .unreached_sends = unreached, .sent = exchanges, .sending_bytes = bytes},
        {.rank = previous(rank), .unreached_receives = unreached, .received = exchanges, .receiving_bytes = bytes}};
    std::ranges::sort(count.peers, {}, &PeerCount::rank);
    return count;
  }

  Fault fault_;
  int width_ = 0;
  int fault_at_ = 0;  // the call that the culprit's CPU does not queue, or its GPU does not reach
  std::int64_t ring_bytes_ = 0;
  std::vector<Axis> step_;
  std::vector<int> steps_ahead_;  // of its GPU, that each CPU gets before it waits for that
  std::vector<bool> is_inspected_;
  std::vector<int> queued_;
  std::vector<int> reached_;
};

}  // namespace whichrank::test
