#include "lib/base/text.h"

#include <gmock/gmock.h>

#include "tests/support/shell.h"

namespace whichrank {
namespace {

using ::testing::ElementsAre;

TEST(Text, PrintableDropsWhatSteersATerminal) {
  EXPECT_EQ(printable("\x1b[31mred\x1b[0m\a\tnext\nline"), "red next line");
  EXPECT_EQ(printable("a\xc2\x9bz"), "az");
  EXPECT_EQ(printable("caf\xc3\xa9 \xff\xc0\xaf\xed\xa0\x80"), "caf\xc3\xa9 " + std::string(3, '?'));
  EXPECT_EQ(printable("\x1b[1\xc3\xa9 \xe2\x82"), "\xc3\xa9 ?");
}

TEST(Text, ShortenCutsBetweenCharacters) {
  EXPECT_EQ(shorten("abc", 3), "abc");
  EXPECT_EQ(shorten("a\xc3\xa9\xc3\xa9\xc3\xa9", 5), "a...");
}

TEST(Text, WrapBreaksAtSpacesAndInsideLongWords) {
  EXPECT_THAT(wrap("one two three\nabcdefghij", 7), ElementsAre("one two", "three", "abcdefg", "hij"));
}

TEST(Text, AShellReadsAQuotedWordBack) {
  for (const std::string text : {"plain-1.log", "", "a b", "it's $(echo no) `x` \"q\" *"}) {
    EXPECT_EQ(test::shell("printf '[%s]' " + shell_word(text)).out, "[" + text + "]");
  }
}

TEST(Text, ParseIntWantsTheWholeText) {
  EXPECT_EQ(parse_int("-12"), -12);
  EXPECT_EQ(parse_int("2c", 16), 44);
  EXPECT_EQ(parse_int("12x"), std::nullopt);
  EXPECT_EQ(parse_int("99999999999999999999"), std::nullopt);
}

TEST(Text, StableHashIsFnv1a) { EXPECT_EQ(stable_hash("a"), 0xAF63DC4C8601EC8CU); }

}  // namespace
}  // namespace whichrank
