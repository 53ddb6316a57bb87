#include "supervisor/service.h"

#include <algorithm>

#include "supervisor/routine_denials.h"

namespace cordon {

std::vector<const Policy*> all_policies(const Policy& command) {
  std::vector<const Policy*> all{&command};
  if (!command.tools) return all;
  for (const auto& [name, tool] : *command.tools) {
    for (const auto& [caller, edge] : tool.by_caller) all.push_back(&edge.policy);
  }
  return all;
}

bool anyone_writes(const Policy& command, const std::string& path) {
  return std::ranges::any_of(all_policies(command), [&](const Policy* policy) { return policy->may_write(path); });
}

std::map<const Policy*, Plan> all_plans(const PreparedRun& run) {
  std::map<const Policy*, Plan> plans;
  for (const Policy* policy : all_policies(run.policy)) plans.try_emplace(policy, *policy, run.assessment.abilities);
  return plans;
}

SandboxServices Session::equip(const Requester& sandbox) const {
  SandboxServices given{.anyone_writes = writable};
  given.for_any_plan = [this](auto holds, const std::string& path) {
    return std::ranges::any_of(plans, [&](const auto& each) { return (each.second.*holds)(path); });
  };
  given.on_denial = std::bind_front(&RunLog::refused, &log, sandbox.policy->name);
  given.on_change = std::bind_front(&RunLog::changed, &log);
  given.worth_asking = [this](const Denial& denial) { return !is_routine_denial(policy, host, denial); };
  if (sandbox.policy->approvals.capability_elevation) given.approver = approver;
  for (const std::unique_ptr<Service>& each : services) each->equip(sandbox, given);
  return given;
}

}  // namespace cordon
