#include "operator/publish/notifier.h"

#include <re2/re2.h>

#include "lib/base/daemon.h"
#include "lib/base/file.h"
#include "lib/base/text.h"
#include "operator/publish/chat_message.h"

namespace whichrank::op {
namespace {

constexpr const char* kUrl =
    R"((https?://(?:[\w.-]+|\[[[:xdigit:]:.]+\])(?::\d{1,5})?)([/?][\w.~%!$&'()*+,;=:@/?-]*)?)";

std::string trusted_roots() {
  std::string own = environment("WHICHRANK_NOTIFY_CA");
  return own.empty() ? read_file("/etc/ssl/certs/ca-certificates.crt", 4 << 20).value_or("") : own;
}

}  // namespace

Notifier::Notifier(std::string url, http::Metrics& metrics, double interval, const std::string& destination)
    : metrics_(metrics),
      interval_(interval),
      subject_(destination.empty() ? "the outgoing webhook" : "the destination " + destination) {
  url = std::string(trim(url));  // a Secret made from a file ends in a newline
  if (url.empty() && destination.empty() && environment("WHICHRANK_NOTIFY_SECRET").empty()) return;
  outcomes_ = &metrics.counters("notifications_total", "Verdicts for the outgoing webhook, by outcome.");
  for (const char* outcome : {"sent", "failed", "dropped"}) outcomes_->Add({{"outcome", outcome}});
  if (!RE2::FullMatch(url, kUrl, &origin_, &path_)) {
    metrics.error("notify", "the notify Secret is missing, or holds no URL of the form https://HOST/PATH for " +
                                subject_ + "; nothing will be sent there");
    return;
  }
  client_.emplace(http::Endpoint{.url = origin_, .ca_pem = trusted_roots()});
  thread_ = std::jthread([this](const std::stop_token& stop) { work(stop); });
}

void Notifier::send(const Json& diagnosis_object) {
  if (outcomes_ == nullptr) return;
  if (!client_) return outcomes_->Add({{"outcome", "failed"}}).Increment();
  std::string body = dump_json(chat_message(diagnosis_object));
  const std::lock_guard lock(mutex_);
  if (waiting_.size() == kMaxWaiting) return outcomes_->Add({{"outcome", "dropped"}}).Increment();
  waiting_.push_back(std::move(body));
  changed_.notify_one();
}

Result<> Notifier::deliver(const std::string& body, const std::stop_token& stop) const {
  for (int attempt = 1;; ++attempt) {
    const auto status = client_->stream({.method = "POST", .path = path_, .body = body, .stop = stop},
                                        [](std::string_view) { return true; });
    if (status && *status / 100 == 2) return {};
    const bool may_pass = !status || *status == 429 || *status >= 500;
    if (may_pass && attempt < kAttempts && sleep_for(Seconds(interval_) * (1 << attempt), stop)) continue;
    if (status) return Error{"it answered with status " + std::to_string(*status)};
    std::string why = status.error().message;
    if (why.starts_with(origin_)) why.replace(0, origin_.size(), "its URL");
    return Error{why};
  }
}

void Notifier::work(const std::stop_token& stop) {
  do {
    std::unique_lock lock(mutex_);
    if (!changed_.wait(lock, stop, [&] { return !waiting_.empty(); })) return;
    const std::string body = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();

    const Result<> outcome = deliver(body, stop);
    if (stop.stop_requested()) return;
    if (!outcome) metrics_.error("notify", "a verdict did not reach " + subject_ + ": " + outcome.error().message);
    outcomes_->Add({{"outcome", outcome ? "sent" : "failed"}}).Increment();
  } while (sleep_for(Seconds(interval_), stop));
}

}  // namespace whichrank::op
