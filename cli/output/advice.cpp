#include "cli/output/advice.h"

#include <algorithm>

#include "base/path.h"
#include "policy/build/remedy.h"
#include "policy/rules/commands.h"

namespace cordon {
namespace {

// What a rule that is meant to hold does to git.
std::string git_advice(const Policy& policy, const Denial& denial) {
  const std::optional<GitLayout>& git = policy.repository;
  if (!git || !is_within(denial.target, git->toplevel) || contains(denial.target, "/.git")) return "";
  if (denial.verdict.rule == Rule::protected_ && denial.operation == Operation::remove && !denial.verdict.fix)
    return "if git was updating it, it now differs from HEAD: see `git status`";
  return denial.verdict.rule == Rule::hidden && denial.operation == Operation::read && policy.may_write(denial.target)
             ? "`git add -A` fails on it unless git ignores it"
             : "";
}

std::string flag_advice(const CountedDenial& entry, const Policy& policy, const HostEnv& host,
                        const std::vector<Fix>& granted) {
  const Verdict& verdict = entry.denial.verdict;
  if (verdict.rule == Rule::nested_sandbox) {
    return "switch the inner one off (Claude Code: \"sandbox\": {\"enabled\": false}; codex: -s danger-full-access; "
           "Chromium: --no-sandbox)";
  }
  if (!verdict.fix) return "";
  if (entry.sandbox != kSessionCaller) return "to allow: widen the policy of the tool " + printable(entry.sandbox);
  const Remedy remedy = remedy_for(entry.denial, policy, host);
  if (!remedy) return "";
  // A run that may push nothing is refused before git names a branch.
  const bool is_any_push = verdict.fix == Fix{Fix::git_push, "*"};
  LiveGrants since;
  std::ranges::copy_if(granted, std::back_inserter(since), [&](const Fix& flag) {
    return is_any_push ? flag.flag == Fix::git_push : std::ranges::count(remedy.flags, flag) > 0;
  });
  return since.size() >= remedy.flags.size() ? "you then allowed: " + flags_text(since) : "to allow: " + remedy.text();
}

}  // namespace

Strings advice_for(const CountedDenial& entry, const Policy& policy, const HostEnv& host,
                   const std::vector<Fix>& granted) {
  Strings lines{flag_advice(entry, policy, host, granted), git_advice(policy, entry.denial)};
  std::erase(lines, "");
  return lines;
}

}  // namespace cordon
