#include "cli/output/advice.h"

#include "base/file.h"
#include "base/path.h"
#include "policy/rules/commands.h"

namespace cordon {
namespace {

// The places where a name is made up for the moment, so that a flag naming it would be of no use.
std::optional<std::string> temp_advice(const Policy& policy, const std::string& target) {
  const std::string_view directory = parent_path(target);
  if (directory != "/tmp" && directory != "/var/tmp" && directory != "/dev/shm") return std::nullopt;
  if (policy.mode != Mode::read_only) return "to allow: --allow " + std::string(directory);
  return directory == "/tmp" && policy.tmpdir.empty() ? std::optional("to allow: --scratch") : std::nullopt;
}

// What a rule that is meant to hold does to git.
std::string git_advice(const Policy& policy, const Denial& denial) {
  const std::optional<GitLayout>& git = policy.repository;
  if (!git || !is_within(denial.target, git->toplevel) || contains(denial.target, "/.git")) return "";
  if (denial.verdict.rule == Rule::protected_ && denial.operation == Operation::remove)
    return "if git was updating it, it now differs from HEAD: see `git status`";
  return denial.verdict.rule == Rule::hidden && denial.operation == Operation::read && policy.may_write(denial.target)
             ? "`git add -A` fails on it unless git ignores it"
             : "";
}

std::string flag_advice(const CountedDenial& entry, const Policy& policy, const HostEnv& host) {
  const Verdict& verdict = entry.denial.verdict;
  const std::string& target = entry.denial.target;
  if (verdict.rule == Rule::nested_sandbox) {
    return "switch the inner one off (Claude Code: \"sandbox\": {\"enabled\": false}; codex: -s danger-full-access; "
           "Chromium: --no-sandbox)";
  }
  if (!verdict.fix) return "";
  if (entry.sandbox != kSessionCaller) return "to allow: widen the policy of the tool " + printable(entry.sandbox);
  if (const auto text = entry.denial.operation == Operation::create ? temp_advice(policy, target) : std::nullopt)
    return *text;
  // A lock is taken in order to replace the file, whose grant covers both.
  if (verdict.fix == Fix{Fix::allow_file, target} && target.ends_with(".lock")) {
    const std::string file = target.substr(0, target.rfind('.'));
    if (decide_file(policy.files, file, Access::write).restriction != nullptr) return "";
    if (exists(file)) return "to allow: --allow-file " + shell_word(file);
  }
  // One file of another repository is never all that git needs.
  if (const std::size_t git = target.find("/.git/"); verdict.fix.grants_reading() && git != std::string::npos) {
    if (!is_within(host.home, target.substr(0, git))) return "to allow: --read " + shell_word(target.substr(0, git));
  }
  // A grant on all of HOME, or on ~/.cache and its like, is never the narrowest way.
  const std::string_view parent = parent_path(target);
  const bool too_wide =
      verdict.fix == Fix{Fix::allow, std::string(parent)} &&
      (is_within(host.home, parent) || (parent_path(parent) == host.home && base_name(parent).starts_with('.')));
  if (!too_wide) return "to allow: " + verdict.fix.text();
  if (entry.denial.operation != Operation::mkdir) return "";
  return "to allow: create it, then --allow " + shell_word(target);
}

}  // namespace

Strings advice_for(const CountedDenial& entry, const Policy& policy, const HostEnv& host) {
  Strings lines{flag_advice(entry, policy, host), git_advice(policy, entry.denial)};
  std::erase(lines, "");
  return lines;
}

}  // namespace cordon
