#include "policy/rules/gravity.h"

#include <array>

namespace cordon {
namespace {

// Every other rule only says that nobody had thought of allowing it.
constexpr auto kGravities = std::to_array<std::pair<Rule, Gravity>>({
    {Rule::hidden, Gravity::secret},
    {Rule::metadata_address, Gravity::secret},
    {Rule::forbidden_address, Gravity::secret},
    {Rule::protected_, Gravity::fenced},
    {Rule::git_directory, Gravity::fenced},
    {Rule::host_denied, Gravity::fenced},
    {Rule::endpoint_denied, Gravity::fenced},
    {Rule::host_mismatch, Gravity::fenced},
    {Rule::server_name_mismatch, Gravity::fenced},
    {Rule::host_socket, Gravity::fenced},
    {Rule::outside_process, Gravity::fenced},
    {Rule::outside_ipc, Gravity::fenced},
    {Rule::command_blocked, Gravity::fenced},
    {Rule::invocation_deny, Gravity::fenced},
    {Rule::direct_exec, Gravity::fenced},
});

}  // namespace

Gravity gravity_of(Rule rule) {
  const auto* found = std::ranges::find(kGravities, rule, &std::pair<Rule, Gravity>::first);
  return found == kGravities.end() ? Gravity::ordinary : found->second;
}

Gravity gravity_of(std::string_view name) {
  const auto* found = std::ranges::find_if(kGravities, [&](const auto& row) { return rule_name(row.first) == name; });
  return found == kGravities.end() ? Gravity::ordinary : found->second;
}

}  // namespace cordon
