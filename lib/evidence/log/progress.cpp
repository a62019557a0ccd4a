#include "lib/evidence/log/progress.h"

#include <algorithm>
#include <cctype>
#include <functional>
#include <map>
#include <span>
#include <utility>

#include "lib/base/text.h"
#include "lib/evidence/decode/stamps.h"

namespace whichrank::diagnosis {
namespace {

enum Word : std::uint32_t { step, iteration, iter, rate, slow_rate, loss, epoch };  // the most telling first
constexpr std::array<std::string_view, 7> kWords{"step", "iteration", "iter", "it/s", "s/it", "loss", "epoch"};
constexpr std::size_t kMarks = kStepsPastFatal;
constexpr Seconds kLeastGapOfUnbufferedLines = 2ms;

struct Reading {
  std::int64_t value = 0;
  Word word = epoch;
};

// The count in tqdm's "| 17/100 [".
std::optional<std::int64_t> bar_count(std::string_view before) {
  const std::size_t bracket = before.rfind(" [");
  const std::size_t space = bracket == std::string_view::npos || bracket == 0 ? 0 : before.rfind(' ', bracket - 1) + 1;
  return Cursor(before.substr(space)).number_then("/");
}

// In lower case, and without a launcher's prefix.
std::string label_of_bar(std::string_view line) {
  line.remove_prefix(line.rfind('\r', line.rfind("%|")) + 1);
  std::string label(line.substr(0, std::min<std::size_t>(line.find("%|"), 200)));
  std::transform(label.begin(), label.end(), label.begin(), [](unsigned char c) { return std::tolower(c); });
  return label.substr(label.rfind("]:") + 1);
}

bool is_evaluation_bar(std::string_view line) {
  const std::string words = label_of_bar(line);
  return contains(words, "evaluat") || contains(words, "eval:") || contains(words, "validat");
}

// Start-up draws bars too, and they say what they load. A training loop's says so, or nothing.
bool is_training_bar(std::string_view line) {
  line.remove_prefix(line.rfind('\r', line.rfind("%|")) + 1);
  const std::string words = label_of_bar(line);
  return std::none_of(words.begin(), words.end(), is_letter) || contains(words, "training") ||
         contains(words, "train:") || contains(words, "epoch") || contains(words, "step") || contains(line, "loss");
}

std::optional<std::int64_t> number_after(std::string_view line, std::size_t end, Word word) {
  const std::string_view before = line.substr(0, end - kWords[word].size());
  if (!before.empty() && is_letter(before.back())) return std::nullopt;
  if (word != loss && before.ends_with('_') && !before.ends_with("global_") && !before.ends_with("train_")) {
    return std::nullopt;  // a setting, such as max_iter
  }
  Cursor cursor(line.substr(end));
  if (cursor.take_while([](char c) { return c != '\0' && contains(" :='\"#[", {&c, 1}); }).empty()) return std::nullopt;
  if (word != loss && word != epoch) return cursor.number();
  const std::string_view digits = cursor.take_while([](char c) { return is_digit(c) || c == '.'; });
  if (digits.empty()) return std::nullopt;
  return static_cast<std::int64_t>(stable_hash(digits) >> 1);
}

std::optional<Reading> read_line(std::string_view line, std::span<const Hit> hits, std::size_t offset) {
  std::optional<Reading> best;
  for (const Hit& hit : hits) {
    const auto word = static_cast<Word>(hit.literal);
    if (best && best->word <= word) continue;
    const std::size_t end = hit.end - offset;
    const std::size_t near = std::min<std::size_t>(end, 80);
    const auto value =
        word == rate || word == slow_rate ? bar_count(line.substr(end - near, near)) : number_after(line, end, word);
    if (value) best = {*value, word};
  }
  return best;
}

}  // namespace

const Literals& Progress::words() {
  static const Literals compiled = *Literals::compile({kWords.begin(), kWords.end()}, true);
  return compiled;
}

void Progress::read(const Batch& batch, std::size_t first, std::size_t end, std::int64_t order, LiteralScanner& words) {
  std::vector<Mark> found;  // newest first
  // Any bar is work once training has begun, which only the lines before it can show.
  std::map<std::int64_t, Word> other_bars;  // by order
  const bool is_watching = highest_step_ && steps_beyond_ < kStepsPastFatal;
  const auto wants_more = [&] { return found.size() < kMarks || is_watching || !other_bars.empty(); };
  for (std::size_t block = 2 * kMarks; first < end && wants_more(); block *= 4) {
    const std::size_t start = end - std::min(block, end - first);
    const std::size_t base = batch.lines()[start].begin;
    std::span<const Hit> hits = words.scan(batch.text().substr(base, batch.lines()[end - 1].end - base));
    while (!hits.empty() && wants_more()) {
      const std::size_t index = batch.line_before(base + hits.back().end, start);
      const Batch::Line& line = batch.lines()[index];
      std::size_t earlier = hits.size();
      while (earlier > 0 && base + hits[earlier - 1].end > line.begin) --earlier;
      const auto reading = read_line(batch.text(line), hits.subspan(earlier), line.begin - base);
      hits = hits.first(earlier);
      if (!reading) continue;
      const std::int64_t line_order = order + static_cast<std::int64_t>(index);
      if (!found.empty() && found.back().value == reading->value) {
        found.back().first_order = line_order;
        continue;
      }
      const bool is_bar = reading->word == rate || reading->word == slow_rate;
      found.push_back({.order = line_order,
                       .first_order = line_order,
                       .value = reading->value,
                       .is_step = reading->word <= slow_rate,
                       .time = parse_stamp(line.stamp()),
                       .line = line.number,
                       .is_evaluation = is_bar && is_evaluation_bar(batch.text(line))});
      if (!is_bar || advances_.training || is_training_bar(batch.text(line))) {
        found.back().training_word = reading->word;
      } else {
        other_bars.emplace(line_order, reading->word);
      }
    }
    end = start;
  }
  for (auto mark = found.rbegin(); mark != found.rend(); ++mark) {
    if (!mark->training_word && advances_.training) mark->training_word = other_bars.at(mark->order);
    if (!marks_.empty() && marks_.back().value == mark->value) {
      mark->first_order = marks_.back().first_order;
      marks_.pop_back();
    } else {
      count(*mark);
    }
    marks_.push_back(*mark);
  }
  if (marks_.size() > kMarks) marks_.erase(marks_.begin(), marks_.end() - kMarks);
}

void Progress::count(const Mark& mark) {
  if (!mark.training_word) return;
  ++advances_.count;
  advances_.evaluating = mark.is_evaluation;
  if (mark.is_step && highest_step_ && mark.value > *highest_step_ && steps_beyond_ < kStepsPastFatal) {
    highest_step_ = mark.value;
    ++steps_beyond_;
  }
  // A dump of settings holds these words too, but does not count up.
  const auto last = std::exchange(last_of_word_.at(*mark.training_word), mark.value);
  advances_.training |= last && (mark.is_step ? mark.value > *last : mark.value != *last);
}

std::optional<Seconds> Progress::step_time() const {
  std::vector<Seconds> times;
  const Mark* last = nullptr;
  for (const Mark& mark : marks_) {
    if (!mark.is_step || !mark.training_word || !mark.time || mark.is_evaluation) continue;
    if (last != nullptr && mark.training_word == last->training_word && mark.value > last->value) {
      if (*mark.time - *last->time < kLeastGapOfUnbufferedLines) return std::nullopt;
      times.push_back((*mark.time - *last->time) / (mark.value - last->value));
    }
    last = &mark;
  }
  if (times.size() < 2) return std::nullopt;
  std::ranges::sort(times);
  return times[(times.size() - 1) / 2];
}

int Progress::steps_after(std::int64_t order) const {
  const auto is_later = [&](const Mark& mark) { return mark.order > order; };
  const auto later = static_cast<int>(std::count_if(marks_.begin(), marks_.end(), is_later));
  if (finished_ > order || (later == kStepsPastFatal && is_steady())) return kStepsPastFatal;
  return ready_ > order ? kStepsPastError : std::min(later, kStepsPastError);
}

Seconds Progress::time_training_since(std::int64_t order) const {
  const auto first =
      std::ranges::find_if(marks_, [&](const Mark& mark) { return mark.order >= order && mark.training_word; });
  return first != marks_.end() && first->time && last_time() ? *last_time() - *first->time : Seconds();
}

void Progress::forget_before(std::int64_t order) {
  std::erase_if(marks_, [&](const Mark& mark) { return mark.order < order; });
  if (finished_ < order) finish(-1, 0);
  if (marks_.empty()) restart();
}

bool Progress::is_steady() const {
  return marks_.size() == kMarks && std::all_of(marks_.begin(), marks_.end(), std::mem_fn(&Mark::is_work));
}

std::int64_t Progress::steady_line() const { return std::max(finished_line_, is_steady() ? marks_.front().line : 0); }

void Progress::serve(std::int64_t order, const Batch::Line& line) {
  marks_.push_back({.order = order,
                    .first_order = order,
                    .value = -1 - order,
                    .time = parse_stamp(line.stamp()),
                    .line = line.number,
                    .is_request = true});
  if (marks_.size() > kMarks) marks_.erase(marks_.begin());
}

std::optional<std::int64_t> Progress::last_step() const {
  for (auto mark = marks_.rbegin(); mark != marks_.rend(); ++mark) {
    if (mark->is_step) return mark->value;
  }
  return std::nullopt;
}

std::optional<std::int64_t> step_in(std::string_view line, LiteralScanner& words) {
  const std::optional<Reading> reading = read_line(line, words.scan(line), 0);
  return reading && reading->word <= slow_rate ? std::optional(reading->value) : std::nullopt;
}

bool is_result_row(std::string_view line) {
  const std::vector<std::string> cells = split(line, ' ');
  const auto is_number = [](const std::string& cell) {
    return cell.find_first_not_of("0123456789.") == std::string::npos && std::count(cell.begin(), cell.end(), '.') < 2;
  };
  const auto numbers = static_cast<std::size_t>(std::count_if(cells.begin(), cells.end(), is_number));
  // Two numbers and a word are more often a list of processes, as under Ray's report of a kill.
  const bool is_numeric = numbers == 2 ? cells.size() == 2 : numbers > 2 && 2 * numbers > cells.size();
  return is_numeric && is_number(cells.front()) && contains(line, ".");
}

}  // namespace whichrank::diagnosis
