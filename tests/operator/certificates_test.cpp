#include "operator/certificates/certificates.h"

#include <gtest/gtest.h>

#include "tests/support/scratch.h"
#include "tests/support/shell.h"

namespace whichrank::op {
namespace {

constexpr WallTime kStart(1800000000s);
constexpr Seconds kDay = 24h;

bool verifies(const std::string& leaf, const std::string& roots, WallTime now) {
  const test::Scratch scratch;
  return test::shell("openssl verify -no-CApath -no-CAstore -verify_hostname a.svc -purpose sslserver -attime " +
                     std::to_string(static_cast<long>(unix_seconds(now))) + " -CAfile " +
                     scratch.write("roots", roots) + " " + scratch.write("leaf", leaf))
             .status == 0;
}

TEST(Certificates, ALeafIsKeptUntilTwoThirdsOfItsLife) {
  const SecretData authority = *rotate_authority({}, kStart);
  const SecretData leaf = *rotate_leaf({}, authority, "a.svc", 90 * kDay, kStart);
  EXPECT_EQ(*rotate_authority(authority, kStart + kDay), authority);
  EXPECT_EQ(*rotate_leaf(leaf, authority, "a.svc", 90 * kDay, kStart + 59 * kDay), leaf);
  EXPECT_NE(*rotate_leaf(leaf, authority, "a.svc", 90 * kDay, kStart + 61 * kDay), leaf);
  EXPECT_NE(*rotate_leaf(leaf, authority, "b.svc", 90 * kDay, kStart), leaf);
}

TEST(Certificates, APodThatHasRunForAYearTrustsEveryLeafOfTwentyYears) {
  SecretData authority;
  SecretData leaf;
  std::vector<std::string> roots;
  for (int quarter = 0; quarter < 80; ++quarter) {
    const WallTime now = kStart + quarter * 91 * kDay;
    authority = *rotate_authority(authority, now);
    leaf = *rotate_leaf(leaf, authority, "a.svc", 120 * kDay, now);
    roots.push_back(leaf["ca.crt"]);
    EXPECT_TRUE(verifies(leaf["tls.crt"], roots[std::max(quarter - 4, 0)], now)) << quarter;
  }
  EXPECT_FALSE(verifies(leaf["tls.crt"], roots.front(), kStart + 79 * 91 * kDay));
}

TEST(Certificates, ADamagedSecretIsFilledAgain) {
  const SecretData authority = *rotate_authority({{"signer.crt", "junk"}}, kStart);
  const SecretData leaf = *rotate_leaf({{"tls.crt", "junk"}}, authority, "a.svc", kDay, kStart);
  EXPECT_TRUE(verifies(leaf.at("tls.crt"), leaf.at("ca.crt"), kStart));
}

}  // namespace
}  // namespace whichrank::op
