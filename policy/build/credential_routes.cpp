#include "policy/build/credential_routes.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/build/services.h"
#include "policy/profile/profile.h"
#include "policy/rules/braces.h"
#include "policy/rules/route_options.h"

namespace cordon {
namespace {

using Role = RouteOptions::Role;

constexpr std::string_view kEnvScheme = "env://";
constexpr std::string_view kFileScheme = "file://";

[[noreturn]] void refuse(const std::string& service, const std::string& fault, const std::string& remedy) {
  throw Error("bad-credential", "credential " + service + ": " + fault, remedy);
}

bool is_word(std::string_view text, std::string_view punctuation) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || contains(punctuation, {&c, 1});
  });
}

std::string or_else(const std::string& value, const std::string& fallback) {
  return value.empty() ? fallback : value;
}

void set_injection(CredentialRoute& route, const CredentialSetting& setting) {
  const std::string mode = or_else(setting.inject_mode, "header");
  route.format = or_else(setting.credential_format, "{}");
  if (mode == "header" || mode == "basic_auth") {
    route.mode = mode == "header" ? InjectMode::header : InjectMode::basic_auth;
    route.field = or_else(setting.inject_header, "Authorization");
    if (mode == "header" && to_lower(route.field) == "authorization") {
      route.format = or_else(setting.credential_format, "Bearer {}");
    }
    if (!is_word(route.field, "-_.")) refuse(route.service, "inject_header is not a header's name", "correct it");
  } else if (mode == "query_param") {
    route.mode = InjectMode::query_param;
    route.field = setting.query_param_name;
    route.format = "{}";
    if (!is_word(route.field, "-_.")) refuse(route.service, "query_param_name is missing or malformed", "set it");
  } else if (mode == "url_path") {
    route.mode = InjectMode::url_path;
    route.field = setting.path_pattern;
    route.format = or_else(setting.path_replacement, setting.path_pattern);
    if (!contains(route.field, "{}")) refuse(route.service, "path_pattern has no {}", "write it like /bot{}/");
  } else {
    refuse(route.service, "unknown inject_mode " + mode, "use header, basic_auth, query_param or url_path");
  }
  if (!contains(route.format, "{}") || printable(route.format) != route.format) {
    refuse(route.service, "its format must be one line with {} in it", "write it like \"Bearer {}\"");
  }
}

// Notes where the key is, so that the sandbox is kept from it. False if it is not there.
bool withhold_source(const std::string& key, const HostEnv& host, Strings& variables, Strings& files) {
  check_key_reference(key);
  if (key.starts_with(kEnvScheme)) return !host.get(variables.emplace_back(key.substr(kEnvScheme.size()))).empty();
  return !key.starts_with(kFileScheme) || exists(files.emplace_back(host.locate(key.substr(kFileScheme.size()))));
}

void set_source(const CredentialSetting& setting, const HostEnv& host, ServiceRoutes& service, Strings& files) {
  CredentialRoute& route = service.routes[0];
  RouteOptions options = setting.options ? *setting.options : RouteOptions{};
  if (int{!route.key.empty()} + int{options.aws.has_value()} + int{options.client_credentials.has_value()} > 1)
    refuse(route.service, "it has more than one of credential_key, auth and aws_auth", "keep one");
  if (options.tls_client_cert.empty() != options.tls_client_key.empty())
    refuse(route.service, "it has only one of tls_client_cert and tls_client_key", "set both; they may name one file");
  if (!options.tls_client_cert.empty()) {
    options.tls_client_cert = host.locate(options.tls_client_cert);
    files.push_back(options.tls_client_key = host.locate(options.tls_client_key));
  }
  route.options = std::make_shared<const RouteOptions>(options);
  if (options.aws) {
    use_aws_signing(route, service.key_variables);
  } else if (const auto& client = options.client_credentials) {
    route.key = "oauth://" + route.service;
    if (contains(client->client_id, "://")) check_key_reference(client->client_id);
    if (contains(client->client_secret, "://"))
      service.has_key = withhold_source(client->client_secret, host, service.key_variables, files);
  } else if (route.key.empty()) {
    if (options.tls_client_cert.empty())
      refuse(route.service, "credential_key is missing", "set it, like env://API_KEY");
  } else if (!options.command) {
    service.has_key = withhold_source(route.key, host, service.key_variables, files);
  }
}

ServiceRoutes custom_service(const std::string& name, const CredentialSetting& setting, const HostEnv& host,
                             Strings& files) {
  if (!is_word(name, "-_.")) refuse(name, "not a usable name", "use letters, digits, - and _");
  const std::string& key = setting.credential_key;
  const std::string variable = or_else(
      setting.env_var, key.starts_with(kEnvScheme) ? key.substr(kEnvScheme.size()) : variable_for(name, "_API_KEY"));
  CredentialRoute route{.service = name,
                        .upstream = checked_upstream(name, setting.upstream, "its upstream"),
                        .key = key,
                        .phantom_variables = {variable},
                        .base_url_variable = or_else(setting.base_url_env_var, variable_for(name, "_BASE_URL")),
                        .tls_ca = setting.tls_ca.empty() ? "" : host.locate(setting.tls_ca),
                        .endpoints = setting.endpoints};
  if (!is_word(variable, "_") || !is_word(route.base_url_variable, "_"))
    refuse(name, "env_var or base_url_env_var is not a variable's name", "use letters, digits and _");
  set_injection(route, setting);
  ServiceRoutes service{.routes = {route}, .key_variables = {variable}};
  set_source(setting, host, service, files);
  return service;
}

ServiceRoutes find_service(const Sourced& use, const NetworkSettings& settings, const HostEnv& host, Strings& files) {
  if (const auto custom = settings.custom_credentials.find(use.value); custom != settings.custom_credentials.end())
    return custom_service(use.value, custom->second, host, files);
  const auto names = [&](const SourcedList& list) { return std::ranges::count(list, use.value, &Sourced::value) > 0; };
  const ServiceUse how{.transparent = names(settings.optional_credentials), .required = names(settings.credentials)};
  if (auto service = built_in_service(use.value, how, host)) return *service;
  Strings known = credential_service_names();
  for (const auto& entry : settings.custom_credentials) known.push_back(entry.first);
  throw Error("unknown-credential", "no credential service is called " + use.value + " (" + use.origin.text() + ")",
              "use one of " + join(known, ", ") + ", or define it under network.custom_credentials in a profile");
}

// Empty if it names a variable that is not set.
std::string locate(const std::string& path, const HostEnv& host) {
  const auto expanded = expand_variables(path, host, host.cwd, "");
  return expanded && !expanded->empty() ? host.locate(*expanded) : "";
}

void add_login(const LoginUse& use, LoginProvider provider, const HostEnv& host, ResolvedCredentials& result) {
  if (!is_word(use.name, "-_.")) refuse(use.name, "not a usable name", "use letters, digits, - and _");
  if (!provider.store.empty()) {
    const std::string name(base_name(provider.store));
    const std::string named = contains(name, "$") ? "" : locate(std::string(parent_path(provider.store)) + "/", host);
    provider.store = locate(provider.store, host);
    if (provider.store.empty()) refuse(use.name, "its store's path names an unset variable", "set it");
    // An earlier run could have left one, to have cordon write a file that the sandbox may not.
    if (!named.empty() && read_link(join_path(named, name)))
      refuse(use.name, "its store, " + join_path(named, name) + ", is a symlink", "put the file itself there");
  }
  RouteOptions options{.role = Role::login_api, .login = std::make_shared<const LoginProvider>(provider)};
  CredentialRoute route{.service = use.name,
                        .key = "login://" + provider.name,
                        .base_url_variable = use.base_url_env_var,
                        .field = provider.header,
                        .endpoints = restricts(use.endpoints) ? use.endpoints : provider.endpoints,
                        .origin = use.origin,
                        .swaps_in_place = true,
                        .needs_phantom = true,
                        .own_account_only = true,
                        .options = std::make_shared<const RouteOptions>(options)};
  if (!use.env_var.empty()) route.phantom_variables = {result.secret_variables.emplace_back(use.env_var)};
  for (const Url& url : provider.api_hosts) {
    route.upstream = url;
    result.routes.push_back(route);
    route.base_url_variable.clear();
  }
  options.role = Role::login_tokens;
  route = {.service = use.name,
           .key = route.key,
           .origin = use.origin,
           .options = std::make_shared<const RouteOptions>(options)};
  for (const TokenEndpoint& endpoint : provider.token_endpoints) {
    route.upstream = endpoint.url;
    result.routes.push_back(route);
  }
}

void add_logins(const NetworkSettings& settings, const HostEnv& host, ResolvedCredentials& result) {
  const LoginSettings logins = settings.logins ? *settings.logins : LoginSettings{};
  if (settings.shield_login && logins.providers.empty()) {
    throw Error("no-login-provider", "--shield-login: this profile describes no login",
                "use it with claude or codex, or define credential_providers in your profile");
  }
  for (const LoginUse& use : logins.uses) add_login(use, logins.providers.at(use.provider), host, result);
  for (const auto& [name, provider] : logins.providers) {
    if (settings.shield_login && std::ranges::count(logins.uses, name, &LoginUse::provider) == 0)
      add_login({.name = name, .origin = Origin::flag("--shield-login")}, provider, host, result);
  }
}

// Tells the routes that take the user's own logins alone where those are kept.
void settle_accounts(const NetworkSettings& settings, const HostEnv& host, std::vector<CredentialRoute>& routes) {
  Strings files;
  for (const std::string& path : settings.logins ? settings.logins->files : Strings{}) {
    if (const std::string file = locate(path, host); !file.empty() && exists(file)) files.push_back(file);
  }
  const bool shields =
      std::ranges::any_of(routes, [](const auto& route) { return options_of(route).login != nullptr; });
  if (files.empty() || shields || settings.allow_other_logins)
    std::erase_if(routes, [](const CredentialRoute& route) { return options_of(route).role == Role::known_refresh; });
  for (CredentialRoute& route : routes) {
    if (settings.allow_other_logins) route.own_account_only = false;
    if (!route.own_account_only) continue;
    RouteOptions options = options_of(route);
    options.login_files = files;
    route.options = std::make_shared<const RouteOptions>(options);
  }
}

void check_rules(const CredentialRoute& route) {
  for (const EndpointRule& rule : route.endpoints.rules) {
    if (!expand_braces(rule.path)) refuse(route.service, "a path has more than 256 alternatives", "split the rule");
  }
}

// `keyless`: optional services that have no key, whose rules are accepted and unused.
void add_endpoint(const Sourced& entry, const Strings& keyless, std::vector<CredentialRoute>& routes) {
  const std::string& text = entry.value;
  const std::size_t first = text.find(':');
  const std::size_t second = first == std::string::npos ? first : text.find(':', first + 1);
  const std::string method = second == std::string::npos ? "" : text.substr(first + 1, second - first - 1);
  if ((method != "*" && !is_word(method, "-")) || !text.substr(second + 1).starts_with('/')) {
    throw Error("bad-endpoint", text + " (" + entry.origin.text() + ") is not SERVICE:METHOD:PATH",
                "write it like 'github:GET:/repos/*/*/issues/**'");
  }
  const std::string service = text.substr(0, first);
  bool known = std::ranges::count(keyless, service) > 0;
  for (CredentialRoute& route : routes) {
    const Role role = options_of(route).role;
    if (route.service != service || role == Role::login_tokens || role == Role::known_refresh) continue;
    route.endpoints.rules.push_back({.method = to_upper(method), .path = text.substr(second + 1)});
    known = true;
  }
  if (!known) {
    throw Error("bad-endpoint", text + " (" + entry.origin.text() + ") names a credential that is not in use",
                "add --credential " + shell_word(service));
  }
}

}  // namespace

ResolvedCredentials resolve_credentials(const NetworkSettings& settings, const HostEnv& host, bool network_off) {
  ResolvedCredentials result;
  Strings seen;
  Strings keyless;
  const auto add = [&](const Sourced& use, bool optional) {
    if (std::ranges::count(seen, use.value) > 0) return;
    seen.push_back(use.value);
    Strings files;
    ServiceRoutes service = find_service(use, settings, host, files);
    for (const CredentialRoute& route : service.routes) check_rules(route);
    if (optional && !service.has_key) {
      keyless.push_back(use.value);
      const auto url = Url::parse(trim(host.get(service.moved_by)));
      if (url && !network_off) result.keyless_upstreams.emplace_back(url->server, service.moved_by);
      return;
    }
    std::ranges::copy(service.key_variables, std::back_inserter(result.secret_variables));
    std::ranges::copy(files, std::back_inserter(result.secret_files));
    for (CredentialRoute& route : service.routes) {
      route.origin = use.origin;
      result.routes.push_back(std::move(route));
    }
  };
  for (const Sourced& use : settings.credentials) add(use, false);
  for (const Sourced& use : settings.optional_credentials) add(use, true);
  add_logins(settings, host, result);
  std::ranges::copy(login_stores(result.routes), std::back_inserter(result.secret_files));
  if (network_off) {
    result.routes.clear();
    return result;
  }
  settle_accounts(settings, host, result.routes);
  for (const Sourced& entry : settings.allow_endpoints) add_endpoint(entry, keyless, result.routes);
  for (const CredentialRoute& route : result.routes) check_rules(route);
  return result;
}

void check_key_sources(const Settings& settings) {
  for (const auto& [variable, key] : settings.environment.secrets) check_key_reference(key);
  for (const auto& [name, credential] : settings.broker.credentials) {
    const CredentialSetting& route = credential.route;
    if (!route.credential_key.empty() && !(route.options && route.options->command))
      check_key_reference(route.credential_key);
  }
}

Strings credential_service_names() {
  return built_in_service_names();
}

}  // namespace cordon
