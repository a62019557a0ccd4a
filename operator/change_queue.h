#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <string>
#include <unordered_map>

#include "lib/base/clock.h"

namespace whichrank::op {

// What the watches have seen and the loop has yet to apply, in order. However far the loop is behind, it holds at most
// three entries for an object: the first change, which dates a failure or a deletion; the latest; and its removal.
class ChangeQueue {
 public:
  using Change = std::function<void()>;

  void changed(const std::string& uid, Change change);
  void deleted(Change removal);
  void apply();
  std::size_t size() const;

  // Ends the loop's present or next wait.
  void wake();
  // Returns false if a stop is asked for.
  bool wait(Seconds longest, const std::stop_token& stop);

 private:
  struct Entry {
    bool is_first = true;
    std::list<Change>::iterator change;
  };

  mutable std::mutex mutex_;
  std::condition_variable_any woken_;
  bool is_woken_ = false;
  std::list<Change> changes_;
  std::unordered_map<std::string, Entry> latest_;  // by UID
};

}  // namespace whichrank::op
