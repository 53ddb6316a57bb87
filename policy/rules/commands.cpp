#include "policy/rules/commands.h"

#include <algorithm>
#include <set>

namespace cordon {
namespace {

const Sourced* find_block(const BrokerSettings& broker, const std::string& name) {
  const auto found = std::ranges::find(broker.blocked_commands, name, &Sourced::value);
  if (found == broker.blocked_commands.end()) return nullptr;
  const bool lifted = std::ranges::count(broker.allowed_commands, name) > 0 && !found->origin.starts_with("--");
  return lifted ? nullptr : &*found;
}

bool matches(const InvocationRule& rule, const Strings& arguments, const Environment& environment) {
  if (rule.argv_exact && *rule.argv_exact != arguments) return false;
  if (rule.argv_prefix && std::ranges::mismatch(*rule.argv_prefix, arguments).in1 != rule.argv_prefix->end())
    return false;
  const auto is_given = [&](const std::string& word) { return std::ranges::count(arguments, word) > 0; };
  if (rule.argv_contains && !std::ranges::all_of(*rule.argv_contains, is_given)) return false;
  return std::ranges::all_of(rule.env_one_of, [&](const auto& wanted) {
    const auto found = environment.find(wanted.first);
    return found != environment.end() &&
           (wanted.second.empty() || std::ranges::count(wanted.second, found->second) > 0);
  });
}

InvocationVerdict decided(Decision decision, const std::string& by, const std::string& reason,
                          const std::string& origin) {
  const char* word = decision == Decision::allow ? "allow" : decision == Decision::deny ? "deny" : "approve";
  const char* usual = decision == Decision::allow  ? "the tool's policy allows it"
                      : decision == Decision::deny ? "the tool's policy does not allow these arguments"
                                                   : "it needs approval";
  return {decision,
          {.allowed = decision == Decision::allow,
           .rule = by + "-" + word,
           .reason = reason.empty() ? usual : reason,
           .origin = origin,
           .approvable = decision == Decision::approve}};
}

}  // namespace

Strings brokered_names(const BrokerSettings& broker) {
  std::set<std::string> names;
  for (const auto& entry : broker.tools) names.insert(entry.first);
  for (const Sourced& blocked : broker.blocked_commands) {
    if (find_block(broker, blocked.value) != nullptr) names.insert(blocked.value);
  }
  return {names.begin(), names.end()};
}

const ToolEdgeSettings* find_edge(const BrokerSettings& broker, const std::string& tool, const std::string& caller) {
  const auto found = broker.tools.find(tool);
  if (found == broker.tools.end()) return nullptr;
  if (caller != kSessionCaller) {
    const auto calling = broker.tools.find(caller);
    if (calling == broker.tools.end() || std::ranges::count(calling->second.can_use, tool) == 0) return nullptr;
  }
  const ToolSettings& settings = found->second;
  const auto edge = settings.from.find(caller);
  const ToolEdgeSettings* chosen = edge != settings.from.end() ? &edge->second
                                   : settings.sandbox          ? &*settings.sandbox
                                                               : nullptr;
  return chosen == nullptr || chosen->denied ? nullptr : chosen;
}

Verdict direct_exec_verdict(const std::string& tool) {
  return {.rule = "direct-exec", .reason = "it is brokered: run it as `" + tool + "`, with the PATH that cordon set"};
}

InvocationVerdict invocation_verdict(const BrokerSettings& broker, const std::string& tool, const std::string& caller,
                                     const Strings& arguments, const Environment& environment) {
  if (const Sourced* block = find_block(broker, tool)) {
    const std::string fix = block->origin.starts_with("--") ? "" : "--allow-command " + shell_word(tool);
    return {.verdict = {
                .rule = "command-blocked", .reason = "the command is blocked", .origin = block->origin, .fix = fix}};
  }
  if (!broker.tools.contains(tool)) {
    return {Decision::allow,
            {.allowed = true, .rule = "not-brokered", .reason = "it runs in its caller's own sandbox"}};
  }
  const std::string& origin = broker.tools.at(tool).origin;
  const ToolEdgeSettings* edge = find_edge(broker, tool, caller);
  if (edge == nullptr) {
    const std::string who = caller == kSessionCaller ? "the session" : caller;
    return {.verdict = {.rule = "caller-not-allowed", .reason = who + " may not run " + tool, .origin = origin}};
  }
  for (const Decision decision : {Decision::deny, Decision::approve, Decision::allow}) {
    for (const InvocationRule& rule : edge->rules) {
      if (rule.decision != decision || !matches(rule, arguments, environment)) continue;
      InvocationVerdict result = decided(decision, "invocation", rule.reason, origin);
      result.approval = rule.approval;
      return result;
    }
  }
  const bool lists_what_is_allowed = std::ranges::count(edge->rules, Decision::allow, &InvocationRule::decision) > 0;
  return decided(edge->fallback.value_or(lists_what_is_allowed ? Decision::deny : Decision::allow), "default", "",
                 origin);
}

}  // namespace cordon
