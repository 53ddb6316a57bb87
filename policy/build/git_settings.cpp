#include "policy/build/git_settings.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/file.h"
#include "base/path.h"
#include "policy/review/concerns.h"
#include "policy/rules/git_environment.h"
#include "policy/rules/git_remote.h"
#include "policy/rules/git_trust.h"
#include "policy/rules/route_options.h"

namespace cordon {
namespace {

constexpr std::size_t kMostModuleDirectories = 1024;
constexpr std::size_t kMostRemotes = 256;

GitConfig load_config(const std::string& file) {
  return parse_git_config(try_read_file(file, kLargestGitConfig).value_or("")).value_or(GitConfig{});
}

// A submodule's name may hold slashes, and it may have submodules of its own.
Strings submodule_configs(const std::string& git_dir) {
  Strings configs;
  Strings directories{git_dir + "/modules"};
  for (std::size_t i = 0; i < directories.size(); ++i) {
    for (const std::string& name : list_directory(directories[i])) {
      const std::string path = join_path(directories[i], name);
      if (directories.size() == kMostModuleDirectories) return configs;
      if (read_link(path)) continue;
      const bool is_repository = exists(path + "/HEAD");
      if (is_repository) configs.push_back(path + "/config");
      directories.push_back(is_repository ? path + "/modules" : path);
    }
  }
  return configs;
}

// The user has chosen a credential of their own for it.
bool has_session_route(const NetworkPolicy& network, const Url& url) {
  return std::ranges::any_of(network.routes, [&](const CredentialRoute& route) {
    return route_holds(route, url) && !route.vet && !restricts(route.keyed_requests);
  });
}

bool sandbox_has_login(const GitAccess& access, const Policy& policy, const HostEnv& host, const Url& remote) {
  const auto is_readable = [&](const char* name) {
    const std::string path = host.locate(name);
    return exists(path) && decide_file(policy.files, path, Access::read).allowed();
  };
  const bool has_token = policy.environment.contains("GH_TOKEN") || policy.environment.contains("GITHUB_TOKEN");
  return contains(remote.userinfo, ":") || is_readable("~/.git-credentials") || is_readable("~/.netrc") ||
         (has_token && remote.server.host.name == "github.com") ||
         to_lower(access.get_http("extraheader", remote).value_or("")).starts_with("authorization");
}

// The supervisor stays out of a way that the user has opened themself.
void leave_out_unserved(GitAccess& access, const Policy& policy, const HostEnv& host) {
  std::string unlimited;
  for (GitRemote& remote : std::exchange(access.remotes, {})) {
    const auto url = Url::parse(remote.url);
    bool is_served = access.serves_ssh && SshAddress::parse(remote.url);
    if (url) {
      remote.needs_login = access.has_helper(host) && !sandbox_has_login(access, policy, host, *url);
      const Verdict listed = host_verdict(policy.network, url->server);
      const bool is_reached = listed.allowed && listed.rule != Rule::credential_route;
      is_served = !has_session_route(policy.network, *url) && (remote.needs_login || !is_reached);
    }
    if (!is_served && remote.takes_pushes) unlimited = remote_text(remote.url);
    if (is_served) access.remotes.push_back(std::move(remote));
  }
  if (!unlimited.empty() && !policy.git_push.empty())
    access.notices.push_back("--git-push does not apply to " + unlimited + ", which git reaches without cordon's help");
}

class SettingsReader {
 public:
  SettingsReader(GitAccess& access, const Policy& policy, const HostEnv& host, const Writable& writable)
      : access_(access), files_(policy.files), host_(host), writable_(writable) {
    if (policy.repository && policy.repository->confirmed) repository_ = &*policy.repository;
  }

  void read() {
    const auto git = find_trusted_program("git", host_.get("PATH"), writable_);
    if (!git) return;
    Subprocess request{.argv = {*git, "config", "--list", "-z", "--show-scope", "--show-origin"},
                       .environment = git_helper_environment(host_, writable_),
                       .cwd = repository_ != nullptr ? repository_->toplevel : "/",
                       .timeout = std::chrono::seconds(10),
                       .output_limit = 4 * kLargestGitConfig};
    const SubprocessResult result = run_subprocess(request);
    if (result.status != 0) throw Error("helper-failed", std::string(trim(result.err)).substr(0, 200), "");
    take_entries(parse_config_listing(result.out), request.cwd);
    take_signing();
    if (!access_.fetches || !has_own_config_) return;
    take_remotes(repository_->common_dir + "/config", false);
    take_remotes(repository_->git_dir + "/config.worktree", false);
    for (const std::string& file : submodule_configs(repository_->git_dir)) take_remotes(file, true);
  }

 private:
  bool is_open(const std::string& file) const {
    return writable_(file) && decide_file(files_, file, Access::write).restriction == nullptr;
  }

  bool is_accepted(const std::string& file, const GitConfigEntry& entry) {
    if (repository_ == nullptr || is_open(file)) return false;
    const std::string main = repository_->common_dir + "/config";
    has_own_config_ = has_own_config_ || file == main;
    if (file == main || file == repository_->git_dir + "/config.worktree")
      return accepted(file).contains(key_of(entry));
    // An included file counts if the user has accepted every include.
    if (!includes_accepted_) {
      includes_accepted_ = true;
      for (const std::string& config : {main, repository_->git_dir + "/config.worktree"}) {
        for (const GitConfigEntry& each : load_config(config)) {
          if (each.name.starts_with("include") && !accepted(config).contains(key_of(each))) includes_accepted_ = false;
        }
      }
    }
    return *includes_accepted_;
  }

  static std::string key_of(const GitConfigEntry& entry) { return entry.name + '\n' + entry.value.value_or(""); }

  const std::set<std::string>& accepted(const std::string& file) {
    const auto [found, is_new] = accepted_.try_emplace(file);
    if (is_new) {
      for (const GitConfigEntry& entry : accepted_git_config(host_.state_dir(), file))
        found->second.insert(key_of(entry));
    }
    return found->second;
  }

  void take_entries(const std::vector<ListedEntry>& listing, const std::string& cwd) {
    std::string spelled;
    std::string file;
    bool is_writable = false;
    std::set<std::string> passed_over;
    for (const auto& [is_local, origin, entry] : listing) {
      if (origin != spelled) {
        spelled = origin;
        file = origin.empty() ? "" : canonical_path(join_path(cwd, origin));
        is_writable = !file.empty() && is_open(file);
      }
      const LocalTrust trust = is_local ? local_trust(entry) : LocalTrust::trusted;
      if (trust == LocalTrust::names_a_program) passed_over.insert(entry.name.substr(0, 100));
      if ((is_local ? is_accepted(file, entry) : !is_writable) && trust == LocalTrust::trusted)
        access_.config.push_back(entry);
    }
    if (passed_over.empty() || (access_.sign != true && !access_.fetches)) return;
    access_.notices.push_back("the repository's own " + *passed_over.begin() +
                              " is not run on the host; to use it, set it in ~/.gitconfig, under includeIf");
  }

  std::string identity_part(const std::string& part, const char* variable) const {
    const std::string given = host_.get(variable);
    return !given.empty() ? given : access_.get("committer." + part).value_or(access_.get("user." + part).value_or(""));
  }

  void take_signing() {
    const auto is_on = [&](const char* name) { return is_git_true(access_.get(name).value_or("")); };
    const std::string key = access_.get("user.signingkey").value_or("");
    if (key.empty() && !is_on("commit.gpgsign") && !is_on("tag.gpgsign")) return;
    GitIdentity identity{identity_part("name", "GIT_COMMITTER_NAME"), identity_part("email", "GIT_COMMITTER_EMAIL")};
    if (identity.email.empty()) identity.email = host_.get("EMAIL");
    access_.signing = {access_.get("gpg.format").value_or("openpgp"), key, std::move(identity)};
  }

  void take_remotes(const std::string& file, bool is_submodule) {
    if (!exists(file)) return;
    const auto key = [](const GitRemote& remote) { return std::pair(remote.url, remote.takes_pushes); };
    std::set<std::pair<std::string, bool>> known;
    const GitConfig before = is_open(file) ? GitConfig{} : accepted_git_config(host_.state_dir(), file);
    for (const GitRemote& remote : remotes_in(before, is_submodule, access_.config)) known.insert(key(remote));
    for (GitRemote& remote : remotes_in(load_config(file), is_submodule, access_.config)) {
      remote.accepted = known.contains(key(remote));
      if (access_.remotes.size() < kMostRemotes) access_.remotes.push_back(std::move(remote));
    }
  }

  GitAccess& access_;
  const FilePolicy& files_;
  const HostEnv& host_;
  const Writable& writable_;
  const GitLayout* repository_ = nullptr;
  bool has_own_config_ = false;  // git agrees that this is the repository, and that it is the user's
  std::optional<bool> includes_accepted_;
  std::map<std::string, std::set<std::string>> accepted_;
};

}  // namespace

void read_git_settings(GitAccess& access, const Policy& policy, const HostEnv& host, const Writable& writable) {
  access.config.clear();
  access.signing.reset();
  access.remotes.clear();
  access.notices.clear();
  try {
    SettingsReader(access, policy, host, writable).read();
    leave_out_unserved(access, policy, host);
  } catch (const Error& error) {
    access.notices.push_back(std::string("nothing is signed or fetched, since git cannot read its config: ") +
                             error.what());
  }
}

Environment git_helper_environment(const HostEnv& host, const Writable& writable) {
  Environment environment = host.variables;
  // A passphrase that is typed on the run's terminal could be read by the sandbox.
  for (const char* name : {"GIT_DIR", "GIT_COMMON_DIR", "GIT_WORK_TREE", "GIT_CONFIG", "GIT_PROTOCOL", "GPG_TTY"})
    environment.erase(name);
  for (const char* name : {"GIT_ASKPASS", "SSH_ASKPASS", "GIT_EXEC_PATH", "BASH_ENV", "ENV"}) {
    const std::string path = host.get(name);
    if (path.starts_with('/') && writable(canonical_path(path))) environment.erase(name);
  }
  for (const char* name : {"PYTHONPATH", "NODE_PATH", "LD_LIBRARY_PATH", "PERL5LIB", "RUBYLIB"}) {
    const auto is_open = [&](const std::string& path) { return writable(canonical_path(join_path("/", path))); };
    if (std::ranges::any_of(split(host.get(name), ':'), is_open)) environment.erase(name);
  }
  environment["PATH"] = trusted_search_path(host.get("PATH"), writable);
  environment["GIT_TERMINAL_PROMPT"] = "0";
  return environment;
}

}  // namespace cordon
