#include "lib/http/client.h"

#define _TURN_OFF_PLATFORM_STRING  // NOLINT(bugprone-reserved-identifier): cpprestsdk's name. Its U macro breaks fmt.
#include <utility>                 // Boost 1.74 uses std::exchange without this
// clang-format off
#include <cpprest/http_client.h>
#include <cpprest/interopstream.h>
#include <pplx/threadpool.h>
// clang-format on

#include <condition_variable>
#include <mutex>
#include <optional>

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace whichrank::http {
namespace {

namespace http = web::http;

// cpprestsdk parses the system's roots for every connection, which costs 50 ms and 2 MiB, only for us to drop them.
// This runs before there is another thread.
[[maybe_unused]] const int skips_system_roots = ::setenv("SSL_CERT_FILE", "/dev/null", 1);

// One call, shared with cpprestsdk's threads, which may outlive the caller's patience.
class Exchange : public std::streambuf {
 public:
  explicit Exchange(const std::function<bool(std::string_view)>& receive) : receive_(&receive) {}

  std::ostream& body() { return body_; }

  void finish(Result<int> outcome) {
    const std::lock_guard lock(mutex_);
    if (!outcome_) outcome_ = std::move(outcome);
    finished_.notify_all();
  }

  Result<int> wait(const Call& call) {
    std::unique_lock lock(mutex_);
    finished_.wait_for(lock, call.stop, call.timeout, [&] { return outcome_.has_value(); });
    if (!outcome_) outcome_ = Error{call.stop.stop_requested() ? "stopped" : "no answer in time"};
    return *outcome_;
  }

 private:
  std::streamsize xsputn(const char* bytes, std::streamsize count) override {
    const std::lock_guard lock(mutex_);
    if (!outcome_ && !(*receive_)({bytes, static_cast<std::size_t>(count)})) {
      outcome_ = Error{"hung up on the answer"};
      finished_.notify_all();
    }
    return count;
  }

  const std::function<bool(std::string_view)>* receive_;  // valid until there is an outcome
  std::ostream body_{this};
  std::mutex mutex_;
  std::condition_variable_any finished_;
  std::optional<Result<int>> outcome_;
};

// cpprestsdk would look an IPv6 address up with its brackets, and match the certificate so too. It finds the port from
// the URL's end, so it does without them.
web::uri without_brackets(const std::string& url) {
  web::uri parsed(url);
  const std::string& host = parsed.host();
  if (!host.starts_with('[') || !host.ends_with(']')) return parsed;
  const int default_port = parsed.scheme() == "https" ? 443 : 80;
  return web::uri_builder(parsed)
      .set_host(host.substr(1, host.size() - 2))
      .set_port(parsed.is_port_default() ? default_port : parsed.port())
      .to_uri();
}

http::client::http_client_config configuration(const std::string& ca_pem) {
  http::client::http_client_config config;
  config.set_timeout(std::chrono::hours(1));  // each call has a deadline of its own
  config.set_max_redirects(0);                // a redirect would carry the token elsewhere
  // Parsed once: OpenSSL takes a millisecond for each certificate.
  auto roots = std::make_shared<boost::asio::ssl::context>(boost::asio::ssl::context::tls_client);
  boost::system::error_code trusts_nobody;
  std::ignore = roots->add_certificate_authority(boost::asio::buffer(ca_pem), trusts_nobody);
  config.set_ssl_context_callback([roots](boost::asio::ssl::context& context) {
    ::SSL_CTX_set1_cert_store(context.native_handle(), ::SSL_CTX_get_cert_store(roots->native_handle()));
    ::SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  });
  return config;
}

}  // namespace

std::string https_url(std::string_view host, std::string_view port) {
  const bool is_ipv6 = host.find(':') != std::string_view::npos;
  return "https://" + (is_ipv6 ? "[" + std::string(host) + "]" : std::string(host)) + ":" + std::string(port);
}

struct Client::Connection {
  Endpoint endpoint;
  std::optional<http::client::http_client> client;  // empty if the URL is not one
};

Client::Client(Endpoint endpoint) : connection_(std::make_shared<Connection>(Connection{std::move(endpoint), {}})) {
  static std::once_flag once;
  std::call_once(once, [] {
    ::OPENSSL_init_ssl(0, nullptr);  // first, so that at exit it is cleaned up after the threads that use it
    crossplat::threadpool::initialize_with_threads(2);  // the default is 40
    pplx::get_ambient_scheduler();                      // else made on first use, under a lock that TSan cannot see
  });
  try {
    connection_->client.emplace(without_brackets(connection_->endpoint.url),
                                configuration(connection_->endpoint.ca_pem));
  } catch (const std::exception&) {
    connection_->client.reset();
  }
}

Result<int> Client::stream(const Call& call, const std::function<bool(std::string_view)>& receive) const {
  const Endpoint& endpoint = connection_->endpoint;
  if (!connection_->client) return Error{printable(endpoint.url) + " is not a URL"};

  http::http_request request(call.method);
  if (!endpoint.server_name.empty()) request.headers().add("Host", endpoint.server_name);
  if (!endpoint.token_file.empty()) {
    const auto token = read_file(endpoint.token_file);
    if (!token) return token.error();
    request.headers().add("Authorization", "Bearer " + std::string(trim(*token)));
  }
  request.headers().add("User-Agent", "whichrank/" WHICHRANK_VERSION);

  const auto exchange = std::make_shared<Exchange>(receive);
  const pplx::cancellation_token_source cancellation;
  try {
    request.set_request_uri(call.path);
    if (!call.body.empty()) request.set_body(call.body, call.content_type);
    const Concurrency::streams::stdio_ostream<char> body(exchange->body());
    request.set_response_stream(Concurrency::streams::streambuf<std::uint8_t>(body.streambuf()).create_ostream());
    connection_->client->request(request, cancellation.get_token())
        .then([](const http::http_response& response) { return response.content_ready(); })
        .then([exchange](const pplx::task<http::http_response>& done) {
          try {
            exchange->finish(static_cast<int>(done.get().status_code()));
          } catch (const std::exception& error) {
            exchange->finish(Error{printable(error.what())});
          }
        });
  } catch (const std::exception& error) {
    exchange->finish(Error{printable(error.what())});
  }

  Result<int> outcome = exchange->wait(call);
  if (outcome) return outcome;
  cancellation.cancel();
  return Error{endpoint.url + ": " + outcome.error().message};
}

Result<Answer> Client::send(const Call& call) const {
  std::string body;
  const Result<int> status = stream(call, [&](std::string_view bytes) {
    body += bytes;
    return body.size() <= kMaxAnswerBytes;
  });
  if (!status) return status.error();
  return Answer{*status, std::move(body)};
}

}  // namespace whichrank::http
