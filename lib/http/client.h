#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "lib/base/clock.h"
#include "lib/base/result.h"

namespace whichrank::http {

struct Endpoint {
  std::string url;
  std::string ca_pem;       // the only roots that are trusted
  std::string token_file;   // read for each call, because the kubelet rotates it
  std::string server_name;  // the name on the certificate, if it is not the URL's host
};

struct Call {
  std::string method = "GET";
  std::string path;
  std::string body;
  std::string content_type = "application/json";
  Seconds timeout = 10s;  // for the whole call, name look-up included
  std::stop_token stop;
};

struct Answer {
  int status = 0;
  std::string body;
};

// "https://HOST:PORT", with brackets around an IPv6 address.
std::string https_url(std::string_view host, std::string_view port);

// An HTTP client that any thread may use. It hides cpprestsdk.
class Client {
 public:
  static constexpr std::size_t kMaxAnswerBytes = 32 << 20;

  explicit Client(Endpoint endpoint);

  Result<Answer> send(const Call& call) const;

  // Hands over the body as it arrives, and returns the status. The socket is not read while `receive` runs, so a slow
  // reader bounds memory. `receive` must make no call of its own, and returns false to hang up.
  Result<int> stream(const Call& call, const std::function<bool(std::string_view)>& receive) const;

 private:
  struct Connection;
  std::shared_ptr<Connection> connection_;
};

}  // namespace whichrank::http
