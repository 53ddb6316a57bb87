#include "policy/profile/credentials.h"

#include <algorithm>

#include "policy/rules/route_options.h"

namespace cordon {
namespace {

constexpr std::string_view kCommandScheme = "cmd://";

unsigned number(const Node& node, std::int64_t otherwise) {
  return static_cast<unsigned>(node ? parse_unsigned(node.text).value_or(0) : static_cast<std::uint64_t>(otherwise));
}

void read_seconds(const Node& node, std::chrono::seconds& time) {
  time = std::chrono::seconds(number(node, time.count()));
}

Strings texts(const Node& list) {
  Strings values;
  for (const Node& item : list.items) values.push_back(item.text);
  return values;
}

Url secure_url(const Node& node, const std::string& path = "") {
  std::string text = contains(node.text, "://") ? node.text : "https://" + node.text;
  if (text.ends_with('/') && !path.empty()) text.pop_back();
  const auto url = Url::parse(text + path);
  if (!url || !url->userinfo.empty() || (!url->tls && !url->server.host.is_local()) ||
      (!path.empty() && !path.starts_with('/'))) {
    throw node.error("\"" + node.text + path + "\" is not an https URL", "write it like https://example.com/path");
  }
  return *url;
}

LoginProvider read_provider(const Node& node) {
  LoginProvider provider{.name = node.key, .origin = node.source->origin};
  for (const Node& item : node["token_endpoints"].items) {
    TokenEndpoint endpoint{secure_url(item["host"], item["path"].text), {}, texts(item["request_nonce_fields"])};
    for (const Node& field : item["response_fields"].items) endpoint.response_fields.push_back(field["path"].text);
    if (endpoint.response_fields.empty()) throw item.error("this endpoint names no token", "add response_fields");
    provider.token_endpoints.push_back(endpoint);
  }
  for (const Node& item : node["api_hosts"].items) provider.api_hosts.push_back(secure_url(item));
  if (provider.token_endpoints.empty() || provider.api_hosts.empty())
    throw node.error("\"" + node.key + "\" lacks token_endpoints or api_hosts", "add both");
  if (node["inject_header"]) provider.header = node["inject_header"].text;
  const Node& store = node["credential_store"];
  if (store["type"].text == "file_json") {
    provider.store = store["path"].text;
    provider.store_fields = texts(store["phantom_fields"]);
    provider.drafts = texts(store["temporary_files"]);
    if (contains(join(provider.drafts, ""), "/")) throw store.error("temporary_files holds a path", "give names alone");
    if (provider.store.empty() || provider.store_fields.empty())
      throw store.error("this store lacks path or phantom_fields", "add both");
  }
  return provider;
}

void attach_command(const Node& captures, CredentialSetting& credential) {
  if (!credential.credential_key.starts_with(kCommandScheme)) return;
  const Node& capture = captures[credential.credential_key.substr(kCommandScheme.size())];
  if (!capture) return;
  KeyCommand command{texts(capture["command"])};
  if (command.argv.empty() || (contains(command.argv[0], "/") && !command.argv[0].starts_with('/')))
    throw capture.error("\"" + capture.key + "\" names no program", "give command a name on PATH, or an absolute path");
  read_seconds(capture["timeout_secs"], command.timeout);
  read_seconds(capture["cache_ttl_secs"], command.life);
  RouteOptions options = credential.options ? *credential.options : RouteOptions{};
  options.command = command;
  credential.options = std::make_shared<const RouteOptions>(options);
}

}  // namespace

std::shared_ptr<const RouteOptions> read_route_options(const Node& credential) {
  RouteOptions options{.tls_client_cert = credential["tls_client_cert"].text,
                       .tls_client_key = credential["tls_client_key"].text};
  if (const Node& auth = credential["auth"]) {
    options.client_credentials = {secure_url(auth["token_url"]), auth["client_id"].text, auth["client_secret"].text,
                                  auth["scope"].text};
  }
  if (const Node& aws = credential["aws_auth"])
    options.aws = {aws["profile"].text, aws["region"].text, aws["service"].text};
  if (const Node& node = credential["rate_limit"]) {
    RateLimit limit;
    limit.per_minute = number(node["requests_per_minute"], limit.per_minute);
    limit.burst = number(node["burst"], limit.burst);
    read_seconds(node["max_delay_secs"], limit.longest_wait);
    options.rate_limit = limit;
  }
  return std::make_shared<const RouteOptions>(options);
}

void read_logins(const Node& rules, EndpointReader* read_endpoints, Settings& settings) {
  const Node& captures = rules["credential_capture"];
  for (auto& [name, credential] : settings.network.custom_credentials) attach_command(captures, credential);
  for (auto& [name, credential] : settings.broker.credentials) attach_command(captures, credential.route);
  LoginSettings logins{.files = texts(rules["network"]["login_files"])};
  for (const Node& item : rules["credential_providers"].items)
    read_endpoints(item, (logins.providers[item.key] = read_provider(item)).endpoints);
  for (const Node& item : rules["credential_routes"].items) {
    LoginUse use{item["name"].text, item["provider"].text, item["env_var"].text, item["base_url_env_var"].text};
    if (!logins.providers.contains(use.provider))
      throw item.error("there is no provider \"" + use.provider + "\"", "define it under credential_providers");
    use.origin = item.source->origin;
    read_endpoints(item, use.endpoints);
    logins.uses.push_back(use);
  }
  settings.network.logins = std::make_shared<const LoginSettings>(logins);
  settings.network.shield_login = rules["network"]["shield_login"].is_true();
  settings.network.allow_other_logins = rules["network"]["allow_other_logins"].is_true();
}

}  // namespace cordon
