#pragma once

#include <string_view>
#include <vector>

// Finds the secrets in a line. docs/diagnosis.md lists the kinds.
namespace whichrank::diagnosis {

using SecretParts = std::vector<std::string_view>;  // views into the line

// Whether a variable, a field, a header or a flag of this name holds a secret.
bool names_a_secret(std::string_view name);

// False for most lines, at far less cost than asking that of each word.
bool may_name_a_secret(std::string_view line);

// Values that follow such a name, or a program's flag for a password.
void find_named_secrets(std::string_view line, SecretParts& found);

// Values that give themselves away: a vendor's prefix, a URL's user, or random characters.
void find_shaped_secrets(std::string_view line, SecretParts& found);

// 16 or more letters and digits in a row, with both among them.
bool looks_generated(std::string_view value);

}  // namespace whichrank::diagnosis
