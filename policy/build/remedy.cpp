#include "policy/build/remedy.h"

#include <algorithm>

#include "base/file.h"
#include "base/path.h"
#include "policy/build/file_rules.h"

namespace cordon {
namespace {

bool is_shared_temp(std::string_view directory) {
  return directory == "/tmp" || directory == "/var/tmp" || directory == "/dev/shm";
}

// A grant on all of HOME, or on ~/.cache and its like, is never the narrowest way.
bool is_too_wide(std::string_view directory, const HostEnv& host) {
  return is_within(host.home, directory) ||
         (parent_path(directory) == host.home && base_name(directory).starts_with('.'));
}

Remedy for_bypass(const Denial& denial, const Policy& policy) {
  // A glob's root is the whole tree that it searches.
  const Restriction* rule = find_restriction(policy.files.restrictions, denial.target, Reach::covered);
  const Fix fix{Fix::bypass_protection,
                rule != nullptr && rule->pattern.is_glob() ? denial.target : denial.verdict.fix.value};
  FilePolicy lifted = policy.files;
  lift_restrictions(lifted, fix.value);
  if (find_restriction(lifted.restrictions, denial.target, Reach::covered) != nullptr) return {};
  return {{fix}};
}

Remedy for_reading(const Denial& denial, const HostEnv& host) {
  const std::string& target = denial.target;
  // One file of another repository is never all that git needs.
  const std::size_t git = target.find("/.git/");
  if (git != std::string::npos && !is_within(host.home, target.substr(0, git)))
    return {{{Fix::read, target.substr(0, git)}}};
  return exists(denial.verdict.fix.value) ? Remedy{{denial.verdict.fix}} : Remedy{};
}

Remedy for_writing(const Denial& denial, const Fix& fix, const Policy& policy, const HostEnv& host) {
  const std::string& target = denial.target;
  const std::string parent(parent_path(target));
  // There a name is made up for the moment, so a flag that named it would be of no use.
  if (denial.operation == Operation::create && is_shared_temp(parent)) return {{{Fix::allow, parent}}};
  // A lock is taken in order to replace the file, whose grant covers both.
  if (fix == Fix{Fix::allow_file, target} && target.ends_with(".lock")) {
    const std::string file = target.substr(0, target.rfind('.'));
    const auto status = link_status_of(file);
    if (decide_file(policy.files, file, Access::write).restriction != nullptr) return {};
    if (status && S_ISREG(status->st_mode)) return {{{Fix::allow_file, file}}};
  }
  if (!is_directory(parent)) return {{{Fix::allow, parent}}, parent};
  if (fix != Fix{Fix::allow, parent} || !is_too_wide(parent, host)) return {{fix}};
  return denial.operation == Operation::mkdir ? Remedy{{{Fix::allow, target}}, target} : Remedy{};
}

// The other mode opens the workspace and the temp directories, and nothing else.
Remedy for_read_only(const Denial& denial, const Policy& policy, const HostEnv& host) {
  const std::string& target = denial.target;
  const std::string parent(parent_path(target));
  if (denial.operation == Operation::create && is_shared_temp(parent))
    return parent == "/tmp" && policy.tmpdir.empty() ? Remedy{{{Fix::scratch}}} : Remedy{};
  const Fix& mode = denial.verdict.fix;
  if (is_within(target, policy.workspace) || is_shared_temp(parent)) return {{mode}};
  const bool one_file = denial.operation == Operation::write || denial.operation == Operation::create;
  Remedy remedy = for_writing(denial, one_file ? Fix{Fix::allow_file, target} : Fix{Fix::allow, parent}, policy, host);
  if (remedy) remedy.flags.insert(remedy.flags.begin(), mode);
  return remedy;
}

}  // namespace

Remedy remedy_for(const Denial& denial, const Policy& policy, const HostEnv& host) {
  const Fix& fix = denial.verdict.fix;
  if (!fix) return {};
  if (fix.flag == Fix::bypass_protection) return for_bypass(denial, policy);
  if (fix.grants_reading()) return for_reading(denial, host);
  if (fix.flag == Fix::allow || fix.flag == Fix::allow_file) return for_writing(denial, fix, policy, host);
  if (denial.verdict.rule == Rule::read_only_mode) return for_read_only(denial, policy, host);
  // Without a method, a lone slash would stand for the host, whose path rules then still hold.
  const auto url = denial.verdict.rule == Rule::path_not_allowed ? Url::parse(fix.value) : std::nullopt;
  return {{url && url->path() == "/" ? Fix{fix.flag, "* " + fix.value} : fix}};
}

std::string why_restart(const Denial& denial, const Remedy& remedy, const Policy& policy) {
  if (denial.operation == Operation::execute) return "only the kernel can run a program, and its rules are fixed";
  for (const LiveGrant& grant : remedy.flags) {
    if (std::string why = why_restart(policy, grant); !why.empty()) return why;
  }
  return "";
}

AnswerText answer_with_remedy(const Question& question, const Answer& answer, const Policy& policy,
                              const HostEnv& host) {
  AnswerText text = AnswerText::of(answer);
  if (policy.tier == Tier::sandbox) {
    const Operation operation = question.access == Access::read ? Operation::read : Operation::write;
    text.fix = remedy_for({operation, answer.target, answer.verdict}, policy, host).text();
  }
  return text;
}

std::string reason_after_rule(const std::string& rule, const std::string& reason) {
  if (!reason.starts_with(rule)) return reason;
  const std::string rest = reason.size() == rule.size() ? "" : "," + reason.substr(rule.size());
  if (rule == rule_name(Rule::hidden)) return "it is closed on purpose" + rest;
  return rule == rule_name(Rule::protected_) ? "it must stay as it is" + rest : reason;
}

}  // namespace cordon
