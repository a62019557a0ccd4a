#include "lib/evidence/digester.h"

#include <algorithm>
#include <numeric>

#include "lib/base/text.h"
#include "lib/evidence/decode/decoder.h"
#include "lib/evidence/decode/fetch_errors.h"
#include "lib/evidence/decode/file_head.h"
#include "lib/evidence/decode/line_reader.h"
#include "lib/evidence/exports/export.h"
#include "lib/evidence/limits.h"
#include "lib/evidence/log/pod_log.h"
#include "lib/evidence/mask.h"
#include "lib/evidence/reports/report.h"
#include "lib/model/rank_variables.h"
#include "lib/rules/field_names.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kMostNotes = 16;
constexpr std::size_t kMostReports = 256;

// Whose lines these are, in a file that several pods or tasks wrote to. All empty for the Digester's own pod.
struct Label {
  std::string pod;
  std::string host;
  std::string task;

  auto operator<=>(const Label&) const = default;
  bool is(const Record& record) const { return pod == record.pod && host == record.host && task == record.task; }
};

struct Stream {
  enum class Stage { head, log, report, exported, refused };

  std::string name;
  Stage stage;
  LineReader reader;
  Inflater inflater;
  Transcoder transcoder;
  std::string held;
  std::unique_ptr<Export> exported;
  bool has_text = false;    // of a whole file: a line that a job may have printed
  bool is_data = false;     // records that hold no log
  std::string fetch_error;  // the first, before any text
  ToolOutput::Kind tool_output = ToolOutput::Kind::none;
  std::string tool_error;
};

struct Hints {
  std::optional<int> index;
  std::optional<int> world_size;
  std::optional<int> ranks_in_pod;
};

}  // namespace

struct Digester::State {
  State(const Catalogue& catalogue, std::string pod_name, DigesterOptions chosen)
      : pod(std::move(pod_name)),
        options(std::move(chosen)),
        workspace(catalogue, {.most = options.whole_files ? kMaxFileRecords : kMaxLivePodRecords,
                              .is_live = !options.whole_files}) {
    workspace.forget_when_passed = options.forget_when_passed;
    current = logs.try_emplace({}, workspace).first;
  }

  void note(const Stream& stream, const std::string& problem) {
    if (notes.size() < kMostNotes) notes.push_back(shorten(stream.name, 200) + ": " + problem + ".");
  }

  // For what may have been evidence.
  void note_unread(const Stream& stream, const std::string& problem) {
    note(stream, problem);
    if (unread.size() < kMostNotes) unread.push_back(shorten(stream.name, 200) + ": " + problem);
  }

  // For a file that is no log.
  void note_skipped(const Stream& stream, const std::string& problem) {
    note(stream, problem);
    if (skipped.size() < kMostNotes) skipped.push_back(shorten(stream.name, 200) + ": " + problem);
  }

  // Whether a line at the start of a whole file is the first of the job's own.
  static bool begins_text(Stream& stream, std::string_view line) {
    if (trim(line).empty() || is_fetch_notice(line)) return false;
    if (!is_fetch_error(line)) return true;
    if (stream.fetch_error.empty()) stream.fetch_error = quote(line, kMaxField);
    return false;
  }

  void take_line(Stream& stream, const Record& record, std::int64_t number) {
    if (!stream.has_text && options.whole_files) {
      stream.has_text = begins_text(stream, record.text);
      if (!stream.has_text) return;
    }
    if (options.whole_files && !current->first.is(record)) {
      flush(stream);
      Label label{printable(record.pod), std::string(record.host), std::string(record.task)};
      if (logs.size() > kMaxPodsInFile && !logs.contains(label)) {
        label = {};
        incomplete = true;
      }
      current = logs.try_emplace(std::move(label), workspace).first;
      workspace.budget.most = std::min(kMaxFileRecords + kRecordsPerLabel * (logs.size() - 1), kMaxSharedFileRecords);
    }
    batch.add(record, number);
    if (batch.full()) flush(stream);
  }

  void flush(const Stream& stream) {
    if (!batch.lines().empty()) current->second.take(batch, stream.name);
    batch.clear();
  }

  void take_text(Stream& stream, std::string_view text) {
    if (stream.stage == Stream::Stage::head) {
      const std::size_t wanted = std::min(text.size(), kHeadSize - stream.held.size());
      stream.held += text.substr(0, wanted);
      text.remove_prefix(wanted);
      if (stream.held.size() < kHeadSize) return;
      recognise(stream, false);
    }
    const bool is_held = stream.stage == Stream::Stage::report;
    if (stream.stage == Stream::Stage::log) {
      stream.reader.feed(text);
    } else if (stream.stage == Stream::Stage::exported) {
      stream.exported->feed(text);
    } else if (is_held && stream.held.size() + text.size() <= kMaxReport) {
      stream.held += text;
    } else if (is_held) {
      note_unread(stream, "it is larger than " + std::to_string(kMaxReport >> 20) + " MiB, so it was not read");
      stream.stage = Stream::Stage::refused;
      stream.held = std::string();
    }
  }

  void recognise(Stream& stream, bool whole) {
    const ReportKind kind = report_kind(stream.held);
    // These two may stand among the lines of a log.
    if (kind == ReportKind::ras_text || kind == ReportKind::preflight) {
      if (add_report(stream.name, stream.held) && kind == ReportKind::preflight && whole) {
        stream.stage = Stream::Stage::refused;
        return;
      }
    } else if (kind != ReportKind::none) {
      stream.stage = Stream::Stage::report;
      return;
    }
    if (const bool binary = is_binary(stream.held); binary || is_markup(stream.held)) {
      note_skipped(stream, binary ? "it holds binary data, such as a core file, and was skipped"
                                  : "it is HTML or XML, which is not understood, and was skipped");
      stream.stage = Stream::Stage::refused;
      return;
    }
    if (is_recording_head(stream.held)) {
      note_unread(stream,
                  "it is a recording, which is replayed only if it is named alone, as it was written or gzipped");
      stream.stage = Stream::Stage::refused;
      return;
    }
    const ToolOutput output = whole ? recognise_tool_output(stream.held) : ToolOutput{};
    if (output.kind == ToolOutput::Kind::tools_error) {
      stream.fetch_error = quote(output.line, kMaxField);
      stream.stage = Stream::Stage::refused;
      return;
    }
    stream.tool_output = output.kind;
    stream.tool_error = quote(output.line, kMaxField);
    Recognition found = recognise_export(stream.held, whole);
    stream.is_data = found.is_data;
    if (found.parser) {
      stream.stage = Stream::Stage::exported;
      stream.exported = std::make_unique<Export>(std::move(found), options.open_block_store);
      stream.exported->feed(std::exchange(stream.held, {}));
      return;
    }
    if (has_holes(stream.held)) {
      note(stream, "it holds binary data");
      incomplete = true;
    }
    stream.stage = Stream::Stage::log;
    stream.reader.learn(stream.held);
    stream.reader.feed(std::exchange(stream.held, {}));
  }

  void read_exported(Stream& stream) {
    const RowStore& rows = stream.exported->rows();
    if (const Result<> read = stream.exported->finish(stream.reader); !read) {
      note_unread(stream, read.error().message);
      incomplete = true;
    } else if (!stream.exported->has_lines()) {
      stream.is_data = true;
    } else if (rows.guessed_month_first()) {
      note(stream, "its dates were read with the month before the day");
    }
    has_reversed_lines = has_reversed_lines || rows.is_newest_first();
  }

  // Whether a rule knows one of the stream's lines.
  bool is_explained(const Stream& stream) const {
    return std::ranges::any_of(logs, [&](const auto& labelled) {
      return std::ranges::any_of(labelled.second.digest().observations,
                                 [&](const Observation& seen) { return seen.source == stream.name; });
    });
  }

  // Says why a whole file gave no line of a log, if it gave none.
  void account_for(Stream& stream) {
    if (stream.tool_output != ToolOutput::Kind::none && stream.has_text && !stream.is_data && !is_explained(stream)) {
      stream.has_text = false;
      if (stream.tool_output == ToolOutput::Kind::listing)
        return note_skipped(stream, "it is a listing, such as of pods, and holds no line of a log");
      incomplete = true;
      return note_unread(stream, "it holds only an error that is not understood, perhaps from fetching a log" +
                                     (options.quote ? ": " + stream.tool_error : ""));
    }
    has_text = has_text || (stream.has_text && !stream.is_data);
    if (stream.is_data) {
      note_skipped(stream,
                   "no line of a log was found in it: it is data, an empty export or a form that is not understood");
    } else if (!stream.fetch_error.empty()) {
      const std::string problem = std::string(stream.has_text ? "it begins with" : "it holds only") +
                                  " an error from fetching a log" + (options.quote ? ": " + stream.fetch_error : "");
      stream.has_text ? note(stream, problem) : note_unread(stream, problem);
      incomplete = incomplete || !stream.has_text;
    }
  }

  void read_held_report(const Stream& stream) {
    const Result<> added = add_report(stream.name, stream.held);
    if (added) return;
    // A dump's name ends in its rank. Any other pickle is the job's own data.
    if (is_digit(stream.name.empty() ? ' ' : stream.name.back())) return note_unread(stream, added.error().message);
    note_skipped(stream, added.error().message);
  }

  // Tells the judge that the output is over, and how late in a shared file this host or task was still at work.
  void add_end(const Label& label, const PodLog& log, Digest& digest) const {
    const std::vector<Rule>& rules = workspace.catalogue.rules();
    const bool shares_file = label.pod.empty() && (!label.host.empty() || !label.task.empty());
    if (digest.observations.empty() && !shares_file) return;
    const auto rule = std::find_if(rules.rbegin(), rules.rend(), [](const Rule& r) { return r.fact == Fact::end; });
    if (rule == rules.rend()) return;
    Observation& end = digest.observations.emplace_back(
        Observation{.rule = rule->id, .source = digest.source, .order = static_cast<std::int64_t>(digest.lines)});
    if (!shares_file) return;
    end.line = has_reversed_lines ? 0 : log.steady_line();
    end.fields[field::kLabel] = digest.pod == label.host ? "host" : "task";
  }

  Result<> add_report(const std::string& name, std::string_view whole) {
    if (reports.size() >= kMostReports && !reports.contains(name)) return Error{"one pod cannot have so many reports"};
    auto report = read_report(name, whole);
    if (!report) return report.error();
    reports[name] = std::move(*report);
    return {};
  }

  // Adds what belongs to the Digester as a whole.
  void complete(Digest& digest) const {
    for (const auto& [name, report] : reports) whichrank::add_report(digest, report);
    digest.notes.insert(digest.notes.end(), notes.begin(), notes.end());
    digest.world_size = std::max(digest.world_size, hints.world_size);
    if (hints.index) digest.index = hints.index;
    if (hints.index && hints.ranks_in_pod && *hints.ranks_in_pod <= 64) {
      std::vector<int> ranks(*hints.ranks_in_pod);
      std::iota(ranks.begin(), ranks.end(), *hints.index * *hints.ranks_in_pod);
      // A rendezvous server may number the nodes in another order than their names.
      const RankSet expected(std::move(ranks));
      const std::vector<int> seen = digest.ranks.ranks();
      if (!seen.empty() && std::all_of(seen.begin(), seen.end(), [&](int rank) { return expected.contains(rank); })) {
        digest.ranks = expected;
      }
    }
  }

  Digest digest_of(const Label& label, const PodLog& log) const {
    constexpr std::uint64_t kFewLines = 3;
    Digest digest = log.digest();
    if (!log.preflight_line().empty()) digest.findings = read_preflight(log.preflight_line()).value_or({});
    const bool labelled = !label.pod.empty() || !label.host.empty() || !label.task.empty();
    const bool several = logs.size() > 2;
    digest.pod = !label.pod.empty() ? label.pod : !label.host.empty() && several ? label.host : pod;
    if (several && !label.task.empty()) digest.index = std::min(Cursor(label.task).number().value_or(0), kMaxRank);
    digest.excerpt =
        incomplete || (labelled ? several && label.pod.empty() && digest.lines < kFewLines : logs.size() > 1);
    digest.is_pod = !options.whole_files || !label.pod.empty() || (labelled && several);
    if (options.whole_files) add_end(label, log, digest);
    if (!options.quote) remove_quotes(digest);
    return digest;
  }

  std::string pod;
  DigesterOptions options;
  Workspace workspace;
  std::map<Label, PodLog> logs;
  std::map<Label, PodLog>::iterator current;
  Batch batch;
  std::map<std::size_t, std::unique_ptr<Stream>> streams;
  std::size_t next_stream = 0;
  std::uint64_t closed_lines = 0;
  std::map<std::string, Digest> reports;
  Hints hints;
  std::vector<std::string> notes;
  std::vector<std::string> unread;
  std::vector<std::string> skipped;
  bool has_text = false;
  bool has_reversed_lines = false;
  bool incomplete = false;
};

Digester::Digester(const Catalogue& catalogue, std::string pod, DigesterOptions options)
    : state_(std::make_unique<State>(catalogue, std::move(pod), std::move(options))) {}
Digester::Digester(Digester&&) noexcept = default;
Digester& Digester::operator=(Digester&&) noexcept = default;
Digester::~Digester() = default;

std::size_t Digester::open(std::string source_name) {
  const std::size_t id = state_->next_stream++;
  std::unique_ptr<Stream>& stream = state_->streams[id];
  LineReader reader([state = state_.get(), &stream](const Record& record, std::int64_t number) {
    state->take_line(*stream, record, number);
  });
  const auto stage = state_->options.whole_files ? Stream::Stage::head : Stream::Stage::log;
  source_name = printable(source_name);
  stream = std::make_unique<Stream>(Stream{std::move(source_name), stage, std::move(reader)});
  return id;
}

void Digester::feed(std::size_t stream, std::string_view bytes) {
  constexpr std::size_t kSlice = 256 << 10;
  const auto found = state_->streams.find(stream);
  if (found == state_->streams.end()) return;
  Stream& open = *found->second;
  const TextSink take = [&](std::string_view text) { state_->take_text(open, text); };
  const TextSink transcode = [&](std::string_view expanded) { open.transcoder.feed(expanded, take); };
  for (std::size_t at = 0; at < bytes.size(); at += kSlice) open.inflater.feed(bytes.substr(at, kSlice), transcode);
  state_->flush(open);
}

void Digester::close(std::size_t stream) {
  const auto found = state_->streams.find(stream);
  if (found == state_->streams.end()) return;
  Stream& open = *found->second;
  const TextSink take = [&](std::string_view text) { state_->take_text(open, text); };
  open.inflater.finish([&](std::string_view expanded) { open.transcoder.feed(expanded, take); });
  open.transcoder.finish(take);
  if (open.stage == Stream::Stage::head) state_->recognise(open, true);
  if (open.stage == Stream::Stage::report) state_->read_held_report(open);
  if (open.stage == Stream::Stage::exported) state_->read_exported(open);
  open.reader.finish();
  state_->flush(open);
  if (!open.inflater.problem().empty()) {
    state_->note_unread(open, open.inflater.problem());
    state_->incomplete = true;
  }
  if (open.reader.cut_a_line()) {
    state_->note(open, "lines longer than " + std::to_string(kMaxLine >> 10) + " KiB were read in pieces");
  }
  if (state_->options.whole_files) state_->account_for(open);
  state_->closed_lines += open.reader.lines();
  state_->streams.erase(found);
}

bool Digester::wants_more(std::size_t stream) const {
  const auto found = state_->streams.find(stream);
  return found != state_->streams.end() && found->second->stage != Stream::Stage::refused &&
         found->second->inflater.problem().empty();
}

Result<> Digester::add_report(std::string source_name, std::string_view whole) {
  source_name = printable(source_name);
  if (const auto added = state_->add_report(source_name, whole); !added) {
    return Error{source_name + ": " + added.error().message};
  }
  return {};
}

void Digester::set_environment(const std::map<std::string, std::string>& environment) {
  const auto number = [&](std::span<const char* const> names) -> std::optional<int> {
    for (const char* name : names) {
      const auto found = environment.find(name);
      const auto value = found == environment.end() ? std::nullopt : parse_int(found->second);
      if (value && *value >= 0 && *value <= kMaxRank) return static_cast<int>(*value);
    }
    return std::nullopt;
  };
  Hints& hints = state_->hints;
  hints.index = number(kPodIndexVariables);
  hints.ranks_in_pod = number(kRanksInPodVariables);
  const std::int64_t nodes = number(kPodCountVariables).value_or(0);
  const auto ranks = static_cast<int>(std::min<std::int64_t>(nodes * hints.ranks_in_pod.value_or(1), kMaxRank));
  hints.world_size = std::max(number(kWorldSizeVariables), ranks > 0 ? std::optional(ranks) : std::nullopt);
}

void Digester::on_container_restart() { state_->logs.begin()->second.on_container_restart(); }

void Digester::set_time(WallTime now) { state_->workspace.read_at = now; }

void Digester::forget_before(WallTime epoch) {
  for (auto& [label, log] : state_->logs) log.forget_before(epoch);
  state_->notes.clear();
}

const std::vector<std::string>& Digester::unread() const { return state_->unread; }

const std::vector<std::string>& Digester::skipped() const { return state_->skipped; }

bool Digester::has_evidence() const { return state_->has_text || !state_->reports.empty(); }

std::uint64_t Digester::lines() const {
  std::uint64_t lines = state_->closed_lines;
  for (const auto& [id, stream] : state_->streams) lines += stream->reader.lines();
  return lines;
}

Advances Digester::advances() const { return state_->logs.begin()->second.advances(); }

Digest Digester::digest() const {
  Digest digest = state_->digest_of({}, state_->logs.begin()->second);
  state_->complete(digest);
  return digest;
}

std::vector<Digest> Digester::digests() const {
  std::vector<Digest> digests;
  for (const auto& [label, log] : state_->logs) digests.push_back(state_->digest_of(label, log));
  if (digests.size() > 1 && digests.front().observations.empty() && digests.front().findings.empty()) {
    digests.erase(digests.begin());
  }
  state_->complete(digests.front());
  return digests;
}

}  // namespace whichrank::diagnosis
