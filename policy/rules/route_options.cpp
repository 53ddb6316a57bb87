#include "policy/rules/route_options.h"

#include <algorithm>

#include "base/error.h"
#include "base/path.h"

namespace cordon {

const RouteOptions& options_of(const CredentialRoute& route) {
  static const RouteOptions none;
  return route.options ? *route.options : none;
}

Strings login_drafts(const std::vector<CredentialRoute>& routes, const std::string& store) {
  Strings names;
  for (const CredentialRoute& route : routes) {
    if (const auto& login = options_of(route).login; login && login->store == store) names = login->drafts;
  }
  names.push_back(std::string(base_name(store)) + ".tmp*");
  return names;
}

Strings login_stores(const std::vector<CredentialRoute>& routes) {
  Strings stores;
  for (const CredentialRoute& route : routes) {
    const auto& login = options_of(route).login;
    if (login && !login->store.empty() && std::ranges::count(stores, login->store) == 0) stores.push_back(login->store);
  }
  return stores;
}

void check_key_reference(const std::string& key) {
  const std::size_t end = key.find("://");
  const std::string scheme = end == std::string::npos ? "" : key.substr(0, end);
  const std::string rest = end == std::string::npos ? key : key.substr(end + 3);
  const auto refuse = [&](const std::string& fault, const std::string& remedy) {
    throw Error("secret-unavailable", "cannot load the secret " + key + ": " + fault, remedy);
  };
  if (scheme == "cmd") {
    refuse("no command is defined for it here",
           "define credential_capture." + rest + ", and use it as the credential_key of a credential");
  }
  if (scheme == "keyring" && split(rest, '/').size() < 2)
    refuse("it does not name a service and an account", "write keyring://SERVICE/ACCOUNT");
  const bool known = end == std::string::npos || scheme == "env" || scheme == "file" || scheme == "op" ||
                     scheme == "keyring" || scheme == "mask";
  if (!known || rest.empty() || rest.starts_with('-')) {
    refuse("unknown kind of reference",
           "use env://VARIABLE, file://PATH, op://VAULT/ITEM/FIELD, keyring://SERVICE/ACCOUNT, cmd://NAME or a "
           "keyring name");
  }
}

std::string aws_file_value(std::string_view text, std::string_view section, std::string_view name) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  bool inside = false;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    const std::string_view line = trim(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
    const std::size_t equals = line.find('=');
    if (line.starts_with('[')) {
      inside = trim(line.substr(1, line.find(']') - 1)) == section;
    } else if (inside && equals != std::string_view::npos && to_lower(trim(line.substr(0, equals))) == name) {
      return std::string(trim(line.substr(equals + 1)));
    }
  }
  return "";
}

}  // namespace cordon
