#include "lib/host/node/traffic.h"

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/host/logs/file_follower.h"

namespace whichrank::host {
namespace {

constexpr std::size_t kSentColumn = 8;
constexpr std::size_t kMaxPorts = 2;  // reading one asks the card's firmware, and a collective uses them all

std::uint64_t number_in(std::string_view text) { return static_cast<std::uint64_t>(parse_int(trim(text)).value_or(0)); }

}  // namespace

Traffic::Traffic(const std::string& root) : interfaces_(root + "/proc/net/dev") {
  for (const std::string& port : expand_glob(root + "/sys/class/infiniband/*/ports/*")) {
    if (!read_file(port + "/state").value_or("").starts_with("4:")) continue;  // ACTIVE
    has_rdma_ = true;
    // InfiniBand counts in words, and EFA in bytes.
    for (Counter counter : {Counter{port + "/counters/port_xmit_data", 4}, {port + "/hw_counters/tx_bytes", 1}}) {
      if (ports_.size() < kMaxPorts && read_file(counter.path)) ports_.push_back(std::move(counter));
    }
  }
}

std::uint64_t Traffic::bytes() const {
  std::uint64_t total = 0;
  for (const std::string& line : split(read_file(interfaces_).value_or(""), '\n')) {
    const std::size_t colon = line.rfind(':');
    if (colon == std::string::npos) continue;
    const std::vector<std::string> columns = split(line.substr(colon + 1), ' ');
    if (columns.size() > kSentColumn) total += number_in(columns[kSentColumn]);
  }
  for (const Counter& port : ports_) total += port.unit * number_in(read_file(port.path).value_or(""));
  return total;
}

}  // namespace whichrank::host
