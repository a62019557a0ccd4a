#include "lib/evidence/decode/line_reader.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "lib/evidence/limits.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

constexpr auto npos = std::string_view::npos;

std::string_view without_return(std::string_view line) {
  return line.ends_with('\r') ? line.substr(0, line.size() - 1) : line;
}

bool has_controls(std::string_view text) { return text.find('\x1b') != npos || text.find('\r') != npos; }

bool may_have_prefix(std::string_view text) { return !text.empty() && (text[0] == '[' || is_digit(text[0])); }

bool may_have_envelope(std::string_view text) { return may_have_prefix(text) || text.starts_with('{'); }

std::vector<std::string_view> lines_of_head(std::string_view head) {
  std::vector<std::string_view> lines;
  while (!head.empty()) {
    const std::size_t end = std::min(head.find('\n'), head.size());
    lines.push_back(without_return(head.substr(0, end)));
    head.remove_prefix(std::min(end + 1, head.size()));
  }
  return lines;
}

}  // namespace

void LineReader::learn(std::string_view head) {
  const std::vector<std::string_view> lines = lines_of_head(head);
  if (!head.starts_with('{')) wrapping_ = Wrapping::learn(lines);
  learn_style(lines);
}

void LineReader::learn_labels(std::string_view head) { learn_style(lines_of_head(head)); }

void LineReader::learn_style(const std::vector<std::string_view>& lines) {
  is_live_ = false;
  std::array tallies{LabelTally(LabelStyle::srun), LabelTally(LabelStyle::pdsh), LabelTally(LabelStyle::stern),
                     LabelTally(LabelStyle::stern_with_namespace)};
  LineReader trial([&](const Record& record, std::int64_t) {
    for (LabelTally& tally : tallies) tally.see(record.text);
  });
  trial.wrapping_ = wrapping_;
  for (std::size_t i = 0; i < lines.size() && !std::ranges::all_of(tallies, &LabelTally::is_decided); ++i)
    trial.take_raw(lines[i]);
  trial.finish();
  for (const LabelTally& tally : tallies) {
    if (style_ == LabelStyle::none && tally.has_labels()) style_ = tally.style();
  }
  awaits_labels_ = style_ == LabelStyle::none;
}

void LineReader::take_line(std::string_view line, std::int64_t number) {
  may_have_controls_ = true;
  take_rejoined(line, number);
  ++lines_;
}

void LineReader::take_record(Record record, std::int64_t number) {
  const Record inner = unwrapper_.unwrap(record.text);
  record.text = inner.text;
  if (record.stamp.empty()) record.stamp = inner.stamp;
  if (!inner.pod.empty()) record = {.text = record.text, .stamp = record.stamp, .pod = inner.pod};
  emit(record, number, true);
  ++lines_;
}

void LineReader::feed(std::string_view text) {
  const bool chunk_has_controls = has_controls(text);
  for (std::size_t end = 0; (end = text.find('\n')) != npos; text.remove_prefix(end + 1)) {
    const bool may_redraw = is_live_ && chunk_has_controls && contains(text.substr(0, end), "\r");
    if (unfinished_.empty() && end < kMaxLine && !may_redraw) {
      may_have_controls_ = chunk_has_controls;
      take_raw(without_return(text.substr(0, end)));
    } else {
      hold(text.substr(0, end));
      take_raw(without_return(unfinished_));
      unfinished_.clear();
    }
    is_redrawn_ = false;
    ++lines_;
  }
  hold(text);
}

void LineReader::hold(std::string_view text) {
  may_have_controls_ = true;
  // A running job's bar may not end its line for hours, so each redraw is taken as soon as the next begins.
  for (std::size_t end = 0; is_live_ && (end = text.find('\r')) != npos; text.remove_prefix(end + 1)) {
    if (!is_redrawn_ && may_have_envelope(unfinished_.empty() ? text : unfinished_)) break;
    is_redrawn_ = true;
    append(text.substr(0, end));
    if (!unfinished_.empty()) take_raw(unfinished_);
    unfinished_.clear();
  }
  append(text);
}

void LineReader::append(std::string_view text) {
  while (unfinished_.size() + text.size() >= kMaxLine) {
    const std::size_t room = kMaxLine - unfinished_.size();
    unfinished_ += text.substr(0, room);
    text.remove_prefix(room);
    // A progress bar can redraw one line for hours; there a carriage return is a place to cut without loss.
    const std::size_t redraw = unfinished_.rfind('\r');
    const std::size_t cut = redraw != npos && redraw > kMaxLine / 2 ? redraw : kMaxLine;
    cut_a_line_ = cut_a_line_ || cut == kMaxLine;
    take_raw(std::string_view(unfinished_).substr(0, cut));
    unfinished_.erase(0, cut);
  }
  unfinished_ += text;
}

void LineReader::finish() {
  may_have_controls_ = true;
  if (!unfinished_.empty() || std::exchange(is_redrawn_, false)) {
    take_raw(without_return(unfinished_));
    unfinished_.clear();
    ++lines_;
  }
  flush_wrapped();
  for (Fragments& fragments : fragments_) flush_fragments(fragments);
  late_labels_.release(sink_);
}

void LineReader::take_raw(std::string_view line) {
  if (!wrapping_) return take_rejoined(line, lines_ + 1);
  const std::string_view piece = std::string_view(wrapped_).substr(last_piece_);
  if (wrapped_.size() < kMaxLine && wrapping_.continues(wrapped_, piece, line)) {
    wrapped_ += wrapping_.joint(piece);
  } else {
    flush_wrapped();
    wrapped_number_ = lines_ + 1;
  }
  last_piece_ = wrapped_.size();
  wrapped_ += line;
}

void LineReader::flush_wrapped() {
  may_have_controls_ = true;
  if (!wrapped_.empty()) take_rejoined(wrapped_, wrapped_number_);
  wrapped_.clear();
  last_piece_ = 0;
}

void LineReader::take_rejoined(std::string_view line, std::int64_t number) {
  Record record = unwrapper_.unwrap(line);
  Fragments& fragments = fragments_[record.from_stderr ? 1 : 0];
  if (!record.partial && fragments.text.empty()) return emit(record, number, may_have_controls_ || record.decoded);
  if (fragments.text.empty()) {
    fragments.number = number;
    fragments.stamp = record.stamp;
  }
  fragments.text += record.text;
  if (!record.partial || fragments.text.size() >= kMaxLine) return flush_fragments(fragments);
  if (const std::size_t redraw = record.text.rfind('\r'); is_live_ && redraw != npos) {
    const std::string_view unended = record.text.substr(redraw);
    fragments.text.resize(fragments.text.size() - unended.size());
    fragments.stamp = record.stamp;
    flush_fragments(fragments);
    fragments.text = unended;
  }
}

void LineReader::flush_fragments(Fragments& fragments) {
  Record record{.text = fragments.text, .stamp = fragments.stamp};
  emit(record, fragments.number, true);
  fragments.text.clear();
}

inline void LineReader::deliver(const Record& record, std::int64_t number) {
  if (!awaits_labels_ || !late_labels_.wants(record.text)) return sink_(record, number);
  if (!late_labels_.take(record, number, sink_)) return;
  style_ = LabelStyle::srun;
  awaits_labels_ = false;
}

void LineReader::emit(Record& record, std::int64_t number, bool may_have_controls) {
  if (may_have_controls && contains(record.text, "\x1b")) {
    strip_escapes(record.text, plain_);
    record.text = plain_;
  }
  if (style_ != LabelStyle::none || may_have_prefix(record.text)) peel_prefixes(record, style_);
  if (!may_have_controls) {
    if (!record.text.empty()) deliver(record, number);
    return;
  }
  // Each redraw of a progress bar, and each line of a record that holds several, is a line of its own.
  std::string_view rest = record.text;
  for (std::size_t newline = 0; !rest.empty(); rest.remove_prefix(std::min(newline + 1, rest.size()))) {
    newline = std::min(rest.find('\n'), rest.size());
    for (std::string_view line = rest.substr(0, newline); !line.empty();) {
      const std::size_t end = std::min(line.find('\r'), line.size());
      record.text = line.substr(0, end);
      peel_prefixes(record, LabelStyle::none);
      if (!record.text.empty()) deliver(record, number);
      line.remove_prefix(std::min(end + 1, line.size()));
    }
  }
}

}  // namespace whichrank::diagnosis
