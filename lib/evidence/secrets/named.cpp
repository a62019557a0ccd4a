// Secrets that the text before them announces: NAME=VALUE in any syntax, and the arguments of programs.

#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "lib/evidence/secrets/secrets.h"
#include "lib/evidence/words.h"

namespace whichrank::diagnosis {
namespace {

// Flags that take a password only in some programs: to others, -p is a port and -u is "unbuffered".
struct PasswordFlags {
  std::string_view commands;
  std::string_view flags;
  std::string_view switches;      // letters without a value, which may stand before a flag as in -su
  bool is_attached_only = false;  // "-p db" asks for the password of the database db
  bool is_used_once = false;      // later ones belong to the command that it runs
};

constexpr std::array kPasswordFlags{
    PasswordFlags{"curl lftp smbclient", "-u -U -b --user --proxy-user", "46fgGiIjJkLnNOqsSvZ"},
    PasswordFlags{"login twine mongo mongosh mongodump mongorestore", "-p -k"},
    PasswordFlags{.commands = "sshpass", .flags = "-p", .switches = "v", .is_used_once = true},
    PasswordFlags{.commands = "mysql mysqldump mysqladmin mariadb 7z", .flags = "-p", .is_attached_only = true},
    PasswordFlags{"redis-cli", "-a --pass", "c"},
    PasswordFlags{"zip unzip sqlcmd ipmitool", "-P", "jnoqruv9"},
};

bool is_quote_mark(char c) { return c == '"' || c == '\''; }
bool is_blank(char c) { return c == ' ' || (c >= '\t' && c <= '\r'); }

// A quotation mark, with the backslashes that it has inside another quotation. Empty if there is none.
std::string_view take_quote_mark(Cursor& cursor) {
  const std::string_view rest = cursor.rest();
  const std::size_t at = rest.substr(0, 8).find_first_not_of('\\');
  if (at == std::string_view::npos || !is_quote_mark(rest[at])) return {};
  cursor.skip(rest.substr(0, at + 1));
  return rest.substr(0, at + 1);
}

// Up to the closing `mark`, or to the end of a line that was cut.
std::string_view up_to_quote_mark(std::string_view text, std::string_view mark) {
  std::size_t end = text.find(mark);
  while (end != std::string_view::npos && end > 0 && text[end - 1] == '\\') end = text.find(mark, end + 1);
  return text.substr(0, std::min(end, text.find('\n')));
}

// Whether `text` starts with the "name=" of a query's or a connection string's next part.
bool starts_assignment(std::string_view text) {
  Cursor cursor(text.substr(0, 64));
  return !cursor.take_while(is_host_character).empty() && cursor.skip("=");
}

std::string_view unquoted_value(std::string_view text) {
  std::size_t end = 0;
  for (; end < text.size() && !is_blank(text[end]) && !is_quote_mark(text[end]); ++end) {
    if (contains("&;,", text.substr(end, 1)) && starts_assignment(text.substr(end + 1))) break;
  }
  while (end > 0 && contains(",;)]}\\`", text.substr(end - 1, 1))) --end;
  return text.substr(0, end);
}

std::string_view bracketed_value(std::string_view text) {
  constexpr std::size_t kLongestGroup = 4096;
  text = text.substr(0, kLongestGroup);
  int depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (contains("([{", text.substr(i, 1))) ++depth;
    if (contains(")]}", text.substr(i, 1)) && --depth == 0) return text.substr(0, i + 1);
  }
  return text;
}

// The value that `text` starts with, without its quotation marks.
std::string_view leading_value(std::string_view text) {
  Cursor cursor(text);
  if (text.starts_with("b'") || text.starts_with("b\"")) cursor.skip("b");
  if (const std::string_view mark = take_quote_mark(cursor); !mark.empty())
    return up_to_quote_mark(cursor.rest(), mark);
  const bool is_bracketed = !text.empty() && contains("([{", text.substr(0, 1));
  const std::string_view word = unquoted_value(text);
  const std::string_view group = is_bracketed ? bracketed_value(text) : "";
  return group.size() > word.size() ? group : word;
}

// Passes what stands between two arguments, in a shell's line or in a printed list.
bool skip_to_argument(Cursor& cursor) {
  Cursor list = cursor;
  if (!take_quote_mark(list).empty() && list.skip(",")) {
    list.skip_spaces();
    cursor = list;
    return true;
  }
  return !cursor.take_while(is_blank).empty();
}

// Passes "=", ":" or a row of dots, with the end of the name's quotation before it.
bool skip_to_assigned(Cursor& cursor) {
  take_quote_mark(cursor);
  cursor.skip("]");
  cursor.take_while(is_blank);
  if (cursor.rest().starts_with("::") || cursor.rest().starts_with("==")) return false;
  if (cursor.skip("...")) {
    cursor.take_while([](char c) { return c == '.'; });
  } else if (!cursor.skip("=>") && !cursor.skip("=") && !cursor.skip(":")) {
    return false;
  }
  cursor.take_while([](char c) { return c == ' ' || c == '\t'; });
  return true;
}

// Passes the type in "password: Optional[str] = ".
void skip_annotation(Cursor& cursor) {
  static const RE2 type(R"([A-Za-z][\w.]{0,31}(?:\[[\w., |]{1,48}\])?(?: \| [\w.]{1,32})* = )", RE2::Latin1);
  re2::StringPiece rest(cursor.rest().data(), cursor.rest().size());
  if (RE2::Consume(&rest, type)) cursor = Cursor({rest.data(), rest.size()});
}

// Passes the verb in "API key provided: " or "the password is ".
void skip_verb(Cursor& cursor) {
  Cursor verb = cursor;
  if (verb.skip(" ") && is_listed(verb.take_while(is_letter), "entered given is provided specified supplied used was"))
    cursor = verb;
}

// Passes the rest of {"name": "NAME", "value": , as Kubernetes writes a variable.
bool skip_to_value_field(Cursor& cursor) {
  if (!skip_to_argument(cursor)) return false;
  take_quote_mark(cursor);
  return cursor.skip("value") && skip_to_assigned(cursor);
}

class NamedSecrets {
 public:
  NamedSecrets(std::string_view line, SecretParts& found) : line_(line), found_(found) {}

  void find() {
    for (Cursor cursor(line_); !cursor.rest().empty();) {
      cursor.take_while([](char c) { return !is_host_character(c); });
      const std::string_view word = cursor.take_while(is_host_character);
      if (word.empty()) return;
      const std::size_t secrets = found_.size();
      if (word[0] == '-') see_flag(word, cursor);
      if (found_.size() == secrets && !is_digit(word[0])) see_name(word, cursor);
      if (found_.size() > secrets) cursor = Cursor(line_.substr(offset_of(found_.back()) + found_.back().size()));
      see_command(word, cursor);
      has_netrc_login_ = has_netrc_login_ || (word == "machine" && contains(cursor.rest().substr(0, 256), " login "));
      previous_ = word;
    }
  }

 private:
  std::size_t offset_of(std::string_view part) const { return part.data() - line_.data(); }
  bool follows(std::string_view word, std::string_view text) const {
    return line_.substr(0, offset_of(word)).ends_with(text);
  }

  void add(std::string_view value) {
    if (!value.empty() && !is_listed(value, "None null True False true false {} []")) found_.push_back(value);
  }

  void see_name(std::string_view name, Cursor after) {
    constexpr std::size_t kLongestSecretName = 96;
    if (name.size() > kLongestSecretName) return;
    const bool is_pair = follows(name, "('") || follows(name, "(\"");
    const bool is_argument =
        name[0] == '-' || is_pair || is_listed(previous_, "set setenv ENV") || (has_netrc_login_ && name == "password");
    skip_verb(after);
    Cursor value = after;
    const auto skips = [&](bool (*skip)(Cursor&)) {
      value = after;
      return skip(value);
    };
    const bool is_assigned = skips(skip_to_assigned) || (previous_ == "name" && skips(skip_to_value_field));
    const bool is_announced = is_assigned || (is_argument && skips(skip_to_argument));
    const bool is_kind = is_listed(name, "key Key KEY keys") && follows(name, " ") && is_kind_of_key(previous_);
    if (!is_announced) {
      if (may_name_a_secret(name) && (is_kind || names_a_secret(name))) take_neighbour(name, after);
      return;
    }
    const std::string_view separator = after.rest().substr(0, after.rest().size() - value.rest().size());
    const bool follows_colon = is_assigned && (separator == ": " || separator == " : ");
    const bool is_tokenizers =
        name == "token" && follows(name, " ") && !names_a_secret(std::string(previous_) + " token");
    if (is_kind || (names_a_secret(name) && !is_tokenizers)) {
      if (!follows_colon) return take_value(name, value.rest(), is_assigned);
      return take_after_colon(name, value);
    }
    if (is_tokenizers && looks_like_value_of(name, leading_value(value.rest())))
      return add(leading_value(value.rest()));
    // Stores and dictionaries have keys too.
    if (!is_listed(name, "key Key --key")) return;
    const std::string_view key = leading_value(value.rest());
    if (name[0] == '-' || follows(name, "?") || follows(name, "&") || looks_generated(key)) add(key);
  }

  void take_after_colon(std::string_view name, Cursor value) {
    if (is_message_about(name, value.rest())) return;
    skip_annotation(value);
    const std::size_t secrets = found_.size();
    take_value(name, value.rest(), true);
    const bool is_bare = found_.size() > secrets && found_.back() == unquoted_value(value.rest());
    if (is_bare && names_a_password(name)) found_.back() = whole_passphrase(value.rest(), found_.back());
  }

  // A value with no "=" or ":" before it: in an element, a table's next cell, a call or a sentence.
  void take_neighbour(std::string_view name, Cursor after) {
    if (follows(name, "<") && after.skip(">")) return add(after.rest().substr(0, after.rest().find("</")));
    if (after.peek() == '(') return take_arguments(name, after.rest());
    if (after.take_while(is_blank).empty() && after.peek() != '|') return;
    if (after.skip("|") || after.skip("│")) {
      after.skip_spaces();
      if (!is_message_about(name, after.rest())) add(unquoted_value(after.rest().substr(0, after.rest().find('|'))));
      return;
    }
    const std::string_view value = leading_value(after.rest());
    const bool is_quoted = value.data() != after.rest().data();
    const bool is_password = is_quoted && names_a_password(name) && !name.ends_with("pass");
    if (is_password || looks_like_value_of(name, value)) add(value);
  }

  // HTTPBasicAuth('user', 'password') has secrets for arguments, and has_key('lr') has not.
  void take_arguments(std::string_view name, std::string_view text) {
    Cursor first(text.substr(1));
    if (take_quote_mark(first).empty()) return;
    const std::string_view group = bracketed_value(text);
    const bool takes_names = is_listed(words_of_name(name).back(), "key token secret signature");
    if (!takes_names || looks_like_value_of(name, leading_value(text.substr(1))))
      add(group.substr(1, group.size() - (group.ends_with(')') ? 2 : 1)));
  }

  void take_value(std::string_view name, std::string_view text, bool is_assigned) {
    std::string_view value = leading_value(text);
    const bool is_quoted = value.data() != text.data();
    const std::string last_word = words_of_name(name).back();
    if (last_word.starts_with("cookie") && !is_quoted && name[0] != '-' && !value.starts_with('{'))
      return add(text.substr(0, text.find_first_of("'\"\n")));
    if (last_word == "authorization") {
      Cursor header(is_quoted ? value : text);
      const std::string_view scheme = header.take_while(is_letter);
      if (!scheme.empty() && header.skip(" ")) return add(is_quoted ? header.rest() : leading_value(header.rest()));
    }
    const bool is_folder = last_word == "pwd" && value.starts_with('/');
    const bool is_next_flag = !is_assigned && value.starts_with("--");
    if (is_folder || is_next_flag) return;
    const bool masks_marks = is_quoted && is_assigned;
    if (masks_marks && !value.empty()) {
      const std::size_t marks = value.data() - text.data() - (text[0] == 'b' ? 1 : 0);
      value = text.substr(0, value.data() - text.data() + value.size() + marks);
    }
    add(value);
  }

  void see_flag(std::string_view word, Cursor after) {
    if (command_ == nullptr) return;
    const std::size_t secrets = found_.size();
    const bool is_short = !word.starts_with("--");
    const std::size_t letter = is_short ? std::min(word.find_first_not_of(command_->switches, 1), word.size()) : 1;
    const std::string flag = "-" + std::string(word.substr(letter));
    if (is_listed(flag, command_->flags) && (after.skip("=") || skip_to_argument(after))) {
      if (!command_->is_attached_only) add(leading_value(after.rest()));
    } else if (is_short && is_listed(flag.substr(0, 2), command_->flags)) {
      add(leading_value(line_.substr(offset_of(word) + letter + 1)));
    }
    if (found_.size() > secrets && command_->is_used_once) command_ = nullptr;
  }

  void see_command(std::string_view word, Cursor after) {
    if (word == "login" && is_listed(previous_, "wandb swanlab vault")) take_login_key(after);
    if (!contains(" '\"\\", after.rest().substr(0, 1))) return;
    for (const PasswordFlags& command : kPasswordFlags) {
      if (is_listed(word, command.commands)) command_ = &command;
    }
  }

  // The first argument that is no flag, unless it is a word of a sentence, as in "wandb login failed".
  void take_login_key(Cursor after) {
    while (skip_to_argument(after)) {
      const std::string_view argument = leading_value(after.rest());
      const bool is_word = std::ranges::all_of(argument, [](char c) { return is_lower(c) || c == '.' || c == ':'; });
      if (!argument.starts_with('-') && !contains(argument, "://")) return is_word ? void() : add(argument);
      after = Cursor(line_.substr(offset_of(argument) + argument.size()));
    }
  }

  std::string_view line_;
  SecretParts& found_;
  std::string_view previous_;
  bool has_netrc_login_ = false;
  const PasswordFlags* command_ = nullptr;
};

}  // namespace

void find_named_secrets(std::string_view line, SecretParts& found) {
  static const RE2 command(R"((?:^|[\s'"])-[-a-zA-Z]|login)", RE2::Latin1);
  if (may_name_a_secret(line) || RE2::PartialMatch({line.data(), line.size()}, command))
    NamedSecrets(line, found).find();
}

}  // namespace whichrank::diagnosis
