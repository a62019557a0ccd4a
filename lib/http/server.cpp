#include "lib/http/server.h"

#include <utility>  // Boost 1.74 uses std::exchange without this
// clang-format off
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/ip/v6_only.hpp>
#include <boost/asio/ssl.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http.hpp>
// clang-format on

#include <algorithm>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "lib/base/text.h"

namespace whichrank::http {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;

constexpr std::size_t kHeaderLimit = 16 << 10;
constexpr Seconds kIdleTimeout = 30s;
constexpr Seconds kPollInterval = 250ms;

// All but set_certificate and the handlers runs on one thread, so sessions need no locks.
class BeastServer final : public Server {
 public:
  BeastServer(ServerOptions options, Handler handler) : options_(std::move(options)), handler_(std::move(handler)) {
    if (options_.workers > 0) workers_.emplace(options_.workers);
  }

  ~BeastServer() override {
    io_.stop();
    if (thread_.joinable()) thread_.join();
    stopping_ = true;
    workers_.reset();
  }

  Result<> listen(const HostPort& at);
  int port() const override { return port_; }
  Result<> set_certificate(const std::string& chain_pem, const std::string& key_pem) override;

 private:
  class Session;

  ErrorCode bind(const tcp::endpoint& endpoint);
  void accept();
  void admit(tcp::socket socket);
  void release(const std::string& source);
  bool drop_waiting(const std::string& source);

  const ServerOptions options_;
  const Handler handler_;
  std::map<std::string, int> connections_by_source_;
  std::list<Session*> waiting_;  // for a request, oldest first; only with replaces_waiting
  int connections_ = 0;
  int kept_ = 0;
  int port_ = 0;
  bool accepting_ = false;
  bool stopping_ = false;
  std::mutex certificate_mutex_;
  std::shared_ptr<asio::ssl::context> certificate_;
  asio::io_context io_{1};
  tcp::acceptor acceptor_{io_};
  asio::steady_timer accept_pause_{io_};
  std::optional<asio::thread_pool> workers_;
  std::thread thread_;
};

class BeastServer::Session : public std::enable_shared_from_this<Session> {
 public:
  Session(BeastServer& server, tcp::socket socket, std::string source, std::shared_ptr<asio::ssl::context> certificate)
      : server_(server), socket_(std::move(socket)), certificate_(std::move(certificate)), source_(std::move(source)) {}

  ~Session() {
    server_.waiting_.remove(this);
    server_.kept_ -= is_kept_ ? 1 : 0;
    server_.release(source_);
  }

  const std::string& source() const { return source_; }
  void drop() {
    ErrorCode error;
    std::ignore = socket_.close(error);
  }

  void start() {
    begin_waiting();
    close_after(server_.options_.timeout);
    if (!certificate_) return read();
    tls_.emplace(socket_, *certificate_);
    tls_->async_handshake(asio::ssl::stream_base::server, [self = shared_from_this()](ErrorCode error) {
      if (!error) self->read();
    });
  }

 private:
  // One completion type for reads and writes keeps Beast's templates, and the compile time, small.
  using Completion = std::function<void(ErrorCode, std::size_t)>;

  void begin_waiting() {
    if (!server_.options_.replaces_waiting) return;
    server_.waiting_.push_back(this);
    server_.accept();
  }

  void set_timer(Seconds time) { timer_.expires_after(std::chrono::ceil<std::chrono::milliseconds>(time)); }

  void close_after(Seconds time) {
    set_timer(time);
    timer_.async_wait([weak = weak_from_this()](ErrorCode cancelled) {
      if (const auto self = weak.lock(); self && !cancelled) std::ignore = self->socket_.close(cancelled);
    });
  }

  void read() {
    parser_.emplace();
    parser_->header_limit(kHeaderLimit);
    parser_->body_limit(server_.options_.body_limit);
    read_some();
  }

  void read_some() {
    Completion done = [self = shared_from_this()](ErrorCode error, std::size_t) { self->on_read(error); };
    if (tls_) return http::async_read_some(*tls_, buffer_, *parser_, std::move(done));
    http::async_read_some(socket_, buffer_, *parser_, std::move(done));
  }

  void on_read(ErrorCode error) {
    if (error == http::error::body_limit) return write(Response::text(413, "the body is too large"), false);
    if (error == http::error::header_limit || error == http::error::buffer_overflow) {
      return write(Response::text(431, "the header is too large"), false);
    }
    if (error) return;
    if (!parser_->is_done()) return read_some();

    timer_.cancel();
    server_.waiting_.remove(this);
    auto message = parser_->release();
    const std::string target(message.target());
    const std::string authorization(message[http::field::authorization]);
    keep_alive_ = message.keep_alive();
    request_ = {.method = std::string(message.method_string()),
                .path = target.substr(0, target.find('?')),
                .token = authorization.starts_with("Bearer ") ? authorization.substr(7) : "",
                .source = source_,
                .body = std::move(message.body())};
    handle();
  }

  Response call_handler() const {
    try {
      return server_.handler_(request_);
    } catch (const std::exception& error) {
      return Response::text(500, printable(error.what()));
    }
  }

  void handle() {
    if (!server_.workers_) return on_handled(call_handler());
    asio::post(*server_.workers_, [self = shared_from_this()]() mutable {
      Response response = self->call_handler();
      asio::io_context& io = self->server_.io_;
      asio::post(io, [session = std::move(self), reply = std::move(response)] { session->on_handled(reply); });
    });
  }

  bool keep() {
    if (!is_kept_ && server_.kept_ < server_.options_.max_kept) {
      is_kept_ = true;
      ++server_.kept_;
    }
    return is_kept_;
  }

  void on_handled(const Response& response) {
    if (response.status != 0) return write(response, keep_alive_ && !response.hang_up && keep());
    set_timer(kPollInterval);
    timer_.async_wait([self = shared_from_this()](ErrorCode) {
      self->request_.waited += kPollInterval;
      self->handle();
    });
  }

  void write(const Response& response, bool keep_alive) {
    request_ = {};
    const auto reason = http::obsolete_reason(http::int_to_status(response.status));
    reply_ = "HTTP/1.1 " + std::to_string(response.status) + " " + std::string(reason) +
             "\r\nContent-Type: " + response.content_type +
             "\r\nContent-Length: " + std::to_string(response.body.size()) +
             (keep_alive ? "\r\n\r\n" : "\r\nConnection: close\r\n\r\n") + response.body;
    close_after(server_.options_.timeout);
    Completion done = [self = shared_from_this(), keep_alive](ErrorCode error, std::size_t) {
      std::string().swap(self->reply_);
      if (!error && keep_alive) self->await_next_request();
    };
    if (tls_) return asio::async_write(*tls_, asio::buffer(reply_), std::move(done));
    asio::async_write(socket_, asio::buffer(reply_), std::move(done));
  }

  // The first byte of a request starts its deadline, so a dripped one cannot use the idle allowance.
  void await_next_request() {
    begin_waiting();
    const auto begin = [self = shared_from_this()](ErrorCode error, std::size_t count) {
      if (error) return;
      self->buffer_.commit(count);
      self->close_after(self->server_.options_.timeout);
      self->read();
    };
    if (buffer_.size() > 0) return begin({}, 0);
    close_after(kIdleTimeout);
    if (tls_) return tls_->async_read_some(buffer_.prepare(4096), Completion(begin));
    socket_.async_read_some(buffer_.prepare(4096), Completion(begin));
  }

  BeastServer& server_;
  tcp::socket socket_;
  std::shared_ptr<asio::ssl::context> certificate_;
  std::optional<asio::ssl::stream<tcp::socket&>> tls_;
  const std::string source_;
  asio::steady_timer timer_{server_.io_};
  boost::beast::flat_buffer buffer_{2 * kHeaderLimit};
  std::optional<http::request_parser<http::string_body>> parser_;
  Request request_;
  std::string reply_;
  bool is_kept_ = false;
  bool keep_alive_ = false;
};

ErrorCode BeastServer::bind(const tcp::endpoint& endpoint) {
  ErrorCode error;
  std::ignore = acceptor_.close(error);
  error = acceptor_.open(endpoint.protocol(), error);
  if (!error) error = acceptor_.set_option(tcp::acceptor::reuse_address(true), error);
  if (!error && endpoint.address().is_v6()) error = acceptor_.set_option(asio::ip::v6_only(false), error);
  if (!error) error = acceptor_.bind(endpoint, error);
  if (!error) error = acceptor_.listen(4096, error);
  return error;
}

Result<> BeastServer::listen(const HostPort& at) {
  const auto port = static_cast<std::uint16_t>(at.port);
  ErrorCode error;
  if (at.host.empty()) {
    error = bind({tcp::v6(), port});
    if (error) error = bind({tcp::v4(), port});
  } else {
    const auto address = asio::ip::make_address(at.host == "localhost" ? "127.0.0.1" : at.host, error);
    if (!error) error = bind({address, port});
  }
  if (error) return Error{"cannot listen on " + printable(options_.address) + ": " + error.message()};
  port_ = acceptor_.local_endpoint().port();
  accept();
  thread_ = std::thread([this] { io_.run(); });
  return {};
}

// At the limit callers wait in the kernel's queue, which costs this process nothing.
void BeastServer::accept() {
  if (accepting_ || stopping_ || (connections_ >= options_.max_connections && waiting_.empty())) return;
  accepting_ = true;
  acceptor_.async_accept([this](ErrorCode error, tcp::socket socket) {
    if (!error) admit(std::move(socket));
    accept_pause_.expires_after(error ? 100ms : 0ms);  // out of descriptors, most likely
    accept_pause_.async_wait([this](ErrorCode) {
      accepting_ = false;
      accept();
    });
  });
}

void BeastServer::admit(tcp::socket socket) {
  ErrorCode error;
  const std::string source = socket.remote_endpoint(error).address().to_string();
  std::shared_ptr<asio::ssl::context> certificate;
  {
    const std::lock_guard lock(certificate_mutex_);
    certificate = certificate_;
  }
  if (error || (options_.tls && !certificate)) return;
  int& from_source = connections_by_source_[source];
  if (from_source >= options_.max_per_source) {
    if (!drop_waiting(source)) return;
  } else if (connections_ >= options_.max_connections) {
    drop_waiting("");
  }
  ++from_source;
  ++connections_;
  std::ignore = socket.set_option(tcp::no_delay(true), error);
  std::make_shared<Session>(*this, std::move(socket), source, std::move(certificate))->start();
}

// From any source if that is empty.
bool BeastServer::drop_waiting(const std::string& source) {
  const auto oldest =
      std::ranges::find_if(waiting_, [&](const Session* one) { return source.empty() || one->source() == source; });
  if (oldest == waiting_.end()) return false;
  (*oldest)->drop();
  waiting_.erase(oldest);
  return true;
}

void BeastServer::release(const std::string& source) {
  if (stopping_) return;
  if (--connections_by_source_[source] == 0) connections_by_source_.erase(source);
  --connections_;
  accept();
}

Result<> BeastServer::set_certificate(const std::string& chain_pem, const std::string& key_pem) {
  auto context = std::make_shared<asio::ssl::context>(asio::ssl::context::tls_server);
  ::SSL_CTX_set_min_proto_version(context->native_handle(), TLS1_2_VERSION);
  ::SSL_CTX_set_session_cache_mode(context->native_handle(), SSL_SESS_CACHE_OFF);
  ::SSL_CTX_set_num_tickets(context->native_handle(), 0);
  ErrorCode error;
  error = context->use_certificate_chain(asio::buffer(chain_pem), error);
  if (!error) error = context->use_private_key(asio::buffer(key_pem), asio::ssl::context::pem, error);
  if (error) return Error{"cannot use the certificate: " + error.message()};
  const std::lock_guard lock(certificate_mutex_);
  certificate_ = std::move(context);
  return {};
}

}  // namespace

Result<HostPort> parse_address(const std::string& address) {
  const std::size_t colon = address.rfind(':');
  const std::int64_t port = colon == std::string::npos ? -1 : parse_int(address.substr(colon + 1)).value_or(-1);
  if (port < 0 || port > 65535) return Error{"'" + printable(address) + "' is not HOST:PORT"};
  std::string host = address.substr(0, colon);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return HostPort{host, static_cast<int>(port)};
}

Result<std::unique_ptr<Server>> Server::start(const ServerOptions& options, Handler handler) {
  const auto at = parse_address(options.address);
  if (!at) return at.error();
  auto server = std::make_unique<BeastServer>(options, std::move(handler));
  if (const Result<> listening = server->listen(*at); !listening) return listening.error();
  return std::unique_ptr<Server>(std::move(server));
}

}  // namespace whichrank::http
