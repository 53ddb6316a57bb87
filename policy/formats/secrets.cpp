#include "policy/formats/secrets.h"

#include <algorithm>
#include <array>

#include "base/ascii.h"
#include "base/phantom.h"
#include "base/text.h"
#include "base/wildcard.h"
#include "policy/rules/environment.h"

namespace cordon {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::size_t kLongestName = 128;
constexpr std::string_view kSpace = " \t\n";

// These are matched against a name's words in upper case, with an underscore around each.
// Beyond what marks a variable: in a file of secrets, a wrong guess costs less than a miss.
constexpr std::array kSecretNames{"*KEY_",       "*_KEY_BASE*", "*_PW_",    "*_PWD_", "*PASS_",           "*_PASSCODE_",
                                  "*_PIN_",      "*_SALT_",     "*_SK_",    "*_SIG_", "*_AUTHORIZATION_", "*_PEPPER_",
                                  "*_MNEMONIC_", "*_BEARER_",   "*_CREDS_", "*_PSK_", "*_LICENSE_CODE_"};
// A setting about a secret, such as TOKEN_TTL.
constexpr std::array kPlainEndings{
    "*_TYPE_",   "*_PROVIDER_", "*_PROVIDERS_", "*_TTL_",     "*_URL_",       "*_URI_",    "*_ENDPOINT_", "*_HOST_",
    "*_PORT_",   "*_PATH_",     "*_FILE_",      "*_DIR_",     "*_NAME_",      "*_USER_",   "*_USERNAME_", "*_EXPIR*_",
    "*_LENGTH_", "*_TIMEOUT_",  "*_LIFETIME_",  "*_SECONDS_", "*_MINUTES_",   "*_HOURS_",  "*_DAYS_",     "*_LIMIT_",
    "*_HEADER_", "*_ROUNDS_",   "*_REGION_",    "*_MODE_",    "*_ALGORITHM_", "*_METHOD_", "*_REGISTRY_", "*_BYPASS_"};
constexpr std::array kSecretUrls{"*WEBHOOK*", "*_DSN_"};
// Whatever lies beneath one of these is a secret.
constexpr std::array kSecretGroups{"*_SECRETS_", "*_PASSWORDS_", "*_TOKENS_", "*_KEYS_", "_STRING_DATA_"};
// These say which of several is meant, and leave it to the name before them what it is.
constexpr std::array kQualifiers{"_VALUE_",   "_PROD_", "_PRODUCTION_", "_DEV_",  "_DEVELOPMENT_",
                                 "_STAGING_", "_TEST_", "_LIVE_",       "_LOCAL_"};
constexpr std::array kPlainValues{"", "true", "false", "null", "none", "~", "yes", "no", "on", "off", "0", "1"};

bool is_base64(char c) {
  return is_alphanumeric(c) || c == '+' || c == '/' || c == '-' || c == '_';
}

// apiKey and api-key are _API_KEY_.
std::string words_of(std::string_view name) {
  std::string words = "_";
  for (const char c : name.substr(name.size() - std::min(name.size(), kLongestName))) {
    if ((!is_alphanumeric(c) || (is_upper(c) && is_lower(words.back()))) && words.back() != '_') words += '_';
    if (is_alphanumeric(c)) words += c;
  }
  return to_upper(words.back() == '_' ? words : words + "_");
}

// _DB_PASS_PROD_ and _DB_PASS2_ are _DB_PASS_.
std::string without_qualifier(const std::string& words) {
  for (const char* qualifier : kQualifiers) {
    if (words.ends_with(qualifier)) return words.substr(0, words.rfind(qualifier) + 1);
  }
  return words.substr(0, words.find_last_not_of("0123456789_") + 1) + "_";
}

bool are_secret_words(const std::string& words) {
  if (words.size() < 3) return false;
  const std::string bare = words.substr(1, words.size() - 2);
  return matches_any(kSecretUrls, words) ||
         ((looks_secret(bare, "") || matches_any(kSecretNames, words)) && !matches_any(kPlainEndings, words));
}

bool is_secret_name(std::string_view name) {
  const std::string words = words_of(name);
  const std::string stem = without_qualifier(words);
  return are_secret_words(words) || (stem != words && are_secret_words(stem));
}

bool is_secret_key(std::string_view key) {
  Strings names = split(key, ' ');
  const bool in_list = !names.empty() && parse_unsigned(names.back());
  std::erase_if(names, [](const std::string& name) { return parse_unsigned(name).has_value(); });
  if (names.empty()) return false;
  // npm's //host/path/:name.
  if (is_secret_name(names.back().substr(names.back().rfind(':') + 1))) return true;
  const bool qualifies = names.size() > 1 && std::ranges::count(kQualifiers, words_of(names.back())) > 0;
  if (qualifies && is_secret_name(names[names.size() - 2])) return true;
  const auto is_group = [](const std::string& name) { return matches_any(kSecretGroups, words_of(name)); };
  return std::any_of(names.begin(), names.end() - (in_list ? 0 : 1), is_group) &&
         !matches_any(kPlainEndings, words_of(names.back()));
}

// A word is two or more small letters, with the capital before them.
std::size_t letters_in_words(std::string_view run) {
  std::size_t letters = 0;
  for (std::size_t at = 0, end = 0; at < run.size(); at = end + 1) {
    for (end = at; end < run.size() && is_lower(run[end]);) ++end;
    if (end - at >= 2) letters += end - at + (at > 0 && is_upper(run[at - 1]) ? 1 : 0);
  }
  return letters;
}

// Words change between letters and digits, or to upper case, far less often than random characters do.
bool is_random_run(std::string_view run) {
  constexpr std::size_t kShortest = 16;
  constexpr std::size_t kNoWordIsThisLong = 24;
  if (run.size() < kShortest) return false;
  std::size_t changes = 0;
  for (std::size_t at = 1; at < run.size(); ++at) {
    const char before = run[at - 1];
    if (!is_alphanumeric(before) || !is_alphanumeric(run[at])) continue;
    if (is_digit(before) != is_digit(run[at]) || (is_lower(before) && is_upper(run[at]))) ++changes;
  }
  const bool one_word = std::ranges::all_of(run, is_alphanumeric) && std::ranges::any_of(run, is_digit);
  const bool mixed_case = std::ranges::count_if(run, is_upper) > 3 && std::ranges::count_if(run, is_lower) > 3 &&
                          !contains(run, "_") && letters_in_words(run) * 3 < run.size() * 2;
  return changes * 4 >= run.size() || ((one_word || mixed_case) && changes > 2 && run.size() >= kNoWordIsThisLong);
}

// `text` with `change` applied to each longest stretch of characters that belong.
std::string with_runs(std::string_view text, auto belongs, auto change) {
  std::string result;
  for (auto at = text.begin(); at != text.end();) {
    const auto start = std::find_if(at, text.end(), belongs);
    const auto end = std::find_if_not(start, text.end(), belongs);
    result.append(at, start).append(start == end ? "" : change(std::string_view(start, end)));
    at = end;
  }
  return result;
}

// A phantom is no secret, and neither is the name of a variable.
bool is_harmless(std::string_view value) {
  const auto phantom = find_phantom(value);
  if (phantom && phantom->length == value.size()) return true;
  if (value.starts_with("${") && value.ends_with('}'))
    return std::ranges::all_of(value.substr(2, value.size() - 3), [](char c) { return is_base64(c) || c == '.'; });
  return value == kMaskedValue || std::ranges::count(kPlainValues, to_lower(value)) > 0;
}

std::string masked(std::string_view value) {
  return std::string(is_harmless(value) ? value : kMaskedValue);
}

std::string masked_if_random(std::string_view value) {
  return looks_random(value) || looks_secret("", value) ? masked(value) : std::string(value);
}

// A password may hold a ; or an &. That ends it only before a further NAME=, a space or the end.
std::size_t end_of_assigned(std::string_view text, std::size_t start, std::string_view ends) {
  if (text[start - 1] == '"') return std::min(text.find('"', start), text.size());
  const std::size_t close = text[start] == '\'' ? text.find('\'', start + 1) : kNone;
  std::size_t end = close == kNone ? start : close;
  for (; (end = text.find_first_of(ends, end)) != kNone && (text[end] == ';' || text[end] == '&'); ++end) {
    if (end + 1 == text.size() || kSpace.find(text[end + 1]) != kNone) break;
    const std::size_t next = text.find_first_of("=;&\n\"", end + 1);
    if (next != kNone && text[next] == '=') break;
  }
  return std::min(end, text.size());
}

// As in a query, a connection string, JVM options or embedded JSON.
std::string without_assigned_secrets(std::string_view text) {
  const bool has_semicolon = contains(text, ";");
  std::string result;
  std::size_t done = 0;
  for (std::size_t at = 0; (at = text.find_first_of("=:", at + 1)) != kNone;) {
    std::size_t name_end = at;
    if (text[at] == ':' && text[--name_end] != '"') continue;
    while (name_end > done && text[name_end - 1] == ' ') --name_end;
    std::size_t name = name_end;
    while (name > done && (is_alphanumeric(text[name - 1]) || contains("_-.", text.substr(name - 1, 1)))) --name;
    const std::size_t start = text.find_first_not_of(" \"", at + 1);
    if (start == kNone || !is_secret_name(text.substr(name, name_end - name))) continue;
    const bool in_query = name > 0 && (text[name - 1] == '?' || text[name - 1] == '&');
    const std::size_t end = end_of_assigned(text, start, has_semicolon && !in_query ? ";\n\"" : "& \t\n\"");
    result.append(text.substr(done, start - done)).append(masked(text.substr(start, end - start)));
    at = done = end;
  }
  return result.append(text.substr(done));
}

bool is_uuid(std::string_view text) {
  return wildcard_match(
      "????????"
      "-????"
      "-????"
      "-????"
      "-????????????",
      text);
}

std::string url_without_secrets(std::string_view url, bool path_is_secret) {
  std::size_t host = url.find("://") + 3;
  std::string result(url.substr(0, host));
  if (const auto login = find_url_login(url)) {
    const std::string_view user = url.substr(login->start, login->colon - login->start);
    const bool user_is_token = login->colon == login->end && (path_is_secret || contains(result, "http"));
    result += user_is_token ? masked(user) : masked_if_random(user);
    if (login->colon != login->end) result += ":" + masked(url.substr(login->colon + 1, login->end - login->colon - 1));
    host = login->end;
    path_is_secret = false;
  }
  const std::size_t path = std::min(url.find_first_of("/?;", host), url.size());
  result += url.substr(host, path - host);
  if (path_is_secret && url.size() - path > 1) return result + "/" + masked(url.substr(path));
  const auto in_part = [](char c) { return c != '/' && c != '?' && c != '&' && c != '=' && c != ';'; };
  // A UUID in a path names a tenant or a feed.
  const auto change = [](std::string_view part) { return is_uuid(part) ? std::string(part) : masked_if_random(part); };
  return result + with_runs(url.substr(path), in_part, change);
}

std::string word_without_secrets(std::string_view word, bool path_is_secret) {
  if (contains(word, "://")) return url_without_secrets(word, path_is_secret);
  // user:password@tcp(host), as database drivers have it.
  const std::size_t colon = word.find(':');
  const std::size_t at = word.rfind('@');
  if (at != kNone && colon < at && at + 1 < word.size() && (is_lower(word[at + 1]) || word[at + 1] == '('))
    return std::string(word.substr(0, colon + 1)).append(masked(word.substr(colon + 1, at - colon - 1))) +=
           word.substr(at);
  const auto in_part = [](char c) { return c != '"' && c != ',' && c != ';'; };
  return with_runs(word, in_part, masked_if_random);
}

// A list of URLs may be joined by commas or bars, and one URL may hold commas too.
std::string list_without_secrets(std::string_view word, bool path_is_secret) {
  std::string result;
  std::size_t start = 0;
  for (std::size_t at = word.find_first_of(",|"); at != kNone; at = word.find_first_of(",|", at + 1)) {
    if (!contains(word.substr(at, 16), "://")) continue;
    result.append(word_without_secrets(word.substr(start, at - start), path_is_secret)) += word[at];
    start = at + 1;
  }
  return result + word_without_secrets(word.substr(start), path_is_secret);
}

}  // namespace

bool looks_random(std::string_view text) {
  bool found = false;
  const auto note = [&](std::string_view run) {
    found = found || is_random_run(run);
    return "";
  };
  with_runs(text, is_alphanumeric, note);
  with_runs(text, is_base64, note);
  return found;
}

std::optional<UrlLogin> find_url_login(std::string_view url) {
  const std::size_t scheme_end = url.find("://");
  if (scheme_end == kNone) return std::nullopt;
  const std::size_t start = scheme_end + 3;
  const std::size_t slash = std::min(url.find_first_of("/?", start), url.size());
  const std::size_t colon = url.find(':', start);
  std::size_t end = url.substr(0, slash).rfind('@');
  // People leave a slash in a password unescaped. What follows the colon is then no port.
  const bool no_port = colon < slash && url[start] != '[' && url.find_first_of(",;", start) > colon &&
                       !parse_unsigned(url.substr(colon + 1, slash - colon - 1));
  if (end == kNone && no_port) end = url.rfind('@');
  if (end == kNone || end < start) return std::nullopt;
  return UrlLogin{start, std::min(colon, end), end};
}

std::string without_secrets(std::string_view key, std::string_view value) {
  if (is_harmless(value)) return std::string(value);
  const bool is_secret = is_secret_key(key);
  const bool is_url = contains(value.substr(0, 32), "://") && value.find_first_of(kSpace) == kNone;
  if ((is_secret && !is_url) || contains(value, "PRIVATE KEY")) return masked(value);
  const auto in_word = [](char c) { return kSpace.find(c) == kNone; };
  const auto change = [&](std::string_view word) { return list_without_secrets(word, is_secret); };
  return with_runs(without_assigned_secrets(value), in_word, change);
}

}  // namespace cordon
