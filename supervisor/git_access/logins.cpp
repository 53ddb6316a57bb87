#include "supervisor/git_access/logins.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/channel.h"
#include "base/file.h"
#include "base/wildcard.h"
#include "policy/rules/git_environment.h"

namespace cordon {
namespace {

constexpr std::array kStoringHelpers{"store*",         "cache*",   "*libsecret",
                                     "*gnome-keyring", "manager*", "*git-credential-manager*"};
constexpr std::size_t kLongestQuestion = 4096;  // which a pipe always has room for

bool is_helper(const GitConfigEntry& entry) {
  return entry.value && wildcard_match("credential*.helper", entry.name);
}

}  // namespace

std::string fill_login(const GitHost& host, const Url& remote) {
  Subprocess request = host.program("git", {"credential", "fill"});
  // git runs outside the repository, and is given the settings that hold inside it.
  add_git_config(request.environment, "credential.helper", "");
  const auto access = host.access();
  for (const GitConfigEntry& entry : access->config) {
    if (!entry.name.starts_with("credential.") && entry.name != "core.askpass") continue;
    if (is_helper(entry) || entry.name == "core.askpass") host.require_unwritable(entry.value.value_or(""));
    add_git_config(request.environment, entry.name, entry.value.value_or("true"));
  }
  std::string url = remote.origin().append(remote.path());
  if (!remote.userinfo.empty()) url.insert(url.find("://") + 3, remote.userinfo + "@");
  Pipe question = make_pipe();
  if (url.size() < kLongestQuestion - 6) write_all(question.write.get(), "url=" + url + "\n\n");
  question.write.reset();
  request.input = question.read.get();
  const SubprocessResult result = run_subprocess(request);
  const Environment answer = parse_environment(split(result.out, '\n'));
  if (result.status == 0 && answer.contains("username") && answer.contains("password"))
    return answer.at("username") + ":" + answer.at("password");
  throw Error("secret-unavailable", "your credential helper has no login for " + remote.origin(),
              "run `git fetch` once outside cordon");
}

std::string login_hint(const GitAccess& access, const HostEnv& host) {
  if (!access.fetches || !access.has_helper(host)) return "";
  return config_line("credential", "", "helper",
                     "!hint() { test $1 != get || echo 'cordon: your logins are used only for the remotes of this "
                     "repository; one that a run added waits for `cordon review`' >&2; }; hint");
}

std::string without_login_stores(const GitAccess& access, const Policy& policy) {
  const auto stores = [](const GitConfigEntry& entry) {
    return is_helper(entry) && matches_any(kStoringHelpers, entry.value.value());
  };
  if (std::ranges::none_of(access.config, stores)) return "";
  std::string config;
  std::set<std::string> origins;
  for (const CredentialRoute& route : policy.network.routes) {
    const std::string origin = route.upstream.origin();
    if (!origins.insert(origin).second) continue;
    config += config_line("credential", origin, "helper", "");
    for (const GitConfigEntry& entry : access.config) {
      const bool applies = entry.name == "credential.helper" || entry.name.starts_with("credential." + origin);
      if (applies && is_helper(entry) && !stores(entry))
        config += config_line("credential", origin, "helper", entry.value.value());
    }
  }
  return config;
}

}  // namespace cordon
