#include "policy/rules/commands.h"

#include <algorithm>
#include <array>
#include <set>

namespace cordon {
namespace {

bool matches(const InvocationRule& rule, const Strings& arguments, const Environment& environment) {
  if (rule.argv_exact && *rule.argv_exact != arguments) return false;
  if (rule.argv_prefix && std::ranges::mismatch(*rule.argv_prefix, arguments).in1 != rule.argv_prefix->end())
    return false;
  const auto is_given = [&](const std::string& word) { return std::ranges::count(arguments, word) > 0; };
  if (rule.argv_contains && !std::ranges::all_of(*rule.argv_contains, is_given)) return false;
  if (rule.contains_in_a_row && rule.argv_contains && !rule.argv_contains->empty() &&
      std::ranges::search(arguments, *rule.argv_contains).empty())
    return false;
  return std::ranges::all_of(rule.env_one_of, [&](const auto& wanted) {
    const auto found = environment.find(wanted.first);
    return found != environment.end() &&
           (wanted.second.empty() || std::ranges::count(wanted.second, found->second) > 0);
  });
}

// In the order of Decision.
using RulesByDecision = std::array<Rule, 3>;
constexpr RulesByDecision kByRule{Rule::invocation_deny, Rule::invocation_approve, Rule::invocation_allow};
constexpr RulesByDecision kByDefault{Rule::default_deny, Rule::default_approve, Rule::default_allow};

InvocationVerdict decided(Decision decision, const RulesByDecision& by, const std::string& reason,
                          const Origin& origin) {
  const char* usual = decision == Decision::allow  ? "the tool's policy allows it"
                      : decision == Decision::deny ? "the tool's policy does not allow these arguments"
                                                   : "it needs approval";
  return {decision,
          {.allowed = decision == Decision::allow,
           .rule = by.at(static_cast<std::size_t>(decision)),
           .reason = reason.empty() ? usual : reason,
           .origin = origin,
           .approvable = decision == Decision::approve}};
}

}  // namespace

Strings brokered_names(const CommandRules& commands) {
  std::set<std::string> names;
  for (const auto& entry : commands.tools) names.insert(entry.first);
  for (const auto& entry : commands.blocked) names.insert(entry.first);
  return {names.begin(), names.end()};
}

Verdict direct_exec_verdict(const std::string& tool) {
  return {.rule = Rule::direct_exec,
          .reason = "it is brokered: run it as `" + tool + "`, with the PATH that cordon set"};
}

InvocationVerdict invocation_verdict(const CommandRules& commands, const std::string& tool, const std::string& caller,
                                     const Strings& arguments, const Environment& environment) {
  if (const auto block = commands.blocked.find(tool); block != commands.blocked.end()) {
    const Fix fix = block->second.is_flag() ? Fix{} : Fix{Fix::allow_command, tool};
    return {
        .verdict = {
            .rule = Rule::command_blocked, .reason = "the command is blocked", .origin = block->second, .fix = fix}};
  }
  if (!commands.tools.contains(tool)) {
    return {Decision::allow,
            {.allowed = true, .rule = Rule::not_brokered, .reason = "it runs in its caller's own sandbox"}};
  }
  const auto& [origin, by_caller] = commands.tools.at(tool);
  if (!by_caller.contains(caller)) {
    const std::string who = caller == kSessionCaller ? "the session" : caller;
    return {.verdict = {.rule = Rule::caller_not_allowed, .reason = who + " may not run " + tool, .origin = origin}};
  }
  const InvocationPolicy& edge = by_caller.at(caller);
  for (const Decision decision : {Decision::deny, Decision::approve, Decision::allow}) {
    for (const InvocationRule& rule : edge.rules) {
      if (rule.decision != decision || !matches(rule, arguments, environment)) continue;
      InvocationVerdict result = decided(decision, kByRule, rule.reason, origin);
      result.approval = rule.approval;
      return result;
    }
  }
  const bool lists_what_is_allowed = std::ranges::count(edge.rules, Decision::allow, &InvocationRule::decision) > 0;
  return decided(edge.fallback.value_or(lists_what_is_allowed ? Decision::deny : Decision::allow), kByDefault, "",
                 origin);
}

}  // namespace cordon
