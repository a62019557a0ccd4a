#include <dlfcn.h>
#include <gtest/gtest.h>

#include <set>

#include "lib/probes/compute.h"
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

// The kth number of a line, read as the format's standard defines it.
double number_at(const std::uint32_t* line, unsigned k, Circuit format) {
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(line);
  const unsigned half = line[k / 2 % kRowWords] >> (k % 2 * 16) & 0xFFFFU;
  const auto small_float = [](unsigned bits, int exponent_bits, int fraction_bits) {
    const int exponent = static_cast<int>(bits >> fraction_bits) % (1 << exponent_bits);
    const double fraction = std::ldexp(bits % (1U << fraction_bits), -fraction_bits);
    const double size =
        std::ldexp(fraction + (exponent > 0 ? 1 : 0), std::max(exponent, 1) + 1 - (1 << exponent_bits) / 2);
    return bits >> (exponent_bits + fraction_bits) != 0 ? -size : size;
  };
  if (format == kTensorFp16) return small_float(half, 5, 10);
  if (format == kTensorBf16) return same_bits<float>(half << 16U);
  if (format == kTensorTf32) return same_bits<float>(line[k] & 0xFFFFE000U);
  return format == kTensorInt8 ? static_cast<std::int8_t>(bytes[k]) : small_float(bytes[k], 4, 3);
}

TEST(Answers, EachProductIsThatOfItsOperandsAndIsExactInAnyOrder) {
  for (const auto& [format, numbers, exact_bits] : {std::tuple(kTensorFp16, 16U, 22),
                                                    {kTensorBf16, 16U, 22},
                                                    {kTensorTf32, 8U, 22},
                                                    {kTensorInt8, 32U, 31},
                                                    {kTensorFp8, 32U, 13}}) {
    const Matrices& matrices = probes::known_answers().matrices[format - kFirstTensor];
    for (unsigned i = 0; i < kTile * kTile; ++i) {
      double sum = 0;
      double largest = 0;
      for (unsigned step = 0; step < kTensorSteps; ++step) {
        for (unsigned k = 0; k < numbers; ++k) {
          const double term = number_at(matrices.a[tile_of_a(step)][i / kTile], k, format) *
                              number_at(matrices.b[tile_of_b(step)][i % kTile], k, format);
          sum += term;
          largest += std::abs(term);
        }
      }
      const std::uint32_t bits = matrices.product[i / kTile][i % kTile];
      ASSERT_EQ(format == kTensorInt8 ? same_bits<int>(bits) : double{same_bits<float>(bits)}, sum) << format;
      ASSERT_LT(largest, std::ldexp(1, exact_bits)) << format;
      ASSERT_NE(sum, 0) << "a zero may have either sign: " << format;
    }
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
