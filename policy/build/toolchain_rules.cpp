#include "policy/build/toolchain_rules.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "policy/build/file_rules.h"
#include "policy/build/network_rules.h"
#include "policy/toolchains/caches.h"
#include "policy/toolchains/masks.h"

namespace cordon {
namespace {

// A login is the first reason for an open network to have a proxy, which must then know the host's own.
void start_using_proxy(Policy& policy, const HostEnv& host) {
  try {
    resolve_parent_proxies(host, policy.network);
    FileRuleBuilder(policy, host).grant_own_directory(policy.public_dir(), Access::read, "cordon's shims");
    // As the builder would have left it out of the rule that hides the other runs' files.
    for (auto* rules : {&policy.files.restrictions, &policy.files.inactive}) {
      for (Restriction& rule : *rules) {
        if (rule.hides && rule.pattern.root() == host.cache_dir()) rule.exceptions.push_back(policy.public_dir());
      }
    }
  } catch (const Error& error) {
    policy.network.routes.clear();
    policy.notices.push_back(std::string("your registries' logins are not used: ") + error.what());
  }
}

void add_file_rules(Policy& policy, const HostEnv& host, const ToolchainPlan& plan, std::vector<Restriction> rules) {
  if (rules.empty() && plan.readable.empty() && policy.network.mode != NetworkMode::open) return;
  FilePolicy& files = policy.files;
  std::erase_if(files.grants, [&](const Grant& grant) { return plan.copies.contains(grant.path); });
  FileRuleBuilder(policy, host).grant_support(plan.readable, "a toolchain's downloads");
  // Before the built-in rule for the same file, so that a refusal tells of the copy.
  std::ranges::move(files.restrictions, std::back_inserter(rules));
  files.restrictions = std::move(rules);
  finish_file_policy(files);
}

}  // namespace

Strings copied_files(const FilePolicy& files) {
  Strings paths;
  for (const auto* rules : {&files.restrictions, &files.inactive}) {
    for (const Restriction& rule : *rules) {
      if (rule.substitute == Substitute::served) paths.push_back(rule.pattern.text());
    }
  }
  return paths;
}

void add_toolchains(Policy& policy, const Settings& settings, const HostEnv& host) {
  auto plan = std::make_shared<ToolchainPlan>();
  const bool in_sandbox = policy.tier == Tier::sandbox;
  const bool may_trap = in_sandbox && settings.supervised && (!settings.watch || policy.watch >= Watch::refusals);
  std::vector<Restriction> rules;
  UsersSettings users;
  if (in_sandbox) {
    tie_masks_to_routes(policy, settings, host, *plan);
    const bool had_proxy = policy.network.needs_proxy();
    users = carry_over_configs(policy, settings, host, settings.tool_config && may_trap, *plan, rules);
    if (!had_proxy && policy.network.needs_proxy()) start_using_proxy(policy, host);
  }
  plan_caches(policy, settings, host, users, in_sandbox && settings.tool_config, may_trap, *plan);
  add_file_rules(policy, host, *plan, std::move(rules));
  note_namesakes(policy, settings, host);
  const auto is_copied = [](const Restriction& rule) { return rule.substitute != Substitute::none; };
  if (policy.watch != Watch::none &&
      (plan->needs_reads_trapped || std::ranges::any_of(policy.files.restrictions, is_copied))) {
    policy.watch = std::max(policy.watch, policy.files.hides_by_name ? Watch::all : Watch::refusals);
  }
  policy.toolchains = std::move(plan);
}

}  // namespace cordon
