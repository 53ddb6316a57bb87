#pragma once

#include <array>
#include <optional>
#include <string>

#include "base/text.h"

// What git runs inside a sandbox in place of ssh and of its signing programs. Bytes cross the channel in base64.
//
//   git-sign FORMAT KEYRING KEY PAYLOAD           ->  done STATUS OUT ERR
//   git-verify FORMAT KEYRING SIGNATURE PAYLOAD   ->  the same; either gets `inside` if the sandbox has that keyring
//   git-ssh DESTINATION PORT COMMAND PROTOCOL     ->  done STATUS OUT ERR
//                                                 or  inside SSH-COMMAND NOTE, for what is no remote's
//                                                 or  streams, with ssh's output and errors; then
//     for a push: commands PKT-LINES              ->  input, with ssh's input (unasked for a fetch); then done
namespace cordon {

struct SigningShim {
  const char* name;
  const char* format;
  const char* program;  // git's default
};

inline constexpr std::array<SigningShim, 3> kSigningShims{{{"cordon-git-gpg", "openpgp", "gpg"},
                                                           {"cordon-git-gpgsm", "x509", "gpgsm"},
                                                           {"cordon-git-ssh-keygen", "ssh", "ssh-keygen"}}};
inline constexpr const char* kGitSshShim = "cordon-git-ssh";

// The exit status, or nothing if `name` is none of these. Throws Error.
std::optional<int> run_git_shim(const std::string& name, const Strings& arguments);

}  // namespace cordon
