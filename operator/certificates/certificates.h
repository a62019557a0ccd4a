#pragma once

#include <map>
#include <optional>
#include <string>

#include "lib/base/clock.h"
#include "lib/base/result.h"

// The operator's own certificate authority, as functions from a Secret's data and the time to its next data.
namespace whichrank::op {

using SecretData = std::map<std::string, std::string>;

inline constexpr Seconds kAuthorityLifetime = std::chrono::days(10 * 365);

// Running pods hold the roots that they were injected with, and cannot be given others. So a successor joins `ca.crt`
// at two thirds of the signer's life, takes over at five sixths, and the old root stays until it expires.
Result<SecretData> rotate_authority(SecretData authority, WallTime now);

// Renews tls.crt and tls.key at two thirds of their life, or if the signer or the name has changed.
Result<SecretData> rotate_leaf(SecretData leaf, const SecretData& authority, const std::string& dns_name,
                               Seconds lifetime, WallTime now);

std::optional<WallTime> expiry_of(const std::string& certificate_pem);

}  // namespace whichrank::op
