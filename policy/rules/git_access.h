#pragma once

#include <optional>
#include <string>
#include <vector>

#include "policy/rules/git_config.h"
#include "policy/rules/git_objects.h"
#include "policy/rules/policy.h"

// What the supervisor does for a sandbox's git, with keys that stay outside.
namespace cordon {

struct GitSigning {
  std::string format;  // openpgp, x509 or ssh
  std::string key;     // as configured; may be empty
  GitIdentity identity;
};

struct GitRemote {
  std::string url;  // after the user's insteadOf rules
  bool takes_pushes = false;
  bool is_lfs_server = false;
  bool needs_login = true;  // else it only has to be reached
  bool accepted = true;     // else a run put it there, and it gets no login
};

struct GitAccess {
  // From the settings.
  std::optional<bool> sign;
  bool fetches = false;
  bool listed_hosts_only = false;

  // From git's config.
  GitConfig config;  // what the host may act on, in git's order
  std::optional<GitSigning> signing;
  std::vector<GitRemote> remotes;  // those that the supervisor serves
  Strings notices;

  bool serves_signing = false;  // git's signing programs are shims
  bool serves_ssh = false;      // and so is its ssh

  bool signs() const { return sign == true && signing; }
  // Whether git on the host has anywhere to get an https login from.
  bool has_helper(const HostEnv& host) const;
  // The last value of a key. A bare key's is "true".
  std::optional<std::string> get(std::string_view name) const;
  // The same for http.NAME, which a URL's own section outweighs.
  std::optional<std::string> get_http(std::string_view name, const Url& url) const;
};

// Files of git config in the run's public directory. The first is for a brokered git too.
inline std::string git_signing_config(const Policy& policy) {
  return policy.public_dir() + "/git/signing";
}
inline std::string git_remotes_config(const Policy& policy) {
  return policy.public_dir() + "/git/remotes";
}

Strings push_globs(const Policy& policy);

// Why the server of one of the repository's own remotes may not be reached, or nothing.
std::optional<Verdict> closed_server(const Policy& policy, const HostPort& server);

// Why `payload` may not be signed, or nothing.
std::optional<Verdict> vet_signing(const GitAccess& access, const std::optional<CommitOrTag>& payload);

// Without a password, for people and the record.
std::string remote_text(const std::string& url);

// For the banner. Empty if the supervisor does nothing for git.
std::string git_summary(const Policy& policy);

}  // namespace cordon
