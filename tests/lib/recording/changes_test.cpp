#include "lib/recording/changes.h"

#include <gmock/gmock.h>

#include <random>

#include "lib/model/record_json.h"
#include "lib/recording/fields.h"

namespace whichrank::recording {
namespace {

using judge::JobEvidence;
using judge::PodEvidence;
using record::Is;

struct AnyValue {
  template <typename T>
  operator T() const;
};

template <typename T, typename... Values>
constexpr std::size_t count_members() {
  if constexpr (requires { T{Values()..., AnyValue()}; }) {
    return count_members<T, Values..., AnyValue>();
  } else {
    return sizeof...(Values);
  }
}

template <typename T>
std::size_t count_unlisted() {
  std::size_t listed = 0;
  for_each_field<T>([&](const char*, auto) { ++listed; });
  return count_members<T>() - listed;
}

template <typename... Types>
void expect_all_listed() {
  const auto check = []<typename T>(Type<T>) { EXPECT_EQ(count_unlisted<T>(), 0) << typeid(T).name(); };
  (check(Type<Types>()), ...);
}

// A field that the judge is given and a recording lacks would make a replay differ. Add it to fields.h.
TEST(RecordedFields, AreAllThatTheJudgeIsGiven) {
  expect_all_listed<judge::JudgePolicy, judge::Standing, judge::JobMemory, judge::Siblings, jobs::Refusal,
                    judge::LinkEvidence, fabric::Measurement, PodEvidence, judge::PodReport, ProgressReport,
                    judge::NodeEvidence, jobs::Pending, jobs::JobRef, jobs::Workload, Peer, PodState>();
  EXPECT_EQ(count_unlisted<JobEvidence>(), 1) << "its pods";
  EXPECT_EQ(count_unlisted<jobs::Pod>(), 11) << "what whichrank has written on it";
}

// Changes a random few of a value's fields, at any depth.
class Changer {
 public:
  explicit Changer(unsigned seed) : chance_(seed) {}

  bool one_in(unsigned count) { return chance_() % count == 0; }

  template <typename T>
  void change(T& value) {
    if constexpr (record::Optional<T>) {
      one_in(4) ? value.reset() : change(value ? *value : value.emplace());
    } else if constexpr (requires { value.use_count(); }) {
      auto fresh = std::make_shared<std::remove_const_t<typename T::element_type>>();
      change(*fresh);
      value = std::move(fresh);
    } else if constexpr (Is<T, WallTime> || Is<T, SteadyTime> || Is<T, Seconds> || Is<T, double>) {
      value =
          T{} + std::conditional_t<Is<T, double>, double, Seconds>(std::uniform_real_distribution(0., 2e9)(chance_));
    } else if constexpr (std::is_enum_v<T>) {
      for_each_word<T>([&](const char*, T word) { value = one_in(3) ? word : value; });
    } else if constexpr (std::is_integral_v<T>) {
      value = static_cast<T>(chance_() % 2 * chance_() % 1000);
    } else if constexpr (Is<T, std::string>) {
      value = one_in(3) ? "" : "\"é\n" + std::string(chance_() % 600, 'x');
    } else if constexpr (record::List<T>) {
      value.resize(chance_() % 3);
      for (auto& item : value) change(item);
    } else if constexpr (record::Map<T>) {
      one_in(2) ? value.clear() : change(value[std::to_string(chance_() % 3)]);
    } else if constexpr (Is<T, stall::ReportedActivity>) {
      SteadyTime received_at;
      change(received_at);
      value.set({.at = from_unix_seconds(1e9), .sent_at = from_unix_seconds(1e9 + 0.25), .ranks = {{.pid = 7}}},
                received_at);
    } else if constexpr (Is<T, Digest>) {
      value.lines = chance_() % 1000;
    } else if constexpr (Is<T, Finding>) {
      value.id = std::to_string(chance_());
    } else if constexpr (Is<T, PreflightReport>) {
      value.blocked = one_in(2);
    } else {
      for_each_field<T>([&](const char*, auto field) {
        if (one_in(3)) change(value.*field);
      });
    }
  }

  void change_job(JobEvidence& job) {
    change(job);
    if (one_in(3)) job.pods.emplace_back();
    if (one_in(6) && !job.pods.empty()) job.pods.erase(job.pods.begin());
    if (one_in(4)) std::ranges::shuffle(job.pods, chance_);
    for (PodEvidence& pod : job.pods) {
      const auto before = pod.pod;
      if (one_in(2)) change(pod);
      if (pod.report && !pod.report->digest) change(pod.report->digest);
      if (before && pod.pod == before) continue;
      jobs::Pod object = pod.pod ? *pod.pod : jobs::Pod();
      object.uid = before ? before->uid : std::to_string(chance_());
      pod.pod = std::make_shared<const jobs::Pod>(std::move(object));
    }
  }

 private:
  std::mt19937 chance_;
};

std::string changes(const JobEvidence& before, const JobEvidence& after) {
  return encode_changes(before, after, 1 << 20).value_or("too large");
}

TEST(RecordedChanges, GiveBackEveryValueExactlyAndChangeTheSamePointers) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    Changer changer(seed);
    JobEvidence live;
    JobEvidence replayed;
    for (int step = 0; step < 20; ++step) {
      const JobEvidence live_before = live;
      const JobEvidence replayed_before = replayed;
      changer.change_job(live);
      const std::string written = changes(live_before, live);
      ASSERT_TRUE(apply_changes(*parse_json(written), replayed)) << "seed " << seed;

      // Only `sent_at` may differ, which has done its work once the activity is placed.
      const auto without_sent = [](const std::string& text) {
        Json json = parse_json(text)->flatten();
        for (const auto& [path, value] : json.items()) value = path.ends_with("/sent") ? Json() : value;
        return json;
      };
      ASSERT_EQ(without_sent(changes({}, replayed)), without_sent(changes({}, live))) << "seed " << seed;
      ASSERT_EQ(without_sent(changes(replayed_before, replayed)), without_sent(written)) << "seed " << seed;
      for (std::size_t i = 0; i < live.pods.size(); ++i) {
        ASSERT_EQ(replayed.pods[i].heard_at, live.pods[i].heard_at);
        ASSERT_EQ(replayed.pods[i].pod->state.message, live.pods[i].pod->state.message);
      }
    }
    EXPECT_EQ(changes(live, live), "{}");
  }
}

TEST(RecordedChanges, RefuseWhatWouldLeaveTheJudgeANullPointer) {
  for (const char* text : {R"({"order":[-1]})", R"({"pods":{"0":{"object":{}}}})", R"({"siblings":{"pods":[null]}})",
                           R"({"order":[-1],"pods":{"0":{"object":{},"report":{}}}})"}) {
    JobEvidence evidence;
    EXPECT_FALSE(apply_changes(*parse_json(text), evidence)) << text;
  }
  EXPECT_FALSE(memory_from_json(*parse_json(R"({"standing":{"digests":1}})")).standing);
}

TEST(RecordedChanges, CannotSteerATerminal) {
  JobEvidence evidence;
  ASSERT_TRUE(apply_changes(*parse_json(R"({"order":[-1],"pods":{"0":{"object":{"uid":"a\u001b[2Jb"}}}})"), evidence));
  EXPECT_EQ(evidence.pods.at(0).pod->uid, "ab");
}

}  // namespace
}  // namespace whichrank::recording
