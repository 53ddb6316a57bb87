#include "proxy/server/clients.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "base/random.h"

namespace cordon::proxy {
namespace {

constexpr std::size_t kTokenBytes = 32;
constexpr std::size_t kLargestLoginFile = std::size_t{16} << 20;
constexpr auto kAnnouncementLife = std::chrono::seconds(30);

constexpr const char* kAuthorityFile = "ca.pem";
constexpr const char* kBundleFile = "ca-bundle.pem";
constexpr const char* kWgetFile = "wgetrc";

// Each of these replaces its reader's own list of authorities, so it gets the system's as well.
constexpr std::array kBundleVariables{"SSL_CERT_FILE", "CURL_CA_BUNDLE",    "GIT_SSL_CAINFO",    "REQUESTS_CA_BUNDLE",
                                      "PIP_CERT",      "npm_config_cafile", "CARGO_HTTP_CAINFO", "AWS_CA_BUNDLE"};
// These add to it.
constexpr std::array kAuthorityVariables{"NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "DENO_CERT"};

bool may_intercept(const NetworkPolicy& policy) {
  const auto has_path = [](const HostRule& rule) { return !rule.path.empty(); };
  return std::ranges::any_of(policy.allowed, has_path) || std::ranges::any_of(policy.denied, has_path) ||
         std::ranges::any_of(policy.routes, [](const CredentialRoute& route) { return route.upstream.tls; });
}

bool lists_loopback(const NetworkPolicy& policy) {
  return !policy.open_ports.empty() ||
         std::ranges::any_of(policy.allowed, [](const HostRule& rule) { return rule.pattern.host.is_local(); });
}

void set_both_cases(Environment& environment, const std::string& name, const std::string& value) {
  environment[name] = environment[to_upper(name)] = value;
}

// A `fetch` is known only by its label.
std::string key_name(const CredentialRoute& route) {
  return route.fetch ? route.service + ' ' + route.key : route.key;
}

bool has_key_for(const LoginProvider& provider, const NetworkPolicy& policy) {
  return std::ranges::any_of(policy.routes, [&](const CredentialRoute& route) {
    return route.own_account_only && !options_of(route).login &&
           std::ranges::count(provider.api_hosts, route.upstream.server, &Url::server) > 0;
  });
}

void learn_logins(Client& client, const HostEnv& host) {
  const auto& routes = client.policy().routes;
  const auto route = std::ranges::find_if(routes, &CredentialRoute::own_account_only);
  if (route == routes.end()) return;
  for (const auto& [name, value] : host.variables) client.known_logins.add_words_of(value);
  for (const std::string& file : options_of(*route).login_files)
    client.known_logins.add_words_of(Wiped(try_read_file(file, kLargestLoginFile).value_or("")).text);
}

}  // namespace

void Client::set_policy(const NetworkPolicy& policy) {
  const std::lock_guard lock(mutex_);
  current_ = &policies_.emplace_front(policy);
}

const Credential& Client::credential_for(const CredentialRoute& route) const {
  const std::lock_guard lock(mutex_);
  for (const NetworkPolicy& each : policies_) {
    for (std::size_t i = 0; i < each.routes.size(); ++i) {
      if (&each.routes[i] == &route) return credentials.at(i);
    }
  }
  throw std::logic_error("the route is another client's");
}

std::vector<HostPort> Client::servers_behind(const IpEndpoint& destination) const {
  const NetworkPolicy& rules = policy();
  if (const auto synthetic = names.name_behind(destination.address)) return {{*synthetic, destination.port}};
  HostPort literal{Host::of(destination.address), destination.port};
  // A diverted connect always succeeds, so the client would never go on from ::1 to 127.0.0.1 by itself.
  if (literal.host.name == "::1") literal.host = Host{"localhost"};
  const Verdict verdict = host_verdict(rules, literal);
  if (literal.host.is_local()) {
    return verdict.allowed && verdict.rule != Rule::open_port ? std::vector{literal} : std::vector<HostPort>{};
  }
  std::vector<HostPort> servers;
  if (!verdict.allowed && !verdict.approvable) return servers;
  const std::vector<Host> known = names.names_in_hosts_file(destination.address);
  for (const Host& host : known) {
    if (host_verdict(rules, HostPort{host, destination.port}).allowed) servers.push_back({host, destination.port});
  }
  if (verdict.allowed) servers.push_back(literal);
  if (servers.empty() && rules.ask_for_hosts && find_port(rules.connect_ports, destination.port) == nullptr) {
    // A person is asked about the name that the client turns out to mean, or else about the address.
    for (const Host& host : known) servers.push_back({host, destination.port});
    if (known.size() != 1) servers.push_back(literal);
  }
  return servers;
}

Credential Clients::load_credential(const CredentialRoute& route, const NetworkPolicy& policy) {
  const RouteOptions& options = options_of(route);
  Credential credential{.trust = route.upstream.tls ? trust_store(route.tls_ca, options) : nullptr};
  if (options.login) {
    auto& login = logins_[route.key];
    if (!login)
      login =
          std::make_shared<ShieldedLogin>(options.login, policy, options_.host, has_key_for(*options.login, policy));
    credential.login = login;
  } else if (options.role == RouteOptions::Role::key) {
    auto& key = keys_[key_name(route)];
    if (!key) key = load_key(route, policy, options_);
    credential.key = key;
  }
  if (options.rate_limit) {
    credential.limiter =
        limiters_.try_emplace(route.service, std::make_shared<RateLimiter>(*options.rate_limit)).first->second;
  }
  return credential;
}

std::shared_ptr<TrustStore> Clients::trust_store(const std::string& ca_file, const RouteOptions& options) {
  auto& cached = trust_stores_[ca_file + '\0' + options.tls_client_cert + '\0' + options.tls_client_key];
  if (cached) return cached;
  const auto store =
      std::make_shared<TrustStore>((ca_file.empty() ? "" : certificates_in(ca_file)) + user_certificates_);
  if (!options.tls_client_cert.empty()) store->identify_with(options.tls_client_cert, options.tls_client_key);
  return cached = store;
}

std::shared_ptr<ShieldedLogin> Clients::login_with_store(const std::string& path) {
  const std::lock_guard lock(loading_mutex_);
  for (const auto& [name, login] : logins_) {
    if (login && login->provider().store == path) return login;
  }
  throw Error("secret-unavailable", "no shielded login is kept in " + path, "");
}

void Clients::replace_policy(Client& client, const NetworkPolicy& policy) {
  if (policy.routes.size() != client.credentials.size() || (may_intercept(policy) && !client.authority)) {
    throw Error("needs-new-run", "this needs the proxy to read requests, and the run began without its certificate",
                "allow the whole host, or start the run again with the rule");
  }
  client.set_policy(policy);
}

void Clients::start_authority() {
  auto authority = std::make_shared<CertificateAuthority>();
  user_certificates_ = user_certificates(options_.host);
  const std::string added = authority->pem() + user_certificates_;
  const std::string bundle = join_path(options_.public_dir, kBundleFile);
  make_directories(options_.public_dir);
  replace_file(join_path(options_.public_dir, kAuthorityFile), added, 0644);
  replace_file(bundle, added + system_certificates(), 0644);
  replace_file(join_path(options_.public_dir, kWgetFile), "ca_certificate = " + bundle + "\n", 0644);
  authority_ = std::move(authority);
}

void Clients::prepare_inspection(Client& client) {
  const bool intercepts = may_intercept(client.policy());
  if (!intercepts && client.policy().routes.empty()) return;
  const std::lock_guard lock(loading_mutex_);
  if (intercepts) {
    if (!authority_) start_authority();
    client.authority = authority_;
    client.trust = trust_store("", {});
  }
  std::map<std::string, std::string> phantoms;
  for (const CredentialRoute& route : client.policy().routes) {
    Credential& credential = client.credentials.emplace_back(load_credential(route, client.policy()));
    const SecretPointer real = credential.key ? credential.key->fixed() : nullptr;
    // Services that read one variable must find one phantom there.
    const std::string name = route.key.starts_with("env://") ? route.key : route.service + ' ' + route.key;
    const std::string made =
        credential.login ? credential.login->access_phantom() : new_phantom_key(real ? real->view() : "");
    credential.phantom = route.phantom.empty() ? phantoms.try_emplace(name, made).first->second : route.phantom;
  }
  learn_logins(client, options_.host);
}

ClientPointer Clients::add(const std::string& name, const NetworkPolicy& policy) {
  auto client = std::make_shared<Client>();
  client->name = name;
  client->set_policy(policy);
  client->token = random_hex(kTokenBytes);
  prepare_inspection(*client);
  const std::lock_guard lock(mutex_);
  client->id = ++last_id_;
  clients_.push_back(client);
  return client;
}

void Clients::revoke(const ClientPointer& client) {
  client->revoked = true;
  const std::lock_guard lock(mutex_);
  std::erase(clients_, client);
  std::erase_if(announcements_, [&](const auto& entry) { return entry.second.client == client; });
}

Environment Clients::environment(const Client& client, std::uint16_t port) const {
  const std::string address = HostPort{options_.advertised, port}.text();
  Environment variables;
  for (const char* name : {"http_proxy", "https_proxy", "all_proxy"}) {
    set_both_cases(variables, name, "http://cordon:" + client.token + "@" + address);
  }
  // A sandbox reaches loopback directly: its own servers, open ports, and listed ones, which are diverted here.
  const bool proxies_loopback = options_.standalone && lists_loopback(client.policy());
  // Debian gives the host's own name 127.0.1.1, which is spelled out for the clients that know no ranges.
  set_both_cases(variables, "no_proxy",
                 proxies_loopback ? "" : "localhost,127.0.0.1,::1,0.0.0.0,127.0.1.1,127.0.0.0/8");
  variables["GIT_HTTP_PROXY_AUTHMETHOD"] = "basic";
  if (!options_.standalone && client.policy().mode == NetworkMode::proxied) {
    // DNS over TCP, so that the query is a connect that can be diverted. The search list is applied on the host.
    variables["RES_OPTIONS"] = "use-vc ndots:1";
    variables["LOCALDOMAIN"] = ".";
  }
  for (const CredentialRoute& route : client.policy().routes) {
    const std::string& phantom = client.credential_for(route).phantom;
    for (const std::string& name : route.phantom_variables) {
      // Another service may only lend its phantom to this name.
      if (!phantom.empty() && (route.key == "env://" + name || !variables.contains(name))) variables[name] = phantom;
    }
    for (const auto& [name, value] : options_of(route).variables) variables[name] = value;
    // A client of `cordon proxy` may not have the CA.
    if (!route.base_url_variable.empty() && (route.sets_base_url || options_.standalone))
      variables[route.base_url_variable] = "http://" + address + "/" + route.service;
  }
  if (client.authority) {
    for (const char* name : kBundleVariables) variables[name] = join_path(options_.public_dir, kBundleFile);
    for (const char* name : kAuthorityVariables) variables[name] = join_path(options_.public_dir, kAuthorityFile);
    variables["WGETRC"] = join_path(options_.public_dir, kWgetFile);
  }
  return variables;
}

ClientPointer Clients::by_token(std::string_view token) const {
  const std::lock_guard lock(mutex_);
  for (const ClientPointer& client : clients_) {
    if (same_in_constant_time(client->token, token)) return client;
  }
  return nullptr;
}

ClientPointer Clients::by_phantom_key(std::string_view service, const Strings& ids) const {
  const std::lock_guard lock(mutex_);
  for (const ClientPointer& client : clients_) {
    for (const CredentialRoute& route : client->policy().routes) {
      if (route.service == service && !client->credential_for(route).own_among(ids).empty()) return client;
    }
  }
  return nullptr;
}

void Clients::announce(std::uint16_t source_port, Announcement announcement) {
  const std::lock_guard lock(mutex_);
  announcements_[source_port] = std::move(announcement);
}

std::optional<Announcement> Clients::take_announcement(std::uint16_t source_port) {
  const std::lock_guard lock(mutex_);
  auto entry = announcements_.extract(source_port);
  if (entry.empty() || Clock::now() - entry.mapped().time > kAnnouncementLife) return std::nullopt;
  return std::move(entry.mapped());
}

}  // namespace cordon::proxy
