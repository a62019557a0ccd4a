#include "operator/cluster_state.h"

namespace whichrank::op {
namespace {

// The reverse of a lock guard.
class Unlocked {
 public:
  explicit Unlocked(std::mutex& mutex) : mutex_(mutex) { mutex_.unlock(); }
  Unlocked(const Unlocked&) = delete;
  Unlocked& operator=(const Unlocked&) = delete;
  ~Unlocked() { mutex_.lock(); }

 private:
  std::mutex& mutex_;
};

}  // namespace

ClusterState::ClusterState(const Settings& settings, const diagnosis::Catalogue& catalogue, kube::ObjectRef install,
                           JobCounters counters)
    : nodes(settings.nodes, std::move(install)),
      jobs(catalogue, settings.jobs, nodes, std::move(counters), [this](const std::function<void()>& work) {
        const Unlocked unlocked(mutex);
        work();
      }) {}

}  // namespace whichrank::op
