#include "audit/redact.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"

namespace cordon {
namespace {

using Words = std::initializer_list<std::string_view>;

constexpr std::string_view kEndOfUrl = " \t\r\n\"'\\<>`";
constexpr std::string_view kEndOfWord = " \t\r\n\"';&|";
constexpr std::string_view kEscapedQuote = "\\\"";

bool is_one_of(std::string_view word, Words words) {
  return std::ranges::find(words, word) != words.end();
}

bool is_name_character(char c) {
  return is_alphanumeric(c) || c == '_' || c == '-';
}

std::size_t end_of_name(std::string_view text, std::size_t at) {
  while (at < text.size() && is_name_character(text[at])) ++at;
  return at;
}

std::size_t find_or_end(std::string_view text, std::string_view any_of, std::size_t from = 0) {
  return std::min(text.find_first_of(any_of, from), text.size());
}

// "--api-key", "API_KEY" and "apiKey" all give "api" and "key".
Strings words_of(std::string_view name) {
  std::string spaced;
  for (const char c : name) {
    if (is_upper(c) && !spaced.empty() && is_lower(spaced.back())) spaced += ' ';
    spaced += c == '_' || c == '-' ? ' ' : c;
  }
  return split(to_lower(spaced), ' ');
}

bool names_a_secret(std::string_view name) {
  constexpr std::size_t kLongestName = 100;
  if (name.size() > kLongestName) return false;
  const Strings words = words_of(name);
  if (words.empty() || words.front() == "no") return false;
  if (is_one_of(words.back(), {"file", "path", "dir", "stdin", "sock", "url", "name", "type", "helper"})) return false;
  if (words.size() > 1 && is_one_of(words.back(), {"key", "pwd", "pat"})) return true;
  return std::ranges::any_of(words, [](const std::string& word) {
    return word.ends_with("token") || word.ends_with("secret") || word.ends_with("password") ||
           is_one_of(word, {"passwd", "pass", "passphrase", "apikey", "credential", "credentials", "auth",
                            "authorization", "cookie", "signature", "jwt", "bearer"});
  });
}

bool names_a_secret_parameter(std::string_view name) {
  return names_a_secret(name) || is_one_of(to_lower(name), {"key", "sig", "code", "pwd", "session", "sessionid"});
}

bool looks_random(std::string_view body) {
  constexpr std::size_t kUnbroken = 16;
  std::size_t run = 0;
  return std::ranges::any_of(body, [&](char c) { return (run = c == '_' || c == '-' ? 0 : run + 1) == kUnbroken; });
}

// The length of the prefix by which `word` is known for a token, or 0.
std::size_t token_prefix(std::string_view word) {
  constexpr std::size_t kShortestBody = 8;
  constexpr std::array<std::string_view, 14> kTelling{"sk-ant-", "sk-proj-", "sk_live_", "rk_live_", "ghp_",
                                                      "gho_",    "ghu_",     "ghs_",     "ghr_",     "github_pat_",
                                                      "glpat-",  "xoxb-",    "xoxp-",    "AIza"};
  // Ordinary names start with these too, such as npm_config_registry.
  constexpr std::array<std::string_view, 8> kCommon{"sk-", "xapp-", "npm_", "hf_", "pypi-", "AKIA", "ASIA", "eyJ"};
  if (word.size() <= kShortestBody) return 0;
  for (const std::string_view prefix : kTelling) {
    if (word.starts_with(prefix) && word.size() >= prefix.size() + kShortestBody) return prefix.size();
  }
  for (const std::string_view prefix : kCommon) {
    if (word.starts_with(prefix) && looks_random(word.substr(prefix.size()))) return prefix.size();
  }
  return 0;
}

std::string without_tokens(std::string_view text) {
  std::string result;
  std::size_t copied = 0;
  for (std::size_t at = 0; at < text.size();) {
    std::size_t end = end_of_name(text, at);
    const std::string_view word = text.substr(at, end - at);
    if (const std::size_t prefix = token_prefix(word)) {
      while (word.starts_with("eyJ") && end < text.size() && text[end] == '.') end = end_of_name(text, end + 1);
      result.append(text.substr(copied, at + prefix - copied)).append(kRedacted);
      copied = end;
    }
    at = std::max(end, at + 1);
  }
  result += text.substr(copied);
  return result;
}

std::string without_secret_parameters(std::string_view url) {
  std::size_t at = find_or_end(url, "?#");
  std::string result(url.substr(0, at));
  while (at < url.size()) {
    const std::size_t end = find_or_end(url, "&#;?", at + 1);
    const std::string_view pair = url.substr(at, end - at);
    const std::size_t equals = pair.find('=');
    if (equals != std::string_view::npos && names_a_secret_parameter(pair.substr(1, equals - 1))) {
      result.append(pair.substr(0, equals + 1)).append(kRedacted);
    } else {
      result += pair;
    }
    at = end;
  }
  return result;
}

std::string without_user_information(std::string_view text) {
  std::string result;
  for (std::size_t mark = 0; (mark = text.find("://")) != std::string_view::npos;) {
    const bool login_name_only = text.substr(0, mark).ends_with("ssh");
    result += text.substr(0, mark + 3);
    text.remove_prefix(mark + 3);
    const std::string_view authority = text.substr(0, find_or_end(text, "/?# \t\r\n\"\\"));
    const std::size_t at_sign = authority.rfind('@');
    if (at_sign == std::string_view::npos) continue;
    if (login_name_only && !contains(authority.substr(0, at_sign), ":")) continue;
    result += kRedacted;
    text.remove_prefix(at_sign);
  }
  return result += text;
}

std::string without_url_secrets(std::string_view original) {
  const std::string anonymous = without_user_information(original);
  std::string_view text = anonymous;
  std::string result;
  for (std::size_t mark = 0; (mark = text.find("://")) != std::string_view::npos;) {
    const std::size_t end = find_or_end(text, kEndOfUrl, mark);
    result.append(text.substr(0, mark)).append(without_secret_parameters(text.substr(mark, end - mark)));
    text.remove_prefix(end);
  }
  return result += text;
}

struct Span {
  std::size_t begin = 0;
  std::size_t end = 0;
};

// A quoted string's inside, or else everything up to one of `ends`.
Span value_at(std::string_view text, std::size_t at, std::string_view ends) {
  if (text.substr(at).starts_with(kEscapedQuote)) {
    return {at + 2, std::min(text.find(kEscapedQuote, at + 2), text.size())};
  }
  if (at < text.size() && (text[at] == '"' || text[at] == '\'')) {
    return {at + 1, find_or_end(text, text.substr(at, 1), at + 1)};
  }
  return {at, find_or_end(text, ends, at)};
}

// A shell takes several blanks, and a line that is continued, for one space.
std::size_t end_of_blanks(std::string_view text, std::size_t at) {
  for (;;) {
    at = std::min(text.find_first_not_of(" \t", at), text.size());
    if (!text.substr(at).starts_with("\\\n")) return at;
    at += 2;
  }
}

bool takes_a_login(std::string_view option) {
  return is_one_of(option, {"-u", "--user", "--proxy-user"});
}

// Where the secret lies that the name at `name` introduces. Empty if it introduces none.
Span secret_after(std::string_view text, Span name) {
  const std::string_view word = text.substr(name.begin, name.end - name.begin);
  std::size_t at = name.end;
  // Python's dictionaries, and JSON inside a shell's quotes. Only a quoted value counts, since code has such colons.
  if (text.substr(at).starts_with("':") || text.substr(at).starts_with("\\\":")) {
    const std::size_t start = end_of_blanks(text, text.find(':', at) + 1);
    const std::string_view rest = text.substr(start);
    const bool in_quotes = rest.starts_with('"') || rest.starts_with('\'') || rest.starts_with(kEscapedQuote);
    return in_quotes && names_a_secret(word) ? value_at(text, start, "") : Span{};
  }
  if (text.substr(at).starts_with("\":")) ++at;
  if (at + 1 >= text.size()) return {};
  const char separator = text[at++];
  if (separator != '=' && separator != ':' && separator != ' ') return {};
  if (separator == ' ') at = end_of_blanks(text, at);
  if (at == text.size()) return {};
  if (takes_a_login(word)) {
    const Span login = value_at(text, at, " \t\r\n");
    const std::size_t colon = text.substr(0, login.end).find(':', login.begin);
    return colon == std::string_view::npos ? Span{} : Span{colon + 1, login.end};
  }
  if (separator == ' ' && (text[at] == '-' || !(word.starts_with('-') || word == "Bearer"))) return {};
  if (!names_a_secret(word)) return {};
  if (separator == ':') return value_at(text, std::min(text.find_first_not_of(' ', at), text.size()), "\r\n\"'");
  const bool whole_argument = name.begin == 0 && word.starts_with('-');
  return value_at(text, at, whole_argument ? "" : kEndOfWord);
}

std::string without_named_values(std::string_view text) {
  std::string result;
  std::size_t copied = 0;
  for (std::size_t at = 0; at < text.size();) {
    const std::size_t end = end_of_name(text, at);
    const Span secret = end > at ? secret_after(text, {at, end}) : Span{};
    at = std::max(end, at + 1);
    if (secret.end <= secret.begin) continue;
    result.append(text.substr(copied, secret.begin - copied)).append(kRedacted);
    at = copied = secret.end;
  }
  return result += text.substr(copied);
}

std::string redact_argument(std::string_view previous, std::string_view argument) {
  const bool follows_option = previous.starts_with('-') && end_of_name(previous, 0) == previous.size();
  if (follows_option && !argument.starts_with('-') && names_a_secret(previous)) return std::string(kRedacted);
  if (const std::size_t colon = argument.find(':'); takes_a_login(previous) && colon != std::string_view::npos) {
    if (!argument.substr(colon).starts_with("://")) return redact_text(argument.substr(0, colon + 1)).append(kRedacted);
  }
  return without_named_values(redact_text(argument));
}

}  // namespace

std::string redact_text(std::string_view text) {
  return contains(text, "://") ? without_tokens(without_url_secrets(text)) : without_tokens(text);
}

std::string redact_url(std::string_view url) {
  return redact_text(without_secret_parameters(url));
}

Strings redact_argv(const Strings& argv) {
  Strings result;
  std::string_view previous;
  for (const std::string& argument : argv) {
    result.push_back(redact_argument(previous, argument));
    previous = argument;
  }
  return result;
}

}  // namespace cordon
