#pragma once

#include <stop_token>
#include <string>

#include "lib/base/clock.h"
#include "lib/base/file.h"

// Calls from a watcher to the agent that started it. The watcher has no network and no token: the socket that it
// inherits says whose pod it watches. Through that it hands over a new stream for each call.
namespace whichrank::protocol {

inline constexpr const char* kAgentSocketVariable = "WHICHRANK_AGENT_SOCKET";  // the descriptor's number
// The watcher's metrics, for the agent to serve.
inline constexpr const char* kMetricsPath = "/v1/metrics";

// The body of the answer. Safe in any thread.
Result<std::string> call_agent(const Descriptor& socket, const std::string& path, std::string_view body,
                               Seconds timeout, const std::stop_token& stop);

// The agent's end of one call. The caller is not trusted, so each step has a limit in size and time.
class LocalCall {
 public:
  static Result<LocalCall> read(Descriptor stream);

  const std::string& path() const { return path_; }
  const std::string& body() const { return body_; }

  // False once the caller has given up.
  bool is_open() const;
  void answer(const Result<std::string>& reply) const;

 private:
  Descriptor stream_;
  std::string path_;
  std::string body_;
};

}  // namespace whichrank::protocol
