#pragma once

#include <memory>
#include <string>

#include "base/host_env.h"
#include "policy/rules/ceiling.h"

// Reads the managed policy. Everything here throws Error for a file that is unreadable or invalid.
namespace cordon {

inline constexpr const char* kManagedDirectory = "/etc/cordon";

// What the variables in a managed policy's paths stand for.
struct Account {
  std::string home;
  std::string user;
  std::string uid;
  std::string project;  // the top of the repository, or the workspace
};

// By the password database where it has an entry, since HOME and USER are the user's to set.
Account account_of(const HostEnv& host, const std::string& workspace);

// /etc/cordon/policy.json and policy.d/*.json. Null if there is none.
std::shared_ptr<const Ceiling> load_ceiling(const HostEnv& host, const std::string& workspace);

// One file, whoever owns it. `on_this_host` is false for another machine's run, whose symlinks cannot be followed here.
Ceiling read_ceiling(const std::string& path, const std::string& text, const Account& account, bool on_this_host);

}  // namespace cordon
