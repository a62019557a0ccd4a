#pragma once

#include <map>
#include <mutex>
#include <vector>

#include "lib/base/daemon.h"
#include "lib/http/server.h"
#include "lib/kube/api.h"

namespace whichrank::test {

// An API server on the loopback address that notes each call, and answers as the test says.
class MockApi {
 public:
  struct Call {
    std::string line;  // "PATCH /api/v1/nodes/a"
    Json body;
    SteadyTime at;
  };
  using Answer = std::function<http::Response(const Json& body)>;

  // Otherwise a GET finds nothing, and a write is accepted.
  void on(const std::string& line_start, Answer answer) {
    const std::lock_guard lock(mutex_);
    answers_[line_start] = std::move(answer);
  }
  void on(const std::string& line_start, int status, const Json& body = Json::object()) {
    on(line_start, [=](const Json&) { return http::Response{status, dump_json(body)}; });
  }

  std::vector<Call> calls(const std::string& line_start = "") const {
    const std::lock_guard lock(mutex_);
    std::vector<Call> found = calls_;
    std::erase_if(found, [&](const Call& call) { return !call.line.starts_with(line_start); });
    return found;
  }
  std::vector<std::string> writes() const {
    std::vector<std::string> lines;
    for (const Call& call : calls()) {
      if (!call.line.starts_with("GET")) lines.push_back(call.line);
    }
    return lines;
  }

  kube::Api api() const { return kube::Api({.url = "http://127.0.0.1:" + std::to_string(server_->port())}); }

 private:
  http::Response answer(const http::Request& request) {
    const std::lock_guard lock(mutex_);
    const Call& call = calls_.emplace_back(
        Call{request.method + " " + request.path, parse_json(request.body).value_or({}), steady_now()});
    for (auto entry = answers_.rbegin(); entry != answers_.rend(); ++entry) {
      if (call.line.starts_with(entry->first)) return entry->second(call.body);
    }
    return {request.method == "GET" ? 404 : 200, "{}"};
  }

  mutable std::mutex mutex_;
  std::map<std::string, Answer> answers_;
  std::vector<Call> calls_;
  const std::unique_ptr<http::Server> server_ =
      *http::Server::start({.address = "127.0.0.1:0", .body_limit = 1 << 20},
                           [this](const http::Request& request) { return answer(request); });
};

// Whether it comes to hold within a minute.
inline bool eventually(const std::function<bool()>& holds) {
  const SteadyTime deadline = steady_now() + 1min;
  while (!holds() && steady_now() < deadline) sleep_for(10ms);
  return holds();
}

}  // namespace whichrank::test
