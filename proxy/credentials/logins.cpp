#include "proxy/credentials/logins.h"

#include <algorithm>
#include <array>

#include "base/base64.h"
#include "base/phantom.h"
#include "base/sha256.h"
#include "proxy/credentials/secret.h"
#include "proxy/http/refusal.h"

namespace cordon::proxy {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::array kLoginFields{"authorization",  "x-api-key",     "api-key",
                                  "x-goog-api-key", "private-token", "job-token"};
constexpr std::array kLoginParameters{"key",           "api-key",     "apikey",      "access-token",
                                      "private-token", "oauth-token", "bearer-token"};
// Google's front ends read these too, and take whole fields from the last two.
constexpr std::array kOtherLoginParameters{"$key", "$httpheaders", "$headers"};
constexpr std::string_view kProtocolField = "sec-websocket-protocol";
constexpr std::string_view kProtocolKey = "api-key.";
// Beside a password, a shorter user name is a mere label, such as x-access-token.
constexpr std::size_t kShortestLoginAsUser = 16;

bool is_login_field(const Field& field, const CredentialRoute& route) {
  const bool in_field = route.mode == InjectMode::header || route.mode == InjectMode::basic_auth;
  return std::ranges::count(kLoginFields, plain_name(field.name)) > 0 ||
         (in_field && same_name(field.name, route.field));
}

bool is_basic(std::string_view value) {
  return same_name(value.substr(0, value.find(' ')), "basic");
}

struct Parameter {
  std::string name;   // decoded and plain
  std::size_t start;  // of its value in the target
  std::size_t length;
};

std::vector<Parameter> parameters(std::string_view target) {
  std::vector<Parameter> found;
  for (std::size_t at = target.find('?'); at < target.size();) {
    const std::size_t end = std::min(target.find_first_of("&;", at + 1), target.size());
    const std::string_view pair = target.substr(at + 1, end - at - 1);
    if (const std::size_t equals = pair.find('='); equals != kNone)
      found.push_back(
          {plain_name(percent_decode(pair.substr(0, equals)).value_or("")), at + equals + 2, pair.size() - equals - 1});
    at = end;
  }
  return found;
}

bool is_own_parameter(const Parameter& parameter, const CredentialRoute& route) {
  return route.mode == InjectMode::query_param && parameter.name == plain_name(route.field);
}

void add_logins_of_field(std::string_view value, Strings& logins) {
  const std::string decoded = is_basic(value) ? login_in(value) : "";
  if (decoded.empty()) {
    const std::string_view scheme = value.substr(0, value.find(' '));
    if (same_name(scheme, "bearer") || same_name(scheme, "token")) value.remove_prefix(scheme.size());
    logins.emplace_back(trim(value));
    return;
  }
  const std::size_t colon = std::min(decoded.find(':'), decoded.size());
  logins.push_back(decoded.substr(std::min(colon + 1, decoded.size())));
  if (colon >= kShortestLoginAsUser || logins.back().empty()) logins.push_back(decoded.substr(0, colon));
}

void add_rarer_logins(const Field& field, Strings& logins) {
  if (same_name(field.name, kProtocolField)) {
    for (const std::string& item : split(field.value, ',')) {
      if (const std::size_t at = item.find(kProtocolKey); at != kNone)
        logins.emplace_back(trim(item.substr(at + kProtocolKey.size())));
    }
  }
  if (!same_name(field.name, "cookie")) return;
  for (const std::string& cookie : split(field.value, ';')) {
    const std::string name = to_lower(cookie.substr(0, cookie.find('=')));
    if (contains(name, "sessionkey") || contains(name, "session-token"))
      logins.emplace_back(trim(cookie.substr(cookie.find('=') + 1)));
  }
}

// Once: a second copy could sit where the upstream keeps text.
bool replace_phantom(std::string& text, std::string_view id, std::string_view key) {
  const auto found = find_phantom(text);
  if (!found || !same_in_constant_time(found->id, id)) return false;
  std::string result;
  result.reserve(text.size() + key.size());
  text = std::move(result.append(text, 0, found->start).append(key).append(text, found->start + found->length));
  return true;
}

bool swap_in_field(Field& field, std::string_view id, std::string_view key, Strings& sent) {
  if (!is_basic(field.value) || contains(field.value, id)) return replace_phantom(field.value, id, key);
  Wiped login(login_in(field.value));
  if (!replace_phantom(login.text, id, key)) return false;
  field.value = fill_in("Basic {}", sent.emplace_back(to_base64(login.text)));
  return true;
}

bool swap_outside_login_fields(Head& request, std::string_view id, std::string_view key, const CredentialRoute& route,
                               Strings& sent) {
  bool swapped = false;
  for (Field& field : request.fields) {
    if (same_name(field.name, kProtocolField)) swapped = replace_phantom(field.value, id, key) || swapped;
  }
  for (const Parameter& parameter : parameters(request.target)) {
    if (std::ranges::count(kLoginParameters, parameter.name) == 0 && !is_own_parameter(parameter, route)) continue;
    const auto found = find_phantom(std::string_view(request.target).substr(parameter.start, parameter.length));
    if (!found || found->length != parameter.length || !same_in_constant_time(found->id, id)) continue;
    request.target.replace(parameter.start, parameter.length, sent.emplace_back(percent_encode(key)));
    return true;
  }
  return swapped;
}

std::string with_query_key(std::string_view target, const CredentialRoute& route, std::string_view key) {
  const std::string_view path = target.substr(0, target.find('?'));
  std::string result = std::string(path) + "?";
  for (const std::string& pair : split(target.substr(std::min(path.size() + 1, target.size())), '&')) {
    if (percent_decode(pair.substr(0, pair.find('='))) != route.field) result += pair + "&";
  }
  result.append(route.field).append("=").append(key);
  return result;
}

std::string with_path_key(std::string_view target, const CredentialRoute& route, std::string_view id,
                          std::string_view key) {
  // Only at the start: further along, the key could become the name of something that the upstream stores.
  const auto found = find_phantom(target);
  const std::string pattern =
      fill_in(route.field, found && found->id == id ? target.substr(found->start, found->length) : id);
  const std::size_t at = target.find(pattern);
  if (at == kNone || at > route.base_path().size() + (pattern.starts_with('/') ? 0 : 1))
    throw Refusal(kBadRequest, Rule::no_phantom_key,
                  "the path must start with " + route.field + " and the phantom key");
  const Wiped replacement(fill_in(route.format, key));
  std::string result;
  result.reserve(target.size() + replacement.text.size());
  result.append(target.substr(0, at)).append(replacement.text).append(target.substr(at + pattern.size()));
  return result;
}

}  // namespace

std::string login_in(std::string_view authorization) {
  const std::string_view scheme = authorization.substr(0, authorization.find(' '));
  std::string rest(trim(authorization.substr(scheme.size())));
  if (same_name(scheme, "bearer")) return rest;
  // Servers take a login that lacks its padding.
  rest.append((4 - rest.size() % 4) % 4, '=');
  return is_basic(scheme) ? from_base64(rest).value_or("") : "";
}

Strings phantom_ids_in(const Head& request) {
  Strings ids;
  const auto add = [&](std::string_view text) {
    if (const std::string_view id = phantom_id(text); !id.empty()) ids.emplace_back(id);
  };
  add(request.target);
  for (const Field& field : request.fields) {
    add(field.value);
    if (is_basic(field.value)) add(login_in(field.value));
  }
  return ids;
}

Strings logins_in(const Head& request, const CredentialRoute& route) {
  Strings logins;
  for (const Field& field : request.fields) {
    if (is_login_field(field, route)) add_logins_of_field(field.value, logins);
    if (route.own_account_only) add_rarer_logins(field, logins);
  }
  for (const Parameter& parameter : parameters(request.target)) {
    const bool usual = std::ranges::count(kLoginParameters, parameter.name) > 0 ||
                       std::ranges::count(kOtherLoginParameters, parameter.name) > 0;
    if (!is_own_parameter(parameter, route) && !(usual && route.own_account_only)) continue;
    const std::string value = request.target.substr(parameter.start, parameter.length);
    logins.push_back(percent_decode(value).value_or(value));
  }
  std::erase(logins, "");
  return logins;
}

bool swap_phantom(Head& request, std::string_view id, std::string_view key, const CredentialRoute& route,
                  Strings& sent) {
  bool swapped = swap_outside_login_fields(request, id, key, route, sent);
  for (Field& field : request.fields) {
    if (is_login_field(field, route)) swapped = swap_in_field(field, id, key, sent) || swapped;
  }
  return swapped;
}

void inject_key(Head& request, std::string_view id, std::string_view key, const CredentialRoute& route, Strings& sent) {
  swap_outside_login_fields(request, id, key, route, sent);
  remove_phantom(request, id);
  switch (route.mode) {
    case InjectMode::header:
      request.set(route.field, fill_in(route.format, key));
      break;
    case InjectMode::basic_auth:
      request.set(route.field,
                  fill_in("Basic {}", sent.emplace_back(to_base64(Wiped(fill_in(route.format, key)).text))));
      break;
    case InjectMode::query_param:
      request.target = with_query_key(request.target, route, sent.emplace_back(percent_encode(key)));
      break;
    case InjectMode::url_path:
      if (key.find_first_of("/?#% ") != kNone) key = sent.emplace_back(percent_encode(key));
      request.target = with_path_key(request.target, route, id, key);
      break;
  }
}

void remove_phantom(Head& request, std::string_view id) {
  std::erase_if(request.fields,
                [&](const Field& field) { return contains(field.value, id) || contains(login_in(field.value), id); });
}

void KnownLogins::add_words_of(std::string_view text) {
  constexpr std::string_view kSeparators = " \t\r\n\"',;";
  digests_.insert(sha256_hex(trim(text)));
  for (std::size_t at = text.find_first_not_of(kSeparators); at != kNone;) {
    const std::size_t end = text.find_first_of(kSeparators, at);
    const std::string_view word = text.substr(at, end - at);
    digests_.insert(sha256_hex(word));
    if (const std::size_t equals = word.find('='); equals != kNone)
      digests_.insert(sha256_hex(word.substr(equals + 1)));
    at = text.find_first_not_of(kSeparators, end);
  }
}

bool KnownLogins::has(std::string_view login) const {
  return digests_.contains(sha256_hex(login));
}

}  // namespace cordon::proxy
