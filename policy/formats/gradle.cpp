// A Gradle script, in Groovy or Kotlin. Its values are its string literals, each named by the words before it.
#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <utility>

#include "base/ascii.h"
#include "base/text.h"
#include "policy/formats/dialects.h"

namespace cordon {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
// The first argument of one of these calls is the name of something, and not the setting's value.
constexpr std::array kLookups{"getenv",      "property",       "findProperty",        "getProperty", "gradleProperty",
                              "hasProperty", "systemProperty", "environmentVariable", "get",         "getOrDefault"};

// The first argument of one of these names the second.
constexpr std::array kSetters{"setProperty", "set", "put"};

// "$name" is code, which holds no secret and must stay.
bool is_reference(std::string_view quote, std::string_view text) {
  const auto fits = [](char c) { return is_alphanumeric(c) || c == '_' || c == '.'; };
  return quote == "\"" && text.size() > 1 && text[0] == '$' && !is_digit(text[1]) &&
         std::ranges::all_of(text.substr(1), fits);
}

struct Literal {
  std::size_t start = 0;  // in the script without its comments
  std::size_t length = 0;
  std::size_t repository = 0;  // counts the `maven` and `ivy` blocks
  std::string name;
};

class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {
    while (at_ < text_.size()) step();
  }

  std::string script;
  std::vector<Literal> literals;

 private:
  void skip_to(std::string_view end, bool past) {
    at_ = text_.find(end, at_ + 2);
    at_ = at_ == kNone ? text_.size() : at_ + (past ? end.size() : 0);
  }

  void take_literal(std::string_view quote) {
    const std::size_t start = at_ + quote.size();
    std::size_t end = start;
    while (end < text_.size() && !text_.substr(end).starts_with(quote)) end += text_[end] == '\\' ? 2U : 1U;
    if (end >= text_.size()) refuse_syntax("a script", std::size_t(std::ranges::count(text_.substr(0, at_), '\n')) + 1);
    if (!is_reference(quote, text_.substr(start, end - start)))
      literals.push_back({script.size() + quote.size(), end - start, repository_, lookup_.empty() ? name_ : lookup_});
    if (std::exchange(names_next_, false)) name_ = text_.substr(start, std::min<std::size_t>(end - start, 100));
    script += text_.substr(at_, end + quote.size() - at_);
    at_ = end + quote.size();
  }

  void take_word() {
    const std::size_t start = at_;
    while (at_ < text_.size() && (std::isalnum(static_cast<unsigned char>(text_[at_])) != 0 || text_[at_] == '_'))
      ++at_;
    const std::string_view word = text_.substr(start, at_ - start);
    script += word;
    if (word == "maven" || word == "ivy") ++repository_;
    const std::string_view next = text_.substr(at_, 1);
    if (next == "(" && std::ranges::count(kLookups, word) > 0) {
      lookup_ = word;
    } else if (next == "(" && std::ranges::count(kSetters, word) > 0 && contains("'\"", text_.substr(at_ + 1, 1))) {
      lookup_ = word;
      names_next_ = true;
    } else if (word != "uri" && !assigned_) {
      name_ = word.substr(0, 100);
      // Groovy assigns without an equals sign, and Kotlin may put a type before it.
      assigned_ = word == "password" && (next == " " || next == ":");
    }
  }

  void step() {
    const std::string_view rest = text_.substr(at_);
    const char c = rest[0];
    if (rest.starts_with("//")) return skip_to("\n", false);
    if (rest.starts_with("/*")) return skip_to("*/", true);
    if (rest.starts_with("'''") || rest.starts_with(R"(""")")) return take_literal(rest.substr(0, 3));
    if (c == '"' || c == '\'') return take_literal(rest.substr(0, 1));
    if (std::isalpha(static_cast<unsigned char>(c)) != 0) return take_word();
    if (c == '=' || c == '\n' || c == ';' || c == '{' || c == '}' || c == ',') assigned_ = c == '=';
    if (c == '[' && !script.empty() && (is_alphanumeric(script.back()) || script.back() == ')')) {
      lookup_ = "get";
      names_next_ = !assigned_;
    }
    // What follows a lookup, such as ?: "fallback", is the setting's value again.
    if (c == ')' || c == ']' || c == ',') {
      lookup_.clear();
      names_next_ = false;
    }
    // An escape in a regular expression may hold a slash or a quote.
    script += rest.substr(0, c == '\\' ? 2 : 1);
    at_ += c == '\\' ? 2U : 1U;
  }

  std::string_view text_;
  std::size_t at_ = 0;
  std::size_t repository_ = 0;
  std::string name_;
  std::string lookup_;  // the call whose first argument this is
  bool assigned_ = false;
  bool names_next_ = false;  // as in ext["name"] = "value"
};

}  // namespace

std::string rewrite_gradle(std::string_view text, const FieldEditor& edit) {
  const Scanner scanned(text);
  const auto value_of = [&](const Literal& literal) { return scanned.script.substr(literal.start, literal.length); };
  std::map<std::size_t, std::string> names;
  for (const Literal& literal : scanned.literals) {
    if (literal.name == "name") names.emplace(literal.repository, value_of(literal));
  }
  std::string out;
  std::size_t done = 0;
  for (const Literal& literal : scanned.literals) {
    const std::string& repository = names.emplace(literal.repository, std::to_string(literal.repository)).first->second;
    Field field{child_key(child_key("maven", repository), literal.name), value_of(literal)};
    edit(field);
    out.append(scanned.script, done, literal.start - done).append(field.dropped ? "" : field.value);
    done = literal.start + literal.length;
  }
  return out.append(scanned.script, done);
}

}  // namespace cordon
