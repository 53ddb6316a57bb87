#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/text.h"
#include "policy/rules/verdict.h"

// What a sandbox may ask of the repository's own remotes.
namespace cordon {

inline constexpr std::size_t kLongestPushRequest = std::size_t{1} << 20;

// As git hands it to ssh.
struct SshAddress {
  std::string destination;  // [user@]host
  std::string port;         // empty for ssh's own choice
  std::string path;

  static std::optional<SshAddress> parse(std::string_view url);
  std::string host() const { return destination.substr(destination.rfind('@') + 1); }
  // git-lfs spells the path with or without its first slash.
  bool is_same_repository(const SshAddress& other) const;
};

// What git or git-lfs has a server run.
struct SshCommand {
  std::string program;
  std::string path;
  std::string lfs_operation;  // download or upload; empty for git's own

  static std::optional<SshCommand> parse(std::string_view line);
  bool writes() const { return program == "git-receive-pack" || lfs_operation == "upload"; }
  std::string line() const;
};

// The start of what a client sends to git-receive-pack (gitprotocol-pack).
struct PushRequest {
  enum class State : std::uint8_t { incomplete, malformed, whole };

  State state = State::incomplete;
  Strings updated;  // full names of refs
  Strings deleted;
  bool has_options = false;
};
PushRequest parse_push_request(std::string_view bytes);

// A refusal, or nothing. A glob names branches, unless it starts with refs/; its `*` matches slashes too.
std::optional<Verdict> vet_push(const PushRequest& request, const Strings& globs);
// For what comes before or with a push, and names no branch.
std::optional<Verdict> vet_pushing(const Strings& globs);

Verdict takes_no_pushes();
Verdict not_accepted();

// For a request of git's or git-lfs's over HTTP. `target` is what follows the repository's own path.
std::optional<Verdict> vet_git_request(std::string_view method, std::string_view target, std::string_view body,
                                       bool whole, const Strings& globs);

}  // namespace cordon
