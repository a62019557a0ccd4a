#include "lib/evidence/mask.h"

#include <re2/re2.h>

#include <array>
#include <memory>

#include "lib/base/text.h"

namespace whichrank::diagnosis {
namespace {

// The first group of each pattern is kept, and the rest of the match is the secret.
// "token" must end its name, because training logs are full of tokens_per_second and tokenizer.
constexpr std::array kPatterns{
    R"((-----BEGIN [A-Z ]*PRIVATE KEY-----).*)",
    R"(([a-zA-Z][a-zA-Z0-9+.-]*://[^/\s:@]*:)[^/\s]+(@))",
    R"((?i)(\bauthorization\\?["']?\s*[:=]\s*\\?["']?(?:[a-z]+ +)?|\bbearer +)[\w.~+/=-]{6,})",
    R"((?i)((?:token|secret|password|passwd|passphrase|credentials?|signature|\bsig|\bpwd|_pass|)"
    R"((?:api|access|secret|private|account|auth|license|encryption)[_-]?key(?:[_-]?id)?))"
    R"(\\?["']?\s*[:=]\s*)(?:\\?"[^"]*"?|'[^']*'?|[^\s"',;&]+))",
    R"((?i)(--?[\w-]*(?:token|secret|password|passwd|key)(?: +|["'], *["']))[^\s"'-][^\s"']*)",
    R"((\b)(?:hf_[A-Za-z0-9]{20,}|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|sk-[\w-]{20,}|)"
    R"(xox[a-z]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|nvapi-[\w-]{20,}|)"
    R"(wandb_v1_\w{20,}|eyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]*)?))",
    R"((hooks\.slack\.com/services/)[\w/]+)",
};

}  // namespace

std::string mask_secrets(std::string_view text) {
  static const auto regexes = [] {
    RE2::Options options(RE2::Latin1);
    options.set_max_mem(512 << 10);
    options.set_log_errors(false);
    std::array<std::unique_ptr<RE2>, kPatterns.size()> compiled;
    for (std::size_t i = 0; i < kPatterns.size(); ++i) compiled[i] = std::make_unique<RE2>(kPatterns[i], options);
    return compiled;
  }();
  std::string masked(text);
  for (const auto& regex : regexes) {
    RE2::GlobalReplace(&masked, *regex, regex->NumberOfCapturingGroups() == 2 ? R"(\1***\2)" : R"(\1***)");
  }
  return masked;
}

std::string quote(std::string_view line, std::size_t limit) {
  constexpr std::size_t kLongestSecret = 1024;
  return shorten(mask_secrets(printable(trim(line).substr(0, limit + kLongestSecret))), limit);
}

}  // namespace whichrank::diagnosis
