#pragma once

#include <set>
#include <string>

#include "policy/rules/credential_route.h"
#include "proxy/http/http.h"

// The places of a request that hold a login. A key goes into no other, where an upstream might store it.
namespace cordon::proxy {

// The decoded `user:password` of an Authorization value, or the token of a Bearer one. Else empty.
std::string login_in(std::string_view authorization);

// The ids of whatever looks like a phantom in a request's target and fields, Basic logins included.
Strings phantom_ids_in(const Head& request);

// Every login that the request shows, phantoms too. For a route that is not `own_account_only`, only those in the
// usual fields and the route's own place.
Strings logins_in(const Head& request, const CredentialRoute& route);

// Puts `key` wherever the phantom stands as a login, and adds each encoded form to `sent`. False if it is in no such
// place.
bool swap_phantom(Head& request, std::string_view id, std::string_view key, const CredentialRoute& route,
                  Strings& sent);

// Puts `key` where the route's mode says, and takes the phantom out. Throws Refusal.
void inject_key(Head& request, std::string_view id, std::string_view key, const CredentialRoute& route, Strings& sent);

void remove_phantom(Head& request, std::string_view id);

// The logins that the user had when the run began. Only their digests are kept.
class KnownLogins {
 public:
  void add_words_of(std::string_view text);
  bool has(std::string_view login) const;

 private:
  std::set<std::string> digests_;
};

}  // namespace cordon::proxy
