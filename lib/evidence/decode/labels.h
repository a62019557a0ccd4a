#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "lib/evidence/decode/envelope.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {

// Whether some consecutive lines carry labels of one style.
class LabelTally {
 public:
  static constexpr std::size_t kSample = 400;  // lines

  explicit LabelTally(LabelStyle style) : style_(style) {}

  LabelStyle style() const { return style_; }
  void see(std::string_view line);
  bool is_decided() const { return labelled_ + unlabelled_ >= kSample || lacks_labels(kSample); }

  // Most lines must have a label, and labels must recur: a numbered list is not the output of srun.
  bool has_labels() const {
    return !lacks_labels(labelled_ + unlabelled_) && (labels_.size() < labelled_ || labelled_ == 1);
  }

  // In the middle of a log more is asked, because a program may print several numbered lists.
  bool may_have_late_labels() const;
  bool has_late_labels() const;

 private:
  bool lacks_labels(std::size_t lines) const { return 5 * unlabelled_ > 2 * lines; }

  LabelStyle style_;
  std::size_t labelled_ = 0;
  std::size_t unlabelled_ = 0;
  std::size_t counted_up_ = 0;  // lines with the number after the last one, and other words
  std::set<std::string> labels_;
  int last_number_ = -2;
  std::string last_words_;
};

// Finds srun's labels where they begin after other output, such as a batch script's. From a line that may have one, it
// holds lines back until it is sure.
class LateLabels {
 public:
  using Sink = std::function<void(const Record&, std::int64_t number)>;

  bool wants(std::string_view line) const {
    if (!held_.empty()) return true;
    Cursor cursor(line);
    cursor.skip_spaces();
    return is_digit(cursor.peek()) && cursor.number_then(": ");
  }

  // Both return whether the labels are srun's, once the lines have been passed on.
  bool take(const Record& record, std::int64_t number, const Sink& sink);
  bool release(const Sink& sink);

 private:
  struct Held {
    std::string text;
    std::string stamp;
    std::string pod;
    std::string host;
    std::string task;
    std::int64_t number = 0;
  };

  std::vector<Held> held_;
  LabelTally tally_{LabelStyle::srun};
};

}  // namespace whichrank::diagnosis
