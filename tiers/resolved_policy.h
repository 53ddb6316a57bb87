#pragma once

#include <optional>

#include "policy/build/why.h"
#include "tiers/assessment.h"
#include "tiers/worktree.h"

// Every right that settings give passes through this file: no layer above it builds a policy, or a part of one.
namespace cordon {

// What settings come to on this host. The host must outlive it, and every method throws Error.
class ResolvedPolicy {
 public:
  // `argv` is empty for a policy that is only looked at.
  ResolvedPolicy(Settings settings, const HostEnv& host, Strings argv = {});
  // For `cordon wrap`: refuses a rule that only a supervisor can keep, and drops a convenience that needs one.
  static ResolvedPolicy without_supervisor(Settings settings, const HostEnv& host, Strings argv);

  const Policy& policy() const { return moved_ ? *moved_ : project_; }
  // As it was before any move to a worktree.
  const Policy& project() const { return project_; }

  // Refuses a rule that the tier would drop.
  Assessment assess() const;
  Availability probe(Tier tier) const { return probe_tier(tier, settings_.container, policy(), host_); }
  Answer answer(const Question& question) const;

  void add_notice(std::string text) { project_.notices.push_back(std::move(text)); }
  void move_to(const Worktree& worktree);
  // The last step before a run.
  void add_tools();

 private:
  Settings settings_;
  const HostEnv& host_;
  Strings argv_;
  Policy project_;
  std::optional<Policy> moved_;
};

struct ProxyPolicy {
  NetworkPolicy network;
  std::shared_ptr<const RunRights> rights;
};

// For `cordon proxy`, which confines nothing. Leaves the settings under the ceiling. Throws Error.
ProxyPolicy resolve_proxy_policy(Settings& settings, const HostEnv& host);

// Throws Error for what would be refused in any workspace. Returns the notices.
Strings check_settings(Settings settings, const HostEnv& host);

// Tries a tier for the current directory, which need not be fit to be a workspace.
Availability probe_tier(Tier tier, const Settings& settings, const HostEnv& host);

}  // namespace cordon
