// Which names say that their value is a secret.

#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "lib/evidence/secrets/secrets.h"
#include "lib/evidence/words.h"

namespace whichrank::diagnosis {
namespace {

// These may end a longer word, as in PGPASSWORD.
constexpr std::array<std::string_view, 18> kSecretEndings{
    "token",       "secret",    "password",   "passwd",  "passphrase", "credential",
    "credentials", "cookie",    "cookies",    "secrets", "signature",  "apikey",
    "accesskey",   "secretkey", "privatekey", "authkey", "accountkey", "sshpass"};
constexpr std::string_view kSecretWords =
    "key pass pwd pw sig pat auth authorization creds sas jwt bearer sessionid passwords apikeys";

// The word before "key", "token" or "pass" in the settings of models, data sets and stores.
constexpr std::string_view kOrdinaryKeys =
    "answer attention batch cache column config content data dataset dict duplicate expected foreign full group hash "
    "image "
    "index input invalid item json label layer local lookup loss message messages metric missing model monitor output "
    "param partition prefix prompt public query question remote response reward row shard sort source state store "
    "target text topology unexpected unknown video weight";
constexpr std::string_view kOrdinaryTokens =
    "audio begin bos cached cls end eod eos eot first image last mask max min new next num of pad padding per sep "
    "special "
    "start stop think unexpected unk video";
constexpr std::string_view kOrdinaryPasses = "backward first forward second single";

// The word before "key" in a sentence, or before "keys" or "tokens", that makes it a secret.
constexpr std::string_view kKindsOfKey =
    "access account admin api app auth bearer client encryption github hf license master openai private refresh secret "
    "signing subscription wandb";

// The last word of a name that is about a secret, such as HF_TOKEN_PATH.
constexpr std::string_view kAboutSecrets =
    "budget count dim dir enabled file id ids len length limit method mode name path prefix size type url";

bool is_secret_word(const std::vector<std::string>& words, std::size_t index) {
  const std::string& word = words[index];
  const std::string_view before = index > 0 ? std::string_view(words[index - 1]) : "";
  if (is_listed(word, "keys tokens")) return is_listed(before, kKindsOfKey);
  if (word == "key") return index > 0 && !is_listed(before, kOrdinaryKeys);
  if (word == "token") return !is_listed(before, kOrdinaryTokens);
  if (word == "sig") return index == 0;  // and not death_sig
  if (word == "pass") return index > 0 && !is_listed(before, kOrdinaryPasses);
  return is_listed(word, kSecretWords) ||
         std::ranges::any_of(kSecretEndings, [&](std::string_view ending) { return word.ends_with(ending); });
}

}  // namespace

bool may_name_a_secret(std::string_view line) {
  static const RE2 words(
      [] {
        std::string pattern = "(?i)" + std::string(kSecretWords);
        for (const std::string_view ending : kSecretEndings) pattern.append(" ").append(ending);
        std::ranges::replace(pattern, ' ', '|');
        return pattern;
      }(),
      RE2::Latin1);
  return RE2::PartialMatch({line.data(), line.size()}, words);
}

bool is_kind_of_key(std::string_view word) {
  const std::vector<std::string> words = words_of_name(word);
  return words.size() == 1 && is_listed(words[0], kKindsOfKey);
}

bool names_a_password(std::string_view name) {
  const std::vector<std::string> words = words_of_name(name);
  return std::ranges::any_of(words, [](const std::string& word) {
    return contains(word, "passw") || is_listed(word, "passphrase pass pwd pw");
  });
}

bool names_a_secret(std::string_view name) {
  const std::vector<std::string> words = words_of_name(name);
  if (words.empty()) return false;
  const std::size_t last = words.size() - 1;
  if (is_secret_word(words, last)) return true;
  if (last >= 2 && words[last] == "id" && words[last - 1] == "key") return is_secret_word(words, last - 1);
  const bool is_variable = std::ranges::none_of(name, is_lower);
  if (!is_variable || is_listed(words[last], kAboutSecrets)) return false;
  if (is_listed(words[last], "key pass") && last > 0) return true;
  for (std::size_t i = 0; i < last; ++i) {
    if (is_secret_word(words, i)) return true;  // as in DB_PASSWORD_PROD
  }
  return name == "KEY";
}

}  // namespace whichrank::diagnosis
