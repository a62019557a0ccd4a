#include "cli/render/html.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <map>

#include "cli/render/page.h"
#include "lib/base/text.h"

namespace whichrank::cli {
namespace {

constexpr int kFewestColumns = 16;
constexpr int kSmallJobRanks = 64;
constexpr double kSmallestNumberedCell = 28;  // pixels
constexpr int kMostRings = 64;

std::string facts(const Verdict& verdict) {
  constexpr std::size_t kMostCulprits = 16;
  if (!verdict.failed()) return "";
  std::vector<std::string> culprits;
  for (const Culprit& culprit : verdict.culprits) {
    if (culprits.size() < kMostCulprits) culprits.push_back(to_text(culprit));
  }
  if (verdict.culprits.size() > kMostCulprits)
    culprits.push_back(fmt::format("and {} more", verdict.culprits.size() - kMostCulprits));
  std::string out = fmt::format("<p class=next><b>Next</b> <code>{}</code></p>\n<dl>", escape(verdict.next));
  const auto add = [&](std::string_view name, const std::string& value) {
    if (!value.empty()) out += fmt::format("<div><dt>{}<dd>{}</div>", name, escape(value));
  };
  add("Culprit", culprits.empty() ? "none singled out" : join(culprits, "; "));
  add("Waiting at", verdict.waiting_code);
  add("Last step", verdict.last_step ? std::to_string(*verdict.last_step) : "");
  add("Owner", std::string(to_string(verdict.owner)));
  add("Certainty", std::string(to_string(verdict.certainty)));
  return out + "</dl>\n";
}

// A rectangle for each run of ranks in a row, so that the page stays small however large the job is.
class RankPicture {
 public:
  explicit RankPicture(const Verdict& verdict) : size_(verdict.world_size), kinds_(size_, kUnseen) {
    std::vector<int> guilty;
    guilty.reserve(verdict.culprits.size());
    for (const Culprit& culprit : verdict.culprits) guilty.push_back(culprit.rank.value_or(-1));
    const RankSet sets[] = {RankSet(guilty), verdict.failing, verdict.waiting, verdict.silent, verdict.fine};
    for (int kind = kUnseen - 1; kind >= 0; --kind) {
      for (const int rank : sets[kind].ranks()) {
        if (rank < size_) kinds_[rank] = static_cast<char>(kind);
      }
    }
    while (columns_ * columns_ < 4 * size_) columns_ *= 2;
    cell_ = static_cast<double>(kWidth) / std::max(columns_, kFewestColumns);
    if (size_ <= kSmallJobRanks) columns_ = kFewestColumns;
  }

  std::string html() const { return size_ == 0 ? "" : picture() + legend(); }

 private:
  static constexpr int kWidth = 896;
  static constexpr int kMargin = 56;
  static constexpr int kUnseen = 5;
  static constexpr std::array<std::string_view, 6> kNames{"culprit", "failed", "waiting", "silent", "fine", "unseen"};

  double x(int rank) const { return kMargin + rank % columns_ * cell_; }
  double y(int rank) const { return 8 + std::floor(static_cast<double>(rank) / columns_) * cell_; }

  std::string picture() const {
    const bool numbered = cell_ >= kSmallestNumberedCell;
    std::string out = fmt::format(R"(<svg class=map role=img aria-label="Map of the ranks" viewBox="0 0 {} {}">)",
                                  kWidth + kMargin + 10, y(size_ - 1) + cell_ + 8);
    for (int first = 0, end = 0; first < size_; first = end) {
      for (end = first + 1; !numbered && end < size_ && end % columns_ != 0 && kinds_[end] == kinds_[first];) ++end;
      const std::string ranks =
          end - first == 1 ? fmt::format("rank {}", first) : fmt::format("ranks {}-{}", first, end - 1);
      const double gap = numbered ? 3 : 0;
      out +=
          fmt::format(R"(<rect class="{}" x="{}" y="{}" width="{}" height="{}" rx="{}"><title>{}: {}</title></rect>)",
                      kNames[kinds_[first]], x(first), y(first), (end - first) * cell_ - gap, cell_ - gap, gap, ranks,
                      kNames[kinds_[first]]);
      if (numbered) {
        out += fmt::format(R"(<text class="on-{}" x="{}" y="{}">{}</text>)", kNames[kinds_[first]],
                           x(first) + (cell_ - gap) / 2, y(first) + cell_ / 2 + 3, first);
      }
    }
    const int rows_to_label = std::max(1, static_cast<int>(28 / cell_));
    for (int rank = 0; rank < size_; rank += rows_to_label * columns_) {
      out += fmt::format(R"(<text class=axis x="{}" y="{}">{}</text>)", kMargin - 12, y(rank) + cell_ / 2 + 3, rank);
    }
    // One cell among thousands would be missed.
    for (int rank = 0, rings = 0; !numbered && rank < size_ && rings < kMostRings; ++rank) {
      if (kinds_[rank] != 0) continue;
      ++rings;
      out += fmt::format(R"(<circle cx="{}" cy="{}" r="{}"><title>rank {}: culprit</title></circle>)",
                         x(rank) + cell_ / 2, y(rank) + cell_ / 2, cell_ / 2 + 6, rank);
    }
    return out + "</svg>\n";
  }

  std::string legend() const {
    std::array<std::vector<int>, kNames.size()> ranks;
    for (int rank = 0; rank < size_; ++rank) ranks[kinds_[rank]].push_back(rank);
    std::string out = "<table class=legend>";
    for (std::size_t kind = 0; kind < kNames.size(); ++kind) {
      if (ranks[kind].empty()) continue;
      out += fmt::format("<tr><th><i class={}></i>{}<td class=count>{}<td>{}", kNames[kind],
                         kind == kUnseen ? "no evidence" : kNames[kind], ranks[kind].size(),
                         RankSet(ranks[kind]).text(24));
    }
    return out + "</table>\n";
  }

  int size_;
  std::vector<char> kinds_;
  int columns_ = 16;
  double cell_ = 0;
};

std::string who(const Evidence& item) {
  return item.rank ? fmt::format("rank {}", *item.rank) : item.pod.empty() ? "the job" : item.pod;
}

std::string clock_time(WallTime time) {
  const auto whole = static_cast<std::time_t>(unix_seconds(time));
  std::tm parts{};
  std::array<char, 32> text{};
  if (gmtime_r(&whole, &parts) == nullptr) return "";
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S UTC", &parts)};
}

std::string timeline(const Verdict& verdict) {
  std::string out;
  for (const Evidence& item : verdict.timeline) {
    const auto& start = verdict.timeline.front().time;
    const std::string when = !item.time || !start            ? ""
                             : &item == &verdict.timeline[0] ? clock_time(*item.time)
                                                             : fmt::format("+{:.1f} s", (*item.time - *start).count());
    const auto is_this = [&](const Culprit& c) {
      return c.rank && item.rank ? c.rank == item.rank : c.pod == item.pod;
    };
    const bool guilty = std::any_of(verdict.culprits.begin(), verdict.culprits.end(), is_this);
    out += fmt::format("<li{}><time>{}</time><span>{}</span>", guilty ? " class=guilty" : "", when, escape(item.text));
  }
  return out.empty() ? "" : "<ol class=timeline>" + out + "</ol>\n";
}

std::string causes(const Verdict& verdict) {
  std::string out;
  for (const Cause& cause : verdict.causes) {
    out += fmt::format("<article><h3>{} <small class=\"{}\">{}</small></h3><p>{}</p>{}</article>\n", escape(cause.id),
                       to_string(cause.status), to_string(cause.status), escape(cause.why),
                       cause.status == CauseStatus::ruled_out ? "" : "<code>" + escape(cause.next) + "</code>");
  }
  return out;
}

std::string evidence(const Verdict& verdict) {
  std::string out;
  for (const Evidence& item : verdict.evidence) {
    out += fmt::format("<article><p class=place>{}{} &middot; {}{}</p><pre>{}</pre></article>\n", escape(item.source),
                       item.line > 0 ? fmt::format(":{}", item.line) : "", escape(who(item)),
                       item.count > 1 ? fmt::format(" &middot; {} such lines", item.count) : "", escape(item.text));
  }
  return out;
}

std::string lines(const std::vector<std::string>& texts, std::string_view before, std::string_view each,
                  std::string_view after) {
  std::string out;
  for (const std::string& text : texts) out.append(each).append(escape(text)) += '\n';
  return out.empty() ? "" : fmt::format("{}{}{}\n", before, out, after);
}

std::string stacks(const Verdict& verdict) {
  std::string out;
  for (const RankGroup& group : verdict.stacks) {
    out += fmt::format("<article><h3>{} <small>{}</small></h3><p>{}</p>{}</article>\n",
                       escape(upper_first(name_of(group))), to_string(group.state), escape(group.where),
                       lines(group.frames, "<pre>", "", "</pre>"));
  }
  return out;
}

}  // namespace

std::string to_html(const Verdict& verdict) {
  const std::map<std::string_view, std::string> parts{
      {"reason", escape(verdict.failed() ? verdict.reason : "No failure")},
      {"state", verdict.failed() ? "bad" : "good"},
      {"summary", escape(verdict.summary)},
      {"body", facts(verdict) + section("Ranks", RankPicture(verdict).html()) + section("Stacks", stacks(verdict)) +
                   section("Timeline", timeline(verdict)) + section("Evidence", evidence(verdict)) +
                   section("The culprit's last lines", lines(verdict.culprit_last_lines, "<pre>", "", "</pre>")) +
                   section("Causes", causes(verdict)) +
                   section("Notes", lines(verdict.notes, "<ul>", "<li>", "</ul>"))}};
  return fill_page(parts);
}

}  // namespace whichrank::cli
