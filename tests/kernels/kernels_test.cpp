#include <dlfcn.h>
#include <gtest/gtest.h>

#include <set>

#include "lib/probes/local.h"
#include "tests/support/paths.h"

namespace whichrank::kernels {
namespace {

TEST(Pattern, GivesEachAddressLineItsOwnDataAndEachBitBothValues) {
  const Pattern pattern{.seed = 7};
  const Pattern inverse{.seed = 7, .flip = ~0ULL};
  std::set<Word> seen = {pattern.at(0).low};
  for (unsigned line = 0; line < 40; ++line) {
    const Word index = Word{1} << line;
    EXPECT_TRUE(seen.insert(pattern.at(index).low).second) << line;
    EXPECT_NE(pattern.at(index).low, pattern.at(index).high);
    EXPECT_EQ(pattern.at(index).low, ~inverse.at(index).low);
    EXPECT_EQ(pattern.at(index).high, ~inverse.at(index).high);
  }
}

TEST(Answers, TheProductIsThatOfThePlainLoopAndIsExactInFloat) {
  for (unsigned i = 0; i < kTile * kTile; ++i) {
    double sum = 0;
    double largest = 0;
    for (unsigned step = 0; step < kTensorSteps; ++step) {
      for (unsigned k = 0; k < kTile; ++k) {
        const double term = tile_value(0, tile_of_a(step), i / kTile, k) * tile_value(1, tile_of_b(step), k, i % kTile);
        sum += term;
        largest += std::abs(term);
      }
    }
    EXPECT_EQ(probes::known_answers().product[i], sum);
    EXPECT_LT(largest, 1 << 20);
  }
}

TEST(Answers, NoChainCollapsesToACommonValue) {
  for (const auto& answers : probes::known_answers().of_thread) {
    EXPECT_EQ(std::set(std::begin(answers), std::end(answers)).size(), kBlockThreads);
  }
}

class Module : public testing::TestWithParam<std::string> {};

TEST_P(Module, LoadsAnywhereAndEitherListsGpusOrSaysWhyNot) {
  const std::string path = test::build_path("lib/whichrank/" + GetParam() + ".so");
  if (::access(path.c_str(), F_OK) != 0) GTEST_SKIP() << "this build has no " << GetParam() << " module";
  void* module = ::dlopen(path.c_str(), RTLD_NOW);
  ASSERT_NE(module, nullptr) << ::dlerror();
  const auto entry = reinterpret_cast<decltype(&whichrank_runtime)>(::dlsym(module, "whichrank_runtime"));
  ASSERT_NE(entry, nullptr);
  try {
    EXPECT_FALSE(entry()->start().empty());
  } catch (const Failure& failure) {
    EXPECT_TRUE(failure.outcome == Outcome::absent || failure.outcome == Outcome::no_device) << failure.what();
  }
}

INSTANTIATE_TEST_SUITE_P(Vendors, Module, testing::Values("cuda", "hip"), [](const auto& test) { return test.param; });

}  // namespace
}  // namespace whichrank::kernels
