#pragma once

#include <string>

#include "supervisor/git_access/git_host.h"

// git's credential helpers.
namespace cordon {

// Whether git on the host has anywhere to get a login from.
bool host_has_helper(const GitAccess& access, const HostEnv& host);

// Whether the user has given the sandbox a login of its own for this remote.
bool sandbox_has_login(const Policy& policy, const HostEnv& host, const Url& remote);

// USER:PASSWORD, from the user's helpers. Throws Error.
std::string fill_login(const GitHost& host, const Url& remote);

// Config that keeps git from storing a phantom key, which would fail noisily.
std::string without_login_stores(const GitAccess& access, const Policy& policy);

// Config for a last helper, which says why no login was found.
std::string login_hint(const GitAccess& access, const HostEnv& host);

}  // namespace cordon
