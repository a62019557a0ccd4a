#include "lib/evidence/log/loss_watch.h"

#include <ranges>

#include "lib/evidence/decode/stamps.h"
#include "lib/evidence/limits.h"
#include "lib/evidence/log/loss_line.h"
#include "lib/evidence/log/progress.h"
#include "lib/evidence/mask.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kFirstLossBlock = 4;  // lines
// A batch is given up after so many lines that name a loss and give none, so that a flood of them costs little.
constexpr int kMostLinesWithoutLoss = 64;

struct LossLines {
  const Batch::Line* last_finite = nullptr;
  std::vector<const Batch::Line*> later_nans;  // newest first
};

LossLines find_loss_lines(const Batch& batch, LiteralScanner& words) {
  LossLines found;
  int without_loss = 0;
  for (std::size_t end = batch.lines().size(), block = kFirstLossBlock; end > 0; block *= 8) {
    const std::size_t start = end - std::min(block, end);
    const std::size_t base = batch.lines()[start].begin;
    const Batch::Line* line = nullptr;
    for (const Hit& hit :
         words.scan(batch.text().substr(base, batch.lines()[end - 1].end - base)) | std::views::reverse) {
      if (line != nullptr && base + hit.end > line->begin) continue;
      line = &batch.lines()[batch.line_before(base + hit.end, start)];
      const PrintedLoss loss = loss_in(batch.text(*line));
      if (loss == PrintedLoss::not_finite) found.later_nans.push_back(line);
      if (loss == PrintedLoss::finite) found.last_finite = line;
      if (loss == PrintedLoss::none && ++without_loss > kMostLinesWithoutLoss && found.later_nans.empty()) return found;
      if (found.last_finite != nullptr) return found;
    }
    end = start;
  }
  return found;
}

}  // namespace

const Literals& LossWatch::words() {
  static const Literals compiled = *Literals::compile({"loss"}, true);
  return compiled;
}

void LossWatch::read(const Batch& batch, const std::string& source, std::optional<WallTime> read_at,
                     LiteralScanner& words, LiteralScanner& progress_words) {
  const auto time_of = [&](const Batch::Line& line) {
    return parse_stamp(line.stamp()).value_or(read_at.value_or(WallTime()));
  };
  const LossLines found = find_loss_lines(batch, words);
  if (found.last_finite != nullptr) see_finite(time_of(*found.last_finite));
  for (const Batch::Line* line : found.later_nans | std::views::reverse) {
    const std::string_view text = batch.text(*line);
    const std::optional<std::int64_t> step = step_in(text, progress_words);
    if (!run_) {
      run_ = NanRun{.first_step = step,
                    .first_at = time_of(*line),
                    .source = source,
                    .line = line->number,
                    .text = quote(text, kMaxQuote)};
    }
    count_nan(step, time_of(*line));
  }
}

void LossWatch::see_finite(WallTime time) {
  run_.reset();
  last_step_.reset();
  finite_at_ = time;
}

void LossWatch::count_nan(std::optional<std::int64_t> step, WallTime time) {
  // Every rank may print the step, and a bar is redrawn.
  if (step && step == last_step_) return;
  ++run_->prints;
  run_->last_at = time;
  if (!step) return;
  run_->steps += last_step_ && *step > *last_step_ ? *step - *last_step_ : 1;  // a bar starts again with each epoch
  last_step_ = step;
}

}  // namespace whichrank::diagnosis
