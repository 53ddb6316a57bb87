#include "tiers/under_ceiling.h"

#include <algorithm>
#include <memory>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "base/path.h"
#include "policy/build/build.h"
#include "policy/profile/store.h"

namespace cordon {
namespace {

using Kind = Right::Kind;

bool is_built_in(const Origin& origin) {
  return origin.kind == Origin::Kind::profile && has_built_in_profile(origin.name);
}

bool is_unasked(const Origin& origin) {
  using enum Origin::Kind;
  return is_built_in(origin) || origin.kind == cordon || origin.kind == variable || origin.kind == group ||
         origin.kind == network_profile || origin.kind == saved_approval;
}

bool forbids(const Ceiling& ceiling, Feature feature) {
  return above_ceiling(&ceiling, Right::of(feature)).has_value();
}

void switch_off_forbidden(const Ceiling& ceiling, Settings& settings) {
  Strings lost;
  const auto is_forbidden = [&](Feature feature, bool is_on) {
    const bool forbidden = forbids(ceiling, feature);
    if (forbidden && is_on) lost.emplace_back(feature_name(feature));
    return forbidden;
  };
  const bool opens_urls = settings.open_urls.allow_localhost || !settings.open_urls.allow_origins.empty();
  if (is_forbidden(Feature::open_urls, opens_urls)) settings.open_urls = {};
  if (is_forbidden(Feature::tool_config, settings.tool_config)) settings.tool_config = false;
  if (is_forbidden(Feature::git_signing, settings.git.sign == true)) settings.git.sign = false;
  if (is_forbidden(Feature::git_fetch, settings.git.fetch)) settings.git.fetch = false;
  if (!lost.empty()) settings.notices.push_back("the managed policy switches off " + join(lost, ", "));
}

void drop_saved_approvals(const Ceiling& ceiling, Settings& settings) {
  const bool all = forbids(ceiling, Feature::approvals) || forbids(ceiling, Feature::live_grants);
  std::size_t dropped = 0;
  const auto drop = [&](auto& list, const auto& right_of) {
    dropped += std::erase_if(list, [&](const auto& entry) {
      return entry.origin.kind == Origin::Kind::saved_approval && (all || above_ceiling(&ceiling, right_of(entry)));
    });
  };
  const auto port = [](Kind kind) {
    return [kind](const PortRange& range) { return Right{kind, fmt::format("{}-{}", range.first, range.last)}; };
  };
  drop(settings.filesystem.grants, [](const GrantSetting& grant) {
    return Right{includes(grant.access, Access::write) ? Kind::write : Kind::read, grant.path};
  });
  drop(settings.filesystem.unix_sockets, [](const SocketSetting& socket) { return Right{Kind::socket, socket.path}; });
  drop(settings.filesystem.bypass, [](const RestrictionSetting&) { return Right::of(Feature::bypass_protection); });
  if (all) drop(settings.network.allow_domains, [](const Sourced& host) { return Right{Kind::host, host.value}; });
  drop(settings.network.open_ports, port(Kind::open_port));
  drop(settings.network.listen_ports, port(Kind::listen_port));
  drop(settings.git.push, [](const Sourced&) { return Right::of(Feature::git_push); });
  if (dropped > 0) settings.notices.push_back("the managed policy leaves out " + counted(dropped, "saved approval"));
}

void trim_hosts(const Ceiling& ceiling, NetworkPolicy& network, Strings& notices) {
  std::set<std::string> cut;
  for (const HostRule& rule : std::exchange(network.allowed, {})) {
    if (!is_unasked(rule.origin) || !above_ceiling(&ceiling, {Kind::host, rule.pattern.text()})) {
      network.allowed.push_back(rule);
      continue;
    }
    cut.insert(rule.pattern.text());
    for (const HostPattern& part : hosts_within(ceiling, rule.pattern))
      network.allowed.emplace_back(rule).pattern = part;
  }
  std::erase_if(network.routes, [&](const CredentialRoute& route) {
    const bool above = is_unasked(route.origin) && above_ceiling(&ceiling, {Kind::host, route.upstream.server.text()});
    if (above) cut.insert(route.upstream.server.host.name);
    return above;
  });
  if (cut.empty()) return;
  notices.push_back(fmt::format("the managed policy leaves out {}{}", *cut.begin(),
                                cut.size() == 1 ? "" : " and " + counted(cut.size() - 1, "other host")));
}

// A built-in agent's optional keys would add their hosts to a list that is meant to be whole.
void drop_unlisted_routes(NetworkPolicy& network, const NetworkSettings& settings) {
  std::erase_if(network.routes, [&](const CredentialRoute& route) {
    const auto lists = [&](const HostRule& rule) { return rule.pattern.matches(route.upstream.server); };
    const bool asked = std::ranges::count(settings.credentials, route.service, &Sourced::value) > 0;
    return !asked && is_built_in(route.origin) && std::ranges::none_of(network.allowed, lists);
  });
}

// The signing key and the collector's login are in no file's `deny`, and the supervisor reads past a sandbox's rules.
void keep_own_secrets(const Ceiling& ceiling, const Strings& handed_files) {
  for (const auto& [path, origin] : ceiling.hide) {
    if (origin.kind == Origin::Kind::managed || std::ranges::count(handed_files, canonical_path(path)) == 0) continue;
    throw Error("managed-policy", fmt::format("the managed policy keeps {} from every sandbox", path),
                "take the variable's secret from another file");
  }
}

void trim(NetworkPolicy& network, const Settings& settings, Strings& notices) {
  if (settings.network.hosts_are_whole) drop_unlisted_routes(network, settings.network);
  if (settings.ceiling) trim_hosts(*settings.ceiling, network, notices);
}

}  // namespace

Settings under_ceiling(Settings settings, const HostEnv& host) {
  if (settings.ceiling) return settings;
  auto ceiling = load_ceiling(host, resolve_workspace(settings, host));
  if (!ceiling) return settings;
  return under_ceiling(std::move(settings), std::move(ceiling));
}

Settings under_ceiling(Settings settings, std::shared_ptr<const Ceiling> limits) {
  settings.ceiling = std::move(limits);
  const Ceiling& ceiling = *settings.ceiling;
  Strings paths;
  for (const ManagedFile& file : ceiling.files) paths.push_back(file.path);
  settings.notices.push_back("limited by " + join(paths, ", "));
  for (const auto& [pattern, origin] : ceiling.hide) settings.filesystem.hide.push_back({pattern, origin, false, true});
  for (const auto& [pattern, origin] : ceiling.protect)
    settings.filesystem.protect.push_back({pattern, origin, false, true});
  settings.filesystem.protect.push_back({kManagedDirectory, Origin::own("the managed policy"), true, true});
  // A container filters no host: it is refused a network instead.
  for (const ManagedFile& file : resolve_tier(settings) == Tier::sandbox ? ceiling.files : std::vector<ManagedFile>{}) {
    for (const HostPattern& pattern : file.denied_hosts)
      settings.network.deny_domains.push_back({pattern.text(), {Origin::Kind::managed, file.path}});
  }
  if (ceiling.otlp) settings.otlp = ceiling.otlp;
  drop_saved_approvals(ceiling, settings);
  switch_off_forbidden(ceiling, settings);
  return settings;
}

void hold_to_ceiling(Policy& policy, const Settings& settings, RunRights frame) {
  policy.ceiling = settings.ceiling;
  if (policy.ceiling) keep_own_secrets(*policy.ceiling, frame.handed_files);
  if (policy.tier == Tier::sandbox) trim(policy.network, settings, policy.notices);
  if (policy.tools && policy.ceiling) {
    Tools tools = *policy.tools;
    for (auto& [name, tool] : tools) {
      for (auto& [caller, edge] : tool.by_caller) {
        edge.policy.ceiling = policy.ceiling;
        trim_hosts(*policy.ceiling, edge.policy.network, edge.policy.notices);
      }
    }
    policy.tools = std::make_shared<const Tools>(std::move(tools));
  }
  frame.sandboxes = rights_of(policy, settings, frame);
  require_within_ceiling(policy.ceiling.get(), frame.sandboxes);
  policy.rights = std::make_shared<const RunRights>(std::move(frame));
}

SandboxRights hold_to_ceiling(NetworkPolicy& network, const Settings& settings, Strings& notices) {
  trim(network, settings, notices);
  SandboxRights rights{.name = "proxy"};
  add_network_rights(network, rights);
  if (settings.network.allow_other_logins) rights.granted.push_back(Right::of(Feature::other_logins));
  require_within_ceiling(settings.ceiling.get(), std::vector{rights});
  return rights;
}

void require_within_ceiling(const Ceiling* ceiling, const std::vector<SandboxRights>& sandboxes) {
  if (ceiling == nullptr) return;
  for (const SandboxRights& sandbox : sandboxes) {
    if (const std::vector<Error> found = breaches(*ceiling, sandbox); !found.empty()) throw Error(found.front());
  }
}

void require_within_ceiling(const Ceiling* ceiling, const Right& right) {
  if (const auto refusal = above_ceiling(ceiling, right)) throw Error(*refusal);
}

RunRights container_rights(const Policy& policy, const ContainerPlan& plan) {
  RunRights rights = policy.rights ? *policy.rights : RunRights{.sandboxes = {{}}};
  SandboxRights& container = rights.sandboxes.front();
  const Origin origin = Origin::own("the container");
  for (const Mount& mount : plan.mounts.mounts) {
    if (!mount.source.empty() && mount.source != "/dev/null")
      container.granted.push_back(file_right(mount.source, mount.kind == MountKind::writable, origin, rights));
  }
  if (plan.network != "none") container.granted.push_back({Kind::open_network, "", origin});
  for (const auto* rules : {&policy.files.restrictions, &policy.files.inactive}) {
    for (const Restriction& rule : *rules) {
      const auto is_it = [&](const Restriction& other) { return other.pattern.text() == rule.pattern.text(); };
      if (std::ranges::none_of(plan.mounts.unenforced, is_it)) add_kept_rule(rule, container);
    }
  }
  return rights;
}

}  // namespace cordon
