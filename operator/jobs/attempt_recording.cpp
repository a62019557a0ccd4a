#include "operator/jobs/attempt_recording.h"

#include "lib/recording/packed.h"

namespace whichrank::op {
namespace {

constexpr std::size_t kPodsOfShortRecording = 8;
constexpr std::size_t kShortRecording = 512 << 10;
constexpr std::size_t kLongRecording = 4 << 20;
constexpr std::size_t kLargestPackedRecording = 1 << 20;  // etcd takes objects of up to 1.5 MiB
constexpr Seconds kRecordingStoreInterval = 10s;

Write recording_write(const DiagnosisHeader& header, const std::string& diagnosis_uid, const std::string& packed) {
  const Json owner = {
      {"apiVersion", kDiagnosisApi}, {"kind", "Diagnosis"}, {"name", header.name}, {"uid", diagnosis_uid}};
  return {
      .verb = Write::Verb::apply,
      .key = "recording/" + header.kube_namespace + "/" + header.name,
      .path = kube::object_path(kDiagnosisApi, header.kube_namespace, "recordings", header.name),
      .body = {
          {"apiVersion", kDiagnosisApi},
          {"kind", "Recording"},
          {"metadata",
           {{"name", header.name}, {"namespace", header.kube_namespace}, {"ownerReferences", Json::array({owner})}}},
          {"spec", {{"data", packed}}}}};
}

}  // namespace

void AttemptRecording::stop() {
  budget_.taken -= std::exchange(limit_, 0);
  recorder_.reset();
}

void AttemptRecording::prepare(const std::string& job, const judge::JudgePolicy& policy, const judge::JobStatus& status,
                               bool is_new_judge, std::size_t pods, const Now& now) {
  const bool is_troubled = status.verdict() != nullptr || status.is_failing();
  const std::size_t limit = pods <= kPodsOfShortRecording ? kShortRecording : kLongRecording;
  // The job has grown, or has recovered while others may need the memory.
  if (!is_troubled && (limit > limit_ || budget_.taken > RecordingBudget::kInAll - kLongRecording)) stop();
  const std::size_t most = is_troubled ? RecordingBudget::kInAll : RecordingBudget::kBeforeTrouble;
  const bool starts = !recorder_ && budget_.taken + limit <= most;
  if (starts) {
    budget_.taken += limit_ = limit;
    recorder_.emplace(job, limit);
  }
  if (recorder_ && (starts || is_new_judge)) recorder_->begin(policy, status.memory, now);
}

void AttemptRecording::add(const judge::JobEvidence& evidence, const Now& now, const judge::JobStatus& status) {
  if (!recorder_) return;
  recorder_->add(evidence, now, status);
  if (packed_revision_ == revision_ || packed_at_ > now.steady - kRecordingStoreInterval) return;
  packed_revision_ = revision_;
  packed_at_ = now.steady;
  packed_ = recording::pack(recorder_->bytes());
  if (packed_.size() > kLargestPackedRecording) std::string().swap(packed_);
}

void AttemptRecording::reconcile(const DiagnosisHeader& header, int revision, const DiagnosisStore& diagnoses,
                                 const Now& now, Writes& writes) {
  if (std::exchange(revision_, revision) != revision) {
    header_ = header;
    std::string().swap(packed_);
    slot_.cancel();
  }
  if (packed_.empty()) return;
  // No watch shows a Recording, so the API server's answer has to do.
  if (slot_.is_accepted()) return std::string().swap(packed_);
  const std::string uid = diagnoses.uid_of(header_);
  if (!uid.empty() && slot_.is_due(revision_, false, now.steady))
    slot_.issue(recording_write(header_, uid, packed_), writes);
}

}  // namespace whichrank::op
