#include "policy/build/credential_routes.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"

namespace cordon {
namespace {

struct ServiceKey {
  std::string_view service;
  std::string_view upstream;
  std::string_view variable;
  std::string_view header;
  std::string_view format;
};

// Of a service's rows, the first whose variable is set is used.
constexpr std::array<ServiceKey, 10> kServiceKeys{{
    {"anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY", "x-api-key", "{}"},
    {"anthropic", "https://api.anthropic.com", "ANTHROPIC_AUTH_TOKEN", "Authorization", "Bearer {}"},
    {"gemini", "https://generativelanguage.googleapis.com", "GEMINI_API_KEY", "x-goog-api-key", "{}"},
    {"gemini", "https://generativelanguage.googleapis.com", "GOOGLE_API_KEY", "x-goog-api-key", "{}"},
    {"github", "https://api.github.com", "GITHUB_TOKEN", "Authorization", "Bearer {}"},
    {"github", "https://api.github.com", "GH_TOKEN", "Authorization", "Bearer {}"},
    {"gitlab", "https://gitlab.com/api", "GITLAB_TOKEN", "Authorization", "Bearer {}"},
    {"google-ai", "https://generativelanguage.googleapis.com", "GOOGLE_API_KEY", "x-goog-api-key", "{}"},
    {"google-ai", "https://generativelanguage.googleapis.com", "GEMINI_API_KEY", "x-goog-api-key", "{}"},
    {"openai", "https://api.openai.com/v1", "OPENAI_API_KEY", "Authorization", "Bearer {}"},
}};

struct FurtherUpstream {
  std::string_view service;
  std::string_view upstream;
  InjectMode mode;
  std::string_view format;
};

// Where git and release uploads take the same token.
constexpr std::array<FurtherUpstream, 3> kFurtherUpstreams{{
    {"github", "https://github.com", InjectMode::basic_auth, "x-access-token:{}"},
    {"github", "https://uploads.github.com", InjectMode::header, "Bearer {}"},
    {"gitlab", "https://gitlab.com", InjectMode::basic_auth, "oauth2:{}"},
}};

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

std::string variable_for(const std::string& service, std::string_view suffix) {
  std::string name = to_upper(service);
  std::ranges::replace(name, '-', '_');
  std::ranges::replace(name, '.', '_');
  return name.append(suffix);
}

std::string or_else(const std::string& value, const std::string& fallback) {
  return value.empty() ? fallback : value;
}

// A service, built in or custom, before its values are checked.
struct Service {
  std::string name;
  CredentialSetting setting;
  Strings key_variables;  // every variable that may hold its real key
  bool has_key = true;
  bool built_in = false;
  bool moved = false;  // the user's own base URL is the upstream
};

std::optional<Service> built_in_service(const std::string& name, const HostEnv& host) {
  Service service{.name = name, .has_key = false, .built_in = true};
  for (const ServiceKey& row : kServiceKeys) {
    if (row.service != name) continue;
    const std::string variable(row.variable);
    const bool is_set = !host.get(variable).empty();
    if (service.key_variables.empty() || (is_set && !service.has_key)) {
      service.has_key = is_set;
      service.setting = {.upstream = std::string(row.upstream),
                         .credential_key = is_set ? std::string(kEnvScheme) + variable : to_lower(variable),
                         .env_var = variable,
                         .inject_header = std::string(row.header),
                         .credential_format = std::string(row.format)};
    }
    service.key_variables.push_back(variable);
  }
  if (service.key_variables.empty()) return std::nullopt;
  const std::string own_url(trim(host.get(variable_for(name, "_BASE_URL"))));
  service.moved = !own_url.empty();
  if (service.moved) service.setting.upstream = own_url;
  return service;
}

Service custom_service(const std::string& name, const CredentialSetting& setting, const HostEnv& host) {
  Service service{.name = name, .setting = setting};
  const std::string& key = setting.credential_key;
  if (key.starts_with(kEnvScheme)) {
    service.key_variables.push_back(key.substr(kEnvScheme.size()));
    service.has_key = !host.get(service.key_variables[0]).empty();
    service.setting.env_var = or_else(setting.env_var, service.key_variables[0]);
  }
  if (key.starts_with(kFileScheme)) service.has_key = exists(host.locate(key.substr(kFileScheme.size())));
  service.setting.env_var = or_else(service.setting.env_var, variable_for(name, "_API_KEY"));
  service.key_variables.push_back(service.setting.env_var);
  return service;
}

Service find_service(const Sourced& use, const NetworkSettings& settings, const HostEnv& host) {
  if (const auto custom = settings.custom_credentials.find(use.value); custom != settings.custom_credentials.end()) {
    return custom_service(use.value, custom->second, host);
  }
  if (auto service = built_in_service(use.value, host)) return *service;
  Strings known = credential_service_names();
  for (const auto& entry : settings.custom_credentials) known.push_back(entry.first);
  throw Error("unknown-credential", "no credential service is called " + use.value + " (" + use.origin.text() + ")",
              "use one of " + join(known, ", ") + ", or define it under network.custom_credentials in a profile");
}

Url checked_upstream(const Service& service) {
  const std::string source = service.moved ? variable_for(service.name, "_BASE_URL") : "its upstream";
  const auto url = Url::parse(service.setting.upstream);
  if (!url || !url->userinfo.empty() || contains(url->target, "?")) {
    refuse(service.name, source + " is not an http or https URL without a login or a query",
           "write it like https://api.example.com/v1");
  }
  if (!url->tls && !url->server.host.is_local()) {
    refuse(service.name, source + " would send the key to " + url->authority() + " unencrypted",
           "use https; plain http is accepted for loopback only");
  }
  return *url;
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

CredentialRoute make_route(const Service& service, const Origin& origin, const HostEnv& host) {
  const CredentialSetting& setting = service.setting;
  if (!is_word(service.name, "-_.")) refuse(service.name, "not a usable name", "use letters, digits, - and _");
  if (setting.credential_key.empty()) refuse(service.name, "credential_key is missing", "set it, like env://API_KEY");
  CredentialRoute route{.service = service.name,
                        .upstream = checked_upstream(service),
                        .key = setting.credential_key,
                        .phantom_variables = {setting.env_var},
                        .base_url_variable = or_else(setting.base_url_env_var, variable_for(service.name, "_BASE_URL")),
                        .tls_ca = setting.tls_ca.empty() ? "" : host.locate(setting.tls_ca),
                        .endpoints = setting.endpoints,
                        .origin = origin};
  if (!is_word(setting.env_var, "_") || !is_word(route.base_url_variable, "_")) {
    refuse(service.name, "env_var or base_url_env_var is not a variable's name", "use letters, digits and _");
  }
  set_injection(route, setting);
  for (const ServiceKey& row : kServiceKeys) {
    // Other names for the same kind of key get the phantom too, since clients differ in which they read.
    if (service.built_in && row.service == service.name && row.header == route.field && row.variable != setting.env_var)
      route.phantom_variables.emplace_back(row.variable);
  }
  return route;
}

void add_routes(const Service& service, const Origin& origin, const HostEnv& host,
                std::vector<CredentialRoute>& routes) {
  CredentialRoute route = make_route(service, origin, host);
  routes.push_back(route);
  for (const FurtherUpstream& row : kFurtherUpstreams) {
    if (!service.built_in || service.moved || row.service != service.name) continue;
    route.upstream = Url::parse(row.upstream).value();
    route.mode = row.mode;
    route.format = row.format;
    route.base_url_variable.clear();
    routes.push_back(route);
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
    if (route.service != service) continue;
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
    const Service service = find_service(use, settings, host);
    if (optional && !service.has_key) {
      keyless.push_back(use.value);
      const auto url = service.moved ? Url::parse(service.setting.upstream) : std::nullopt;
      if (url && !network_off) result.keyless_upstreams.emplace_back(url->server, variable_for(use.value, "_BASE_URL"));
      return;
    }
    std::ranges::copy(service.key_variables, std::back_inserter(result.secret_variables));
    const std::string& key = service.setting.credential_key;
    if (key.starts_with(kFileScheme)) result.secret_files.push_back(host.locate(key.substr(kFileScheme.size())));
    if (!network_off) add_routes(service, use.origin, host, result.routes);
  };
  for (const Sourced& use : settings.credentials) add(use, false);
  for (const Sourced& use : settings.optional_credentials) add(use, true);
  if (network_off) return result;
  for (const Sourced& entry : settings.allow_endpoints) add_endpoint(entry, keyless, result.routes);
  return result;
}

Strings credential_service_names() {
  Strings names;
  for (const ServiceKey& row : kServiceKeys) {
    if (names.empty() || names.back() != row.service) names.emplace_back(row.service);
  }
  return names;
}

}  // namespace cordon
