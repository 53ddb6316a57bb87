#include "proxy/server/clients.h"

#include <algorithm>
#include <array>

#include "base/file.h"
#include "base/path.h"
#include "base/random.h"

namespace cordon::proxy {
namespace {

constexpr std::size_t kTokenBytes = 32;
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

}  // namespace

const Credential* Client::credential_for(const CredentialRoute* route) const {
  const auto found = std::ranges::find(credentials, route, [](const Credential& entry) { return &entry.route(); });
  return found == credentials.end() ? nullptr : &*found;
}

std::vector<HostPort> Client::servers_behind(const IpEndpoint& destination) const {
  if (const auto synthetic = names.name_behind(destination.address)) return {{*synthetic, destination.port}};
  HostPort literal{Host::of(destination.address), destination.port};
  // A diverted connect always succeeds, so the client would never go on from ::1 to 127.0.0.1 by itself.
  if (literal.host.name == "::1") literal.host = Host{"localhost"};
  const Verdict verdict = host_verdict(policy, literal);
  if (literal.host.is_local()) {
    return verdict.allowed && verdict.rule != Rule::open_port ? std::vector{literal} : std::vector<HostPort>{};
  }
  std::vector<HostPort> servers;
  if (!verdict.allowed && !verdict.approvable) return servers;
  const std::vector<Host> known = names.names_in_hosts_file(destination.address);
  for (const Host& host : known) {
    if (host_verdict(policy, HostPort{host, destination.port}).allowed) servers.push_back({host, destination.port});
  }
  if (verdict.allowed) servers.push_back(literal);
  if (servers.empty() && policy.ask_for_hosts && find_port(policy.connect_ports, destination.port) == nullptr) {
    // A person is asked about the name that the client turns out to mean, or else about the address.
    for (const Host& host : known) servers.push_back({host, destination.port});
    if (known.size() != 1) servers.push_back(literal);
  }
  return servers;
}

std::shared_ptr<const Secret> Clients::secret(const std::string& key) {
  auto& cached = secrets_[key];
  if (!cached) {
    const Wiped value(reveal_secret(key, options_.host, options_.writable));
    cached = std::make_shared<Secret>(trim(value.text));
  }
  return cached;
}

std::shared_ptr<TrustStore> Clients::trust_store(const std::string& ca_file) {
  auto& cached = trust_stores_[ca_file];
  if (!cached)
    cached = std::make_shared<TrustStore>((ca_file.empty() ? "" : certificates_in(ca_file)) + user_certificates_);
  return cached;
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
  const bool intercepts = may_intercept(client.policy);
  if (!intercepts && client.policy.routes.empty()) return;
  const std::lock_guard lock(loading_mutex_);
  if (intercepts) {
    if (!authority_) start_authority();
    client.authority = authority_;
    client.trust = trust_store("");
  }
  std::map<std::string, std::string> phantoms;
  for (const CredentialRoute& route : client.policy.routes) {
    const std::string& phantom = phantoms.try_emplace(route.service, new_phantom_key()).first->second;
    client.credentials.emplace_back(route, phantom, secret(route.key),
                                    route.upstream.tls ? trust_store(route.tls_ca) : nullptr);
  }
}

ClientPointer Clients::add(const std::string& name, const NetworkPolicy& policy) {
  auto client = std::make_shared<Client>();
  client->name = name;
  client->policy = policy;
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
  const bool proxies_loopback = options_.standalone && lists_loopback(client.policy);
  set_both_cases(variables, "no_proxy", proxies_loopback ? "" : "localhost,127.0.0.1,::1,0.0.0.0");
  variables["GIT_HTTP_PROXY_AUTHMETHOD"] = "basic";
  if (!options_.standalone && client.policy.mode == NetworkMode::proxied) {
    // DNS over TCP, so that the query is a connect that can be diverted. The search list is applied on the host.
    variables["RES_OPTIONS"] = "use-vc ndots:1";
    variables["LOCALDOMAIN"] = ".";
  }
  for (const Credential& credential : client.credentials) {
    const CredentialRoute& route = credential.route();
    for (const std::string& name : route.phantom_variables) variables[name] = credential.phantom();
    if (!route.base_url_variable.empty())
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

ClientPointer Clients::by_phantom_key(std::string_view service, const Strings& keys) const {
  const std::lock_guard lock(mutex_);
  for (const ClientPointer& client : clients_) {
    for (const Credential& credential : client->credentials) {
      const auto matches = [&](const std::string& key) { return same_in_constant_time(credential.phantom(), key); };
      if (credential.route().service == service && std::ranges::any_of(keys, matches)) return client;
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
