// Every recording as log stores export it: each syntax, with drawn names, dates, order and titles.

#include <fmt/core.h>

#include <array>
#include <ctime>
#include <random>

#include "lib/base/text.h"
#include "lib/evidence/decode/stamps.h"
#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

struct Entry {
  WallTime time;
  std::string pod;
  std::string text;
};

struct Style {
  std::string time_name;
  std::string pod_name;
  std::string text_name;
  std::string time_format;  // strftime's, with # for the milliseconds

  std::string time(const Entry& entry) const {
    const auto seconds = static_cast<std::time_t>(unix_seconds(entry.time));
    std::tm parts{};
    std::array<char, 64> text{};
    std::string written(text.data(),
                        std::strftime(text.data(), text.size(), time_format.c_str(), ::gmtime_r(&seconds, &parts)));
    const auto milliseconds = static_cast<int>((unix_seconds(entry.time) - static_cast<double>(seconds)) * 1000);
    if (const std::size_t at = written.find('#'); at != std::string::npos)
      written.replace(at, 1, fmt::format("{:03}", milliseconds));
    return written;
  }

  Json object(const Entry& entry) const {
    Json flat{{"/id", "a1"}};
    for (auto [name, value] : {std::pair{time_name, time(entry)}, {pod_name, entry.pod}, {text_name, entry.text}}) {
      std::ranges::replace(name, '.', '/');
      flat["/" + name] = value;
    }
    return flat.unflatten();
  }
};

std::vector<Entry> entries_of(const Files& files) {
  std::vector<Entry> entries;
  for (const auto& [name, content] : files) {
    WallTime time = from_unix_seconds(1798178400);
    for (std::size_t at = 0, end = 0; at < content.size(); at = end + 1) {
      end = std::min(content.find('\n', at), content.size());
      const std::string line = content.substr(at, end - at);
      const std::size_t stamp = diagnosis::stamp_size(line);
      time = std::max<WallTime>(time + 2ms, diagnosis::parse_stamp(line.substr(0, stamp)).value_or(time));
      entries.push_back(
          {time, name.substr(0, name.find('.')), line.substr(std::min(stamp > 0 ? stamp + 1 : 0, line.size()))});
    }
  }
  std::ranges::stable_sort(entries, {}, &Entry::time);
  return entries;
}

std::string as_table(const std::vector<Entry>& entries, const Style& style, char separator) {
  std::string text =
      fmt::format("{1}{0}{2}{0}level{0}{3}\r\n", separator, style.text_name, style.time_name, style.pod_name);
  for (const Entry& entry : entries) {
    std::string cell;
    for (const char c : entry.text) cell.append(c == '"' ? 2 : 1, c);
    text += fmt::format("\"{1}\"{0}\"{2}\"{0}INFO{0}{3}\r\n", separator, cell, style.time(entry), entry.pod);
  }
  return text;
}

constexpr int kSyntaxes = 10;

std::string in_syntax(int syntax, const std::vector<Entry>& entries, const Style& style) {
  if (syntax < 2) return as_table(entries, style, syntax == 0 ? ',' : ';');
  Json objects = Json::array();
  if (syntax == 9) {
    const auto field = [](const std::string& name, const std::string& value) {
      return Json{{"field", name}, {"value", value}};
    };
    for (const Entry& entry : entries) {
      objects.push_back(Json::array({field(style.time_name, style.time(entry)), field(style.pod_name, entry.pod),
                                     field(style.text_name, entry.text), field("@ptr", "CmAK")}));
    }
    return dump_json({{"results", objects}, {"status", "Complete"}}, 4) + "\n";
  }
  for (const Entry& entry : entries) objects.push_back(style.object(entry));
  if (syntax == 2) return dump_json(objects, 2) + "\n";
  if (syntax == 3) return dump_json({{"took", 3}, {"hits", {{"hits", objects}}}}) + "\n";
  std::string text;
  if (syntax == 4) {
    std::map<std::string, Json> streams;
    for (const Entry& entry : entries) {
      streams[entry.pod]["stream"]["pod"] = entry.pod;
      streams[entry.pod]["values"].push_back(Json::array({style.time(entry), entry.text}));
    }
    for (const auto& [pod, stream] : streams) text += (text.empty() ? "" : ",") + dump_json(stream);
    return R"({"data": {"result": [)" + text + "]}}\n";
  }
  for (const Json& object : objects) {
    if (syntax < 7) text += dump_json(object, syntax == 5 ? -1 : 1) + "\n";
    if (syntax < 7) continue;
    std::string indent = syntax == 7 ? "---\n" : "- ";
    for (const auto& [key, value] : object.items())
      text += std::exchange(indent, syntax == 7 ? "" : "  ") + dump_json(key) + ": " + dump_json(value) + "\n";
  }
  return text;
}

TEST(Exports, OfAnyStoreGiveTheVerdictOfTheCleanLog) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the cases must repeat
  const auto one_of = [&](std::initializer_list<const char*> choices) {
    return *(choices.begin() + random() % choices.size());
  };
  for (const std::string& name : recording_names()) {
    Files files = recording(name);
    std::erase_if(files, [](const auto& file) { return !file.first.ends_with(".log"); });
    const Verdict clean = diagnose(files);
    for (int syntax = 0; syntax < kSyntaxes; ++syntax) {
      std::vector<Entry> entries = entries_of(files);
      if (entries.size() < 8) continue;
      const Style style{one_of({"@timestamp", "_time", "TimeGenerated [UTC]", "Date", "meta.time"}),
                        one_of({"kubernetes.pod.name", "PodName", "resource.labels.pod_name", "pod"}),
                        one_of({"_raw", "LogMessage", "textPayload", "data.message", "Ausgabe"}),
                        one_of({"%Y-%m-%dT%H:%M:%S.#+0000", "%m/%d/%Y, %I:%M:%S.# %p", "%d/%m/%Y %H:%M:%S.#",
                                "%b %d, %Y @ %H:%M:%S.#", "%d.%m.%Y %H:%M:%S,#", "%Y-%m-%d %H:%M:%S.#"})};
      const bool is_reversed = random() % 2 == 0;
      if (is_reversed) std::ranges::reverse(entries);
      const std::string title = one_of({"", "", "Logs of job trainer\n\n", "```\n", "# exported today\n"});
      std::string text = title + in_syntax(syntax, entries, style) + (title == "```\n" ? title : "");
      if (random() % 8 == 0) std::ranges::replace(text, '\n', '\r');
      const Verdict verdict = diagnose({{"export", text}});
      const std::string which = fmt::format("{}, reversed {}:\n{}", name, is_reversed, text.substr(0, 300));
      EXPECT_EQ(gist(verdict), gist(clean)) << which;
      EXPECT_EQ(verdict.waiting_code, clean.waiting_code) << which;
    }
  }
}

class BlocksInMemory final : public diagnosis::BlockStore {
 public:
  explicit BlocksInMemory(std::vector<std::string>& blocks) : blocks_(blocks) {}
  Result<> add(std::string_view block) override {
    blocks_.emplace_back(block);
    return {};
  }
  Result<std::string> read(std::size_t index) const override { return blocks_.at(index); }

 private:
  std::vector<std::string>& blocks_;
};

TEST(Exports, LargerThanTheMemoryTheyMayUseAreReadInEitherOrder) {
  std::vector<Entry> entries;
  const WallTime start = from_unix_seconds(1798178400);
  entries.reserve(30001);
  for (int step = 0; step < 30000; ++step)
    entries.push_back({start + Seconds(step), "w-0", fmt::format("step {} {}", step, std::string(300, '.'))});
  entries.push_back({start + 30000s, "w-0", "[rank1]: CUDA out of memory."});
  for (const std::int64_t line : {30002, 2}) {
    std::vector<std::string> blocks;
    const auto open_store = [&]() -> Result<std::unique_ptr<diagnosis::BlockStore>> {
      return std::unique_ptr<diagnosis::BlockStore>(std::make_unique<BlocksInMemory>(blocks));
    };
    diagnosis::Digester digester(catalogue(), "export", {.whole_files = true, .open_block_store = open_store});
    const std::size_t stream = digester.open("export");
    digester.feed(stream, as_table(entries, {"time", "pod", "line", "%F %T"}, ','));
    digester.close(stream);
    const Verdict verdict = diagnosis::judge(catalogue(), digester.digests());
    EXPECT_GE(blocks.size(), 2U);
    EXPECT_EQ(verdict.last_step, 29999);
    ASSERT_EQ(verdict.reason, "GpuOutOfMemory");
    EXPECT_EQ(verdict.evidence.at(0).line, line);
    std::ranges::reverse(entries);
  }
}

TEST(Exports, WhoseTimesAreAllOneMinuteAreOrderedByTheirTracebacks) {
  const Verdict verdict = diagnose_log(
      "time,message\n1/2/26 6:07,KeyError: 'x'\n1/2/26 6:07,\"  File \"\"a.py\"\", line 7, in f\"\n"
      "1/2/26 6:07,Traceback (most recent call last):\n1/2/26 6:07,step 3\n1/2/26 6:07,step 2\n1/2/26 6:07,step 1\n");
  EXPECT_THAT(verdict.summary, HasSubstr("a.py:7"));
  EXPECT_THAT(verdict.notes, ElementsAre(HasSubstr("month before the day")));
}

TEST(Exports, InNoOrderAreRefused) {
  std::string text = "time,message\n";
  for (int i = 0; i < 59; ++i) text += fmt::format("2026-12-25 06:00:{:02},step {}\n", i * 29 % 59, i);
  EXPECT_THAT(diagnose_log(text).notes, ElementsAre(HasSubstr("not in the order of time")));
}

TEST(Exports, AreNotSeenInALogThatBeginsWithData) {
  for (const char* start :
       {"{\"lr\": 0.1}\n", "{\n \"layers\": [{\"size\": 1}]\n}\n", "[{\"role\": \"user\", \"content\": \"a b\"}]\n",
        "{\"cut\": \"of\n", "timestamp, name\n2026/12/25 06:00:00.1, NVIDIA H100\n", "time, message\n",
        "---\nmessage: a b\nlr: 1\n", "{\"time\": \"2026-12-25T06:00:00Z\", \"msg\": \"a b\"}\n"}) {
    const Verdict verdict = diagnose_log(start + steps(3) + traceback("[rank1]: ", "a.py", "KeyError: 'x'"));
    EXPECT_THAT(verdict.summary, HasSubstr("a.py:7")) << start;
    EXPECT_THAT(verdict.notes, IsEmpty()) << start;
  }
}

}  // namespace
}  // namespace whichrank::test
