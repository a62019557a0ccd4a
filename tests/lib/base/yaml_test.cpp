#include "lib/base/yaml.h"

#include <gmock/gmock.h>

namespace whichrank {
namespace {

using testing::HasSubstr;

// The flag `a` as "true" or "false", or the error.
std::string flag_in(const std::string& text) {
  bool flag = false;
  const Result<> read = read_yaml(text, "file", [&](const YAML::Node& document) {
    YamlMapping mapping(document);
    flag = mapping.flag("a");
    mapping.finish();
  });
  if (!read) return read.error().message;
  return flag ? "true" : "false";
}

TEST(Yaml, RefusesASecondDocumentInAnyForm) {
  for (const char* text : {"a: true\n---\na: false", "a: true\n--- {a: false}", "a: true\n...\na: false",
                           "\uFEFFa: true\r\n---\r\na: false", "a: true\r---\ra: false", "---\n---\na: true"}) {
    EXPECT_THAT(flag_in(text), HasSubstr("a second YAML document")) << text;
  }
}

TEST(Yaml, TakesMarkersAroundOneDocument) {
  EXPECT_EQ(flag_in("# mine\n---\na: true\n...\n"), "true");
  EXPECT_EQ(flag_in("a: true\n---\n# nothing more\n"), "true");
}

TEST(Yaml, ComesToAnEndOnAStrayComma) { EXPECT_THAT(flag_in("{a: true}\n,"), HasSubstr("file:2: ")); }

TEST(Yaml, TakesFlagsAsPythonAndSpreadsheetsWriteThem) {
  EXPECT_EQ(flag_in("a: True"), "true");
  EXPECT_EQ(flag_in("a: FALSE"), "false");
  EXPECT_EQ(flag_in("a: maybe"), "file:1: a is 'maybe', but must be true or false");
}

TEST(Yaml, RefusesAKeyThatIsRepeatedOrUnknown) {
  EXPECT_EQ(flag_in("a: true\na: false"), "file:2: key 'a' is repeated");
  EXPECT_EQ(flag_in("a: true\nb: false"), "file:2: unknown key 'b'");
}

}  // namespace
}  // namespace whichrank
