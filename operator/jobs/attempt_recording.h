#pragma once

#include "lib/recording/recorder.h"
#include "operator/publish/diagnosis_store.h"

namespace whichrank::op {

// The memory that all attempts' recordings may take, by their limits.
struct RecordingBudget {
  static constexpr std::size_t kBeforeTrouble = 16 << 20;  // past this, a recording starts only with its job's trouble
  static constexpr std::size_t kInAll = 48 << 20;

  std::size_t taken = 0;
};

// Records what one attempt's judge is given, and stores that beside its Diagnosis for `whichrank bundle`.
// Only the loop's thread uses it.
class AttemptRecording {
 public:
  explicit AttemptRecording(RecordingBudget& budget) : budget_(budget) {}
  AttemptRecording(const AttemptRecording&) = delete;
  AttemptRecording& operator=(const AttemptRecording&) = delete;
  ~AttemptRecording() { stop(); }

  // Before each JobJudge::update, with the status before it.
  void prepare(const std::string& job, const judge::JudgePolicy& policy, const judge::JobStatus& status,
               bool is_new_judge, std::size_t pods, const Now& now);
  // After it. This is the slow part, and needs no lock.
  void add(const judge::JobEvidence& evidence, const Now& now, const judge::JobStatus& status);
  // Each new `revision` of the Diagnosis is followed by the recording that led to it.
  void reconcile(const DiagnosisHeader& header, int revision, const DiagnosisStore& diagnoses, const Now& now,
                 Writes& writes);
  // Frees the recording. What is on its way to the cluster still goes there.
  void stop();

 private:
  RecordingBudget& budget_;
  std::size_t limit_ = 0;
  std::optional<recording::Recorder> recorder_;

  DiagnosisHeader header_;
  int revision_ = 0;
  int packed_revision_ = 0;
  std::optional<SteadyTime> packed_at_;
  std::string packed_;  // until it has been stored
  WriteSlot slot_;
};

}  // namespace whichrank::op
