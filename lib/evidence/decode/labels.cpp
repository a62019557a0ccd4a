#include "lib/evidence/decode/labels.h"

namespace whichrank::diagnosis {

void LabelTally::see(std::string_view line) {
  constexpr std::size_t kComparedWords = 12;
  if (is_decided()) return;
  Record record{.text = line};
  peel_prefixes(record, style_);
  const std::string_view label = style_ == LabelStyle::srun   ? record.task
                                 : style_ == LabelStyle::pdsh ? record.host
                                                              : record.pod;
  ++(label.empty() ? unlabelled_ : labelled_);
  if (label.empty()) return;
  labels_.emplace(label);
  const int number = Cursor(label).number().value_or(-2);
  std::string words(record.text.substr(0, kComparedWords));
  std::erase_if(words, is_digit);
  if (number == last_number_ + 1 && words != last_words_) ++counted_up_;
  last_number_ = number;
  last_words_ = std::move(words);
}

bool LabelTally::may_have_late_labels() const {
  constexpr std::size_t kStrayLines = 8;
  return unlabelled_ <= labelled_ + kStrayLines;
}

bool LabelTally::has_late_labels() const {
  constexpr std::size_t kLinesPerLabel = 2;
  const bool recur = labelled_ > kLinesPerLabel * labels_.size() || labelled_ >= kSample / 2;
  return !lacks_labels(labelled_ + unlabelled_) && recur && 2 * counted_up_ < labelled_;
}

bool LateLabels::take(const Record& record, std::int64_t number, const Sink& sink) {
  held_.push_back({std::string(record.text), std::string(record.stamp), std::string(record.pod),
                   std::string(record.host), std::string(record.task), number});
  tally_.see(record.text);
  return (tally_.is_decided() || !tally_.may_have_late_labels()) && release(sink);
}

bool LateLabels::release(const Sink& sink) {
  const bool has_labels = tally_.has_late_labels();
  for (const Held& held : held_) {
    Record record{.text = held.text, .stamp = held.stamp, .pod = held.pod, .host = held.host, .task = held.task};
    if (has_labels) peel_prefixes(record, LabelStyle::srun);
    if (!record.text.empty()) sink(record, held.number);
  }
  held_.clear();
  tally_ = LabelTally(LabelStyle::srun);
  return has_labels;
}

}  // namespace whichrank::diagnosis
