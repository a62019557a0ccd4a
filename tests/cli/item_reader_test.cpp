#include "cli/cluster/item_reader.h"

#include <gmock/gmock.h>

#include <random>

namespace whichrank::cli {
namespace {

// A value, and what must be left of it.
std::pair<Json, Json> generated_value(std::mt19937& random, int depth) {
  const std::vector<std::string> words{"volumes", "user", "items", "a",          "",   "\\",
                                       "\"",      "\":{", "]}",    "x\"volumes", "é\n"};
  const auto word = [&] { return words[random() % words.size()]; };
  const auto form = depth == 0 ? 3 : depth > 4 ? random() % 2 : random() % 4;
  if (form < 2) {
    const Json scalar = form == 0 ? Json(word()) : Json(random() % 100);
    return {scalar, scalar};
  }
  Json whole = form == 2 ? Json::array() : Json::object();
  Json left = whole;
  for (auto count = random() % 5; count > 0; --count) {
    const auto [child, childs_rest] = generated_value(random, depth + 1);
    if (form == 2) {
      whole.push_back(child);
      left.push_back(childs_rest);
    } else {
      const std::string key = word();
      whole[key] = child;
      left[key] = child.is_structured() && (key == "volumes" || key == "user") ? Json() : childs_rest;
    }
  }
  return {whole, left};
}

TEST(ItemReader, GivesEveryItemHoweverTheBytesArrive) {
  for (unsigned seed = 1; seed <= 300 && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    Json list = {{"metadata", {{"resourceVersion", "7"}, {"more", Json::object()}}}, {"items", Json::array()}};
    std::string events;
    std::vector<Json> wanted;
    for (auto count = random() % 4; count > 0; --count) {
      const auto [whole, left] = generated_value(random, 0);
      list["items"].push_back(whole);
      events += dump_json(whole) + "\n";
      wanted.push_back(left);
    }
    const bool is_list = seed % 3 != 0;
    const std::string text = is_list ? dump_json(list, seed % 2 == 0 ? -1 : 2) : events;
    std::vector<Json> items;
    ItemReader reader(is_list ? ItemReader::Form::list : ItemReader::Form::events,
                      [&](Json item) { items.push_back(std::move(item)); });
    for (std::size_t at = 0, size = 0; at < text.size(); at += size)
      reader.feed(text.substr(at, size = 1 + random() % 9));
    EXPECT_EQ(reader.finish().value_or("an error"), is_list ? "7" : "") << "seed " << seed;
    EXPECT_EQ(items, wanted) << "seed " << seed;
  }
}

TEST(ItemReader, RefusesAnAnswerThatIsCutShortOrNoList) {
  const auto is_read = [](std::string_view text) {
    ItemReader reader(ItemReader::Form::list, [](const Json&) {});
    reader.feed(text);
    return static_cast<bool>(reader.finish());
  };
  const std::string list = R"({"items":[{"a":{"volumes":[1]}},{"b":"c"}]})";
  EXPECT_TRUE(is_read(list));
  for (std::size_t size = 0; size < list.size(); ++size) EXPECT_FALSE(is_read(list.substr(0, size))) << size;
  for (const char* other : {"<html>", "{}", "}{", R"({"items":[{"a"}]})"}) EXPECT_FALSE(is_read(other)) << other;
}

}  // namespace
}  // namespace whichrank::cli
