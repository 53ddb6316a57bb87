#include "tiers/resolved_policy.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "policy/build/approval_backends.h"
#include "policy/build/build.h"
#include "policy/build/credential_routes.h"
#include "policy/build/network_rules.h"
#include "policy/build/tools.h"
#include "tiers/container_why.h"
#include "tiers/under_ceiling.h"
#include "tiers/worktree_policy.h"

namespace cordon {

ResolvedPolicy::ResolvedPolicy(Settings settings, const HostEnv& host, Strings argv)
    : settings_(under_ceiling(std::move(settings), host)),
      host_(host),
      argv_(std::move(argv)),
      project_(build_policy(settings_, host, argv_)) {
  RunRights frame = rights_frame(settings_, host, project_.workspace);
  frame.worktrees = worktrees_dir(host);
  hold_to_ceiling(project_, settings_, std::move(frame));
}

ResolvedPolicy ResolvedPolicy::without_supervisor(Settings settings, const HostEnv& host, Strings argv) {
  const auto refuse_if = [](bool asked, const std::string& feature) {
    if (asked)
      throw Error("needs-supervisor", feature + " cannot work without a supervisor",
                  "use `cordon run`, or leave it out");
  };
  refuse_if(!settings.broker.tools.empty() || !settings.broker.blocked_commands.empty(), "a command policy");
  refuse_if(settings.rollback.enabled, "rollback");
  refuse_if(settings.approvals.capability_elevation, "asking for approval");
  refuse_if(!settings.environment.secrets.empty(), "fetching a secret");
  refuse_if(settings.worktree || resolve_tier(settings) != Tier::sandbox, "any tier but sandbox");
  NetworkSettings& network = settings.network;
  for (auto* ports : {&network.open_ports, &network.listen_ports})
    std::erase_if(*ports, [](const PortRange& range) { return range.origin.kind == Origin::Kind::saved_approval; });
  refuse_if(!network.open_ports.empty() || !network.listen_ports.empty() || !network.connect_ports.empty(),
            "opening single ports");
  for (const SocketSetting& socket : settings.filesystem.unix_sockets)
    refuse_if(socket.from_flag && (socket.bind || socket.scope != SocketScope::file), socket.origin.text());
  settings.network.optional_credentials.clear();
  std::erase_if(settings.network.allow_domains,
                [](const Sourced& entry) { return entry.origin.kind == Origin::Kind::saved_approval; });
  settings.open_urls = {};
  settings.supervised = false;
  ResolvedPolicy resolved(std::move(settings), host, std::move(argv));
  if (resolved.policy().network.needs_proxy()) {
    throw Error("needs-supervisor", "a list of hosts cannot work without a supervisor",
                "add --allow-net or --block-net, or use `cordon run`");
  }
  const Origin wrap = Origin::own("cordon wrap");
  const Ceiling* ceiling = resolved.policy().ceiling.get();
  require_within_ceiling(ceiling, {Right::Kind::unrecorded, "", wrap});
  for (const char* lost : {"metadata", "sockets", "processes", "handover"})
    require_within_ceiling(ceiling, {Right::Kind::waiver, lost, wrap});
  return resolved;
}

Assessment ResolvedPolicy::assess() const {
  Assessment assessment = assess_policy(settings_, policy(), project_, host_);
  if (assessment.container)
    require_within_ceiling(policy().ceiling.get(), container_rights(policy(), *assessment.container).sandboxes);
  return assessment;
}

Answer ResolvedPolicy::answer(const Question& question) const {
  if (project_.tier != Tier::container) return answer_question(policy(), question);
  return answer_for_container(plan_container(settings_, policy(), project_, host_), question);
}

void ResolvedPolicy::move_to(const Worktree& worktree) {
  moved_ = move_to_worktree(settings_, project_, worktree, host_, argv_);
  hold_to_ceiling(*moved_, settings_, *project_.rights);
}

void ResolvedPolicy::add_tools() {
  cordon::add_tools(moved_ ? *moved_ : project_, settings_, host_);
  if (policy().tools) hold_to_ceiling(moved_ ? *moved_ : project_, settings_, *project_.rights);
}

ProxyPolicy resolve_proxy_policy(Settings& settings, const HostEnv& host) {
  settings = under_ceiling(std::move(settings), host);
  NetworkPolicy policy = resolve_network(settings.network, host, false);
  resolve_parent_proxies(host, policy);
  RunRights rights = rights_frame(settings, host, host.cwd);
  rights.sandboxes = {hold_to_ceiling(policy, settings, settings.notices)};
  if (policy.mode != NetworkMode::off || !policy.open_ports.empty())
    return {std::move(policy), std::make_shared<const RunRights>(std::move(rights))};
  throw Error("nothing-allowed", "this proxy would refuse every request",
              "name what it may reach with --allow-domain, --network-profile or --credential");
}

Strings check_settings(Settings settings, const HostEnv& host) {
  resolve_tier(settings);
  check_container_settings(settings.container);
  // Whether a key is there today is a matter for the run, so every service counts as optional.
  NetworkSettings& network = settings.network;
  std::ranges::move(std::exchange(network.credentials, {}), std::back_inserter(network.optional_credentials));
  resolve_network(network, HostEnv{.cwd = host.cwd, .home = host.home, .uid = host.uid}, false);
  check_key_sources(settings);
  parse_waivers(settings.waive);
  check_backends(approval_rules(settings));
  return settings.notices;
}

Availability probe_tier(Tier tier, const Settings& settings, const HostEnv& host) {
  const Policy here{.waivers = {.limits = std::ranges::count(settings.waive, "limits") > 0}, .workspace = host.cwd};
  return probe_tier(tier, settings.container, here, host);
}

}  // namespace cordon
