#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "policy/rules/endpoint.h"
#include "policy/rules/host.h"

namespace cordon {

enum class InjectMode : std::uint8_t { header, basic_auth, query_param, url_path };

// An upstream toward which the proxy adds a real key. A service may have several; its base URL leads to the first.
struct CredentialRoute {
  std::string service;
  Url upstream;
  std::string key;            // where the real key is: env://, file://, op:// or a keyring name
  Strings phantom_variables;  // receive the phantom key
  std::string base_url_variable;
  InjectMode mode = InjectMode::header;
  std::string field;   // the header, the query parameter, or for url_path the pattern that holds the phantom
  std::string format;  // what is sent, with {} for the key
  std::string tls_ca;  // an absolute path, or empty
  EndpointPolicy endpoints;
  Origin origin;

  // Without a trailing slash.
  std::string base_path() const { return upstream.target.substr(0, upstream.target.find_last_not_of('/') + 1); }
};

}  // namespace cordon
