#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "policy/rules/endpoint.h"
#include "policy/rules/host.h"
#include "policy/rules/verdict.h"

namespace cordon {

enum class InjectMode : std::uint8_t { header, basic_auth, query_param, url_path };

struct RouteOptions;

// An upstream toward which the proxy puts in a real key. A service may have several; its base URL leads to the first.
struct CredentialRoute {
  std::string service;
  Url upstream;
  std::string key;            // where the real key is: env://, file://, op://, cmd:// or the keyring
  Strings phantom_variables;  // receive the phantom key
  std::string base_url_variable;
  InjectMode mode = InjectMode::header;
  std::string field;   // the header, the query parameter, or for url_path the pattern that holds the phantom
  std::string format;  // what is sent, with {} for the key
  std::string tls_ca;  // an absolute path, or empty
  EndpointPolicy endpoints;
  Origin origin;

  // From new_phantom_key(), for a phantom that goes into a file. If empty, the proxy makes one for each service and
  // key.
  std::string phantom;
  // Gives the key in place of `key`, which then only names it. Called at first need and again once `key_life` has
  // passed, on a thread that may start programs. Throws Error.
  std::function<std::string()> fetch;
  std::chrono::seconds key_life = std::chrono::minutes(15);
  // Requests that these rules do not allow are passed on without the key. `endpoints` refuses; this does not.
  EndpointPolicy keyed_requests;
  // May refuse a request by its query and the start of its body, which is `whole` if that is all of it.
  std::function<std::optional<Verdict>(std::string_view method, std::string_view target, std::string_view body,
                                       bool whole)>
      vet;

  bool swaps_in_place = false;                  // the key goes where the client put the phantom, whatever `mode` says
  bool needs_phantom = false;                   // else a request with no login at all gets the key too
  bool sets_base_url = true;                    // else a sandbox reaches it under the upstream's own name alone
  bool own_account_only = false;                // a login that the user did not have is refused at this server
  std::shared_ptr<const RouteOptions> options;  // may be null

  // Without a trailing slash.
  std::string base_path() const { return upstream.target.substr(0, upstream.target.find_last_not_of('/') + 1); }
};

}  // namespace cordon
