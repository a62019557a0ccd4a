#include "lib/evidence/log/origin.h"

#include "lib/model/rank_set.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

constexpr auto npos = std::string_view::npos;

std::optional<int> as_rank(std::optional<int> number) { return number && *number <= kMaxRank ? number : std::nullopt; }

// Where "host:pid:tid " starts, if `before` ends in it.
std::size_t nccl_prefix_start(std::string_view before) {
  if (!before.ends_with(' ')) return npos;
  std::size_t at = before.size() - 1;
  for (int numbers = 0; numbers < 2; ++numbers) {
    const std::size_t end = at;
    while (at > 0 && is_digit(before[at - 1])) --at;
    if (at == end || at == 0 || before[at - 1] != ':') return npos;
    --at;
  }
  const std::size_t end = at;
  bool is_time = true;
  for (; at > 0 && is_host_character(before[at - 1]); --at) is_time = is_time && is_digit(before[at - 1]);
  return at == end || (is_time && end - at <= 2) ? npos : at;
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
  if (rank == npos) return;
  origin.group_rank = as_rank(Cursor(inside.substr(rank + 5)).number());
  if (contains(inside, "(default_pg)") || inside.starts_with("0 ")) {
    origin.group = "0";
  } else if (const std::size_t guid = inside.find("GUID "); guid != npos) {
    origin.group = Cursor(inside.substr(guid + 5)).take_while(is_host_character);
  }
}

// "[host:pid]" from Open MPI, and "[host:pid   :thread]" from UCX.
void parse_host_and_pid(Cursor cursor, Origin& origin) {
  const std::string_view host = cursor.take_while(is_host_character);
  if (!cursor.skip(":") || host.size() < 2 || !is_letter(host[0])) return;
  if (host.ends_with(".py") || host.ends_with(".c") || host.ends_with(".cc") || host.ends_with(".cpp") ||
      host.ends_with(".h") || host.ends_with(".cu")) {
    return;
  }
  const std::optional<int> pid = cursor.number();
  cursor.skip_spaces();
  if (!pid || (cursor.peek() != ']' && cursor.peek() != ':')) return;
  origin.host = host;
  origin.pid = pid;
}

void parse_bracket(std::string_view before, std::string_view after, Origin& origin) {
  Cursor cursor(after);
  if (cursor.skip("rank")) {
    const bool lightning = cursor.skip(": ");
    const auto rank = as_rank(cursor.number_then(lightning ? "]" : "]:"));
    if (!rank) return;
    origin.two_ranks = origin.rank && before.ends_with("]:");
    if (origin.two_ranks) origin.local_rank = origin.rank;
    origin.rank = rank;
    origin.uncaught = !lightning && cursor.peek() == ' ';
  } else if (cursor.skip("default")) {
    origin.local_rank = as_rank(cursor.number_then("]:"));
  } else if (cursor.skip("Rank ")) {
    origin.group_rank = as_rank(cursor.number_then("]"));
  } else if (cursor.skip("PG ")) {
    parse_group(cursor.rest(), origin);
  } else if (is_log_level(cursor) || (after.size() > 4 && after[4] == '-' && is_digit(after[0]))) {
    origin.clock = after;
  } else if (cursor.number_then("] ")) {
    origin.chatter = cursor.skip("NCCL INFO") || cursor.skip("INFO ");
    if (const std::size_t start = nccl_prefix_start(before); start != npos) {
      Cursor prefix(before.substr(start));
      origin.host = prefix.take_while(is_host_character);
      prefix.skip(":");
      origin.pid = prefix.number();
    }
  } else {
    parse_host_and_pid(Cursor(after), origin);
  }
}

}  // namespace

Origin parse_origin(std::string_view before) {
  constexpr std::size_t kLongestPrefix = 1024;
  before.remove_prefix(before.size() - std::min(before.size(), kLongestPrefix));
  Origin origin;
  if (is_log_level(Cursor(before))) origin.clock = before;
  if (before.starts_with('(')) {  // Ray's and vLLM's "(Worker pid=7, ip=10.0.0.1)"
    const std::string_view inside = before.substr(0, before.find(')'));
    if (const std::size_t pid = inside.find("pid="); pid != npos) origin.pid = Cursor(inside.substr(pid + 4)).number();
  }
  for (std::size_t at = before.find('['); at != npos; at = before.find('[', at + 1)) {
    parse_bracket(before.substr(0, at), before.substr(at + 1), origin);
  }
  if (!origin.rank && origin.group == "0") origin.rank = origin.group_rank;
  if (const std::size_t ucx = before.find("UCX  "); ucx != npos) {
    const std::string_view level = before.substr(ucx + 5);
    origin.chatter = level.starts_with("D") || level.starts_with("INFO") || level.starts_with("TRACE");
  }
  if (origin.host.empty() && contains(before, "NCCL INFO")) origin.chatter = true;
  return origin;
}

std::size_t find_message_start(std::string_view text) {
  for (std::size_t at = text.find('['); at != npos; at = text.find('[', at + 1)) {
    Cursor cursor(text.substr(at + 1));
    if (is_log_level(cursor)) return at;
    if (cursor.skip("rank") || cursor.skip("default")) {
      if (cursor.number_then("]:")) return at;
    } else if (cursor.number_then("] ")) {
      if (const std::size_t start = nccl_prefix_start(text.substr(0, at)); start != npos) return start;
    }
  }
  return npos;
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
