#include "lib/evidence/log/origin.h"

#include <array>

#include "lib/model/rank_set.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

std::optional<int> as_rank(std::optional<int> number) { return number && *number <= kMaxRank ? number : std::nullopt; }

// Where "host:pid:tid " starts, if `before` ends in it.
std::size_t nccl_prefix_start(std::string_view before) {
  if (!before.ends_with(' ')) return std::string_view::npos;
  std::size_t at = before.size() - 1;
  for (int numbers = 0; numbers < 2; ++numbers) {
    const std::size_t end = at;
    while (at > 0 && is_digit(before[at - 1])) --at;
    if (at == end || at == 0 || before[at - 1] != ':') return std::string_view::npos;
    --at;
  }
  const std::size_t end = at;
  bool is_time = true;
  for (; at > 0 && is_host_character(before[at - 1]); --at) is_time = is_time && is_digit(before[at - 1]);
  return at == end || (is_time && end - at <= 2) ? std::string_view::npos : at;
}

bool is_log_level(Cursor cursor) {
  if (!cursor.skip("E") && !cursor.skip("W") && !cursor.skip("F") && !cursor.skip("I")) return false;
  cursor.take_while(is_digit);
  return cursor.peek() == ' ';
}

// "[PG ID 1 PG GUID 7(desc) Rank 3]", and the older "[PG 1 (desc) Rank 3]".
void parse_group(std::string_view inside, Origin& origin) {
  inside = inside.substr(0, inside.find(']'));
  const std::size_t rank = inside.rfind("Rank ");
  if (rank == std::string_view::npos) return;
  origin.group_rank = as_rank(Cursor(inside.substr(rank + 5)).number());
  if (contains(inside, "(default_pg)") || inside.starts_with("0 ")) {
    origin.group = "0";
  } else if (const std::size_t guid = inside.find("GUID "); guid != std::string_view::npos) {
    origin.group = Cursor(inside.substr(guid + 5)).take_while(is_host_character);
  }
}

// A prefix in square or round brackets: the text before its opening, and the text after that.
struct Bracket {
  std::string_view before;
  std::string_view after;
};

// Each of these returns true if the bracket is of its kind.

// "[rank8]:" from PyTorch, and "[rank: 8]" from Lightning.
bool parse_rank(const Bracket& bracket, Origin& origin) {
  Cursor cursor(bracket.after);
  if (!cursor.skip("rank")) return false;
  const bool lightning = cursor.skip(": ");
  const auto rank = as_rank(cursor.number_then(lightning ? "]" : "]:"));
  if (!rank) return true;
  origin.two_ranks = origin.rank && bracket.before.ends_with("]:");
  if (origin.two_ranks) origin.local_rank = origin.rank;
  origin.rank = rank;
  origin.uncaught = !lightning && cursor.peek() == ' ';
  return true;
}

// "[default3]:"
bool parse_torchrun(const Bracket& bracket, Origin& origin) {
  Cursor cursor(bracket.after);
  if (!cursor.skip("default")) return false;
  origin.local_rank = as_rank(cursor.number_then("]:"));
  return true;
}

// "[Rank 3]" and "[PG ... Rank 3]"
bool parse_process_group(const Bracket& bracket, Origin& origin) {
  Cursor cursor(bracket.after);
  if (cursor.skip("Rank ")) {
    origin.group_rank = as_rank(cursor.number_then("]"));
  } else if (cursor.skip("PG ")) {
    parse_group(cursor.rest(), origin);
  } else {
    return false;
  }
  return true;
}

// "[TRT-LLM] [RANK 3]"
bool parse_tensorrt(const Bracket& bracket, Origin& origin) {
  Cursor cursor(bracket.after);
  if (!cursor.skip("RANK ") || !bracket.before.ends_with("[TRT-LLM] ")) return false;
  origin.worker = as_rank(cursor.number_then("]"));
  origin.framework = "trtllm";
  return true;
}

// "DP1 TP2 EP2" or "Worker_PP0_TP2": a worker's place along each axis of parallelism that is in use.
struct Axes {
  explicit Axes(std::string_view name) {
    const auto read = [&](std::string_view axis) -> std::optional<int> {
      const std::size_t at = name.rfind(axis);
      if (at == std::string_view::npos || at == 0 || (name[at - 1] != ' ' && name[at - 1] != '_')) return std::nullopt;
      return as_rank(Cursor(name.substr(at + axis.size())).number());
    };
    data = read("DP");
    pipeline = read("PP");
    tensor = read("TP");
    expert = read("EP");
  }

  // Only where it does not depend on the axes' sizes, which the prefix does not give.
  std::optional<int> worker() const {
    if (pipeline > 0) return tensor || data ? std::nullopt : pipeline;
    if (data > 0 && tensor) return expert == tensor && tensor >= data ? tensor : std::nullopt;
    if (tensor) return tensor;
    return data ? data : pipeline;
  }

  std::optional<int> data;
  std::optional<int> pipeline;
  std::optional<int> tensor;
  std::optional<int> expert;
};

// "[E1225 06:05:37" and "[2026-12-25 06:05:37", which SGLang ends with " DP0 TP1]".
bool parse_time(const Bracket& bracket, Origin& origin) {
  const std::string_view after = bracket.after;
  const bool is_date = after.size() > 4 && after[4] == '-' && is_digit(after[0]);
  if (!is_date && !is_log_level(Cursor(after))) return false;
  origin.clock = after;
  const std::string_view inside = is_date ? after.substr(0, after.find(']')) : "";
  if (!contains(inside, "P")) return true;
  if (const Axes axes(inside); axes.tensor || axes.data) {
    origin.worker = axes.worker();
    origin.framework = "sglang";
  }
  return true;
}

// "host:pid:tid [0] NCCL INFO"
bool parse_nccl(const Bracket& bracket, Origin& origin) {
  Cursor cursor(bracket.after);
  if (!cursor.number_then("] ")) return false;
  origin.chatter = cursor.skip("NCCL INFO");
  if (const std::size_t start = nccl_prefix_start(bracket.before); start != std::string_view::npos) {
    origin.chatter = origin.chatter || cursor.skip("INFO ");
    Cursor prefix(bracket.before.substr(start));
    origin.host = prefix.take_while(is_host_character);
    prefix.skip(":");
    origin.pid = prefix.number();
  }
  return true;
}

// "[host:pid]" from Open MPI, and "[host:pid   :thread]" from UCX.
bool parse_host_and_pid(const Bracket& bracket, Origin& origin) {
  Cursor cursor(bracket.after);
  const std::string_view host = cursor.take_while(is_host_character);
  if (!cursor.skip(":") || host.size() < 2 || !is_letter(host[0])) return false;
  for (const std::string_view source_file : {".py", ".c", ".cc", ".cpp", ".h", ".cu"}) {
    if (host.ends_with(source_file)) return false;
  }
  const std::optional<int> pid = cursor.number();
  cursor.skip_spaces();
  if (!pid || (cursor.peek() != ']' && cursor.peek() != ':')) return false;
  origin.host = host;
  origin.pid = pid;
  return true;
}

constexpr std::array kSquareBrackets{parse_rank, parse_torchrun, parse_process_group, parse_tensorrt,
                                     parse_time, parse_nccl,     parse_host_and_pid};

// "Worker_TP1", "VllmWorker rank=1" and "EngineCore_DP1"
void parse_vllm_process(std::string_view name, Origin& origin) {
  if (name.starts_with("EngineCore")) {
    origin.later_replica = Cursor(name.substr(name.find_last_not_of("0123456789") + 1)).number() > 0;
  } else if (name.starts_with("VllmWorker") || name.starts_with("Worker_")) {
    Cursor cursor(name);
    origin.worker = cursor.skip("VllmWorker rank=") ? as_rank(cursor.number()) : Axes(name).worker();
    if (origin.later_replica && !contains(name, "DP")) origin.worker.reset();
  } else if (name != "APIServer") {
    return;
  }
  origin.framework = "vllm";
}

// Ray's and vLLM's "(NAME pid=7, ip=10.0.0.1) ". A child's prefix stands after its parent's.
void parse_round_brackets(std::string_view text, Origin& origin) {
  while (text.starts_with('(')) {
    const std::size_t end = text.find(')');
    const std::size_t pid = text.substr(0, end).find("pid=");
    if (end == std::string_view::npos || pid == std::string_view::npos) return;
    origin.pid = Cursor(text.substr(pid + 4)).number();
    if (pid > 1) parse_vllm_process(text.substr(1, pid - 2), origin);
    text.remove_prefix(std::min(end + 2, text.size()));
  }
}

}  // namespace

Origin parse_origin(std::string_view before) {
  constexpr std::size_t kLongestPrefix = 1024;
  before.remove_prefix(before.size() - std::min(before.size(), kLongestPrefix));
  // NCCL's buffered output is cut anywhere, and another message then goes on in the same line.
  if (const std::size_t info = before.rfind("NCCL INFO"); info != std::string_view::npos) {
    if (const std::size_t next = find_message_start(before.substr(info)); next != std::string_view::npos)
      before.remove_prefix(info + next);
  }
  Origin origin;
  if (is_log_level(Cursor(before))) origin.clock = before;
  parse_round_brackets(before, origin);
  for (std::size_t at = before.find('['); at != std::string_view::npos; at = before.find('[', at + 1)) {
    const Bracket bracket{.before = before.substr(0, at), .after = before.substr(at + 1)};
    for (const auto parse : kSquareBrackets) {
      if (parse(bracket, origin)) break;
    }
  }
  if (!origin.rank && origin.group == "0") origin.rank = origin.group_rank;
  if (const std::size_t ucx = before.find("UCX  "); ucx != std::string_view::npos) {
    const std::string_view level = before.substr(ucx + 5);
    origin.chatter = level.starts_with("D") || level.starts_with("INFO") || level.starts_with("TRACE");
  }
  if (origin.host.empty() && contains(before, "NCCL INFO")) origin.chatter = true;
  return origin;
}

std::size_t find_message_start(std::string_view text) {
  for (std::size_t at = text.find('['); at != std::string_view::npos; at = text.find('[', at + 1)) {
    Cursor cursor(text.substr(at + 1));
    if (is_log_level(cursor)) return at;
    if (cursor.skip("rank") || cursor.skip("default")) {
      if (cursor.number_then("]:")) return at;
    } else if (cursor.number_then("] ")) {
      if (const std::size_t start = nccl_prefix_start(text.substr(0, at)); start != std::string_view::npos)
        return start;
    }
  }
  return std::string_view::npos;
}

bool is_only_prefixes(std::string_view before) {
  int depth = 0;
  int letters = 0;
  for (const char c : before) {
    if (c == '[' || c == '(') ++depth;
    if (c == ']' || c == ')') depth = std::max(depth - 1, 0);
    if (depth == 0 && letters >= 2 && (c == ' ' || c == ':')) return false;
    letters = is_letter(c) ? letters + 1 : 0;
  }
  return depth == 0;
}

}  // namespace whichrank::diagnosis
