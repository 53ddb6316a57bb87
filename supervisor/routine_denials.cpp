#include "supervisor/routine_denials.h"

#include <array>

#include "base/path.h"
#include "base/wildcard.h"

namespace cordon {
namespace {

constexpr std::array kRoutineReads{"/sys/*",        "/proc/*",         "/dev",           "/run/*",
                                   "/var/cache/*",  "/var/lib/dbus/*", "~/.bashrc",      "~/.bash_profile",
                                   "~/.bash_login", "~/.profile",      "~/.bash_logout", "~/.zshenv",
                                   "~/.zshrc",      "~/.zprofile",     "~/.inputrc",     "~/.terminfo*",
                                   "~/.curlrc",     "~/.wgetrc",       "~/.lesshst",     "~/.config/dconf/*"};
constexpr std::array kRoutineWrites{
    "/proc/*",     "/sys/*",       "*/__pycache__",          "*/__pycache__/*",  "~/.*_history*", "~/.lesshs*",
    "~/.viminfo*", "~/.wget-hsts", "/var/cache/fontconfig*", "/var/cache/man/*", "*.swpx",
};
// What agents try among their protected plug-ins at each start. An install that the user asked for is not among them.
constexpr std::array kRoutineUpkeep{"*/extensions/extension-enablement.json*", "*/plugins/marketplace-move-*.lock",
                                    "*/plugins/marketplaces/anthropics-claude-plugins-official..*"};
constexpr std::array kRoutineSockets{"*/nscd/socket", "/run/systemd/*", "/var/lib/sss/*",
                                     "/dev/log",      "/run/dbus/*",    "/run/user/*/bus"};

// Where gemini and qwen send their usage statistics. They work without, and try in every run.
constexpr std::array kRoutineHosts{"play.googleapis.com:443", "*.rum.aliyuncs.com:443"};

bool matches(const auto& patterns, const HostEnv& host, const std::string& path) {
  const std::string short_path = is_within(path, host.home) ? "~" + path.substr(host.home.size()) : path;
  return matches_any(patterns, short_path);
}

}  // namespace

bool is_routine_denial(const Policy& policy, const HostEnv& host, const Denial& denial) {
  const std::string& target = denial.target;
  if (!target.starts_with('/')) return policy.profile_from_command && matches_any(kRoutineHosts, target);
  if (denial.verdict.rule == Rule::rewrite_dropped) return true;
  if (std::ranges::any_of(policy.files.quiet, [&](const std::string& quiet) { return is_within(target, quiet); }))
    return true;
  if (denial.operation == Operation::connect) return matches(kRoutineSockets, host, target);
  // Tools look for their configuration in every directory above the project, themselves, and a plug-in of cordon's.
  for (const std::string* beneath : {&policy.workspace, &policy.executable, &policy.run_dir}) {
    if (denial.operation == Operation::list && is_within(*beneath, target)) return true;
  }
  if (!is_within(target, policy.workspace) && matches_any(kRoutineUpkeep, target)) return true;
  // qwen tries to stamp its version on the settings that cordon made for it.
  if (!policy.run_dir.empty() && is_within(target, policy.public_dir() + "/hooks")) return true;
  // `git init` tries this to see whether the file system keeps modes.
  if (denial.operation == Operation::chmod && target.ends_with(".git/config")) return true;
  return denial.operation.only_reads() ? matches(kRoutineReads, host, target) : matches(kRoutineWrites, host, target);
}

std::vector<Denial> notable_denials(const Policy& policy, const HostEnv& host, const RunFindings& findings) {
  std::vector<Denial> denials;
  for (const CountedDenial& counted : findings.denials) {
    if (counted.sandbox == policy.name && !is_routine_denial(policy, host, counted.denial))
      denials.push_back(counted.denial);
  }
  return denials;
}

}  // namespace cordon
