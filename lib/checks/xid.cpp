#include "lib/checks/xid.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"

namespace whichrank::checks {
namespace {

enum class Severity { doubtful, fatal, as_stated };

struct Kind {
  int first;
  int last;
  const char* meaning;
  Severity severity;
};

constexpr int kRecoveryActionXid = 154;
constexpr std::array kXidsOfOneProcess = {94, 109};

// Fatal are those for which NVIDIA's catalogue asks for a reset or a restart. It does so for 109 too, but programs can
// cause that one. Xid 74 is often the doing of the GPU at the link's other end.
constexpr auto kKinds = std::to_array<Kind>({
    {46, 46, "it stopped processing", Severity::fatal},
    {48, 48, "a double-bit memory error", Severity::fatal},
    {62, 62, "its microcontroller halted", Severity::fatal},
    {64, 64, "bad memory could not be retired", Severity::fatal},
    {74, 74, "an NVLink error", Severity::doubtful},
    {79, 79, "it fell off the bus", Severity::fatal},
    {94, 94, "a contained memory error", Severity::doubtful},
    {95, 95, "an uncontained memory error", Severity::fatal},
    {109, 109, "a context switch timed out", Severity::doubtful},
    {110, 110, "a security fault", Severity::fatal},
    {119, 120, "its firmware failed", Severity::fatal},
    {136, 136, "an NVLink failed to train", Severity::fatal},
    {140, 140, "an unrecoverable memory error", Severity::fatal},
    {143, 143, "it failed to initialise", Severity::fatal},
    {144, 150, "an NVLink error", Severity::as_stated},
    {151, 151, "a key rotation failed", Severity::fatal},
    {155, 155, "an NVLink went down", Severity::fatal},
    {156, 156, "a faulty unit was retired", Severity::fatal},
    {158, 158, "a fatal timeout", Severity::fatal},
});

std::string_view text_after(std::string_view text, std::string_view mark) {
  const std::size_t start = text.find(mark);
  return start == std::string_view::npos ? "" : text.substr(start + mark.size());
}

// "0000:3b:00.0" from text that starts with "PCI:0000:3b:00", "0000:3b:00.0" or "3b:00.0".
std::string leading_address(std::string_view text) {
  if (text.starts_with("PCI:")) text.remove_prefix(4);
  const std::string address(text.substr(0, text.find_first_not_of("0123456789abcdef:")));
  return (std::ranges::count(address, ':') == 1 ? "0000:" : "") + address + ".0";
}

// The process's name, which its owner chooses, comes before the last comma.
std::string_view last_field(std::string_view line) { return line.substr(line.rfind(',') + 1); }

// "GPU recovery action changed from 0x0 (None) to 0x1 (GPU Reset Required)".
std::optional<Xid> with_recovery_action(Xid xid, std::string_view line) {
  const std::string_view code = text_after(last_field(line), " to 0x");
  const auto action = parse_int(code.substr(0, code.find(' ')), 16);
  if (!action) return std::nullopt;
  xid.recovery = static_cast<RecoveryAction>(*action);
  xid.meaning = describe(xid.recovery);
  xid.fatal = is_gpu_fault(xid.recovery);
  return xid;
}

// "NVRM: GPU 0000:3b:00.0: GPU has fallen off the bus.", and the like.
std::optional<Xid> without_number(std::string_view line) {
  const bool fell = line.find("fallen off the bus") != std::string_view::npos;
  if (!fell && line.find("RmInitAdapter failed") == std::string_view::npos) return std::nullopt;
  for (const std::string_view mark : {"NVRM: GPU ", "NVRM: The NVIDIA GPU "}) {
    if (!line.starts_with(mark)) continue;
    return Xid{.address = leading_address(line.substr(mark.size())),
               .meaning = fell ? "it fell off the bus" : "the driver could not start it",
               .fatal = true};
  }
  return std::nullopt;
}

}  // namespace

// "NVRM: Xid (PCI:0000:3b:00[ GPU-I:..]): 79, ..." or "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, ...".
std::optional<Xid> hardware_xid(std::string_view line) {
  const std::string_view from_gpu = text_after(line, "NVRM: Xid (");
  const std::string_view report = from_gpu.empty() ? text_after(line, "SXid (") : from_gpu;
  if (report.empty()) return without_number(line);
  const std::string_view rest = text_after(report, "): ");
  Xid xid{.number = static_cast<int>(parse_int(rest.substr(0, rest.find(','))).value_or(0)),
          .address = leading_address(report),
          .nvswitch = from_gpu.empty()};
  if (xid.nvswitch) {
    if (!text_after(rest, ", ").starts_with("Fatal")) return std::nullopt;
    xid.meaning = "a fatal error";
    xid.fatal = true;
    return xid;
  }
  if (xid.number == kRecoveryActionXid) return with_recovery_action(std::move(xid), line);

  const auto* const kind =
      std::ranges::find_if(kKinds, [&](const Kind& k) { return k.first <= xid.number && xid.number <= k.last; });
  if (kind == kKinds.end()) return std::nullopt;
  const bool says_fatal = last_field(line).find(" Fatal ") != std::string_view::npos;
  const bool names_mig_instance = report.substr(0, report.find(')')).find("GPU-I:") != std::string_view::npos;
  xid.is_contained = names_mig_instance || std::ranges::count(kXidsOfOneProcess, xid.number) > 0;
  xid.meaning = kind->meaning;
  xid.fatal = kind->severity == Severity::fatal || (kind->severity == Severity::as_stated && says_fatal);
  return xid;
}

// "NVRM: Xid (PCI:0000:3b:00): 31, pid=7, name=python, ...". The driver writes pid='<unknown>' if it knows none.
std::optional<XidProcess> process_of_xid(std::string_view line) {
  const std::string_view report = text_after(line, "NVRM: Xid (");
  const std::string_view rest = text_after(report, ", pid=");
  const auto pid = parse_int(rest.substr(0, rest.find(',')));
  if (!pid) return std::nullopt;
  return XidProcess{.pid = static_cast<int>(*pid), .address = leading_address(report)};
}

std::string describe(RecoveryAction action) {
  switch (action) {
    case RecoveryAction::none:
      return "it has recovered";
    case RecoveryAction::reboot:
    case RecoveryAction::system_reboot:
      return "the node needs a reboot";
    case RecoveryAction::bus_reset:
      return "it needs a reset of its PCIe bus";
    case RecoveryAction::recover_imex_domain:
      return "its IMEX domain needs recovery";
    case RecoveryAction::drain_peer_traffic:
      return "its peer traffic must stop";
    case RecoveryAction::reset:
    case RecoveryAction::drain_and_reset:
      return "it needs a reset";
    default:
      return "it needs recovery";
  }
}

}  // namespace whichrank::checks
