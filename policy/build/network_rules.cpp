#include "policy/build/network_rules.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "policy/build/credential_routes.h"
#include "policy/profile/host_lists.h"
#include "policy/rules/braces.h"

namespace cordon {
namespace {

constexpr std::array kToolPrefixes{"npm_config_", "yarn_", "pip_", "cargo_", "global_agent_", "grpc_"};

std::optional<HostRule> parse_place(std::string_view text, bool denies) {
  if (const auto whole = HostPattern::parse(text)) return HostRule{*whole};
  std::uint16_t scheme_port = 0;
  if (const std::size_t end = text.find("://"); end != std::string_view::npos) {
    const std::string scheme = to_lower(text.substr(0, end));
    if (scheme != "http" && scheme != "https") return std::nullopt;
    scheme_port = scheme == "https" ? 443 : 80;
    text.remove_prefix(end + 3);
  }
  const std::string_view authority = text.substr(0, text.find('/'));
  const std::string path(text.substr(authority.size()));
  auto pattern = HostPattern::parse(authority);
  if (!pattern || path.find_first_of("?# ") != std::string::npos || printable(path) != path) return std::nullopt;
  // A mistyped CIDR block must not pass for a path.
  if (scheme_port == 0 && pattern->host.address && !path.empty() && parse_unsigned(path.substr(1))) return std::nullopt;
  if (pattern->port == 0 && !denies) pattern->port = scheme_port;
  return HostRule{*pattern, path};
}

// A method may come before a URL glob. Without one, a lone slash stands for the whole host.
std::optional<HostRule> parse_rule(std::string_view text, bool denies) {
  const std::size_t space = text.find(' ');
  if (space == std::string_view::npos) {
    auto rule = parse_place(text, denies);
    if (rule && rule->path == "/") rule->path.clear();
    return rule;
  }
  const std::string_view method = text.substr(0, space);
  auto rule = parse_place(text.substr(space + 1), denies);
  if (!rule || rule->path.empty()) return std::nullopt;
  if (method == "*") return rule;
  if (method.find_first_not_of("ABCDEFGHIJKLMNOPQRSTUVWXYZ-") != std::string_view::npos) return std::nullopt;
  rule->method = method;
  return rule;
}

void add_rules(const SourcedList& entries, bool denies, std::vector<HostRule>& rules) {
  for (const Sourced& entry : entries) {
    auto rule = parse_rule(trim(entry.value), denies);
    if (!rule || !expand_braces(rule->path)) {
      throw Error("bad-host", shell_word(entry.value) + " (" + entry.origin.text() + ") is not a host or a URL glob",
                  "write example.com, '*.example.com', example.com:8443, 10.0.0.0/8 or 'https://example.com/api/**'");
    }
    rule->origin = entry.origin;
    rules.push_back(*rule);
  }
}

bool lists_whole(const std::vector<HostRule>& rules, const HostRule& narrow) {
  return std::ranges::any_of(
      rules, [&](const HostRule& rule) { return rule.path.empty() && rule.pattern.matches(narrow.pattern.host); });
}

void add_profiles(const SourcedList& names, const HostEnv& host, NetworkPolicy& policy) {
  std::vector<HostRule> narrow;
  for (const Sourced& name : names) {
    if (std::ranges::count(policy.profiles, name.value) > 0) continue;
    const HostList list = load_host_list(name);
    add_rules(list.hosts, false, policy.allowed);
    add_rules(list.paths, false, narrow);
    for (const std::string& variable : list.url_variables) {
      const auto url = Url::parse(trim(host.get(variable)));
      if (url)
        policy.allowed.push_back({.pattern = {.host = url->server.host, .port = url->server.port},
                                  .origin = {Origin::Kind::variable, variable}});
    }
    policy.profiles.push_back(name.value);
  }
  // A URL glob would close the rest of a host that the user has allowed.
  for (const HostRule& rule : narrow) {
    if (!lists_whole(policy.allowed, rule)) policy.allowed.push_back(rule);
  }
}

// The error never repeats `text`, which may hold a password.
ParentProxy parse_parent(const std::string& text, const std::string& source) {
  const auto url = Url::parse(contains(text, "://") ? text : "http://" + text);
  const auto login = url ? percent_decode(url->userinfo) : std::nullopt;
  if (!url || url->tls || !login || url->target != "/") {
    throw Error("bad-upstream-proxy", source + " does not name an http:// proxy",
                "give --upstream-proxy http://[USER:PASSWORD@]HOST:PORT, or --upstream-bypass '*' to connect directly");
  }
  return {url->server, login->empty() || contains(*login, ":") ? *login : *login + ":"};
}

std::optional<ParentProxy> parent_from(const HostEnv& host, const std::string& variable) {
  for (const std::string& name : {variable, to_upper(variable), std::string("all_proxy"), std::string("ALL_PROXY")}) {
    if (const std::string value(trim(host.get(name))); !value.empty()) return parse_parent(value, name);
  }
  return std::nullopt;
}

// On an open network clients follow the host's variables for themselves, unless those would show them a password.
bool parent_needs_relay(const NetworkSettings& settings, const HostEnv& host) {
  const auto has_login = [&](const char* name) {
    const auto url = Url::parse(host.get(name));
    return url && !url->tls && !url->userinfo.empty();
  };
  return settings.upstream.proxy || std::ranges::any_of(std::array{"https_proxy", "HTTPS_PROXY"}, has_login);
}

// By NO_PROXY's custom a name covers its subdomains, and an entry that is not understood is passed over.
void add_no_proxy(std::string list, std::vector<HostPattern>& bypass) {
  std::ranges::replace(list, ',', ' ');
  for (const std::string& entry : split(list, ' ')) {
    const std::string name = entry.substr(entry.starts_with("*.") ? 2 : entry.starts_with('.') ? 1 : 0);
    for (const std::string& spelling : {name, "*." + name}) {
      if (const auto pattern = HostPattern::parse(spelling)) bypass.push_back(*pattern);
    }
  }
}

// A tool's own proxy variable, such as npm_config_https_proxy, would lead it past ours. Any may hold a password.
void withhold_proxy_variables(const HostEnv& host, Strings& names) {
  for (const auto& [name, value] : host.variables) {
    const std::string lower = to_lower(name);
    const auto is_its_prefix = [&](const char* prefix) { return lower.starts_with(prefix); };
    if (lower.ends_with("_proxy") && (contains(value, "@") || std::ranges::any_of(kToolPrefixes, is_its_prefix))) {
      names.push_back(name);
    }
  }
}

bool holds(const CredentialRoute& route, const std::string& variable) {
  return route.key == "env://" + variable || std::ranges::count(route.phantom_variables, variable) > 0;
}

void withhold_key_variables(const Strings& names, NetworkPolicy& policy) {
  for (const std::string& name : names) {
    const bool held = std::ranges::any_of(policy.routes, [&](const auto& route) { return holds(route, name); });
    (held ? policy.secret_variables : policy.unused_key_variables).push_back(name);
  }
}

NetworkMode choose_mode(const NetworkSettings& settings, NetworkPolicy& policy) {
  const bool names_hosts = !settings.allow_domains.empty() || !settings.network_profiles.empty();
  if (settings.block == false && !names_hosts) {
    if (policy.denied.empty()) return NetworkMode::open;
    // Only the proxy can hold a name back.
    policy.allowed.push_back({.pattern = {.kind = HostPattern::Kind::any}, .origin = settings.block_origin});
  }
  const bool has_use = !policy.allowed.empty() || !policy.routes.empty() || policy.ask_for_hosts || settings.observe;
  return has_use ? NetworkMode::proxied : NetworkMode::off;
}

}  // namespace

void resolve_parent_proxies(const HostEnv& host, NetworkPolicy& policy) {
  policy.parent_bypass.clear();
  for (const std::string& entry : policy.upstream.bypass) {
    const auto pattern = HostPattern::parse(entry);
    if (!pattern) {
      throw Error("bad-host", "the upstream bypass " + shell_word(entry) + " is not a host",
                  "write example.com, '*.example.com' or 10.0.0.0/8");
    }
    policy.parent_bypass.push_back(*pattern);
  }
  if (policy.upstream.proxy) {
    policy.http_parent = policy.https_parent = parse_parent(*policy.upstream.proxy, "the upstream proxy setting");
    return;
  }
  add_no_proxy(host.get("no_proxy") + "," + host.get("NO_PROXY"), policy.parent_bypass);
  if (std::ranges::any_of(policy.parent_bypass, [](const HostPattern& entry) { return entry.text() == "*"; })) return;
  policy.http_parent = parent_from(host, "http_proxy");
  policy.https_parent = parent_from(host, "https_proxy");
}

NetworkPolicy resolve_network(const NetworkSettings& settings, const HostEnv& host, bool ask_for_hosts) {
  const bool blocked = settings.block == true;
  ResolvedCredentials credentials = resolve_credentials(settings, host, blocked);
  NetworkPolicy policy{.open_ports = settings.open_ports,
                       .listen_ports = settings.listen_ports,
                       .connect_ports = settings.connect_ports,
                       .secret_files = std::move(credentials.secret_files),
                       .routes = std::move(credentials.routes),
                       .proxy_port = settings.proxy_port,
                       .upstream = settings.upstream};
  withhold_key_variables(credentials.secret_variables, policy);
  add_rules(settings.deny_domains, true, policy.denied);
  if (!blocked) {
    policy.ask_for_hosts = ask_for_hosts;
    add_rules(settings.allow_domains, false, policy.allowed);
    add_profiles(settings.network_profiles, host, policy);
    for (const auto& [server, variable] : credentials.keyless_upstreams) {
      policy.allowed.push_back(
          {.pattern = {.host = server.host, .port = server.port}, .origin = {Origin::Kind::variable, variable}});
    }
    policy.mode = choose_mode(settings, policy);
  }
  if (policy.needs_proxy() || (policy.mode == NetworkMode::open && parent_needs_relay(settings, host))) {
    resolve_parent_proxies(host, policy);
  }
  if (policy.needs_proxy() || policy.mode == NetworkMode::off) withhold_proxy_variables(host, policy.secret_variables);
  return policy;
}

Strings network_profile_names() {
  return host_list_names();
}

}  // namespace cordon
