#include "supervisor/git_access/http_remotes.h"

#include <algorithm>
#include <thread>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "base/path.h"
#include "base/sha256.h"
#include "policy/build/network_rules.h"
#include "policy/rules/git_environment.h"
#include "policy/rules/route_options.h"
#include "supervisor/git_access/logins.h"
#include "supervisor/live_policy.h"

namespace cordon {
namespace {

constexpr const char* kBaseUrlVariable = "BASE_URL";
constexpr const char* kPhantomVariable = "PHANTOM";
constexpr std::size_t kMostEndpoints = 512;
constexpr std::size_t kLongestNote = 8192;
constexpr std::size_t kLargestBundle = std::size_t{16} << 20;
// The proxy asks again for a key after this long.
constexpr auto kTokenLife = std::chrono::seconds(1);
// So long a token for uploads is kept, and serves downloads too.
constexpr auto kUploadTokenLife = std::chrono::minutes(2);
constexpr const char* kPhantomHelper = "!printf 'username=cordon\\npassword=phantom\\n'; :";

std::string text_of(const Url& url) {
  return url.origin() + url.target;
}

std::optional<Url> base_of(const std::string& text, bool is_lfs_server) {
  auto url = Url::parse(text);
  if (!url || url->path() != url->target) return std::nullopt;
  url->target.resize(url->target.find_last_not_of('/') + 1);
  if (!is_lfs_server && url->target.ends_with(".git")) url->target.resize(url->target.size() - 4);
  return url;
}

// Where git-lfs expects the objects of an ssh remote, as GitLab and Gitea have them.
std::optional<Url> lfs_base_of(const SshAddress& address) {
  return base_of("https://" + address.host() + "/" + join(split(address.path, '/'), "/"), false);
}

// Holds where they turned out to be instead.
std::string note_of(const HostEnv& host, const GitRemote& remote) {
  return host.state_dir() + "/lfs-servers/" + sha256_hex(remote.url);
}

// The sandbox holds this client's token too, so it must open nothing that the run's own policy examines. The rest of
// the server stays open if it is so anyway, for where a renamed repository redirects.
NetworkPolicy network_for(const Session& session, const HostPort& server) {
  const NetworkPolicy& own = session.policy.network;
  NetworkPolicy network{.mode = NetworkMode::proxied, .denied = own.denied, .upstream = own.upstream};
  resolve_parent_proxies(session.host, network);
  if (const Verdict verdict = host_verdict(own, server); verdict.allowed && !is_inspected(own, server))
    network.allowed.push_back({.pattern = {.host = server.host, .port = server.port}, .origin = verdict.origin});
  return network;
}

}  // namespace

HttpRemotes::HttpRemotes(GitHost& host, std::string more_config)
    : host_(host), more_config_(std::move(more_config)), proxy_(host.session.proxy) {
  Session& session = host.session;
  if (proxy_ == nullptr && host.access()->fetches) {
    own_proxy_ = Proxy::start({.host = session.host,
                               .public_dir = session.policy.public_dir() + "/git",
                               .writable = session.writable,
                               .events = &session.log,
                               .on_denial = std::bind_front(&RunLog::summarise, &session.log),
                               .on_failure = std::bind_front(&RunLog::undelivered, &session.log)});
    proxy_ = own_proxy_.get();
  }
  update();
}

void HttpRemotes::equip(SandboxLaunch& launch, SandboxServices& services) const {
  if (own_proxy_) {
    if (!services.proxy) services.proxy = ProxyHooks{.diverts = [](const IpEndpoint&) { return false; }};
    services.proxy->port = own_proxy_->port();
    keep_git_from_storing_token(launch.environment, own_proxy_->port());
  }
  // The user's own would outweigh the config. The proxy's bundle includes it.
  const auto own = launch.environment.find("GIT_SSL_CAINFO");
  for (const Endpoint& endpoint : endpoints_) {
    const auto bundle = endpoint.variables.find("GIT_SSL_CAINFO");
    if (own != launch.environment.end() && bundle != endpoint.variables.end()) own->second = bundle->second;
  }
}

void HttpRemotes::update() {
  const std::lock_guard lock(mutex_);
  const auto access = host_.access();
  for (const GitRemote& remote : access->remotes) {
    if (remote.accepted) serve(remote);
  }
  for (Endpoint& endpoint : endpoints_) {
    const std::lock_guard state_lock(state_mutex_);
    endpoint.is_open = endpoint.takes_pushes = false;
    for (const GitRemote& remote : access->remotes) {
      const auto base = base_of(remote.url, remote.is_lfs_server);
      const bool is_its =
          endpoint.ssh_url.empty() ? base && text_of(*base) == text_of(endpoint.base) : remote.url == endpoint.ssh_url;
      endpoint.is_open |= remote.accepted && is_its;
      endpoint.takes_pushes |= remote.accepted && is_its && remote.takes_pushes;
    }
  }
  write_config();
}

void HttpRemotes::serve(const GitRemote& remote) {
  const Policy& policy = current_policy(host_.session);
  if (const auto address = SshAddress::parse(remote.url)) {
    // git-lfs reads its config before it asks the server, so this cannot wait for the answer.
    if (!find_trusted_program("git-lfs", host_.session.host.get("PATH"), [](auto&) { return false; })) return;
    const auto noted = try_read_file(note_of(host_.session.host, remote), kLongestNote);
    const auto base = noted ? base_of(*noted, false) : lfs_base_of(*address);
    if (base && !closed_server(policy, base->server)) open(*base, false, remote.url);
    return;
  }
  const auto base = base_of(remote.url, remote.is_lfs_server);
  if (!base || closed_server(policy, base->server) || find(*base, remote.is_lfs_server, "") != nullptr) return;
  endpoints_.push_back({*base, remote.is_lfs_server, "", remote.needs_login, remote.url});
  open(*base, remote.is_lfs_server, "");
}

HttpRemotes::Endpoint* HttpRemotes::find(const Url& base, bool is_lfs_server, const std::string& ssh_url) {
  const auto found = std::ranges::find_if(endpoints_, [&](const Endpoint& each) {
    return text_of(each.base) == text_of(base) && each.is_lfs_server == is_lfs_server && each.ssh_url == ssh_url;
  });
  return found == endpoints_.end() ? nullptr : &*found;
}

HttpRemotes::Endpoint& HttpRemotes::open(const Url& base, bool is_lfs_server, const std::string& ssh_url) {
  Endpoint* found = find(base, is_lfs_server, ssh_url);
  if (found != nullptr && found->client) return *found;
  if (endpoints_.size() > kMostEndpoints)
    throw Error("git-remote-refused", "a run may reach " + counted(kMostEndpoints, "git server"), "", kExitDenied);
  Endpoint& endpoint =
      found != nullptr ? *found : endpoints_.emplace_back(Endpoint{base, is_lfs_server, ssh_url, true});
  NetworkPolicy network = network_for(host_.session, base.server);
  network.routes = {route_for(endpoint, base)};
  if (!is_lfs_server) {
    Url with_suffix = base;
    with_suffix.target += ".git";
    network.routes.push_back(route_for(endpoint, with_suffix));
  }
  endpoint.client = proxy_->add_client(host_.session.policy.name, network);
  endpoint.variables = endpoint.client->environment();
  endpoint.config = config_for(endpoint, network.routes);
  return endpoint;
}

CredentialRoute HttpRemotes::route_for(Endpoint& endpoint, const Url& url) {
  const HostEnv& host = host_.session.host;
  const auto access = host_.access();
  const auto file = [&](const char* name) {
    const std::string path = access->get_http(name, url).value_or("");
    return path.starts_with('/') || path.starts_with("~/") ? host.locate(path) : "";
  };
  RouteOptions options{.tls_client_cert = file("sslcert"), .tls_client_key = file("sslkey"), .replaces_logins = true};
  if (options.tls_client_key.empty()) options.tls_client_key = options.tls_client_cert;
  CredentialRoute route{.service = "git",
                        .upstream = {url.tls, "", url.server, url.target.empty() ? "/" : url.target},
                        .phantom_variables = {kPhantomVariable},
                        .base_url_variable = kBaseUrlVariable,
                        .mode = endpoint.ssh_url.empty() ? InjectMode::basic_auth : InjectMode::header,
                        .field = "Authorization",
                        .format = "{}",
                        .tls_ca = file("sslcainfo"),
                        .origin = Origin::own("the repository's remote"),
                        .vet = std::bind_front(&HttpRemotes::vet, this, std::cref(endpoint), url.target),
                        .options = std::make_shared<const RouteOptions>(options)};
  if (!endpoint.has_login) return route;
  route.key = text_of(endpoint.base) + (endpoint.is_lfs_server ? " for LFS" : "");
  if (endpoint.ssh_url.empty()) {
    route.fetch = [this, remote = Url::parse(endpoint.remote).value()] { return fill_login(host_, remote); };
    return route;
  }
  route.key += " by " + endpoint.ssh_url;
  route.key_life = kTokenLife;
  route.fetch = [this, &endpoint] {
    const std::lock_guard lock(state_mutex_);
    endpoint.token_fetched = Clock::now();
    return endpoint.token;
  };
  return route;
}

std::optional<Verdict> HttpRemotes::vet(const Endpoint& endpoint, const std::string& prefix, std::string_view method,
                                        std::string_view target, std::string_view body, bool whole) const {
  const std::lock_guard lock(state_mutex_);
  // A route holds other spellings of its path too, and a server may take those for another repository.
  if (!endpoint.is_open || !target.starts_with(prefix + "/"))
    return Verdict{.rule = Rule::git_remote, .reason = "it is none of the repository's own remotes"};
  const std::string rest = (endpoint.is_lfs_server ? "/info/lfs" : "") + std::string(target.substr(prefix.size()));
  auto refusal = vet_git_request(method, rest, body, whole,
                                 endpoint.takes_pushes ? push_globs(current_policy(host_.session)) : Strings{});
  if (!refusal && rest == "/git-receive-pack") host_.record_push(endpoint.remote, parse_push_request(body));
  return refusal && refusal->rule == Rule::git_push && !endpoint.takes_pushes ? takes_no_pushes() : refusal;
}

std::string HttpRemotes::config_for(const Endpoint& endpoint, const std::vector<CredentialRoute>& routes) const {
  std::string config;
  for (const CredentialRoute& route : routes) {
    const std::string url = text_of(route.upstream);
    config += config_line("http", url, "proxy", endpoint.variables.at("https_proxy")) +
              config_line("http", url, "proxyAuthMethod", "basic");
    if (!options_of(route).tls_client_cert.empty())
      config += config_line("http", url, "sslCert", "") + config_line("http", url, "sslKey", "");
    if (!endpoint.has_login) continue;
    config += config_line("credential", url, "helper", "") + config_line("credential", url, "helper", kPhantomHelper) +
              config_line("credential", url, "useHttpPath", "true");
  }
  if (!endpoint.base.tls) return config;
  // git-lfs takes one bundle for a whole server, whose other repositories are not intercepted.
  std::string bundle = endpoint.variables.at("GIT_SSL_CAINFO");
  if (const std::string own = try_read_file(routes[0].tls_ca, kLargestBundle).value_or("");
      !own.empty() && !contains(own, "PRIVATE KEY")) {
    const std::string both = read_file(bundle, kLargestBundle) + own;
    bundle = host_.session.policy.public_dir() + "/git/" + endpoint.base.server.text() + ".pem";
    replace_file(bundle, both);
  }
  config += config_line("http", endpoint.base.origin() + "/", "sslCAInfo", bundle);
  for (const CredentialRoute& route : routes)
    config += config_line("http", text_of(route.upstream), "sslCAInfo", bundle);
  return config;
}

void HttpRemotes::write_config() const {
  std::string config = more_config_;
  // Later lines win, and a remote of its own does more than a place for an ssh remote's objects.
  for (const bool of_ssh : {true, false}) {
    for (const Endpoint& endpoint : endpoints_) {
      if (endpoint.is_open && endpoint.ssh_url.empty() != of_ssh) config += endpoint.config;
    }
  }
  replace_file(git_remotes_config(host_.session.policy), config);
}

std::string HttpRemotes::keep_lfs_token(const GitRemote& remote, const SshAddress& address, bool uploads,
                                        const std::string& answer) {
  auto json = nlohmann::json::parse(answer, nullptr, false);
  const auto member = [](const nlohmann::json& object, const char* name) {
    return object.is_object() && object.contains(name) && object[name].is_string() ? object[name].get<std::string>()
                                                                                   : "";
  };
  const auto guessed = lfs_base_of(address);
  const std::string usual = guessed ? text_of(*guessed) + ".git/info/lfs" : "";
  const auto href = base_of(member(json, "href").empty() ? usual : member(json, "href"), true);
  if (!json.is_object() || !href)
    throw Error("git-remote-refused", "the server's answer to git-lfs-authenticate names no URL", "", kExitDenied);
  if (const auto refusal = closed_server(current_policy(host_.session), href->server))
    throw Error("git-remote-refused", href->server.text() + " was refused: " + refusal->reason, "", kExitDenied);
  const std::string token = member(json["header"], "Authorization") + member(json["header"], "authorization");

  std::unique_lock lock(mutex_);
  constexpr std::string_view kEnding = "/info/lfs";
  const std::string text = text_of(*href);
  const auto beside =
      text.ends_with(kEnding) ? base_of(text.substr(0, text.size() - kEnding.size()), false) : std::nullopt;
  // A git-lfs that began before the endpoint was in its config reaches it by a base URL alone.
  const Endpoint* known = beside ? find(*beside, false, remote.url) : nullptr;
  const bool is_usual = known != nullptr && known->from_start;
  const Endpoint& server = is_usual ? *known : open(*href, true, remote.url);
  if (beside && known == nullptr) {
    open(*beside, false, remote.url).from_start = false;
    const std::string note = note_of(host_.session.host, remote);
    make_directories(std::string(parent_path(note)));
    replace_file(note, text_of(*beside));
  }
  Clock::time_point fresh_at;
  for (Endpoint& endpoint : endpoints_) {
    const std::lock_guard state_lock(state_mutex_);
    if (endpoint.ssh_url != remote.url || (!uploads && Clock::now() < endpoint.upload_token_until)) continue;
    endpoint.takes_pushes |= remote.takes_pushes;
    const bool differs = std::exchange(endpoint.token, token) != token;
    if (differs && uploads && Clock::now() >= endpoint.upload_token_until)
      fresh_at = std::max(fresh_at, endpoint.token_fetched + kTokenLife * 11 / 10);
    if (uploads) endpoint.upload_token_until = Clock::now() + kUploadTokenLife;
  }
  write_config();
  nlohmann::json given{{"href", is_usual ? text : server.variables.at(kBaseUrlVariable)},
                       {"header", {{"Authorization", "Bearer " + server.variables.at(kPhantomVariable)}}}};
  for (const char* name : {"expires_in", "expires_at"}) {
    if (json.contains(name) && (json[name].is_number() || json[name].is_string())) given[name] = json[name];
  }
  lock.unlock();
  std::this_thread::sleep_until(fresh_at);  // until the proxy has dropped a token that only downloads
  return given.dump() + "\n";
}

}  // namespace cordon
