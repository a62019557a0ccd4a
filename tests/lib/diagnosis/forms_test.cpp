// Every recording, written again as each collector, launcher and terminal would write it.

#include <fmt/core.h>

#include <functional>

#include "lib/base/text.h"
#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

struct Line {
  std::string pod;
  int index = 0;
  std::string stamp;
  std::string text;
};

struct Form {
  std::string name;
  std::function<std::string(const Line&)> line;
  bool merged = false;  // all pods in one file
  std::function<std::string(const std::string&)> file;
};

std::string json(const std::string& text) { return dump_json(Json(text)); }

std::string in_pieces(const std::string& text, std::size_t size,
                      const std::function<std::string(const std::string&, bool last)>& write) {
  std::string out;
  for (std::size_t at = 0; at == 0 || at < text.size(); at += size)
    out += write(text.substr(at, size), at + size >= text.size());
  return out;
}

std::string utf16(const std::string& text, bool big, bool mark) {
  std::string out = !mark ? "" : big ? "\xFE\xFF" : "\xFF\xFE";
  for (const char c : text) out += big ? std::string{'\0', c} : std::string{c, '\0'};
  return out;
}

std::string plain(const Line& l) { return l.text + "\n"; }

std::string coloured(const Line& l) {
  std::string out;
  for (const char c : l.text) out += c == ':' ? "\x1b[0m:\x1b[1;31m" : std::string(1, c);
  return "\x1b[36m" + out + "\x1b[0m\n";
}

std::string folded(const Line& l, std::size_t width) {
  return in_pieces(l.text, width, [](const std::string& piece, bool) { return piece + "\n"; });
}

std::string word_wrapped(const Line& l) {
  std::string out;
  std::string_view rest = l.text;
  for (std::size_t end = 0; rest.size() > 110; rest.remove_prefix(end)) {
    end = rest.rfind(' ', 109) + 1;
    if (end == 0) end = 110;
    out.append(rest.substr(0, end)) += '\n';
  }
  return out.append(rest) + "\n";
}

std::string newest_first(const std::string& text) {
  std::string out;
  for (std::size_t end = text.size(); end > 1;) {
    const std::size_t begin = text.rfind('\n', end - 2) + 1;
    out += text.substr(begin, end - begin);
    end = begin;
  }
  return out;
}

std::string csv_row(const Line& line, char separator) {
  std::string cell;
  for (const char c : line.text) cell.append(c == '"' ? 2 : 1, c);
  return fmt::format("{1}{0}\"{2}\"{0}{3}\r\n", separator, line.pod, cell, line.stamp);
}

std::string json_element(const Line& line) {
  return fmt::format(R"({{"line":{},"timestamp":"{}","fields":{{"pod":"{}"}}}},)", json(line.text), line.stamp,
                     line.pod) +
         "\n";
}

std::vector<Form> forms() {
  using L = const Line&;
  using S = const std::string&;
  return {
      {"NoTimestamps", plain},
      {"KubectlPrefix", [](L l) { return fmt::format("[pod/{}/main] {}\n", l.pod, l.text); }, true},
      {"KubectlPrefixAndTimestamps", [](L l) { return fmt::format("[pod/{}/main] {} {}\n", l.pod, l.stamp, l.text); },
       true},
      {"Stern", [](L l) { return fmt::format("\x1b[32m{}\x1b[0m \x1b[33mmain\x1b[0m {}\n", l.pod + "-x7k2p", l.text); },
       true},
      {"SternAllNamespaces",
       [](L l) { return fmt::format("research {} main {} {}\n", l.pod + "-x7k2p", l.stamp, l.text); }, true},
      {"Cri",
       [](L l) {
         return in_pieces(l.text, 50, [&](S piece, bool last) {
           return fmt::format("{} stderr {} {}\n", l.stamp, last ? 'F' : 'P', piece);
         });
       }},
      {"Docker",
       [](L l) {
         return in_pieces(l.text, 90, [&](S piece, bool last) {
           return fmt::format(R"({{"log":{},"stream":"stdout","time":"{}"}})", json(last ? piece + "\n" : piece),
                              l.stamp) +
                  "\n";
         });
       }},
      {"Loki",
       [](L l) {
         return fmt::format(R"({{"labels":{{"pod":"{}"}},"line":{},"timestamp":"{}"}})", l.pod, json(l.text), l.stamp) +
                "\n";
       },
       true},
      {"CloudLogging",
       [](L l) {
         return fmt::format(R"({{"textPayload":{},"resource":{{"labels":{{"pod_name":"{}"}}}},"timestamp":"{}"}})",
                            json(l.text), l.pod, l.stamp) +
                "\n";
       },
       true},
      {"Torchrun", [](L l) { return (l.text.starts_with("[rank") ? "[default0]:" : "") + plain(l); }},
      {"Mpirun", [](L l) { return fmt::format("[1,{}]<stderr>:{}\n", l.index, l.text); }, true},
      {"Srun", [](L l) { return fmt::format("{:2}: {}\n", l.index, l.text); }, true},
      {"PdshDoubled", [](L l) { return fmt::format("{0}: {0}: {1}\n", l.pod + "-1", l.text); }, true},
      {"Ray",
       [](L l) {
         return fmt::format("\x1b[36m(RayTrainWorker pid={}, ip=10.0.0.{})\x1b[0m {}\n", 5000 + l.index, l.index,
                            l.text);
       }},
      {"Vllm",
       [](L l) {
         return fmt::format("(VllmWorker rank=0 pid=50{}) ERROR 12-25 06:00:00 [executor.py:9] {}\n", l.index, l.text);
       }},
      {"Stacked",
       [](L l) {
         return fmt::format("[pod/{}/main] {} {}: (Worker pid=50{}) {}\n", l.pod, l.stamp, l.index, l.index, l.text);
       },
       true},
      {"OwnTimestamp", [](L l) { return "2026-12-25 06:00:00 " + plain(l); }},
      {"Colour", coloured},
      {"ProgressBars",
       [](L l) {
         return "\r 30%|███   | 3/10 [00:03<00:07,  1.00it/s]\r 30%|███   | 3/10 [00:04<00:07,  1.00it/s]" + plain(l);
       }},
      {"RunTogether",
       [](L l) {
         return l.text.starts_with("[rank") && l.text.find("]:[") != std::string::npos ? l.text : "\n" + plain(l);
       }},
      {"WrappedAt80", [](L l) { return folded(l, 80); }},
      {"WrappedAt187", [](L l) { return folded(l, 187); }},
      {"WrappedAtWords", word_wrapped},
      {"Csv", [](L l) { return csv_row(l, ','); }, true, [](S text) { return "pod,textPayload,timestamp\r\n" + text; }},
      {"CsvWithSemicolonsAndBom", [](L l) { return csv_row(l, ';'); }, true,
       [](S text) { return "\xEF\xBB\xBFPod;Line;Time\r\n" + text; }},
      {"JsonArray", json_element, true, [](S text) { return "[\n" + text + "{}]"; }},
      {"Crlf", [](L l) { return l.text + "\r\n"; }},
      {"Bom", plain, false, [](S text) { return "\xEF\xBB\xBF" + text; }},
      {"Utf16", plain, false, [](S text) { return utf16(text, false, true); }},
      {"Utf16BigEndianUnmarked", plain, false, [](S text) { return utf16(text, true, false); }},
      {"GzipInTwoMembers", plain, false,
       [](S text) { return gzip(text.substr(0, 40)) + gzip(text.substr(std::min<std::size_t>(40, text.size()))); }},
      {"TitleAndFences", plain, false, [](S text) { return "Job 42 failed last night\n\n```\n" + text + "```"; }},
  };
}

Files rewrite(const Files& files, const Form& form) {
  Files out;
  for (const auto& [name, content] : files) {
    if (!name.ends_with(".log")) {
      out[name] = content;
      continue;
    }
    const std::string pod = name.substr(0, name.size() - 4);
    std::string& text = out[form.merged ? "all.log" : name];
    for (std::size_t at = 0, end = 0; at < content.size(); at = end + 1) {
      end = std::min(content.find('\n', at), content.size());
      const std::string raw = content.substr(at, end - at);
      const bool stamped = raw.starts_with("2026-12-25T");
      text += form.line({pod, static_cast<int>(parse_int(pod.substr(pod.size() - 1)).value_or(0)),
                         stamped ? raw.substr(0, 30) : "2026-12-25T06:00:00.000000000Z",
                         stamped ? raw.substr(std::min<std::size_t>(31, raw.size())) : raw});
    }
  }
  for (auto& [name, text] : out) {
    if (form.file && name.ends_with(".log")) text = form.file(text);
  }
  return out;
}

class Forms : public testing::TestWithParam<Form> {};

TEST_P(Forms, GiveTheVerdictOfTheCleanLog) {
  for (const std::string& name : recording_names()) {
    Files files = recording(name);
    for (const char* view : {"with dumps", "logs alone"}) {
      EXPECT_EQ(gist(diagnose(rewrite(files, GetParam()))), gist(diagnose(files))) << name << ", " << view;
      std::erase_if(files, [](const auto& file) { return !file.first.ends_with(".log"); });
    }
  }
}

INSTANTIATE_TEST_SUITE_P(All, Forms, testing::ValuesIn(forms()), [](const auto& form) { return form.param.name; });

void PrintTo(const Form& form, std::ostream* out) { *out << form.name; }

// A store sorts by time, so the stamps are made to differ.
TEST(Exports, GiveOneVerdictInEitherOrder) {
  const std::vector<Form> exports{
      {"Stamped", [](const Line& l) { return l.stamp + " " + l.text + "\n"; }, false,
       [](const std::string& t) { return t; }},
      {"Grafana", [](const Line& l) { return l.stamp + "\t" + l.text + "\n"; }, false,
       [](const std::string& t) { return "Common labels: {}\n\n" + t; }},
      {"Csv", [](const Line& l) { return csv_row(l, ','); }, true,
       [](const std::string& t) { return "pod,line,time\n" + t; }},
      {"Array", json_element, true, [](const std::string& t) { return "[" + t + "{}]"; }},
  };
  for (const std::string& name : recording_names()) {
    for (const Form& form : exports) {
      const auto in_order = [&](bool reversed) {
        int tick = 0;
        const auto line = [&](Line l) {
          l.stamp = fmt::format("2026-12-25T06:00:00.{:06}Z", tick += 10);
          return form.line(l);
        };
        const auto file = [&](const std::string& text) {
          return text.empty() ? text : form.file(reversed ? newest_first(text) : text);
        };
        return gist(diagnose(rewrite(recording(name), {form.name, line, form.merged, file})));
      };
      EXPECT_EQ(in_order(true), in_order(false)) << name << " as " << form.name;
    }
  }
}

TEST(Exports, KeepTheLineNumbersOfTheFile) {
  const Verdict verdict = diagnose_log(
      "2025-01-01T10:00:03Z CUDA out of memory.\n2025-01-01T10:00:02Z step 2\n2025-01-01T10:00:01Z step 1\n");
  EXPECT_EQ(verdict.reason, "GpuOutOfMemory");
  EXPECT_EQ(verdict.evidence.at(0).line, 1);
}

TEST(Wrapping, ShortLinesOfLikeLengthAreNotJoined) {
  const std::string log =
      "loading the tokenizer from the local cache\nbuilding the optimizer and its scheduler\n"
      "compiling the model for the first batch now\nvalidating the shards of the data set\nwarming up the allocator on "
      "each device\n";
  diagnosis::Digester digester(catalogue(), "w", {.whole_files = true});
  const std::size_t stream = digester.open("w.log");
  digester.feed(stream, log);
  digester.close(stream);
  EXPECT_EQ(digester.digest().lines, 5);
}

TEST(MergedOutput, NamesThePodOfItsPrefix) {
  const Verdict verdict = diagnose(rewrite(recording("jobs/freeze"), forms()[1]));
  EXPECT_THAT(verdict.culprits, ElementsAre(Culprit{1, "trainer-1"}));
}

TEST(MergedOutput, ASidecarHearsEveryTaskOfMpirun) {
  EXPECT_EQ(digest_of("launcher", "[1,0]<stdout>:a\n[1,1]<stdout>:b\n[1,2]<stdout>:c\n").ranks.text(), "0-2");
}

TEST(MergedOutput, SrunsLabelsAreLearntWhereverTheyBegin) {
  const Form srun{"Srun", [](const Line& l) { return fmt::format("{:2}: {}\n", l.index, l.text); }, true};
  std::size_t lines = 0;
  for (const std::string& name : recording_names()) {
    Files files = rewrite(recording(name), srun);
    std::erase_if(files, [](const auto& file) { return file.first != "all.log"; });
    if (std::ranges::count(files["all.log"], '\n') < 20) continue;
    const std::string clean = gist(diagnose(files));
    std::string preamble = "1: a list\n2: of two\n";
    for (lines = (lines * 7 + 200) % 9001; preamble.size() < 30 * lines;)
      preamble += "SLURM_VARIABLE=/some/long/path\n";
    files["all.log"].insert(0, preamble);
    EXPECT_EQ(gist(diagnose(files)), clean) << name << " after " << lines << " lines";
  }
}

TEST(MergedOutput, RepeatedNumberedListsAreNotSrun) {
  std::string log = steps(300);
  for (int i = 0; i < 40; ++i) log += "0: loading\n1: compiling\n2: warming up\n3: saving\n";
  EXPECT_THAT(diagnose_log(log + "3: torch.OutOfMemoryError: CUDA out of memory.\n").culprits, IsEmpty());
}

TEST(MergedOutput, ANumberedListIsNotSrun) {
  EXPECT_THAT(diagnose_log("1: loading\n2: compiling\n3: torch.OutOfMemoryError: CUDA out of memory.\n").culprits,
              IsEmpty());
}

TEST(Fragments, OfTwoStreamsDoNotMix) {
  const Digest digest =
      digest_of("w",
                "2025-01-01T10:00:00Z stderr P [rank4]: CUDA out \n2025-01-01T10:00:00Z stdout F hello\n"
                "2025-01-01T10:00:01Z stderr F of memory.\n");
  ASSERT_EQ(digest.observations.size(), 1);
  EXPECT_EQ(digest.observations[0].text, "[rank4]: CUDA out of memory.");
  EXPECT_EQ(digest.observations[0].line, 1);
  EXPECT_EQ(digest.observations[0].time, from_unix_seconds(1735725600));
}

}  // namespace
}  // namespace whichrank::test
