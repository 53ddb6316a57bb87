#include "policy/toolchains/registries.h"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "base/path.h"
#include "base/phantom.h"
#include "policy/rules/route_options.h"

namespace cordon {
namespace {

// An index lies beside its packages.
constexpr std::array kIndexNames{"simple", "+simple", "index", "index.json"};
// These read, although they are posted.
constexpr std::array kQueries{"/**/-/npm/v1/security/**", "/**/git-upload-pack"};
// Where a request that only reads can list, make or reveal a login.
constexpr std::array kTokenEndpoints{"/**/-/npm/v1/{tokens,user}/**",
                                     "/**/-/{user,v1}/**",
                                     "/**/api/npm/{auth,*/auth/*}",
                                     "/**/api/{security,v1/me,v1/tokens}/**",
                                     "/**/access/api/**",
                                     "/service/{rest,siesta,extdirect}/**",
                                     "/{token,tokens,v2/token,jwt/auth,oauth/token,oauth2/token}",
                                     "/**/create-verification-key/**"};

std::string packages_path(const Url& url) {
  Strings segments = split(url.path(), '/');
  if (!segments.empty() && std::ranges::count(kIndexNames, segments.back()) > 0) segments.pop_back();
  return "/" + join(segments, "/");
}

bool is_public(const Registry& registry) {
  return std::ranges::count(alternatives(registry.toolchain->public_hosts), registry.url.server.host.name) > 0;
}

EndpointPolicy reading(const Strings& paths) {
  EndpointPolicy policy{.fallback = Decision::deny};
  for (const std::string& path : paths) {
    for (const char* method : {"GET", "HEAD"}) policy.rules.push_back({.method = method, .path = path});
  }
  for (const char* path : kTokenEndpoints) policy.rules.push_back({Decision::deny, "*", path});
  return policy;
}

std::optional<Verdict> vet_request(const Origin& origin, std::string_view method, std::string_view target) {
  const Strings segments = split(percent_decode(target.substr(0, target.find('?'))).value_or(""), '/');
  const auto matches = [&](const char* glob) { return path_matches(glob, segments, true); };
  const bool reads =
      method == "GET" || method == "HEAD" || (method == "POST" && std::ranges::any_of(kQueries, matches));
  if (reads && std::ranges::none_of(kTokenEndpoints, matches)) return std::nullopt;
  return Verdict{.rule = Rule::endpoint_denied,
                 .reason = "your login at this registry is only for installing; publish and log in outside the sandbox",
                 .origin = origin};
}

}  // namespace

void RegistryAccess::allow(const Registry& registry) {
  const HostPort& server = registry.url.server;
  if (!registry.toolchain->java_options.empty() && registry.url.tls) java_servers.push_back(server);
  const Verdict now = host_verdict(network_, server);
  if (is_public(registry) || (now.allowed && now.rule != Rule::credential_route)) return;
  for (const std::string& name : alternatives(registry.toolchain->public_hosts)) {
    const Url model{.tls = true, .server = {Host{name}, 443}, .target = "/"};
    if (!host_verdict(before_, model.server).allowed || !request_verdict(before_, "GET", model).verdict.allowed)
      continue;
    const HostPattern pattern{.host = server.host, .port = server.port};
    if (request_verdict(before_, "PUT", model).verdict.allowed) {
      network_.allowed.push_back({pattern, "", registry.origin});
    } else {
      for (const char* method : {"GET", "HEAD"}) network_.allowed.push_back({pattern, "/**", registry.origin, method});
    }
    return;
  }
}

std::string RegistryAccess::new_service(std::string_view toolchain) {
  const unsigned number = ++services_[toolchain];
  return number == 1 ? fmt::format("{}-registry", toolchain) : fmt::format("{}-registry-{}", toolchain, number);
}

std::optional<std::string> RegistryAccess::add_login(const std::vector<Registry>& registries, const std::string& secret,
                                                     const std::string& header) {
  std::optional<std::string> phantom;
  for (const Registry& registry : registries) {
    allow(registry);
    const Verdict verdict = host_verdict(network_, registry.url.server);
    if (!network_.needs_proxy() && network_.mode != NetworkMode::open) continue;
    if (!verdict.allowed || verdict.rule == Rule::credential_route) continue;
    phantom = phantoms_.try_emplace(secret, new_phantom_key()).first->second;
    const Toolchain& toolchain = *registry.toolchain;
    const bool scoped = is_public(registry) && !toolchain.public_keyed.empty();
    CredentialRoute route{.service = new_service(toolchain.name),
                          .upstream = {.tls = registry.url.tls, .server = registry.url.server},
                          .key = registry.origin.name,
                          .field = header.empty() ? "Authorization" : header,
                          .format = "{}",
                          .tls_ca = registry.authority,
                          .origin = registry.origin,
                          .phantom = *phantom,
                          .fetch = [secret] { return secret; },
                          .keyed_requests = reading({std::string(scoped ? toolchain.public_keyed : "/**")}),
                          .swaps_in_place = true,
                          .needs_phantom = true,
                          .sets_base_url = false};
    route.upstream.target = packages_path(registry.url);
    for (const char* path : kQueries) route.keyed_requests.rules.push_back({.method = "POST", .path = path});
    network_.routes.push_back(route);
    network_.routes.back().vet = [origin = registry.origin](auto method, auto target, auto /*body*/, bool /*whole*/) {
      return vet_request(origin, method, target);
    };
    if (route.base_path().empty() || toolchain.downloads.empty()) continue;
    // The rest of the server may be something else, such as a code host. There the login only downloads packages.
    route.upstream.target = "/";
    route.keyed_requests = reading(alternatives(toolchain.downloads));
    network_.routes.push_back(std::move(route));
  }
  return phantom;
}

}  // namespace cordon
