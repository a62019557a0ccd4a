#pragma once

#include <functional>
#include <memory>
#include <string>

#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace whichrank::http {

struct Request {
  std::string method;
  std::string path;  // without the query
  std::string token;
  std::string source;  // the caller's IP address
  std::string body;
  Seconds waited = 0s;  // since it was first answered with not_yet()
};

struct Response {
  int status = 200;
  std::string body;
  std::string content_type = "application/json";
  bool hang_up = false;

  // For a long poll: the handler is asked again shortly, and no thread waits meanwhile.
  static Response not_yet() { return {.status = 0}; }
  static Response text(int status, const std::string& line) { return {status, line + "\n", "text/plain"}; }
};

struct ServerOptions {
  std::string address;  // HOST:PORT. An empty host means every address, and port 0 any port.
  bool tls = false;
  int workers = 0;     // threads for handlers that block; with none, handlers run on the network thread
  int max_kept = 256;  // connections that stay open between requests
  std::size_t body_limit = 0;
  Seconds timeout = 5s;  // for a handshake, for a whole request, and for a reply
  int max_connections = 256;
  int max_per_source = 64;
  // At either limit, a new connection takes the place of the oldest one that has no whole request to be answered.
  bool replaces_waiting = false;
};

struct HostPort {
  std::string host;
  int port = 0;
};

Result<HostPort> parse_address(const std::string& address);

// An HTTP server whose memory is bounded whatever its callers do. It hides Boost.Beast.
class Server {
 public:
  using Handler = std::function<Response(const Request&)>;

  static Result<std::unique_ptr<Server>> start(const ServerOptions& options, Handler handler);
  virtual ~Server() = default;

  virtual int port() const = 0;

  // New connections get this certificate. Until the first one is set, a TLS server hangs up on them.
  virtual Result<> set_certificate(const std::string& chain_pem, const std::string& key_pem) = 0;
};

}  // namespace whichrank::http
