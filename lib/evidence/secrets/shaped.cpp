// Secrets that are known by their own form, under any name or none.

#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <memory>

#include "lib/base/text.h"
#include "lib/evidence/secrets/secrets.h"
#include "lib/evidence/words.h"

namespace whichrank::diagnosis {
namespace {

// The group is the secret.
constexpr std::array kSecretFormats{
    R"(-----BEGIN [A-Z ]*PRIVATE KEY-----(.+))",
    R"((?i)\bbearer +([\w.~+/=-]{6,}))",
    R"(\b(hf_[A-Za-z0-9]{20,}|gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{20,}|glpat-[\w-]{16,}|sk-[\w-]{20,}|)"
    R"(xox[a-z]-[\w-]{10,}|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}|ya29\.[\w.-]{20,}|nvapi-[\w-]{20,}|)"
    R"(wandb_v1_\w{20,}|dapi[0-9a-f]{32}|local-[0-9a-f]{40}|eyJ[\w-]{8,}\.[\w-]{8,}(?:\.[\w-]*)?))",
    R"(hooks\.slack\.com/services/([\w/]+))",
    R"(\becho +(?:-n +)?([^|]*[^| ]) *\|[^|]*(?:--password-stdin|--with-token|chpasswd))",
};

constexpr std::size_t kShortestRandom = 20;    // letters of both cases
constexpr std::size_t kShortestHexKey = 32;    // digits, and letters of one case
constexpr std::size_t kShortestRandomRun = 6;  // shorter ones are the parts of a model's name, such as "A22B"

// What a hash or an id is called, shortly before it.
constexpr std::string_view kHashWords =
    "actor blob build checksum commit container digest etag expected fingerprint git got guid hash id job md node "
    "object ref rev revision rid run sha snapshot task trace uid uuid version worker";

std::unique_ptr<RE2> compile_format(const std::string& pattern) {
  RE2::Options options(RE2::Latin1);
  options.set_max_mem(1 << 20);
  options.set_log_errors(false);
  return std::make_unique<RE2>(pattern, options);
}

void find_formats(std::string_view line, SecretParts& found) {
  static const auto any = compile_format("(?:" + join({kSecretFormats.begin(), kSecretFormats.end()}, ")|(?:") + ")");
  if (!RE2::PartialMatch({line.data(), line.size()}, *any)) return;
  static const auto regexes = [] {
    std::array<std::unique_ptr<RE2>, kSecretFormats.size()> compiled;
    std::ranges::transform(kSecretFormats, compiled.begin(), compile_format);
    return compiled;
  }();
  for (const auto& regex : regexes) {
    re2::StringPiece rest(line.data(), line.size());
    for (re2::StringPiece secret; RE2::FindAndConsume(&rest, *regex, &secret);)
      found.emplace_back(secret.data(), secret.size());
  }
}

// "scheme://USER:PASSWORD@host", and "https://TOKEN@host".
void find_url_users(std::string_view line, SecretParts& found) {
  constexpr std::size_t kLongestUser = 2048;
  for (std::size_t at = 0; (at = line.find("://", at)) != std::string_view::npos; at += 3) {
    std::string_view url = line.substr(at + 3, kLongestUser);
    url = url.substr(0, url.find_first_of(" \t\n'\""));
    const std::string_view authority = url.substr(0, url.find('/'));
    const std::size_t colon = authority.find(':');
    // A password may hold a slash. What follows the colon is then no port.
    const bool has_port = colon != std::string_view::npos && std::ranges::all_of(authority.substr(colon + 1), is_digit);
    const bool runs_on = colon != std::string_view::npos && !has_port && !authority.starts_with('[');
    const std::size_t end = contains(authority, "@") || !runs_on ? authority.rfind('@') : url.find('@');
    if (end == std::string_view::npos) continue;
    const std::string_view user = url.substr(0, std::min(colon, end));
    const bool has_password = colon < end && colon + 1 < end;
    const bool is_web = line.substr(0, at).ends_with("http") || line.substr(0, at).ends_with("https");
    if (!user.empty() && (looks_generated(user) || (is_web && !has_password))) found.push_back(user);
    if (has_password) found.push_back(url.substr(colon + 1, end - colon - 1));
  }
}

// "USER:PASSWORD@host" without a scheme, as in a proxy's address or a database's DSN.
void find_bare_users(std::string_view line, SecretParts& found) {
  if (!contains(line, "@")) return;
  static const auto pair = compile_format(R"((?:^|[\s='"(,\[])([\w.%-]+):([^\s'"/:][^\s'"]*)@([\w\[][\w.-]*))");
  re2::StringPiece rest(line.data(), line.size());
  for (re2::StringPiece user, password, host; RE2::FindAndConsume(&rest, *pair, &user, &password, &host);) {
    const std::string_view secret(password.data(), password.size());
    const std::string_view place(host.data(), host.size());
    const bool is_label = is_listed({user.data(), user.size()}, "mailto DEBUG INFO WARNING ERROR");
    const bool is_image_or_address = place.starts_with("sha256") || place.starts_with("0x");
    if (!is_label && !is_image_or_address && !contains(secret, "://") && !std::ranges::all_of(secret, is_digit))
      found.push_back(secret);
  }
}

// Tells Base64 from CamelCase, whose letters are nearly all in words.
struct LetterMix {
  std::size_t size = 0;
  std::size_t upper = 0;
  std::size_t lower = 0;
  std::size_t in_words = 0;  // in runs of four or more lower-case letters

  void add(std::string_view run) {
    if (run.size() < kShortestRandomRun) return;
    size += run.size();
    upper += std::ranges::count_if(run, is_upper);
    for (Cursor cursor(run); !cursor.rest().empty(); cursor.take_while([](char c) { return !is_lower(c); })) {
      const std::size_t letters = cursor.take_while(is_lower).size();
      lower += letters;
      in_words += letters >= 4 ? letters : 0;
    }
  }

  bool is_random() const {
    return size >= kShortestRandom && 6 * upper >= size && 8 * lower >= size && 5 * in_words < 2 * size;
  }
};

bool is_base64_character(char c) { return is_alphanumeric(c) || c == '+' || c == '/' || c == '-' || c == '_'; }

// A word of a path or a name ends a random stretch, so the path around a secret stays readable.
void find_random_stretches(std::string_view token, SecretParts& found) {
  const char* begin = token.data();
  LetterMix mix;
  const auto end_stretch = [&](const char* end) {
    if (mix.is_random()) found.emplace_back(begin, end);
    mix = {};
  };
  for (Cursor cursor(token); !cursor.rest().empty();) {
    const char* const separator = cursor.rest().data();
    cursor.take_while([](char c) { return !is_alphanumeric(c); });
    const std::string_view run = cursor.take_while(is_alphanumeric);
    if (run.size() >= 4 && std::ranges::all_of(run.substr(1), is_lower)) {
      end_stretch(separator);
      begin = cursor.rest().data() + (cursor.rest().empty() ? 0 : 1);
    } else {
      mix.add(run);
    }
  }
  end_stretch(token.data() + token.size());
}

// A key in hexadecimal looks like a hash. It is taken for one where it is called so, or is part of a path or a name.
bool is_bare_hex_key(std::string_view before, std::string_view token) {
  constexpr std::size_t kNear = 24;
  if (token.size() < kShortestHexKey || token.starts_with("0x") || !std::ranges::all_of(token, is_alphanumeric))
    return false;
  if (!looks_generated(token) || (std::ranges::any_of(token, is_upper) && std::ranges::any_of(token, is_lower)))
    return false;
  const std::vector<std::string> words = words_of_name(before.substr(before.size() - std::min(before.size(), kNear)));
  return !before.ends_with('@') &&
         std::ranges::none_of(words, [](const std::string& word) { return is_listed(word, kHashWords); });
}

void find_random_values(std::string_view line, SecretParts& found) {
  for (Cursor cursor(line); !cursor.rest().empty();) {
    cursor.take_while([](char c) { return !is_base64_character(c); });
    const std::string_view token = cursor.take_while(is_base64_character);
    const bool is_symbol = token.starts_with("_Z");
    if (token.size() < kShortestRandom || is_symbol) continue;
    if (is_bare_hex_key(line.substr(0, token.data() - line.data()), token)) {
      found.push_back(token);
    } else {
      find_random_stretches(token, found);
    }
  }
}

}  // namespace

bool looks_generated(std::string_view value) {
  constexpr std::size_t kShortestGenerated = 16;
  for (Cursor cursor(value); !cursor.rest().empty(); cursor.take_while([](char c) { return !is_alphanumeric(c); })) {
    const std::string_view run = cursor.take_while(is_alphanumeric);
    if (run.size() >= kShortestGenerated && std::ranges::any_of(run, is_digit) && std::ranges::any_of(run, is_letter))
      return true;
  }
  return false;
}

void find_shaped_secrets(std::string_view line, SecretParts& found) {
  find_formats(line, found);
  find_url_users(line, found);
  find_bare_users(line, found);
  find_random_values(line, found);
}

}  // namespace whichrank::diagnosis
