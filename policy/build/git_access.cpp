#include "policy/build/git_access.h"

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/build/git_layout.h"
#include "policy/build/git_settings.h"
#include "policy/profile/settings.h"
#include "policy/rules/ceiling.h"
#include "policy/rules/git_environment.h"

namespace cordon {
namespace {

constexpr std::size_t kLongestGlob = 1024;

bool any_config_says(const HostEnv& host, const std::string& own, std::initializer_list<const char*> words) {
  Strings files = git_user_files(host).configs;
  files.push_back(own);
  return std::ranges::any_of(files, [&](const std::string& file) {
    const std::string text = to_lower(try_read_file(file, kLargestGitConfig).value_or(""));
    return std::ranges::any_of(words, [&](const char* word) { return contains(text, word); });
  });
}

bool can_read(const Policy& policy, const HostEnv& host, const std::string& path) {
  return decide_file(policy.files, host.locate(path), Access::read).allowed();
}

// The user has opened a way of their own, which the shims would only stand in.
bool has_own_ssh(const Policy& policy, const HostEnv& host) {
  return policy.environment.contains("SSH_AUTH_SOCK") || policy.commands.tools.contains("ssh") ||
         can_read(policy, host, "~/.ssh");
}

bool has_own_signing(const Policy& policy, const GitSigning& signing, const HostEnv& host) {
  if (signing.format != "ssh") return !policy.files.sockets.empty() || can_read(policy, host, "~/.gnupg");
  return policy.environment.contains("SSH_AUTH_SOCK") ||
         (!signing.key.empty() && exists(host.locate(signing.key)) && can_read(policy, host, signing.key));
}

}  // namespace

bool needs_git_access(const Policy& policy, const Settings& settings, const HostEnv& host) {
  if (policy.tier != Tier::sandbox || !settings.supervised) return false;
  if (settings.git.sign || settings.git.fetch || !settings.git.push.empty()) return true;
  const std::string config = policy.repository ? policy.repository->common_dir + "/config" : "";
  return any_config_says(host, config, {"gpgsign", "signingkey"}) ||
         (!policy.network.routes.empty() && any_config_says(host, config, {"helper"}));
}

void drop_outer_git_access(Environment& environment) {
  const auto found = environment.find("GIT_CONFIG_PARAMETERS");
  if (found == environment.end()) return;
  std::string& list = found->second;
  for (const std::string& ending : {git_signing_config({}) + "'", git_remotes_config({}) + "'"}) {
    const std::size_t at = list.find(ending);
    const std::size_t start = at == std::string::npos ? at : list.rfind("'include.path=", at);
    if (start != std::string::npos) list.erase(start, at + ending.size() + 1 - start);
  }
}

void check_push_glob(const Sourced& glob) {
  const std::string& text = glob.value;
  const bool is_usable = !text.empty() && text.size() <= kLongestGlob && printable(text) == text &&
                         text.find_first_of(" ~^:") == std::string::npos && !text.starts_with('-');
  if (is_usable) return;
  throw Error("bad-branch-glob", shell_word(text.substr(0, 100)) + " (" + glob.origin.text() + ") names no branch",
              "write main, 'agent/*' or 'refs/tags/v*'");
}

void add_git_access(Policy& policy, const Settings& settings, const HostEnv& host) {
  for (const Sourced& glob : settings.git.push) check_push_glob(glob);
  const bool may_fetch =
      settings.network.block != true && !above_ceiling(settings.ceiling.get(), Right::of(Feature::git_fetch));
  GitAccess access{.sign = settings.git.sign,
                   .fetches = may_fetch && (settings.git.fetch || !settings.git.push.empty()),
                   .listed_hosts_only = settings.network.hosts_are_whole};
  access.serves_ssh = access.fetches && !has_own_ssh(policy, host);
  if (access.fetches) policy.git_push = settings.git.push;
  read_git_settings(access, policy, host, [&](const std::string& path) { return policy.may_write(path); });
  access.serves_signing = access.sign || (access.signing && !has_own_signing(policy, *access.signing, host));
  std::ranges::copy(access.notices, std::back_inserter(policy.notices));
  if (!settings.git.push.empty() && !access.fetches)
    policy.notices.emplace_back("nothing can be pushed, since the network or git's remotes are closed to this run");
  if (access.serves_signing) add_git_config(policy.environment, "include.path", git_signing_config(policy));
  add_git_config(policy.environment, "include.path", git_remotes_config(policy));
  // It would outweigh the config. The shim still runs it for other servers.
  if (access.serves_ssh) policy.environment.erase("GIT_SSH_COMMAND");
  policy.git_access = std::make_shared<const GitAccess>(std::move(access));
}

}  // namespace cordon
