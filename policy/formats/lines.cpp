// The formats with one setting a line. No INI library reads these dialects: npm's names hold colons, pip's values go on
// over several lines, and Java escapes both. A line that is no setting is left out, since it could be anything.
#include <algorithm>
#include <array>
#include <cctype>

#include "base/text.h"
#include "policy/formats/dialects.h"
#include "policy/formats/secrets.h"

namespace cordon {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::string_view kBlanks = " \t";

struct Dialect {
  Format format;
  std::string_view separators;
  std::string_view comments;
  std::string_view quotes;
  bool sections = false;
  bool flags = false;  // a name alone is a setting
};

constexpr std::array kDialects{
    Dialect{Format::dotenv, "=:", "#", "\"'`"},           Dialect{Format::ini, "=:", "#;", "\"'", true, true},
    Dialect{Format::npmrc, "=", "#;", "\"'", true, true}, Dialect{Format::yarnrc, " \t", "#", "\""},
    Dialect{Format::properties, "=: \t", "#!", ""},
};

// The first of `wanted` from `at` on that no backslash escapes.
std::size_t find_unescaped(std::string_view text, std::string_view wanted, std::size_t at) {
  for (; at < text.size(); at += text[at] == '\\' ? 2U : 1U) {
    if (wanted.find(text[at]) != kNone) return at;
  }
  return kNone;
}

std::string unescaped(std::string_view text) {
  std::string plain;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '\\' && at + 1 < text.size() && text[++at] == '\n') {
      at = std::min(text.find_first_not_of(kBlanks, at + 1), text.size()) - 1;
    } else {
      plain += text[at];
    }
  }
  return plain;
}

bool is_name(std::string_view text, std::string_view punctuation) {
  const auto fits = [&](unsigned char c) { return std::isalnum(c) != 0 || punctuation.find(char(c)) != kNone; };
  return !text.empty() && std::ranges::all_of(text, fits) && !looks_random(text);
}

class LineRewriter {
 public:
  LineRewriter(const Dialect& dialect, std::string_view text, const FieldEditor& edit)
      : dialect_(dialect), rest_(text), edit_(edit) {}

  std::string run() {
    while (!rest_.empty()) {
      const std::string_view line = trim(rest_.substr(0, rest_.find('\n')));
      std::size_t end = 0;
      if (line.empty()) {
        out_ += '\n';
      } else if (dialect_.sections && line.starts_with('[') && contains(line, "]")) {
        section_ = line.substr(1, line.find(']') - 1);
        out_ += "[" + section_ + "]\n";
      } else if (line.starts_with("-----BEGIN")) {
        end = end_of_pem(0);
      } else if (!is_comment(line)) {
        end = rewrite_setting(line);
      }
      rest_.remove_prefix(std::min(line_end(end) + 1, rest_.size()));
    }
    return std::move(out_);
  }

 private:
  struct Value {
    std::string_view raw;  // without its quotes
    std::string_view quote;
    std::size_t end = 0;
  };

  bool is(Format format) const { return dialect_.format == format; }
  bool is_comment(std::string_view line) const { return !line.empty() && dialect_.comments.find(line[0]) != kNone; }
  std::size_t line_end(std::size_t at) const { return std::min(rest_.find('\n', at), rest_.size()); }
  std::size_t after_blanks(std::size_t at) const {
    return std::min(rest_.find_first_not_of(kBlanks, at), rest_.size());
  }
  std::size_t end_of_pem(std::size_t at) const { return line_end(rest_.find("-----END", at)); }

  std::string_view without_comment(std::string_view line) const {
    if (is(Format::npmrc)) return trim(line.substr(0, find_unescaped(line, dialect_.comments, 0)));
    for (std::size_t at = 1; at < line.size(); ++at) {
      if (kBlanks.find(line[at - 1]) != kNone && is_comment(line.substr(at))) return trim(line.substr(0, at));
    }
    return trim(line);
  }

  // As Python's configparser has it: the lines that are indented further belong to the value.
  void add_indented_lines(Value& value) {
    joined_ = value.raw;
    for (std::size_t at = value.end + 1; at < rest_.size(); at = line_end(at) + 1) {
      const std::string_view line = trim(rest_.substr(at, line_end(at) - at));
      if (line.empty() || is_comment(line)) continue;
      if (after_blanks(at) - at <= after_blanks(0)) break;
      joined_.append("\n").append(after_blanks(0) + 4, ' ').append(without_comment(line));
      value.end = line_end(at);
    }
    value.raw = joined_;
  }

  Value read_value(std::size_t start) {
    Value value{.end = line_end(start)};
    if (is(Format::properties)) {
      value.end = std::min(find_unescaped(rest_, "\n", start), rest_.size());
      value.raw = rest_.substr(start, value.end - start);
      return value;
    }
    const std::string_view first = rest_.substr(start, 1);
    if (!first.empty() && contains(dialect_.quotes, first)) {
      const std::size_t close =
          find_unescaped(is(Format::dotenv) ? rest_ : rest_.substr(0, value.end), first, start + 1);
      const std::string_view after = close == kNone ? "x" : trim(rest_.substr(close + 1, line_end(close) - close - 1));
      if (after.empty() || is_comment(after)) return {rest_.substr(start + 1, close - start - 1), first, close};
    }
    value.raw = rest_.substr(start, value.end - start);
    if (contains(value.raw, "-----BEGIN") && !contains(value.raw, "-----END")) {
      value.end = end_of_pem(start);
      value.raw = rest_.substr(start, value.end - start);
      return value;
    }
    const bool only_comment = is_comment(value.raw) && kBlanks.find(rest_[start - 1]) != kNone;
    value.raw = only_comment ? "" : without_comment(value.raw);
    if (is(Format::ini)) add_indented_lines(value);
    return value;
  }

  std::string name_in(std::string_view head) const {
    head = trim(head);
    if (is(Format::dotenv) && head.starts_with("export ")) head = trim(head.substr(head.find(' ')));
    if (head.size() > 1 && head.starts_with('"') && head.ends_with('"')) head = head.substr(1, head.size() - 2);
    return unescaped(head);
  }

  // Returns a place in the setting's last line.
  std::size_t rewrite_setting(std::string_view line) {
    const std::size_t separator = find_unescaped(rest_.substr(0, line_end(0)), dialect_.separators, after_blanks(0));
    if (separator == kNone) {
      if (dialect_.flags && is_name(line, "-_") && line.find_first_of("-_") != kNone) out_.append(line) += '\n';
      return 0;
    }
    const std::string name = name_in(rest_.substr(0, separator));
    if (name.empty() || (is(Format::dotenv) && !is_name(name, "_.-"))) return 0;
    std::size_t start = after_blanks(separator + 1);
    if (is(Format::properties) && kBlanks.find(rest_[separator]) != kNone &&
        rest_.substr(start, 1).find_first_of("=:") == 0)
      start = after_blanks(start + 1);
    const Value value = read_value(start);
    const bool escapes = is(Format::properties) || (!is(Format::dotenv) && !is(Format::ini) && value.quote != "'");
    const std::string before = escapes ? unescaped(value.raw) : std::string(value.raw);
    Field field{child_key(section_, name), before};
    edit_(field);
    if (field.dropped) return value.end;
    out_.append(rest_.substr(0, start)).append(value.quote);
    if (field.value == before) out_.append(value.raw);
    for (const char c : field.value == before ? "" : field.value) {
      const bool special = c == '\\' || (value.quote.empty() ? is(Format::npmrc) && is_comment({&c, 1}) : c == '"');
      out_.append(escapes && special ? "\\" : "") += c;
    }
    out_.append(value.quote) += '\n';
    return value.end;
  }

  const Dialect& dialect_;
  std::string_view rest_;  // from the start of a line
  const FieldEditor& edit_;
  std::string section_;
  std::string joined_;
  std::string out_;
};

// Words, which may be quoted. Comments and macros are passed over.
Strings netrc_words(std::string_view text) {
  Strings words;
  for (std::size_t at = 0; (at = text.find_first_not_of(" \t\n", at)) != kNone;) {
    const bool is_value = !words.empty() && words.back() == "password";
    const bool is_quoted = text[at] == '"';
    const std::size_t end = is_quoted ? find_unescaped(text, "\"", ++at) : text.find_first_of(" \t\n", at);
    const std::string_view word = text.substr(at, end - at);
    if (!is_value && !is_quoted && (word.starts_with('#') || word == "macdef")) {
      at = text.find(word == "macdef" ? "\n\n" : "\n", at);
      continue;
    }
    words.push_back(is_quoted ? unescaped(word) : std::string(word));
    at = end == kNone ? end : end + 1;
  }
  return words;
}

}  // namespace

std::string rewrite_lines(Format format, std::string_view text, const FieldEditor& edit) {
  return LineRewriter(*std::ranges::find(kDialects, format, &Dialect::format), text, edit).run();
}

// A machine is kept only with its password.
std::string rewrite_netrc(std::string_view text, const FieldEditor& edit) {
  struct Machine {
    std::string name, login, password;
  };
  std::vector<Machine> machines;
  const Strings words = netrc_words(text);
  for (std::size_t at = 0; at + 1 < words.size(); ++at) {
    const std::string& word = words[at];
    if (word == "default" || word == "machine") {
      machines.push_back({word == "default" ? "" : words[++at]});
    } else if (!machines.empty() && (word == "login" || word == "password" || word == "account")) {
      ++at;
      if (word != "account") (word == "login" ? machines.back().login : machines.back().password) = words[at];
    }
  }
  std::string out;
  for (const Machine& machine : machines) {
    Field login{child_key(machine.name, "login"), machine.login};
    Field password{child_key(machine.name, "password"), machine.password};
    if (machine.name.empty()) continue;
    edit(login);
    edit(password);
    if (login.dropped || password.dropped || password.value.empty()) continue;
    const char* quote = contains(login.value, " ") ? "\"" : "";
    out += "machine " + machine.name + (login.value.empty() ? "" : " login " + (quote + login.value) + quote) +
           " password " + password.value + "\n";
  }
  return out;
}

}  // namespace cordon
