#pragma once

#include <chrono>
#include <list>
#include <memory>
#include <mutex>
#include <string>

#include "policy/rules/git_remote.h"
#include "proxy/proxy.h"
#include "supervisor/git_access/git_host.h"

namespace cordon {

// Each remote is a client of the proxy by itself, with one credential route. git's config sends that remote's URL
// alone there, so the rest of its server is neither opened nor intercepted for the sandbox. Thread-safe.
class HttpRemotes {
 public:
  // `more_config` goes into the same file.
  HttpRemotes(GitHost& host, std::string more_config);

  // For the remotes as they are now. Throws Error.
  void update();
  void equip(SandboxLaunch& launch, SandboxServices& services) const;

  // Takes a server's answer to git-lfs-authenticate, and gives one without its token. Throws Error.
  std::string keep_lfs_token(const GitRemote& remote, const SshAddress& address, bool uploads,
                             const std::string& answer);

 private:
  using Clock = std::chrono::steady_clock;

  struct Endpoint {
    Url base;  // without a closing slash or .git, unless it is an LFS server's
    bool is_lfs_server = false;
    std::string ssh_url;  // of the remote whose LFS objects are here
    bool has_login = false;
    std::string remote;  // as the credential helper is asked for it
    bool from_start = true;
    std::string config;
    Environment variables;

    // These are under `state_mutex_`.
    bool is_open = true;
    bool takes_pushes = false;
    std::string token;
    Clock::time_point upload_token_until;
    Clock::time_point token_fetched;

    std::unique_ptr<ProxyClient> client;
  };

  Endpoint* find(const Url& base, bool is_lfs_server, const std::string& ssh_url);
  Endpoint& open(const Url& base, bool is_lfs_server, const std::string& ssh_url);
  void serve(const GitRemote& remote);
  CredentialRoute route_for(Endpoint& endpoint, const Url& url);
  std::optional<Verdict> vet(const Endpoint& endpoint, const std::string& prefix, std::string_view method,
                             std::string_view target, std::string_view body, bool whole) const;
  std::string config_for(const Endpoint& endpoint, const std::vector<CredentialRoute>& routes) const;
  void write_config() const;

  GitHost& host_;
  std::string more_config_;
  std::unique_ptr<Proxy> own_proxy_;  // if the run has none
  Proxy* proxy_;
  std::mutex mutex_;
  mutable std::mutex state_mutex_;  // the proxy's threads take this one alone
  std::list<Endpoint> endpoints_;
};

}  // namespace cordon
