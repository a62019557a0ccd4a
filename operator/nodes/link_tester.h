#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "lib/fabric/link.h"
#include "lib/http/client.h"

namespace whichrank::op {

// Nothing while the test runs, and no measurement if it could not be run.
using LinkTest = std::optional<std::vector<fabric::Measurement>>;

// Runs light tests between two agents in the background. Callers that ask about one pair share a test.
class LinkTester {
 public:
  LinkTester();

  // All of an agent's endpoint but its URL.
  void configure(http::Endpoint agent);

  // Never waits.
  LinkTest test(const std::string& url, const std::string& other_url);

 private:
  struct Entry {
    bool is_started = false;
    LinkTest result;
    SteadyTime ended_at;
  };

  void work(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any changed_;
  http::Endpoint agent_;
  std::map<std::pair<std::string, std::string>, Entry> tests_;
  std::vector<std::jthread> threads_;
};

}  // namespace whichrank::op
