#include "proxy/credentials/credential.h"

#include <algorithm>

#include "base/base64.h"
#include "base/error.h"
#include "base/random.h"
#include "proxy/http/refusal.h"

namespace cordon::proxy {
namespace {

constexpr std::size_t kNone = std::string_view::npos;
constexpr std::string_view kPhantomPrefix = "cordon-phantom-";
// Claude Code remembers an accepted key by its last 20 characters. With a fixed ending it asks once, not every run.
constexpr std::string_view kPhantomSuffix = "-not-the-real-secret";
constexpr std::size_t kPhantomBytes = 32;
constexpr std::size_t kPhantomLength = kPhantomPrefix.size() + 2 * kPhantomBytes + kPhantomSuffix.size();

void find_phantom(std::string_view text, Strings& found) {
  if (const std::size_t at = text.find(kPhantomPrefix); at != kNone)
    found.emplace_back(text.substr(at, kPhantomLength));
}

}  // namespace

Strings phantom_keys_in(const Head& request) {
  Strings found;
  find_phantom(request.target, found);
  find_phantom(login_in(request.get("authorization")), found);
  for (const Field& field : request.fields) find_phantom(field.value, found);
  return found;
}

std::string login_in(std::string_view authorization) {
  const std::string_view scheme = authorization.substr(0, authorization.find(' '));
  const std::string_view rest = trim(authorization.substr(scheme.size()));
  if (same_name(scheme, "bearer")) return std::string(rest);
  return same_name(scheme, "basic") ? from_base64(rest).value_or("") : "";
}

Credential::Credential(const CredentialRoute& route, std::string phantom, std::shared_ptr<const Secret> key,
                       std::shared_ptr<TrustStore> trust)
    : route_(&route), phantom_(std::move(phantom)), key_(std::move(key)), trust_(std::move(trust)) {
  const std::string_view value = key_->view();
  if (std::ranges::any_of(value, [](unsigned char c) { return c < ' ' || c == 0x7f; })) {
    throw Error("secret-unavailable", "the secret " + route.key + " holds a line break or a control character",
                "store the key alone, on one line");
  }
  if (route.mode == InjectMode::basic_auth) {
    const Wiped login(fill_in(route.format, value));
    encoded_ = std::make_unique<Secret>(Wiped(to_base64(login.text)).text);
  } else if (route.mode == InjectMode::query_param ||
             (route.mode == InjectMode::url_path && value.find_first_of("/?#% ") != kNone)) {
    encoded_ = std::make_unique<Secret>(Wiped(percent_encode(value)).text);
  }
}

std::string Credential::target_with_query_key(std::string_view target) const {
  const std::string_view path = target.substr(0, target.find('?'));
  std::string result = std::string(path) + "?";
  for (const std::string& pair : split(target.substr(std::min(path.size() + 1, target.size())), '&')) {
    if (percent_decode(pair.substr(0, pair.find('='))) != route_->field) result += pair + "&";
  }
  result.append(route_->field).append("=").append(wire_form());
  return result;
}

std::string Credential::target_with_path_key(std::string_view target) const {
  // Only at the start: further along, the key could become the name of something that the upstream stores.
  const std::string pattern = fill_in(route_->field, phantom_);
  const std::size_t at = target.find(pattern);
  if (at == kNone || at > route_->base_path().size() + (pattern.starts_with('/') ? 0 : 1)) {
    throw Refusal(kBadRequest, Rule::no_phantom_key,
                  "the path must start with " + route_->field + " and the phantom key");
  }
  const Wiped replacement(fill_in(route_->format, wire_form()));
  std::string result;
  result.reserve(target.size() + replacement.text.size());
  result.append(target.substr(0, at)).append(replacement.text).append(target.substr(at + pattern.size()));
  return result;
}

std::string Credential::serialise_with_key(Head request) const {
  std::erase_if(request.fields, [&](const Field& field) {
    return contains(field.value, phantom_) || contains(login_in(field.value), phantom_);
  });
  // A compressed reply could not be searched for the key.
  request.set("Accept-Encoding", "identity");
  request.remove("sec-websocket-extensions");
  switch (route_->mode) {
    case InjectMode::header:
      request.set(route_->field, fill_in(route_->format, wire_form()));
      break;
    case InjectMode::basic_auth:
      request.set(route_->field, fill_in("Basic {}", wire_form()));
      break;
    case InjectMode::query_param:
      request.target = target_with_query_key(request.target);
      break;
    case InjectMode::url_path:
      request.target = target_with_path_key(request.target);
      break;
  }
  std::string text = request.serialise();
  wipe(request.target);
  wipe(request.fields.back().value);
  return text;
}

void Credential::guard(Scrubber& scrubber) const {
  scrubber.add(key_->view());
  if (encoded_) scrubber.add(encoded_->view());
}

}  // namespace cordon::proxy
