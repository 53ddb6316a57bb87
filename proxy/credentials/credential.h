#pragma once

#include <memory>
#include <string>

#include "policy/rules/credential_route.h"
#include "policy/rules/phantom.h"
#include "proxy/credentials/secret.h"
#include "proxy/http/http.h"
#include "proxy/tls/tls.h"

namespace cordon::proxy {

// Whatever looks like a phantom key in a request's target and fields, Basic logins included.
Strings phantom_keys_in(const Head& request);

// The decoded `user:password` of an Authorization value, or the token of a Bearer one. Else empty.
std::string login_in(std::string_view authorization);

// One route of one client, with its keys loaded.
class Credential {
 public:
  // Throws Error if the key cannot be sent in the way that the route asks.
  Credential(const CredentialRoute& route, std::string phantom, std::shared_ptr<const Secret> key,
             std::shared_ptr<TrustStore> trust);

  const CredentialRoute& route() const { return *route_; }
  const std::string& phantom() const { return phantom_; }
  const std::shared_ptr<TrustStore>& trust() const { return trust_; }

  // `request` as it is sent, with the real key in and the phantom out. The caller wipes the result.
  std::string serialise_with_key(Head request) const;
  void guard(Scrubber& scrubber) const;

 private:
  std::string_view wire_form() const { return encoded_ ? encoded_->view() : key_->view(); }
  std::string target_with_query_key(std::string_view target) const;
  std::string target_with_path_key(std::string_view target) const;

  const CredentialRoute* route_;
  std::string phantom_;
  std::shared_ptr<const Secret> key_;
  std::unique_ptr<const Secret> encoded_;  // set if the key travels as base64 or percent-encoded
  std::shared_ptr<TrustStore> trust_;
};

}  // namespace cordon::proxy
