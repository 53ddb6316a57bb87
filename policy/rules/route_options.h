#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/host_env.h"
#include "policy/rules/credential_route.h"

// What few credential routes have: other sources of a key, other schemes, and subscription logins.
namespace cordon {

// Runs on the host, and prints the key.
struct KeyCommand {
  Strings argv;
  std::chrono::seconds timeout{5};
  std::chrono::seconds life{900};
};

// OAuth's client credentials grant. The id and the secret are each a reference to a key, or the value itself.
struct ClientCredentials {
  Url token_url;
  std::string client_id;
  std::string client_secret;
  std::string scope;
};

// Each may be empty.
struct AwsAuth {
  std::string profile;
  std::string region;
  std::string service;
};

struct RateLimit {
  unsigned per_minute = 1;
  unsigned burst = 5;
  std::chrono::seconds longest_wait{5};
};

struct TokenEndpoint {
  Url url;
  Strings response_fields;  // dotted paths of the tokens in a reply
  Strings request_fields;   // where a request may hold a phantom
};

// A login whose tokens are issued and renewed by OAuth, and kept in a JSON file.
struct LoginProvider {
  std::string name;
  std::vector<TokenEndpoint> token_endpoints;
  std::vector<Url> api_hosts;
  std::string header = "Authorization";
  std::string store;     // empty if the tokens last only as long as the run
  Strings store_fields;  // dotted paths of the tokens in it
  Strings drafts;        // for login_drafts
  EndpointPolicy endpoints;
  Origin origin;
};

struct RouteOptions {
  enum class Role : std::uint8_t {
    key,
    login_api,      // where a shielded login's phantoms are swapped
    login_tokens,   // where they are issued and renewed
    known_refresh,  // where a login that the sandbox holds itself is renewed; its new tokens are the user's too
  };

  Role role = Role::key;
  std::shared_ptr<const LoginProvider> login;
  std::optional<KeyCommand> command;
  std::optional<ClientCredentials> client_credentials;
  std::optional<AwsAuth> aws;
  std::optional<RateLimit> rate_limit;
  std::string tls_client_cert;
  std::string tls_client_key;
  std::string other_key;         // tried if `key` cannot be loaded
  std::string implied_prefix;    // some clients take the base URL to include it
  Strings login_files;           // the agent's stores, for `own_account_only`
  bool replaces_logins = false;  // the key takes the place of any login, and a request with none gets none
  Environment variables;         // set beside the phantom
};

const RouteOptions& options_of(const CredentialRoute& route);

// Whether `url` is at or beneath the route's upstream.
bool route_holds(const CredentialRoute& route, const Url& url);

bool route_serves(const CredentialRoute& route, const HostPort& server);

// By the route's `keyed_requests`.
bool gets_key(const CredentialRoute& route, std::string_view method, const Url& url);

// The files in which the shielded logins are kept.
Strings login_stores(const std::vector<CredentialRoute>& routes);

// Globs for the names beside one of them that are renamed over it, and so are as secret.
Strings login_drafts(const std::vector<CredentialRoute>& routes, const std::string& store);

// An entry of credential_routes.
struct LoginUse {
  std::string name;
  std::string provider;
  std::string env_var;
  std::string base_url_env_var;
  EndpointPolicy endpoints;
  Origin origin;
};

struct LoginSettings {
  std::map<std::string, LoginProvider> providers;
  std::vector<LoginUse> uses;
  Strings files;
};

// Throws Error unless `key` is env://, file://, op://, keyring:// or a keyring name. Looks nothing up.
void check_key_reference(const std::string& key);

// One value from a file in the format of ~/.aws/config. Empty if it is not there.
std::string aws_file_value(std::string_view text, std::string_view section, std::string_view name);

}  // namespace cordon
