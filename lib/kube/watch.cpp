#include "lib/kube/watch.h"

#include <fmt/core.h>

#include <set>

#include "lib/base/daemon.h"
#include "lib/base/text.h"

namespace whichrank::kube {
namespace {

constexpr int kPageSize = 100;  // a parsed pod takes about 100 KiB
constexpr std::chrono::seconds kWatchDuration = 120s;
constexpr Seconds kWatchGrace = 10s;  // for the API server to end the watch itself
constexpr Seconds kPageTimeout = 30s;
constexpr Seconds kPauseAfterSuccess = 50ms;
constexpr Seconds kFirstRetry = 250ms;
constexpr Seconds kLongestRetry = 5s;
constexpr std::size_t kMaxEventBytes = 4 << 20;

class Watcher {
 public:
  Watcher(Api api, std::string query, const WatchHandlers& handlers)
      : api_(std::move(api)), query_(std::move(query)), handlers_(handlers) {}

  Result<> step(const std::stop_token& stop) { return version_.empty() ? list() : follow(stop); }

 private:
  Result<> list() {
    std::set<std::string> listed;
    Reply page;
    do {
      const std::string next = url_encode(json_string(page.body, {"metadata", "continue"}));
      page = api_.within(kPageTimeout).get(fmt::format("{}&limit={}&continue={}", query_, kPageSize, next));
      if (!page.ok()) return Error{page.error};
      for (const Json& object : json_array(page.body, {"items"})) listed.insert(note_changed(object));
    } while (!json_string(page.body, {"metadata", "continue"}).empty());

    for (const std::string& uid : known_) {
      if (!listed.contains(uid)) handlers_.deleted(uid);
    }
    known_ = std::move(listed);
    version_ = json_string(page.body, {"metadata", "resourceVersion"});
    if (handlers_.listed) handlers_.listed();
    return {};
  }

  Result<> follow(const std::stop_token& stop) {
    const http::Call call{
        .path = fmt::format("{}&watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}", query_,
                            kWatchDuration.count(), url_encode(version_)),
        .timeout = kWatchDuration + kWatchGrace,
        .stop = stop};
    std::string pending;
    const Result<int> status = api_.client().stream(call, [&](std::string_view bytes) {
      for (std::size_t end = bytes.find('\n'); end != std::string_view::npos; end = bytes.find('\n')) {
        if (const auto event = parse_json(pending.append(bytes.substr(0, end)))) apply(*event);
        pending.clear();
        bytes.remove_prefix(end + 1);
      }
      if (pending.append(bytes).size() > kMaxEventBytes) version_.clear();
      return !version_.empty();
    });
    if (version_.empty()) return Error{"the watch fell too far behind; listing again"};
    if (!status) return status.error();
    if (*status == 200) return {};
    // 504 is the answer of a server that was restored to an earlier version than ours.
    if (*status == 410 || *status == 504) version_.clear();
    return Error{fmt::format("the API server said {} to a watch", *status)};
  }

  void apply(const Json& event) {
    const std::string type = json_string(event, {"type"});
    const Json& object = json_at(event, {"object"});
    if (type.empty() || version_.empty()) return;
    if (type == "ERROR") return version_.clear();
    version_ = json_string(object, {"metadata", "resourceVersion"}, version_);
    if (type == "BOOKMARK") return;
    const std::string uid = note_changed(object);  // a deletion carries the object's last state
    if (type != "DELETED") return;
    known_.erase(uid);
    handlers_.deleted(uid);
  }

  std::string note_changed(const Json& object) {
    handlers_.changed(object);
    return *known_.insert(json_string(object, {"metadata", "uid"})).first;
  }

  const Api api_;
  const std::string query_;
  const WatchHandlers& handlers_;
  std::string version_;
  std::set<std::string> known_;
};

}  // namespace

void watch(const Api& api, const std::string& path, const std::string& label_selector, const WatchHandlers& handlers,
           const std::stop_token& stop) {
  const char* separator = path.find('?') == std::string::npos ? "?" : "&";
  Watcher watcher(api.until(stop), path + separator + "labelSelector=" + url_encode(label_selector), handlers);
  Seconds delay = 0s;
  while (sleep_for(delay, stop)) {
    const Result<> result = watcher.step(stop);
    delay = result ? kPauseAfterSuccess : std::min(2 * delay + kFirstRetry, kLongestRetry);
    if (!result && !stop.stop_requested()) handlers.error("watching " + path + ": " + result.error().message);
  }
}

}  // namespace whichrank::kube
