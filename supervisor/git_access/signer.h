#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "supervisor/git_access/git_host.h"

namespace cordon {

struct GitSignRequest {
  std::string format;
  std::string keyring;  // the directory or file in which the program would look
  std::string key;      // as git names it
  std::string payload;
  std::optional<CommitOrTag> object;
};

struct GitVerifyRequest {
  std::string format;
  std::string keyring;
  std::string signature;
  std::string payload;
};

// Runs the user's signing program on the host, one request at a time.
class GitSigner {
 public:
  // Installs the shims, and writes the config that leads git to them.
  explicit GitSigner(GitHost& host);

  // These reply to the request, or throw Error.
  void sign(const Request& request, const GitSignRequest& asked);
  void verify(const Request& request, const GitVerifyRequest& asked);

 private:
  std::string program(const std::string& format) const;
  std::string list_for_sandbox(const char* key) const;
  std::string ssh_key_file(const GitAccess& access, int lifeline) const;
  SubprocessResult run(const std::string& format, const Strings& arguments, const std::string& payload,
                       int lifeline) const;

  GitHost& host_;
  std::string directory_;  // closed to every sandbox
  std::mutex mutex_;
};

}  // namespace cordon
