#pragma once

#include <atomic>
#include <optional>
#include <string>

#include "policy/rules/git_remote.h"
#include "supervisor/git_access/git_host.h"
#include "supervisor/git_access/http_remotes.h"

namespace cordon {

struct SshRequest {
  SshAddress address;
  std::optional<SshCommand> command;
  std::string protocol;  // GIT_PROTOCOL, or empty
};

// Runs the user's ssh on the host, for one git command on one of the repository's own remotes.
class SshRemotes {
 public:
  SshRemotes(GitHost& host, HttpRemotes& http) : host_(host), http_(http) {}

  // Installs the shim, and gives the config that leads git to it.
  static std::string install(const Policy& policy);

  // Returns when ssh has ended. Throws Error.
  void serve(Request& request, const SshRequest& asked);

 private:
  std::string ssh_command() const;
  std::optional<GitRemote> find(const SshRequest& asked) const;
  Subprocess ssh(const SshAddress& address, Strings options, const std::string& command) const;
  std::optional<Verdict> closed(const SshAddress& address, int lifeline) const;
  void relay(Request& request, Subprocess ssh, const std::string& url, bool is_push);
  std::string vetted_commands(Request& request, const std::string& url) const;

  GitHost& host_;
  HttpRemotes& http_;
  std::atomic<int> running_ = 0;
};

}  // namespace cordon
