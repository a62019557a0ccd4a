#include "lib/model/verdict.h"

#include <fmt/core.h>

#include "lib/base/text.h"

namespace whichrank {
namespace {

class Page {
 public:
  explicit Page(bool colour) : colour_(colour) {}

  std::string styled(std::string_view style, std::string_view text) const {
    return colour_ ? fmt::format("\x1b[{}m{}\x1b[0m", style, printable(text)) : printable(text);
  }
  void heading(std::string_view title) { text_ += "\n" + styled("1", title) + "\n"; }
  void line(const std::string& text) { text_ += text + "\n"; }
  void fact(std::string_view name, std::string_view value) {
    if (!value.empty()) line(fmt::format("  {:<11}{}", name, printable(value)));
  }
  const std::string& text() const { return text_; }

 private:
  bool colour_;
  std::string text_;
};

std::string source_line_of(const Evidence& item) {
  return item.line > 0 ? fmt::format("{}:{}", item.source, item.line) : item.source;
}

void write_facts(const Verdict& verdict, Page& page) {
  constexpr std::size_t kMostCulprits = 8;
  page.line("");
  for (std::size_t i = 0; i < verdict.culprits.size() && i < kMostCulprits; ++i) {
    page.fact(i == 0 ? "Culprit" : "", to_text(verdict.culprits[i]));
  }
  if (verdict.culprits.size() > kMostCulprits) {
    page.fact("", fmt::format("and {} more", verdict.culprits.size() - kMostCulprits));
  }
  if (verdict.culprits.empty()) page.fact("Culprit", "none singled out");
  if (verdict.waiting_count > 0) {
    page.fact("Waiting", (verdict.waiting_count == 1 ? "rank " : "ranks ") + verdict.waiting_ranks);
  }
  page.fact("Waiting at", verdict.waiting_code);
  if (verdict.last_step) page.fact("Last step", std::to_string(*verdict.last_step));
  page.fact("Owner", to_string(verdict.owner));
  page.fact("Certainty", to_string(verdict.certainty));
}

}  // namespace

std::string to_text(const Culprit& culprit) {
  std::vector<std::string> parts;
  if (culprit.rank) parts.push_back(fmt::format("rank {}", *culprit.rank));
  if (!culprit.pod.empty()) parts.push_back("pod " + culprit.pod);
  if (!culprit.node.empty()) parts.push_back("node " + culprit.node);
  if (parts.size() < 2) return join(parts, "");
  return fmt::format("{} ({})", parts[0], join({parts.begin() + 1, parts.end()}, ", "));
}

std::string heading_of(const Verdict& verdict) {
  return verdict.kind == VerdictKind::pause && verdict.may_be_harmless ? std::string(kPauseHeading) : verdict.reason;
}

void note_demotions(Verdict& verdict) {
  for (const auto& [pass, error] : verdict.demotions) {
    const std::string times = error.count > 1 ? fmt::format(", {} times", error.count) : "";
    verdict.notes.push_back(fmt::format("Set aside as {} ({}{}): {}", pass, source_line_of(error), times, error.text));
  }
}

std::string to_text(const Verdict& verdict, bool colour) {
  Page page(colour);
  if (verdict.failed()) {
    page.line(page.styled("1;31", verdict.reason) + ": " + page.styled("1", verdict.summary));
    page.line(page.styled("1;36", "Next") + ": " + printable(verdict.next));
    write_facts(verdict, page);
  } else {
    page.line(page.styled(verdict.unread_pods > 0 ? "1" : "1;32", verdict.summary));
  }
  if (!verdict.stacks.empty()) page.heading("Stacks");
  for (const RankGroup& group : verdict.stacks) {
    page.line(
        fmt::format("  {} ({}): {}", page.styled("1", name_of(group)), to_string(group.state), printable(group.where)));
    for (const std::string& frame : group.frames) page.line("    " + printable(frame));
  }
  if (!verdict.causes.empty()) page.heading("Causes");
  for (const Cause& cause : verdict.causes) {
    page.line(fmt::format("  {} ({}): {}", page.styled("1", cause.id), to_string(cause.status), printable(cause.why)));
    if (cause.status != CauseStatus::ruled_out && cause.next != verdict.next) page.line("    " + printable(cause.next));
  }
  if (!verdict.evidence.empty()) page.heading("Evidence");
  for (const Evidence& item : verdict.evidence) {
    page.line("  " +
              page.styled("2", source_line_of(item) + (item.count > 1 ? fmt::format(" ({} times)", item.count) : "")));
    page.line("    " + printable(item.text));
  }
  if (!verdict.notes.empty()) page.heading("Notes");
  for (const std::string& note : verdict.notes) page.line("  " + printable(note));
  return page.text();
}

}  // namespace whichrank
