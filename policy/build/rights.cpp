#include "policy/build/rights.h"

#include <algorithm>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/path.h"
#include "policy/profile/project.h"
#include "policy/rules/route_options.h"

namespace cordon {
namespace {

using Json = nlohmann::ordered_json;
using Kind = Right::Kind;

void add_ports(Kind kind, const std::vector<PortRange>& ranges, SandboxRights& rights) {
  for (const auto& [first, last, origin] : ranges)
    rights.granted.push_back({kind, first == last ? std::to_string(first) : fmt::format("{}-{}", first, last), origin});
}

void add_files(const Policy& policy, const Settings& settings, const RunRights& frame, SandboxRights& rights) {
  for (const Grant& grant : policy.files.grants) {
    // The devices that come with every run, or with a feature, are not the user's choice of paths.
    const bool asked = grant.origin.kind == Origin::Kind::tool ||
                       (grant.kind == GrantKind::device &&
                        std::ranges::count(settings.filesystem.grants, grant.origin, &GrantSetting::origin) > 0);
    if (grant.kind == GrantKind::device && !asked) continue;
    Right right = file_right(grant.path, includes(grant.access, Access::write), grant.origin, frame);
    if (right.kind == Kind::write && grant.kind == GrantKind::scratch) right.kind = Kind::scratch;
    rights.granted.push_back(std::move(right));
  }
  for (const SocketGrant& grant : policy.files.sockets)
    rights.granted.push_back({Kind::socket, grant.path, grant.origin});
  for (const Restriction& rule : policy.files.restrictions) add_kept_rule(rule, rights);
  for (const Restriction& rule : policy.files.inactive) {
    if (rule.origin.kind == Origin::Kind::managed) add_kept_rule(rule, rights);
  }
}

void add_features(const Policy& policy, const Settings& settings, SandboxRights& rights) {
  const auto add = [&](bool used, Feature feature, const Origin& origin = {}) {
    if (used) rights.granted.push_back(Right::of(feature, origin));
  };
  add(policy.approvals.capability_elevation, Feature::approvals);
  add(!policy.secrets.empty(), Feature::env_credentials);
  for (const auto& [name, key] : policy.secrets) add(key.starts_with("cmd://"), Feature::credential_commands);
  for (const RestrictionSetting& rule : settings.filesystem.bypass)
    add(!rule.built_in, Feature::bypass_protection, rule.origin);
  for (const Sourced& branch : settings.git.push) add(true, Feature::git_push, branch.origin);
  add(settings.git.fetch, Feature::git_fetch);
  add(settings.git.sign == true, Feature::git_signing);
  add(settings.tool_config, Feature::tool_config);
  add(!policy.open_urls.allow_origins.empty() || policy.open_urls.allow_localhost, Feature::open_urls);
  add(settings.allow_gpu, Feature::gpu);
  add(settings.network.allow_other_logins, Feature::other_logins);
}

std::string utf8(const std::string& bytes) {
  return is_utf8(bytes) ? bytes : printable(bytes);
}

Json texts(const Strings& values) {
  Json list = Json::array();
  for (const std::string& value : values) list.push_back(utf8(value));
  return list;
}

}  // namespace

RunRights rights_frame(const Settings& settings, const HostEnv& host, const std::string& workspace) {
  RunRights frame{.account = {host.home, host.get("USER"), std::to_string(host.uid), project_top(host, workspace)}};
  frame.exported = settings.otlp != nullptr;
  for (const auto& [name, key] : settings.environment.secrets) {
    constexpr std::string_view kScheme = "file://";
    if (key.starts_with(kScheme)) frame.handed_files.push_back(host.locate(key.substr(kScheme.size())));
  }
  if (settings.ceiling) {
    frame.account.home = settings.ceiling->home;
    frame.account.user = settings.ceiling->user;
    for (const ManagedFile& file : settings.ceiling->files)
      frame.policy_files.push_back({file.sha256, {Origin::Kind::managed, file.path}});
  }
  if (settings.project)
    frame.policy_files.push_back({settings.project->digest(), {Origin::Kind::profile, settings.project->file()}});
  return frame;
}

Right file_right(const std::string& path, bool writes, const Origin& origin, const RunRights& frame) {
  const bool in_copy =
      path != frame.worktrees && is_within(path, frame.worktrees) && origin.kind == Origin::Kind::cordon;
  return {!writes ? Kind::read : in_copy ? Kind::scratch : Kind::write, path, origin};
}

void add_kept_rule(const Restriction& rule, SandboxRights& rights) {
  if (!rule.exceptions.empty() || rule.git_config) return;
  (rule.hides && rule.substitute == Substitute::none ? rights.hidden : rights.protect).push_back(rule.pattern.text());
}

void add_network_rights(const NetworkPolicy& network, SandboxRights& rights) {
  if (network.mode == NetworkMode::open) rights.granted.push_back({Kind::open_network});
  for (const HostRule& rule : network.allowed) rights.granted.push_back({Kind::host, rule.pattern.text(), rule.origin});
  for (const CredentialRoute& route : network.routes) {
    rights.granted.push_back({Kind::host, route.upstream.server.text(), route.origin});
    if (const auto& client = options_of(route).client_credentials)
      rights.granted.push_back({Kind::host, client->token_url.server.text(), route.origin});
    if (route.key.starts_with("cmd://"))
      rights.granted.push_back(Right::of(Feature::credential_commands, route.origin));
  }
  add_ports(Kind::open_port, network.open_ports, rights);
  add_ports(Kind::listen_port, network.listen_ports, rights);
  add_ports(Kind::connect_port, network.connect_ports, rights);
  if (network.upstream.proxy) rights.granted.push_back(Right::of(Feature::upstream_proxy));
  for (const HostRule& rule : network.denied) {
    if (rule.path.empty()) rights.denied_hosts.push_back(rule.pattern.text());
  }
}

std::vector<SandboxRights> rights_of(const Policy& policy, const Settings& settings, const RunRights& frame) {
  SandboxRights session{
      .name = policy.name,
      .granted = {{Kind::mode, std::string(mode_name(policy.mode)), policy.mode_origin},
                  {Kind::tier, std::string(tier_name(policy.tier)), policy.tier_origin.value_or(Origin{})}}};
  if (!policy.confined()) {
    session.granted.push_back({Kind::unconfined, "", policy.tier_origin.value_or(policy.mode_origin)});
    return {session};
  }
  for (const Guarantee waived : policy.waivers.guarantees)
    session.granted.push_back({Kind::waiver, std::string(guarantee_name(waived))});
  if (policy.waivers.limits) session.granted.push_back({Kind::waiver, "limits"});
  add_features(policy, settings, session);
  if (policy.tier == Tier::container) return {session};
  add_files(policy, settings, frame, session);
  add_network_rights(policy.network, session);
  std::vector<SandboxRights> all{std::move(session)};
  // No rule of a sandbox cuts into these.
  for (const std::string& file : frame.handed_files)
    all.push_back({.name = "env_credentials", .granted = {{Kind::read, file, Origin::own("a secret for a variable")}}});
  for (const auto* rules : {&policy.files.restrictions, &policy.files.inactive}) {
    for (const Restriction& rule : *rules) {
      const std::string& path = rule.pattern.root();
      if (rule.substitute == Substitute::served && !rule.pattern.is_glob() &&
          substitute_for(policy.files, path, {}) == Substitute::served)
        all.push_back({.name = "a copy without its secrets", .granted = {{Kind::read, path}}});
    }
  }
  if (!policy.tools) return all;
  for (const auto& [name, tool] : *policy.tools) {
    for (const auto& [caller, edge] : tool.by_caller) {
      SandboxRights& rights = all.emplace_back(SandboxRights{.name = fmt::format("{} from {}", name, caller)});
      add_files(edge.policy, settings, frame, rights);
      add_network_rights(edge.policy.network, rights);
    }
  }
  return all;
}

Json rights_json(const RunRights& rights) {
  Json result = Json::object();
  result["home"] = utf8(rights.account.home);
  result["user"] = utf8(rights.account.user);
  result["uid"] = rights.account.uid;
  result["project"] = utf8(rights.account.project);
  result["exported"] = rights.exported;
  Json& files = result["policy_files"] = Json::array();
  for (const auto& [digest, origin] : rights.policy_files) {
    files.push_back({{"kind", origin.kind == Origin::Kind::managed ? "managed" : "project"},
                     {"path", utf8(origin.name)},
                     {"sha256", digest}});
  }
  Json& sandboxes = result["sandboxes"] = Json::array();
  for (const SandboxRights& sandbox : rights.sandboxes) {
    Json& entry = sandboxes.emplace_back(Json::object());
    entry["name"] = utf8(sandbox.name);
    Json& granted = entry["granted"] = Json::array();
    for (const Right& right : sandbox.granted) granted.push_back(utf8(right.text()));
    entry["hidden"] = texts(sandbox.hidden);
    entry["protected"] = texts(sandbox.protect);
    entry["denied_hosts"] = texts(sandbox.denied_hosts);
  }
  return result;
}

RunRights rights_from_json(const Json& recorded) {
  try {
    RunRights rights{.account = {recorded.at("home"), recorded.at("user"), recorded.at("uid"), recorded.at("project")}};
    rights.exported = recorded.at("exported");
    for (const Json& entry : recorded.at("sandboxes")) {
      SandboxRights& sandbox = rights.sandboxes.emplace_back(SandboxRights{entry.at("name"),
                                                                           {},
                                                                           entry.at("hidden").get<Strings>(),
                                                                           entry.at("protected").get<Strings>(),
                                                                           entry.at("denied_hosts").get<Strings>()});
      for (const std::string& text : entry.at("granted").get<Strings>()) {
        const auto right = Right::parse(text);
        if (!right)
          throw Error("unknown-right", "its record holds a right that this cordon does not know: " + text, "");
        sandbox.granted.push_back(*right);
      }
    }
    return rights;
  } catch (const Json::exception&) {
    throw Error("unknown-right", "its record does not list its rights; it may be from an earlier cordon", "");
  }
}

}  // namespace cordon
