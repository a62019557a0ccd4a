#pragma once

#include <map>
#include <optional>
#include <string>

#include "lib/base/result.h"

// The operator's own certificate authority, as functions from a Secret's data and the time to its next data.
namespace whichrank::op {

using SecretData = std::map<std::string, std::string>;

inline constexpr double kAuthoritySeconds = 10 * 365 * 86400.0;

// Running pods hold the roots that they were injected with, and cannot be given others. So a successor joins `ca.crt`
// at two thirds of the signer's life, takes over at five sixths, and the old root stays until it expires.
Result<SecretData> rotate_authority(SecretData authority, double now);

// Renews tls.crt and tls.key at two thirds of their life, or if the signer or the name has changed.
Result<SecretData> rotate_leaf(SecretData leaf, const SecretData& authority, const std::string& dns_name,
                               double lifetime, double now);

std::optional<double> expiry_of(const std::string& certificate_pem);

}  // namespace whichrank::op
