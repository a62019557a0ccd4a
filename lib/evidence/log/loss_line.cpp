#include "lib/evidence/log/loss_line.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <string>

#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kLongestLossLine = 2000;  // the rest is not searched
constexpr std::string_view kLoss = "loss";
constexpr std::string_view kCrossEntropy = "crossentropy";  // as in train/CrossEntropyLoss

// What may stand before and after "loss" in the name of the loss that is trained on.
constexpr auto kLossPrefixes = std::to_array<std::string_view>(
    {"", "total", "lm", "avg", "mean", "running", "step", "batch", "train", "training"});
constexpr auto kLossSuffixes =
    std::to_array<std::string_view>({"/train/total", "/train", "_train", " train", "_step", " (avg)", "/total"});
constexpr auto kEvaluationWords =
    std::to_array<std::string_view>({"val", "valid", "validate", "validating", "validation", "eval", "evaluate",
                                     "evaluating", "evaluation", "test", "testing", "best"});

bool names_evaluation(std::string_view text) {
  for (Cursor cursor(text); !cursor.rest().empty();) {
    cursor.take_while([](char c) { return !is_letter(c); });
    if (std::ranges::count(kEvaluationWords, cursor.take_while(is_letter)) > 0) return true;
  }
  return false;
}

bool is_training_loss(std::string_view before) {
  if (before.ends_with(kCrossEntropy)) before.remove_suffix(kCrossEntropy.size());
  if (!before.empty() && is_letter(before.back())) return false;
  const bool is_joined = before.ends_with('_') || before.ends_with('/');
  const std::string_view head = before.substr(0, before.size() - (before.empty() ? 0 : 1));
  const std::string_view word = head.substr(head.find_last_not_of("abcdefghijklmnopqrstuvwxyz0123456789") + 1);
  if (word == "train" || word == "training") return true;
  return (!is_joined || std::ranges::count(kLossPrefixes, word) > 0) && !names_evaluation(before);
}

// After a name, as in `: 2.5`, `=nan`, `': '2.5'` and ` tensor(nan`.
std::optional<double> value_after_name(std::string_view after) {
  Cursor cursor(after);
  if (cursor.take_while([](char c) { return contains(" \t:='\"[", {&c, 1}); }).empty()) return std::nullopt;
  cursor.skip("tensor(");
  const std::string_view text = cursor.rest();
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const bool is_word = end != text.data() + text.size() && is_letter(*end);  // such as "info"
  return error != std::errc() || is_word ? std::nullopt : std::optional(value);
}

std::optional<double> value_named(std::string_view line, std::string_view name) {
  const std::size_t at = line.find(name);
  return at == std::string_view::npos ? std::nullopt : value_after_name(line.substr(at + name.size()));
}

}  // namespace

PrintedLoss loss_in(std::string_view line) {
  std::string lower(line.substr(0, kLongestLossLine));
  for (char& c : lower) c = is_letter(c) ? static_cast<char>(c | 0x20) : c;
  const std::string_view text = lower;

  // Megatron leaves out a loss that is NaN, and counts the iteration.
  bool is_nan = value_named(text, "number of nan iterations") > 0;
  for (std::size_t at = 0; (at = text.find(kLoss, at)) != std::string_view::npos; at += kLoss.size()) {
    Cursor after(text.substr(at + kLoss.size()));
    for (const std::string_view suffix : kLossSuffixes) after.skip(suffix);
    const std::optional<double> value = value_after_name(after.rest());
    // torchtitan prints -1 on the stages of a pipeline that have no loss.
    if (!value || *value == -1 || !is_training_loss(text.substr(0, at))) continue;
    // Hugging Face's Trainer leaves such steps out of the mean that it prints, so that is 0 if all of them are.
    const bool is_filtered = *value == 0 && !std::isfinite(value_named(text, "grad_norm").value_or(0));
    if (std::isfinite(*value) && !is_filtered) return PrintedLoss::finite;
    is_nan = true;
  }
  return is_nan ? PrintedLoss::not_finite : PrintedLoss::none;
}

}  // namespace whichrank::diagnosis
