#include "policy/rules/tiers.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/error.h"
#include "base/text.h"

namespace cordon {
namespace {

constexpr std::string_view kDirectLimits[]{
    "anything: the command has all of your rights, your credentials and your network",
};
constexpr std::string_view kWorktreeLimits[]{
    "a command that leaves its worktree: it has all of your rights, your credentials and your network",
    "changes to the repository's other branches, hooks and config, which every worktree shares",
};
constexpr std::string_view kSandboxLimits[]{
    "a flaw in the kernel, which is shared with the host",
    "harmful code written into the workspace, which you may later run",
    "readable data sent to a host that the policy allows",
    "exhaustion of memory, processor time or disk",
};
constexpr std::string_view kContainerLimits[]{
    "a flaw in the kernel, the container runtime or the image",
    "harmful code written into the project, which you may later run",
    "the creation of a file that is protected by default but does not exist yet, such as .mcp.json",
    "changes to the repository's other branches, which every worktree shares",
    "any traffic, once isolation.container.network is not none",
    "exhaustion of disk, and of memory or processor time unless they are limited",
    "unseen attempts: the record has the start and the end, and no refusals",
};

constexpr TierInfo kTiers[]{
    {Tier::direct, "direct", Versions::shared, false, "unconfined, the same as danger_full_access", kDirectLimits},
    {Tier::worktree, "worktree", Versions::isolated, false, "its own git worktree and branch; not a sandbox",
     kWorktreeLimits},
    {Tier::sandbox, "sandbox", Versions::isolated_on_request, true, "Landlock and seccomp; the default",
     kSandboxLimits},
    {Tier::container, "container", Versions::isolated_in_repository, true, "docker or podman", kContainerLimits},
};

}  // namespace

std::span<const TierInfo> tier_table() {
  return kTiers;
}

const TierInfo& tier_info(Tier tier) {
  return tier_table()[static_cast<std::size_t>(tier)];
}

std::string_view tier_name(Tier tier) {
  return tier_info(tier).name;
}

std::string_view versions_text(Versions versions) {
  if (versions == Versions::isolated_on_request) return "with --worktree";
  if (versions == Versions::isolated_in_repository) return "in a git repository";
  return versions == Versions::isolated ? "yes" : "no";
}

Tier parse_tier(const std::string& name) {
  Strings names;
  for (const TierInfo& info : kTiers) {
    if (info.name == name) return info.tier;
    names.emplace_back(info.name);
  }
  throw Error("unknown-tier", fmt::format("there is no tier named \"{}\"", name), "use one of: " + join(names, ", "));
}

}  // namespace cordon
