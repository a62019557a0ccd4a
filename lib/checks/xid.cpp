#include "lib/checks/xid.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"

namespace whichrank::checks {
namespace {

struct Kind {
  int first;
  int last;
  const char* meaning;
  bool fatal;
};

// An NVLink error is often the doing of the GPU at the other end.
constexpr auto kKinds = std::to_array<Kind>({
    {48, 48, "a double-bit memory error", true},
    {62, 62, "its microcontroller halted", true},
    {64, 64, "bad memory could not be retired", true},
    {74, 74, "an NVLink error", false},
    {79, 79, "it fell off the bus", true},
    {94, 94, "a contained memory error", false},
    {95, 95, "an uncontained memory error", true},
    {119, 120, "its firmware failed", true},
    {140, 140, "an unrecoverable memory error", true},
    {144, 150, "an NVLink error", false},
});

}  // namespace

// NVRM: Xid (PCI:0000:3b:00[ GPU-I:..]): 79, ...
std::optional<Xid> hardware_xid(std::string_view line) {
  constexpr std::string_view kMark = "NVRM: Xid (";
  const std::size_t start = line.find(kMark);
  const std::size_t end = line.find("): ", start);
  if (end == std::string_view::npos) return std::nullopt;
  std::string_view device = line.substr(start + kMark.size(), end - start - kMark.size());
  if (device.starts_with("PCI:")) device.remove_prefix(4);
  const std::string_view rest = line.substr(end + 3);
  const std::int64_t number = parse_int(rest.substr(0, rest.find(','))).value_or(0);
  const auto* const kind =
      std::ranges::find_if(kKinds, [&](const Kind& k) { return k.first <= number && number <= k.last; });
  if (kind == kKinds.end()) return std::nullopt;
  return Xid{static_cast<int>(number), std::string(device.substr(0, device.find_first_of(" ."))) + ".0", kind->meaning,
             kind->fatal};
}

}  // namespace whichrank::checks
