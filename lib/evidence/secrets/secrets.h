#pragma once

#include <string_view>
#include <vector>

// Finds the secrets in a line. docs/diagnosis.md lists the kinds.
namespace whichrank::diagnosis {

using SecretParts = std::vector<std::string_view>;  // views into the line

// Whether a variable, a field, a header or a flag of this name holds a secret.
bool names_a_secret(std::string_view name);

// Whether that secret is one that a person chose, which may be plain words.
bool names_a_password(std::string_view name);

// Whether "WORD key" is a secret in a sentence: "API key" is, and "missing key" is not.
bool is_kind_of_key(std::string_view word);

// Whether what follows "NAME: " says what is wrong with the secret, as in "token: expired", and is not its value.
bool is_message_about(std::string_view name, std::string_view text);

// Whether a word that merely stands beside a secret's name is its value, and not the next word of a sentence.
bool looks_like_value_of(std::string_view name, std::string_view word);

// An unquoted password that `text` starts with, whose first word is `first`, to the end of its phrase.
std::string_view whole_passphrase(std::string_view text, std::string_view first);

// False for most lines, at far less cost than asking that of each word.
bool may_name_a_secret(std::string_view line);

// Values that follow such a name, or a program's flag for a password.
void find_named_secrets(std::string_view line, SecretParts& found);

// Values that give themselves away: a vendor's prefix, a URL's user, or random characters.
void find_shaped_secrets(std::string_view line, SecretParts& found);

// 16 or more letters and digits in a row, with both among them.
bool looks_generated(std::string_view value);

}  // namespace whichrank::diagnosis
